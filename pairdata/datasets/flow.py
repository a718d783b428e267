"""Optical-flow datasets, each taking its folder as downloaded."""

import os
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..errors import DataError, StrPath
from ..files.flow import read_flow
from ..files.masks import read_inverted_mask, read_mask
from ..files.numbers import read_numbers
from ..transforms.arguments import one_of
from ..transforms.matrices import Array
from ..transforms.pixels import Levels
from .listed import ListedPairs, Row, numbered, parts

_STEPS = {"forward": (1,), "backward": (-1,), "both": (1, -1)}


def choices(name: str, value: str, options: tuple[str, ...]) -> tuple[str, ...]:
    """The one option named, or the first two for 'both'."""
    return options[:2] if one_of(name, value, (*options, "both")) == "both" else (value,)


def _sides_and_steps(side: str, direction: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """For stereo video: the cameras, and the steps from a frame to its partner."""
    return choices("side", side, ("left", "right")), _STEPS[one_of("direction", direction, _STEPS)]


class MiddleburyFlow(ListedPairs):
    """Middlebury's optical-flow sequences that have ground truth."""

    _expected = "other-gt-flow/<seq>/flow10.flo and other-data/<seq>/frame10.png"
    _readers = {"flow": read_flow}

    def _list(self) -> Iterator[Row]:
        for flow in self._find("other-gt-flow/*/flow10.flo"):
            top, _, scene, _ = parts(flow, 3)
            img1, img2 = (f"{top}other-data/{scene}/frame{n}.png" for n in (10, 11))
            yield {"img1": img1, "img2": img2, "flow": flow, "scene": scene}


class Sintel(ListedPairs):
    """MPI Sintel's training set, with its invalid and occlusion masks. `pass_name`: clean, final, albedo or both."""

    _expected = "training/flow/<scene>/frame_0001.flo and training/<pass>/<scene>/frame_0001.png"
    _readers = {"flow": read_flow, "mask": read_inverted_mask, "occluded": read_mask}

    def __init__(self, root: StrPath, pass_name: str = "clean", *, exif: bool = False, levels: Levels = None) -> None:
        self._passes = choices("pass_name", pass_name, ("clean", "final", "albedo"))
        super().__init__(root, exif=exif, levels=levels)

    def _list(self) -> Iterator[Row]:
        flows = self._find("flow/*/frame_*.flo")
        for pass_name in self._passes:
            for flow in flows:
                top, _, scene, name = parts(flow, 3)
                frame = f"{scene}/{name.removesuffix('.flo')}.png"
                masks = self._present(mask=f"{top}invalid/{frame}", occluded=f"{top}occlusions/{frame}")
                img1 = f"{top}{pass_name}/{frame}"
                yield {"img1": img1, "img2": numbered(img1, 1), "flow": flow, "scene": scene, **masks}


_read_kitti = partial(read_flow, encoding="kitti")


def _read_unknown(path: str) -> Array:
    return np.isnan(_read_kitti(path)[..., 0])


class KittiFlow(ListedPairs):
    """KITTI 2012 or 2015 flow, which is sparse. What `flow_occ` has and `flow_noc` lacks counts as occluded."""

    _expected = "training/flow_occ/<id>_10.png, and training/image_2 (2015) or training/colored_0 (2012)"
    _readers = {"flow": _read_kitti, "occluded": _read_unknown}

    def _list(self) -> Iterator[Row]:
        for flow in self._find("flow_occ/*_10.png", "flow_noc/*_10.png"):
            top, folder, name = parts(flow, 2)
            img1 = self._first(*(f"{top}{camera}/{name}" for camera in ("colored_0", "image_0", "image_2")))
            seen = self._present(occluded=f"{top}flow_noc/{name}") if folder == "flow_occ" else {}
            yield {"img1": img1, "img2": numbered(img1, 1), "flow": flow, "scene": name[:-7], **seen}


class HD1K(ListedPairs):
    """HD1K's training sequences."""

    _expected = "hd1k_flow_gt/flow_occ/<seq>_<frame>.png and hd1k_input/image_2/<seq>_<frame>.png"
    _readers = {"flow": _read_kitti}

    def _list(self) -> Iterator[Row]:
        for flow in self._find("hd1k_flow_gt/flow_occ/*_*.png"):
            top, _, _, name = parts(flow, 3)
            img1 = f"{top}hd1k_input/image_2/{name}"
            if following := self._present(img2=numbered(img1, 1)):
                yield {"img1": img1, **following, "flow": flow, "scene": name.split("_")[0]}


class FlyingChairs(ListedPairs):
    """FlyingChairs. `split` is 'all', or 'train' or 'val' as listed in FlyingChairs_train_val.txt."""

    _expected = "data/<id>_flow.flo, data/<id>_img1.ppm and data/<id>_img2.ppm"
    _readers = {"flow": read_flow}

    def __init__(self, root: StrPath, split: str = "all", *, exif: bool = False, levels: Levels = None) -> None:
        self._label = {"all": None, "train": 1, "val": 2}[one_of("split", split, ("all", "train", "val"))]
        super().__init__(root, exif=exif, levels=levels)

    def _list(self) -> Iterator[Row]:
        flows = self._find("[0-9]*_flow.flo")
        if self._label is not None:
            lists = self._find("FlyingChairs_train_val.txt", "chairs_split.txt") or ["FlyingChairs_train_val.txt"]
            labels = read_numbers(self._path(lists[0])).ravel()
            numbers = [int(os.path.basename(flow).split("_")[0]) for flow in flows]
            if not all(1 <= number <= len(labels) for number in numbers):
                raise DataError(f"{self._path(lists[0])}: its {len(labels)} lines do not cover pair {max(numbers)}")
            flows = [flow for flow, number in zip(flows, numbers, strict=True) if labels[number - 1] == self._label]
        for flow in flows:
            stem = flow.removesuffix("_flow.flo")
            yield {"img1": f"{stem}_img1.ppm", "img2": f"{stem}_img2.ppm", "flow": flow}


class FlyingThings3D(ListedPairs):
    """FlyingThings3D flow. `split`: train or test; `pass_name`: clean, final or both; `side`: left, right or both;
    `direction`: forward, backward or both.
    """

    _expected = "optical_flow/<SPLIT>/<letter>/<scene>/into_future/left/*.pfm and frames_<pass>pass/<SPLIT>/..."
    _readers = dict.fromkeys(("flow", "flow21"), partial(read_flow, encoding="pfm"))

    def __init__(
        self,
        root: StrPath,
        split: str = "train",
        pass_name: str = "clean",
        side: str = "left",
        direction: str = "forward",
        *,
        exif: bool = False,
        levels: Levels = None,
    ) -> None:
        self._split = one_of("split", split, ("train", "test")).upper()
        self._passes = choices("pass_name", pass_name, ("clean", "final"))
        self._sides, self._steps = _sides_and_steps(side, direction)
        super().__init__(root, exif=exif, levels=levels)

    def _list(self) -> Iterator[Row]:
        def flow_file(folder: str, side: str, number: int, step: int) -> str:
            way = "Future" if step > 0 else "Past"
            return f"{folder}/into_{way.lower()}/{side}/OpticalFlowInto{way}_{number:04d}_{side[0].upper()}.pfm"

        for flow in self._find(f"optical_flow/{self._split}/*/*/into_*/*/OpticalFlowInto*_[0-9]*_[LR].pfm"):
            top, _, split, letter, scene, way, side, name = parts(flow, 7)
            step, number, shot = 1 if way == "into_future" else -1, int(name.split("_")[1]), f"{split}/{letter}/{scene}"
            for pass_name in self._passes if step in self._steps and side in self._sides else ():
                frames, frame = f"{top}frames_{pass_name}pass", f"{shot}/{side}/{number:04d}"
                img1 = self._first(f"{frames}_webp/{frame}.webp", f"{frames}/{frame}.png")
                back = flow_file(f"{top}optical_flow/{shot}", side, number + step, -step)
                if following := self._present(img2=numbered(img1, step)):
                    yield {"img1": img1, **following, "flow": flow, "scene": shot, **self._present(flow21=back)}


class Spring(ListedPairs):
    """Spring's training set, whose flow has four samples per pixel. Needs h5py.

    `side`: left, right or both; `direction`: forward, backward or both.
    """

    _expected = "train/<scene>/flow_FW_left/flow_FW_left_<n>.flo5 and train/<scene>/frame_left/frame_left_<n>.png"
    _readers = {"flow": read_flow, "flow21": read_flow}
    _flow_grid = 2

    def __init__(
        self,
        root: StrPath,
        side: str = "left",
        direction: str = "forward",
        *,
        exif: bool = False,
        levels: Levels = None,
    ) -> None:
        self._sides, self._steps = _sides_and_steps(side, direction)
        super().__init__(root, exif=exif, levels=levels)

    def _list(self) -> Iterator[Row]:
        for flow in self._find("*/flow_[FB]W_*/flow_[FB]W_*_[0-9]*.flo5"):
            top, scene, _, name = parts(flow, 3)
            _, way, side, number, _ = re.split(r"[_.]", name)
            step, other = (1, "BW") if way == "FW" else (-1, "FW")
            img1 = f"{top}{scene}/frame_{side}/frame_{side}_{number}.png"
            back = numbered(f"{top}{scene}/flow_{other}_{side}/flow_{other}_{side}_{number}.flo5", step)
            if step in self._steps and side in self._sides and (following := self._present(img2=numbered(img1, step))):
                yield {"img1": img1, **following, "flow": flow, "scene": scene, **self._present(flow21=back)}
