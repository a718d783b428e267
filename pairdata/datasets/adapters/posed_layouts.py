"""What the layouts of posed scenes share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from ...extend import DataError, Folder, PosedFrame, image_size, read_array
from .json_cameras import is_absolute
from .names import file_of, parts

MOVING = "things move in the scene, so its labels are right only on static objects"
ANY_DEPTH = 100  # The number of levels of folders in which scenes are looked for.
# In any layout, these keys name a frame, say when it was taken, or describe its exposure.
BOOKKEEPING_KEYS = (
    *("id", "*_id", "uid", "uuid", "idx", "*_idx", "index", "*_index", "name", "*_name", "timestamp*", "date"),
    *("iso", "exposure*", "shutter_speed", "white_balance", "comment", "notes", "description"),
)


@contextmanager
def describing(where: str) -> Iterator[None]:
    """Turn an error from a missing or malformed entry into a `DataError` that names the file."""
    try:
        yield
    except DataError:
        raise
    except KeyError as error:
        raise DataError(f"{where}: it has no {error}, which this layout requires.") from error
    except (ValueError, TypeError, IndexError, AttributeError) as error:
        raise DataError(f"{where}: {error}") from error


def read_float_depth(path: str) -> np.ndarray:
    """Read depth that is in the poses' units. Integers are refused, because they hardly ever have that unit."""
    depth = read_array(path, "depth")
    if depth.dtype.kind != "f":
        raise DataError(
            f"{path}: expected depth as floats in the poses' units, got {depth.dtype} of an unknown unit. "
            "Convert the depth maps to floats in the poses' units."
        )
    if depth.ndim == 3:  # Some writers repeat the depth in R, G and B.
        channels = np.moveaxis(depth, 2, 0)[:3]
        if all(np.array_equal(depth[..., 0], channel, equal_nan=True) for channel in channels):
            return depth[..., 0]
    return depth


def is_complete(folder: Folder, frame: PosedFrame) -> bool:
    """Return whether a frame has its pose and all its files. Other frames are left out, so they cannot be partners."""
    cells = (cell for cell in (frame.image, frame.depth, frame.mask) if cell is not None)
    return frame.has_pose and all(folder.kind(file_of(cell)) for cell in cells)


Size = tuple[int, int]


class StoredSizes:
    """The (width, height) of one scene's images, which may be reduced copies.

    Only one header is read for each camera size. The other images with that camera size must have the same size.
    """

    def __init__(self, folder: Folder, exif: bool) -> None:
        self._folder, self._exif = folder, exif
        self._known: dict[tuple[float, float], Size] = {}

    def size(self, image: str, made_for: tuple[float, float]) -> Size:
        if made_for not in self._known and self._folder.kind(image):
            path = self._folder.path(image)
            width, height = image_size(path, self._exif)
            full_width, full_height = made_for
            # A resized copy keeps the aspect ratio, up to the rounding of each side. An image that is within 10% of
            # the camera's size is more likely a crop or an undistorted copy.
            has_same_aspect = abs(width * full_height - height * full_width) <= max(made_for)
            is_same = max(abs(width - full_width), abs(height - full_height)) < 1  # A stated size may be fractional.
            is_resized = has_same_aspect and abs(width / full_width - 1) > 0.1
            if not is_same and not is_resized:
                raise DataError(
                    f"{path}: the image is {width} x {height}, but its camera is for {full_width:g} x {full_height:g}, "
                    "and it is not a resized copy. If it is cropped or undistorted, use the original image. "
                    "If it is rotated, change `exif`."
                )
            self._known[made_for] = width, height
        return self._known.get(made_for, (round(made_for[0]), round(made_for[1])))


def scaled(intrinsics: np.ndarray, made_for: tuple[float, float], size: Size) -> np.ndarray:
    """Scale a K from the size `made_for` to `size`. The K must have its origin at the image's corner."""
    return np.diag([*np.divide(size, made_for), 1]) @ intrinsics


class MovedFiles:
    """Finds a scene's files if its JSON file has paths from another machine, or names a folder that is absent.

    Args:
        folder: The dataset's folder.
        top: The scene's own folder, with a closing slash, or empty.
        usual_folders: For a kind of file, such as "image", the folder next to `top` that is tried first. It is for
            layouts that list file names without their folder.
    """

    def __init__(self, folder: Folder, top: str, usual_folders: Mapping[str, str]) -> None:
        self._folder, self._top, self._usual = folder, top, usual_folders
        self._places: dict[tuple[str, str], str] = {}  # For a kind and a listed folder, the folder that has the files.

    def find(self, kind: str, listed: str) -> str:
        """Return the file's name in the dataset's folder. Return the listed name if the file is not found."""
        above, name = parts(listed, 1)
        if (kind, above) not in self._places:
            places = [above] if self._folder.kind(listed) else self._candidates(kind, above)
            place = next((place for place in places if self._folder.kind(place + name)), None)
            if place is None:
                return listed
            if place != above:
                self._folder.notes.convention(f"{kind} folder", f"{place or './'}, in place of {above or './'}")
            self._places[kind, above] = place
        return self._places[kind, above] + name

    def _candidates(self, kind: str, above: str) -> Iterator[str]:
        parent = parts(self._top, 2)[0] if self._top else "../"
        if kind in self._usual:
            yield f"{parent}{self._usual[kind]}/"
        steps = above.removeprefix(self._top).strip("/").split("/")
        for start in range(len(steps)):  # The longest end of the listed path comes first.
            if steps[start] not in ("", ".."):
                yield from (f"{top}{'/'.join(steps[start:])}/" for top in (self._top, parent))
        reduced = [
            name for name in self._folder.subfolders(self._top) if re.fullmatch(rf"{re.escape(steps[-1])}_\d+", name)
        ]
        yield from (f"{self._top}{name}/" for name in sorted(reduced, key=lambda name: int(name.rpartition("_")[2])))
        if kind == "image" and is_absolute(above):
            yield from (self._top, f"{self._top}images/")
