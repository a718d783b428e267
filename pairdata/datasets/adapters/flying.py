"""FlyingChairs and FlyingThings3D."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...extend import DataError, Folder, IntensityRange, ListedPairs, StrPath, one_of, read_flow, read_numbers
from .names import choices, first_of, has_partner, numbered, parts, present, sides_and_steps

_read_pfm = partial(read_flow, encoding="pfm")


class FlyingChairs(ListedPairs):
    """FlyingChairs. `split` is 'all', or 'train' or 'val' as listed in FlyingChairs_train_val.txt."""

    layout = "data/<id>_flow.flo, data/<id>_img1.ppm and data/<id>_img2.ppm"

    def __init__(self, root: StrPath, split: str = "all", *, exif: bool = False, levels: IntensityRange = None) -> None:
        self._label = {"all": None, "train": 1, "val": 2}[one_of("split", split, ("all", "train", "val"))]
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        flows = folder.find_all("[0-9]*_flow.flo")
        if self._label is not None:
            lists = folder.find("FlyingChairs_train_val.txt", "chairs_split.txt") or ["FlyingChairs_train_val.txt"]
            labels = read_numbers(folder.path(lists[0])).ravel()
            numbers = [int(os.path.basename(flow).split("_")[0]) for flow in flows]
            if not all(1 <= number <= len(labels) for number in numbers):
                raise DataError(f"{folder.path(lists[0])}: its {len(labels)} lines do not cover pair {max(numbers)}")
            flows = [flow for flow, number in zip(flows, numbers, strict=True) if labels[number - 1] == self._label]
        for flow in flows:
            stem = flow.removesuffix("_flow.flo")
            yield {"img1": f"{stem}_img1.ppm", "img2": f"{stem}_img2.ppm", "flow": flow}


class FlyingThings3D(ListedPairs):
    """FlyingThings3D flow. `split`: train or test; `pass_name`: clean, final or both; `side`: left, right or both;
    `direction`: forward, backward or both.
    """

    layout = "optical_flow/<SPLIT>/<letter>/<scene>/into_future/left/*.pfm and frames_<pass>pass/<SPLIT>/..."

    def __init__(
        self,
        root: StrPath,
        split: str = "train",
        pass_name: str = "clean",
        side: str = "left",
        direction: str = "forward",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._split = one_of("split", split, ("train", "test")).upper()
        self._passes = choices("pass_name", pass_name, ("clean", "final"))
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
