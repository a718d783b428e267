"""KITTI's flow and stereo datasets, and HD1K, which has its encoding."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...extend import Folder, ListedPairs, StrPath, one_of, read_disparity, read_flow
from .names import first_of, has_partner, numbered, parts, present
from .unlabelled import SPLITS, images_under, unlabelled_row

_read_kitti = partial(read_flow, encoding="kitti")
_LEFT_CAMERAS = "colored_0", "image_0", "image_2"  # The first two are of 2012, in colour and in grey.


def _read_unknown(path: str) -> np.ndarray:
    return np.isnan(_read_kitti(path)[..., 0])


class _Kitti(ListedPairs):
    """What KITTI's flow and stereo datasets share. Their pairs differ in which image is the second."""

    _is_test = False

    def __init__(
        self, root: StrPath, *, exif: bool = False, levels: Any = None, bands: Any = None, split: str = "train"
    ) -> None:
        self._is_test = one_of("split", split, SPLITS) == "test"
        if self._is_test:
            self.layout = "testing/image_2/<id>_10.png (2015) or testing/colored_0/<id>_10.png (2012)"
        super().__init__(root, exif=exif, levels=levels, bands=bands)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        return self._test_pairs(folder) if self._is_test else self._training_pairs(folder)

    def _test_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for img1 in images_under(folder, "testing", *(f"{camera}/*_10.png" for camera in _LEFT_CAMERAS)):
            _, name = parts(img1, 1)
            yield unlabelled_row(img1, self._second_image(img1), name.removesuffix("_10.png"))

    def _training_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        raise NotImplementedError

    def _second_image(self, img1: str) -> str:
        raise NotImplementedError


class KittiFlow(_Kitti):
    """KITTI 2012 or 2015 flow, which is sparse. What `flow_occ` has and `flow_noc` lacks counts as occluded.

    Args:
        root: The download's folder, a zip file, or a URL.
        exif: Whether images are turned upright by their EXIF data.
        levels: The stored values (lo, hi) of black and white, or 'auto'.
        bands: The one or three bands that are read, if the images are TIFFs.
        split: 'train', or 'test' for the pairs in `testing/`, which have no ground truth.

    Example:
        >>> predict(KittiFlow("kitti2015", split="test"), "dis", "submission").is_complete
        True
    """

    layout = "training/flow_occ/<id>_10.png, and training/image_2 (2015) or training/colored_0 (2012)"

    def _second_image(self, img1: str) -> str:
        return numbered(img1, 1)

    def _training_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find_all("flow_occ/*_10.png", "flow_noc/*_10.png"):
            top, kind, name = parts(flow, 2)
            img1 = first_of(folder, *(f"{top}{camera}/{name}" for camera in _LEFT_CAMERAS))
            img2 = self._second_image(img1)
            seen = present(folder, occluded=(f"{top}flow_noc/{name}", _read_unknown)) if kind == "flow_occ" else {}
            yield {"img1": img1, "img2": img2, "flow": (flow, _read_kitti), "scene": name[:-7], **seen}


class HD1K(ListedPairs):
    """HD1K's training sequences."""

    layout = "hd1k_flow_gt/flow_occ/<seq>_<frame>.png and hd1k_input/image_2/<seq>_<frame>.png"

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find_all("hd1k_flow_gt/flow_occ/*_*.png"):
            top, _, _, name = parts(flow, 3)
            img1 = f"{top}hd1k_input/image_2/{name}"
            if has_partner(folder, img1, 1):
                yield {
                    "img1": img1,
                    "img2": numbered(img1, 1),
                    "flow": (flow, _read_kitti),
                    "scene": name.split("_")[0],
                }


def _read_holes(path: str) -> np.ndarray:
    return np.isnan(read_disparity(path))


class KittiStereo(_Kitti):
    """KITTI 2012 or 2015 stereo, which is sparse. What `disp_occ` has and `disp_noc` lacks counts as occluded.

    Args:
        root: The download's folder, a zip file, or a URL.
        exif: Whether images are turned upright by their EXIF data.
        levels: The stored values (lo, hi) of black and white, or 'auto'.
        bands: The one or three bands that are read, if the images are TIFFs.
        split: 'train', or 'test' for the pairs in `testing/`, which have no ground truth.

    Example:
        >>> predict(KittiStereo("kitti2015", split="test"), "dis", "submission").is_complete
        True
    """

    layout = "training/disp_occ_0 with image_2 and image_3 (2015), or training/disp_occ with colored_0 and colored_1"
    is_stereo = True

    def _second_image(self, img1: str) -> str:
        top, left, name = parts(img1, 2)
        right = f"{left[:-1]}{int(left[-1]) + 1}"  # The right camera has the next number.
        return f"{top}{right}/{name}"

    def _training_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find_all(*(f"disp_{kind}{end}/*_10.png" for kind in ("occ", "noc") for end in ("_0", ""))):
            top, kind, name = parts(flow, 2)
            img1 = first_of(folder, *(f"{top}{camera}/{name}" for camera in _LEFT_CAMERAS))
            img2 = self._second_image(img1)
            seen = {}
            if "occ" in kind:
                seen = present(folder, occluded=(f"{top}{kind.replace('occ', 'noc')}/{name}", _read_holes))
            yield {"img1": img1, "img2": img2, "flow": (flow, read_disparity), "scene": name[:-7], **seen}
