"""The door through which datasets reach their files, so that a cache can stand in it."""

from collections.abc import Callable

from ..transforms.matrices import Array
from ..transforms.pixels import Plane
from ..transforms.view import View
from .images import ImageFile, ImageOptions

Reader = Callable[[str], Array]


class Store:
    """Reads straight from the files."""

    def _image(self, path: str, options: ImageOptions) -> View:
        return ImageFile(path, options).view()

    def _plane(self, reader: Reader, path: str) -> Plane:
        """The (H, W, ...) array that `reader` makes of a file."""
        return reader(path)
