"""torchvision's flow and stereo datasets."""

import os
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
from PIL import Image

from ...errors import DataError
from ...io.maps.depth import read_disparity
from ...io.maps.flow import with_unknowns
from ...io.maps.masks import is_set
from ...transforms.core.arrays import Array
from ...transforms.rendering.rgb import as_rgb
from ..base import checked_index
from ..pairs import Identity, PairDataset, requested


class FromTorchvision(PairDataset):
    """Use one of torchvision's optical flow or stereo datasets as a dataset of pairs.

    For example, `FromTorchvision(torchvision.datasets.Sintel("data"))`. A disparity becomes a horizontal flow, and a
    disparity of 0 counts as unknown.

    Args:
        dataset: A dataset with a length, whose items are `(img1, img2, flow)` or `(img1, img2, flow, valid)`. `flow` is
            (2, H, W) in pixels, or a disparity of shape (1, H, W). `valid` is an (H, W) mask.

    Example:
        >>> import numpy as np
        >>> from pairdata import FromTorchvision
        >>> image = np.zeros((48, 64, 3), np.uint8)
        >>> disparity = np.full((1, 48, 64), 5.0)
        >>> img1, img2, meta = FromTorchvision([(image, image, disparity)]).get_pair(0, "flow")
        >>> meta["flow"][0, 10].tolist()
        [-5.0, 0.0]
    """

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.npairs = dataset, len(dataset)
        self.is_stereo = any(cls.__name__ == "StereoMatchingDataset" for cls in type(dataset).__mro__)
        if not self.npairs:
            raise DataError(f"{getattr(dataset, 'root', dataset)}: the {type(dataset).__name__} dataset has no pairs")

    def get_pair(self, i: int, output: str | Collection[str] = ()) -> tuple[Image.Image, Image.Image, dict[str, Array]]:
        """Load one whole pair with its ground truth.

        Args:
            i: The index of the pair.
            output: The keys to return, among `flow`, `aflow` and `mask`, as a list or as one string with spaces.

        Returns:
            `(img1, img2, meta)`. The images are 8-bit RGB. In `meta`, `flow` and `aflow` are float32 (H, W, 2) with NaN
            where unknown, and `mask` is bool (H, W).
        """
        img1, img2, truth, valid = (*self.dataset[checked_index(i, self.npairs)], None, None)[:4]
        if truth is None:
            raise DataError(
                f"this split of {type(self.dataset).__name__} has no ground truth. Use its training split instead."
            )
        truth = np.asarray(truth, np.float32)
        truth = truth[None] if truth.ndim == 2 else truth
        if truth.ndim != 3 or len(truth) > 2:
            raise DataError(f"expected a flow (2, H, W) or a disparity (1, H, W), got shape {truth.shape}")
        if any(cls.__name__ == "InStereo2k" for cls in type(self.dataset).__mro__):
            truth = truth * self._in_stereo_2k_gain(checked_index(i, self.npairs))
        mask = np.logical_and.reduce([np.isfinite(with_unknowns(plane)) for plane in truth])
        if valid is not None:
            mask &= is_set(np.asarray(valid).reshape(mask.shape))
        if len(truth) == 1:
            mask &= truth[0] != 0  # torchvision gives no mask with KITTI's disparities, where 0 is unknown.
            truth = np.concatenate([-truth, np.zeros_like(truth)])
        flow = np.where(mask, truth, np.float32(np.nan))
        aflow = flow + np.indices(mask.shape, np.float32)[::-1]
        meta = {"flow": flow.transpose(1, 2, 0), "aflow": aflow.transpose(1, 2, 0), "mask": mask}
        return _as_image(img1), _as_image(img2), {key: meta[key] for key in requested(output) if key in meta}

    def _in_stereo_2k_gain(self, i: int) -> np.float32:
        """Return the factor that corrects InStereo2k: its files hold 100 units a pixel, but torchvision assumes 1024.

        The factor is measured, so it is 1 with a version of torchvision that reads the files correctly.
        """
        path = self.dataset._disparities[i][0]  # noqa: SLF001 (torchvision has no public way to its files)
        correct = -read_disparity(path, 100)
        from_torchvision = self.dataset._read_disparity(path)[0][0]  # noqa: SLF001
        known = np.isfinite(correct)
        return np.float32(np.median(correct[known] / from_torchvision[known]) if known.any() else 1)

    def _files(self) -> Any:
        return getattr(self.dataset, "_image_list", getattr(self.dataset, "_images", ()))

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        files = self._files()
        return map(os.path.abspath, files[i]) if len(files) == self.npairs else super().images_in_item(i)

    def identify_pair(self, i: int, epoch: int) -> Identity:
        origin, files = type(self.dataset).__name__, self._files()
        if len(files) != self.npairs:
            return Identity(origin, (str(i),), str(i))
        first, last = (os.path.dirname(files[k][0]) for k in (0, -1))
        names = [os.path.relpath(path, getattr(self.dataset, "root", ".")) for path in files[i]]
        return Identity(origin, tuple(names), names[0] if first == last else os.path.dirname(names[0]))


def _as_image(image: Any) -> Image.Image:
    return Image.fromarray(as_rgb(image.permute(1, 2, 0) if hasattr(image, "permute") else image))
