"""Middlebury's flow and stereo datasets."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...extend import DataError, Folder, ListedPairs, read_array, read_disparity, read_numbers
from .names import parts, present


class MiddleburyFlow(ListedPairs):
    """Middlebury's optical-flow sequences that have ground truth."""

    layout = "other-gt-flow/<seq>/flow10.flo and other-data/<seq>/frame10.png"

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find_all("other-gt-flow/*/flow10.flo"):
            top, _, scene, _ = parts(flow, 3)
            img1, img2 = (f"{top}other-data/{scene}/frame{n}.png" for n in (10, 11))
            yield {"img1": img1, "img2": img2, "flow": flow, "scene": scene}


def _read_pfm(path: str, sign: int, has_vertical: bool) -> np.ndarray:
    """A disparity, with the vertical one beside it if the scene is imperfectly rectified. That one has its own sign."""
    flow = read_disparity(path, markers=()) * np.float32(sign)
    if not has_vertical:
        return flow
    if (rise := read_array(_vertical(path))[..., 0]).shape != flow.shape:
        raise DataError(f"{_vertical(path)}: its shape is {rise.shape}, but the horizontal disparity's is {flow.shape}")
    return np.dstack([flow, rise])


def _vertical(name: str) -> str:
    return name.removesuffix(".pfm") + "y.pfm"


def _disparity(folder: Folder, name: str, sign: int) -> tuple[str, Any]:
    return name, partial(_read_pfm, sign=sign, has_vertical=bool(folder.kind(_vertical(name))))


def read_not_white(path: str) -> np.ndarray:
    return np.atleast_3d(read_array(path))[..., 0] != 255


class MiddleburyStereo(ListedPairs):
    """Middlebury stereo scenes, in the 2014, MiddEval3 or version 2 layout."""

    layout = "<scene>/im0.png, im1.png and disp0.pfm or disp0GT.pfm; or imL.png, imR.png, groundtruth.png, info.txt"
    is_stereo = True

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in sorted(folder.find_all("disp0.pfm") + folder.find_all("disp0GT.pfm")):
            top, name = parts(flow, 1)
            others = present(
                folder,
                flow21=_disparity(folder, top + name.replace("0", "1"), -1),
                occluded=(f"{top}mask0nocc.png", read_not_white),
                occluded21=(f"{top}mask1nocc.png", read_not_white),
            )
            scene = os.path.basename(top[:-1]).split("-")[0]  # Perfect and imperfect are one scene.
            yield {
                "img1": f"{top}im0.png",
                "img2": f"{top}im1.png",
                "flow": _disparity(folder, flow, 1),
                "scene": scene,
                **others,
            }
        for flow in folder.find_all("groundtruth.png"):
            top = parts(flow, 1)[0]
            reader = partial(read_disparity, scale=float(read_numbers(folder.path(f"{top}info.txt")).flat[0]))
            seen = present(folder, occluded=(f"{top}nonocc.png", read_not_white))
            yield {"img1": f"{top}imL.png", "img2": f"{top}imR.png", "flow": (flow, reader), **seen}
