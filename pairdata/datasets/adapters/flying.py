"""FlyingChairs and FlyingThings3D."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, get_args

from ...extend import DataError, Folder, IntensityRange, ListedPairs, StrPath, one_of, read_flow, read_numbers
from .names import (
    Direction,
    PassName,
    Side,
    Split,
    choices,
    first_of,
    has_partner,
    numbered,
    parts,
    present,
    sides_and_steps,
)

ChairsSplit = Literal["all", "train", "val"]

_SPLIT_LABELS = {"train": 1, "val": 2}  # As in FlyingChairs_train_val.txt.
_read_pfm = partial(read_flow, encoding="pfm")


class FlyingChairs(ListedPairs):
    """The FlyingChairs optical flow dataset: synthetic pairs with dense flow.

    The ground truth is the forward flow, with no occlusion masks. No pip extra is needed. The expected layout is:

    ```text
    data/00001_img1.ppm
    data/00001_img2.ppm
    data/00001_flow.flo
    FlyingChairs_train_val.txt      (only for "train" and "val"; it may be named chairs_split.txt)
    ```

    Args:
        root: As in `ListedPairs`.
        split: "all" for every pair, or "train" or "val" for the pairs that `FlyingChairs_train_val.txt` assigns to
            that split. This file is a separate download.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import FlyingChairs, PairLoader
        >>> pairs = FlyingChairs("FlyingChairs_release", "train")
        >>> PairLoader(pairs, crop=(368, 496), what="flow mask")[0]["flow"].shape
        (2, 368, 496)
    """

    layout = "data/<id>_flow.flo, data/<id>_img1.ppm and data/<id>_img2.ppm"

    def __init__(
        self, root: StrPath, split: ChairsSplit = "all", *, exif: bool = False, levels: IntensityRange = None
    ) -> None:
        self._label = _SPLIT_LABELS.get(one_of("split", split, get_args(ChairsSplit)))
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        flows = folder.find_all("[0-9]*_flow.flo")
        if self._label is not None:
            lists = folder.find("FlyingChairs_train_val.txt", "chairs_split.txt") or ["FlyingChairs_train_val.txt"]
            labels = read_numbers(folder.path(lists[0])).ravel()
            numbers = [int(os.path.basename(flow).split("_")[0]) for flow in flows]
            if not all(1 <= number <= len(labels) for number in numbers):
                raise DataError(
                    f"{folder.path(lists[0])}: its {len(labels)} lines do not cover pair {max(numbers)}. "
                    "The file needs a line for each pair. Download it again, or pass split='all'."
                )
            flows = [flow for flow, number in zip(flows, numbers, strict=True) if labels[number - 1] == self._label]
        for flow in flows:
            stem = flow.removesuffix("_flow.flo")
            yield {"img1": f"{stem}_img1.ppm", "img2": f"{stem}_img2.ppm", "flow": flow}


class FlyingThings3D(ListedPairs):
    """The optical flow pairs of FlyingThings3D: consecutive frames of synthetic scenes, with dense flow.

    The ground truth is the flow from image 1 to image 2, and also the flow from image 2 to image 1 if its file is
    there. There are no occlusion masks. For the stereo pairs, use `SceneFlow`. No pip extra is needed. The expected
    layout is that of the full release, and not that of `FlyingThings3D_subset`:

    ```text
    frames_cleanpass/TRAIN/<letter>/<scene>/left/0006.png      or frames_cleanpass_webp/.../0006.webp
    optical_flow/TRAIN/<letter>/<scene>/into_future/left/OpticalFlowIntoFuture_0006_L.pfm
    optical_flow/TRAIN/<letter>/<scene>/into_past/left/OpticalFlowIntoPast_0007_L.pfm
    ```

    `frames_finalpass`, `TEST` and `right` are laid out in the same way.

    Args:
        root: As in `ListedPairs`.
        split: "train" or "test". Both have ground truth.
        pass_name: The rendering pass: "clean", "final" or "both".
        side: The camera of the stereo rig: "left", "right" or "both".
        direction: "forward" pairs each frame with the next frame, and "backward" with the previous frame. "both" gives
            the pairs of both directions.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import FlyingThings3D, PairLoader
        >>> pairs = FlyingThings3D("flyingthings3d", pass_name="both", direction="both")
        >>> sample = PairLoader(pairs, crop=(400, 720), what="aflow aflow21")[0]
        >>> sample["aflow"].shape, sample["aflow21"].shape
        ((2, 400, 720), (2, 400, 720))
    """

    layout = "optical_flow/<SPLIT>/<letter>/<scene>/into_future/left/*.pfm and frames_<pass>pass/<SPLIT>/..."

    def __init__(
        self,
        root: StrPath,
        split: Split = "train",
        pass_name: PassName = "clean",
        side: Side = "left",
        direction: Direction = "forward",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._split = one_of("split", split, get_args(Split)).upper()
        self._passes = choices("pass_name", pass_name, PassName)
        self._sides, self._steps = sides_and_steps(side, direction)
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        def flow_file(shot: str, side: str, number: int, step: int) -> str:
            time = "Future" if step > 0 else "Past"
            return f"{shot}/into_{time.lower()}/{side}/OpticalFlowInto{time}_{number:04d}_{side[0].upper()}.pfm"

        for flow in folder.find_all(f"optical_flow/{self._split}/*/*/into_*/*/OpticalFlowInto*_[0-9]*_[LR].pfm"):
            top, _, split, letter, scene, direction, side, name = parts(flow, 7)
            step = 1 if direction == "into_future" else -1
            if step not in self._steps or side not in self._sides:
                continue
            number, shot = int(name.split("_")[1]), f"{split}/{letter}/{scene}"
            backward = flow_file(f"{top}optical_flow/{shot}", side, number + step, -step)
            truth = {"flow": (flow, _read_pfm), "scene": shot, **present(folder, flow21=(backward, _read_pfm))}
            for pass_name in self._passes:
                frames, frame = f"{top}frames_{pass_name}pass", f"{shot}/{side}/{number:04d}"
                img1 = first_of(folder, f"{frames}_webp/{frame}.webp", f"{frames}/{frame}.png")
                if has_partner(folder, img1, step):
                    yield {"img1": img1, "img2": numbered(img1, step), **truth}
