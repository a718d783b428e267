"""What the layouts of posed scenes share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...extend import DataError, Folder, PosedFrame, read_array


@contextmanager
def describing(where: str) -> Iterator[None]:
    """Name the file whose entries are being taken apart, if one is missing or of the wrong kind."""
    try:
        yield
    except DataError:
        raise
    except KeyError as error:
        raise DataError(f"{where}: it has no {error}") from error
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise DataError(f"{where}: {error}") from error


def read_float_depth(path: str) -> np.ndarray:
    """Depth in the poses' units, which whole numbers hardly ever are."""
    if (depth := read_array(path, "depth")).dtype.kind != "f":
        raise DataError(f"{path}: expected depth as floats in the poses' units, got {depth.dtype} of an unknown unit")
    if depth.ndim == 3 and all(np.array_equal(depth[..., 0], each, True) for each in np.moveaxis(depth, 2, 0)[:3]):
        return depth[..., 0]
    return depth


def is_complete(folder: Folder, frame: PosedFrame) -> bool:
    """Whether a frame will be kept. One that will not should not take up a place among another's partners."""
    cells = (cell for cell in (frame.image, frame.depth, frame.mask) if cell is not None)
    return frame.has_pose and all(folder.kind(cell[0] if isinstance(cell, tuple) else cell) for cell in cells)
