"""What pairdata needs of a user's own dataset, for type checkers. No base class is required."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from PIL import Image

ImageLike = Image.Image | np.ndarray | torch.Tensor


class PairSource(Protocol):
    """The type of any dataset of pairs: an object with `npairs` and `get_pair`. It need not inherit from anything.

    Example:
        >>> import numpy as np
        >>> from pairdata import DemoImages, PairLoader
        >>> class Shifted:
        ...     npairs = 1
        ...     def get_pair(self, i, output=()):
        ...         image = np.asarray(DemoImages().get_image(i))
        ...         homography = [[1, 0, -8], [0, 1, 0], [0, 0, 1]]
        ...         return image[:, :-8], image[:, 8:], {"homography": homography}
        >>> PairLoader(Shifted(), crop=(64, 96), what="aflow")[0]["aflow"].shape
        (2, 64, 96)
    """

    @property
    def npairs(self) -> int:
        """The number of pairs."""

    def get_pair(self, index: int, output: tuple[str, ...], /) -> tuple[ImageLike, ImageLike, Mapping[str, Any]]:
        """Load one pair with its ground truth.

        Args:
            index: The index of the pair.
            output: The keys of ground truth that the caller can use. A dataset may ignore this argument, and return
                all the ground truth that it has.

        Returns:
            `(img1, img2, meta)`. Each image is a PIL image or an (H, W, 3) uint8 array. `meta` holds the ground truth,
            such as `flow`, (H, W, 2), or `homography`, (3, 3). `PairDataset.get_pair` lists all the keys.
        """


class ImageSource(Protocol):
    """The type of any dataset of images: an object with `get_image`, and with `nimg` or a length.

    It need not inherit from anything.

    Example:
        >>> import numpy as np
        >>> from pairdata import auto_pairs
        >>> class Noise:
        ...     nimg = 100
        ...     def get_image(self, i):
        ...         return np.random.default_rng(i).integers(0, 256, (480, 640, 3), np.uint8)
        >>> len(auto_pairs(Noise()))
        100
    """

    def get_image(self, index: int, /) -> ImageLike:
        """Load one image.

        Args:
            index: The index of the image.

        Returns:
            A PIL image or an (H, W, 3) uint8 array.
        """
