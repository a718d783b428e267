"""What the layouts of posed scenes share."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...extend import DataError, Folder, PosedFrame, image_size, read_array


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


Size = tuple[int, int]


class StoredSizes:
    """The sizes of one scene's images. One header is read for each size of camera; the others must be like it."""

    def __init__(self, folder: Folder, exif: bool) -> None:
        self._folder, self._exif, self._known = folder, exif, dict[Size, Size]()

    def size(self, image: str, made_for: Size) -> Size:
        if made_for not in self._known and self._folder.kind(image):
            path = self._folder.path(image)
            (width, height), (full_width, full_height) = image_size(path, self._exif), made_for
            # Each side is rounded. A size close to the camera's is that of a crop or of an undistorted copy.
            is_copy = abs(width * full_height - height * full_width) <= max(made_for)
            if (width, height) != made_for and not (is_copy and abs(width / full_width - 1) > 0.1):
                raise DataError(
                    f"{path}: the image is {width} x {height}, but its camera is for {full_width} x {full_height}, "
                    "and it is no resized copy. Is it cropped, undistorted or turned (see `exif`)?"
                )
            self._known[made_for] = width, height
        return self._known.get(made_for, made_for)


def scaled(intrinsics: np.ndarray, made_for: Size, size: Size) -> np.ndarray:
    """For a K that counts from the image's corner."""
    return np.diag([*np.divide(size, made_for), 1]) @ intrinsics
