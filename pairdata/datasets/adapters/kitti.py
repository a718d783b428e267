"""KITTI's flow and stereo datasets, and HD1K, which uses KITTI's flow encoding."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...extend import Folder, IntensityRange, ListedPairs, StrPath, read_disparity, read_flow
from .names import Split, first_of, has_partner, numbered, parts, present
from .unlabelled import images_under, is_test_split, unlabelled_row

_read_kitti = partial(read_flow, encoding="kitti")
_LEFT_CAMERAS = "colored_0", "image_0", "image_2"  # KITTI 2012 in colour, KITTI 2012 in grey, and KITTI 2015.


def _read_flow_holes(path: str) -> np.ndarray:
    return np.isnan(_read_kitti(path)[..., 0])


class _Kitti(ListedPairs):
    """What KITTI's flow and stereo datasets share. Their pairs differ in which image is the second."""

    _is_test = False

    def __init__(
        self, root: StrPath, *, exif: bool = False, levels: IntensityRange = None, split: Split = "train"
    ) -> None:
        self._is_test = is_test_split(split)
        if self._is_test:
            self.layout = "testing/image_2/<id>_10.png (2015) or testing/colored_0/<id>_10.png (2012)"
        super().__init__(root, exif=exif, levels=levels)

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
    """The KITTI 2012 or KITTI 2015 optical flow dataset: driving scenes with sparse flow from LiDAR.

    The ground truth is the left camera's forward flow. Pixels that have flow in `flow_occ` and none in `flow_noc` count
    as occluded. If only `flow_noc` is there, its flow is used. No pip extra is needed. The year is told by the layout:

    ```text
    training/image_2/000000_10.png       image 1 (KITTI 2012: colored_0, or image_0 in grey)
    training/image_2/000000_11.png       image 2
    training/flow_occ/000000_10.png
    training/flow_noc/000000_10.png      (optional)
    testing/image_2/000000_10.png        and 000000_11.png
    ```

    Args:
        root: As in `ListedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        split: "train" for the pairs in `training`, or "test" for the pairs in `testing`, which have no ground truth.
            Give the test set to `predict` to write a submission.

    Example:
        >>> from pairdata import KittiFlow, PairLoader
        >>> sample = PairLoader(KittiFlow("kitti2015"), crop=(288, 960), what="flow mask")[0]
        >>> sample["flow"].shape
        (2, 288, 960)
        >>> bool(sample["mask"].all())  # The flow is sparse.
        False
    """

    layout = "training/flow_occ/<id>_10.png, and training/image_2 (2015) or training/colored_0 (2012)"

    def _second_image(self, img1: str) -> str:
        return numbered(img1, 1)

    def _training_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find_all("flow_occ/*_10.png", "flow_noc/*_10.png"):
            top, kind, name = parts(flow, 2)
            img1 = first_of(folder, *(f"{top}{camera}/{name}" for camera in _LEFT_CAMERAS))
            img2 = self._second_image(img1)
            masks = {}
            if kind == "flow_occ":
                masks = present(folder, occluded=(f"{top}flow_noc/{name}", _read_flow_holes))
            yield {
                "img1": img1,
                "img2": img2,
                "flow": (flow, _read_kitti),
                "scene": name.removesuffix("_10.png"),
                **masks,
            }


class HD1K(ListedPairs):
    """The training set of the HD1K optical flow dataset: consecutive frames of driving scenes, with sparse flow.

    The ground truth is the forward flow, with no occlusion masks. No pip extra is needed. The expected layout is:

    ```text
    hd1k_input/image_2/<sequence>_<frame>.png
    hd1k_flow_gt/flow_occ/<sequence>_<frame>.png
    ```

    Args:
        root: As in `ListedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import HD1K, PairLoader
        >>> sample = PairLoader(HD1K("hd1k"), crop=(368, 768), what="flow mask")[0]
        >>> sample["flow"].shape, sample["mask"].shape
        ((2, 368, 768), (368, 768))
    """

    layout = "hd1k_flow_gt/flow_occ/<seq>_<frame>.png and hd1k_input/image_2/<seq>_<frame>.png"

    def __init__(self, root: StrPath, *, exif: bool = False, levels: IntensityRange = None) -> None:
        super().__init__(root, exif=exif, levels=levels)  # The images are never TIFFs, so there is no `bands`.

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


def _read_disparity_holes(path: str) -> np.ndarray:
    return np.isnan(read_disparity(path))


class KittiStereo(_Kitti):
    """The KITTI 2012 or KITTI 2015 stereo dataset: driving scenes with sparse disparity from LiDAR.

    The ground truth is the left image's disparity. A sample holds a disparity d as the flow (-d, 0). Pixels that have
    a disparity in `disp_occ` and none in `disp_noc` count as occluded. If only `disp_noc` is there, its disparity is
    used. No pip extra is needed. The year is told by the layout:

    ```text
    training/image_2/000000_10.png         left (KITTI 2012: colored_0, or image_0 in grey)
    training/image_3/000000_10.png         right (KITTI 2012: colored_1, or image_1 in grey)
    training/disp_occ_0/000000_10.png      (KITTI 2012: disp_occ)
    training/disp_noc_0/000000_10.png      (optional; KITTI 2012: disp_noc)
    testing/image_2/000000_10.png          and the same in image_3
    ```

    Args:
        root: As in `ListedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        split: "train" for the pairs in `training`, or "test" for the pairs in `testing`, which have no ground truth.
            Give the test set to `predict` to write a submission.

    Example:
        >>> from pairdata import KittiStereo, PairLoader
        >>> sample = PairLoader(KittiStereo("kitti2015"), crop=(320, 960), what="flow mask")[0]
        >>> disparity = -sample["flow"][0]
        >>> disparity.shape
        (320, 960)
    """

    layout = "training/disp_occ_0 with image_2 and image_3 (2015), or training/disp_occ with colored_0 and colored_1"
    is_stereo = True

    def _second_image(self, img1: str) -> str:
        top, left, name = parts(img1, 2)
        right = f"{left[:-1]}{int(left[-1]) + 1}"  # The right camera has the next number.
        return f"{top}{right}/{name}"

    def _training_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        patterns = [f"{maps}/*_10.png" for maps in ("disp_occ_0", "disp_occ", "disp_noc_0", "disp_noc")]
        for flow in folder.find_all(*patterns):
            top, kind, name = parts(flow, 2)
            img1 = first_of(folder, *(f"{top}{camera}/{name}" for camera in _LEFT_CAMERAS))
            img2 = self._second_image(img1)
            masks = {}
            if "occ" in kind:
                masks = present(folder, occluded=(f"{top}{kind.replace('occ', 'noc')}/{name}", _read_disparity_holes))
            yield {
                "img1": img1,
                "img2": img2,
                "flow": (flow, read_disparity),
                "scene": name.removesuffix("_10.png"),
                **masks,
            }
