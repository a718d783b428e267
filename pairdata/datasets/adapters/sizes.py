"""Cameras whose images are reduced copies."""

import numpy as np

from ...extend import DataError, Folder, image_size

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
