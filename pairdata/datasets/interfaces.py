"""What pairdata needs of a user's own dataset, for type checkers. No base class is required."""

from typing import Any, Protocol


class PairSource(Protocol):
    """Any dataset of pairs: an object with `npairs` and `get_pair`, such as a `PairDataset`."""

    @property
    def npairs(self) -> int:
        """The number of pairs."""

    def get_pair(self, index: int, /, *args: Any, **kwargs: Any) -> Any:
        """Return `(img1, img2, meta)`, as `PairDataset.get_pair` does."""


class ImageSource(Protocol):
    """Any dataset of images: an object with `get_image`, and with `nimg` or a length, such as a `Dataset`."""

    def get_image(self, index: int, /) -> Any:
        """Return an image, as a PIL image or as an (H, W, 3) uint8 array."""
