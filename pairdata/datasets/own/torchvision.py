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
    """Wrap a dataset whose items are (img1, img2, flow or disparity[, valid]), with truth as (2 or 1, H, W)."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.npairs = dataset, len(dataset)
        self.is_stereo = any(cls.__name__ == "StereoMatchingDataset" for cls in type(dataset).__mro__)
        if not self.npairs:
            raise DataError(f"{getattr(dataset, 'root', dataset)}: the {type(dataset).__name__} dataset has no pairs")

    def get_pair(self, i: int, output: str | Collection[str] = ()) -> tuple[Image.Image, Image.Image, dict[str, Array]]:
        """Return both images, and what `output` names among `flow`, `aflow` and `mask`."""
        img1, img2, truth, valid = (*self.dataset[checked_index(i, self.npairs)], None, None)[:4]
        if truth is None:
            raise DataError(f"this split of {type(self.dataset).__name__} has no ground truth")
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
        """Its files hold 100 units a pixel, but torchvision divides by 1024. A version that does not needs no gain."""
        path = self.dataset._disparities[i][0]  # noqa: SLF001 (torchvision has no public way to its files)
        right, theirs = -read_disparity(path, 100), self.dataset._read_disparity(path)[0][0]  # noqa: SLF001
        known = np.isfinite(right)
        return np.float32(np.median(right[known] / theirs[known]) if known.any() else 1)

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
