"""Stereo datasets, as flow from the left image to the right."""

import os
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from ..errors import DataError
from ..files.containers import read_plane
from ..files.flow import with_unknowns
from ..files.images import read_raw
from ..files.maps import read_disparity
from ..files.numbers import read_numbers
from ..files.store import Reader
from ..transforms.matrices import Array
from .listed import ListedPairs, Row, parts


def _read_unknown(path: str) -> Array:
    return np.isnan(read_disparity(path))


class KittiStereo(ListedPairs):
    """KITTI 2012 or 2015 stereo, which is sparse. What `disp_occ` has and `disp_noc` lacks counts as occluded."""

    _expected = "training/disp_occ_0 with image_2 and image_3 (2015), or training/disp_occ with colored_0 and colored_1"
    _readers = {"flow": read_disparity, "occluded": _read_unknown}

    def _list(self) -> Iterator[Row]:
        for flow in self._find(*(f"disp_{kind}{end}/*_10.png" for kind in ("occ", "noc") for end in ("_0", ""))):
            top, folder, name = parts(flow, 2)
            img1 = self._first(*(f"{top}{camera}/{name}" for camera in ("colored_0", "image_0", "image_2")))
            left = parts(img1, 2)[1]
            img2 = f"{top}{left[:-1]}{int(left[-1]) + 1}/{name}"
            seen = self._present(occluded=f"{top}{folder.replace('occ', 'noc')}/{name}") if "occ" in folder else {}
            yield {"img1": img1, "img2": img2, "flow": flow, "scene": name[:-7], **seen}


def _read_pfm(path: str, sign: int = 1) -> Array:
    """A disparity, with the vertical one beside it if the scene is imperfectly rectified. That one has its own sign."""
    flow = read_disparity(path, markers=()) * np.float32(sign)
    if not os.path.exists(vertical := path.removesuffix(".pfm") + "y.pfm"):
        return flow
    if (rise := read_plane(vertical, "disparity")).shape != flow.shape:
        raise DataError(f"{vertical}: its shape is {rise.shape}, but the horizontal disparity's is {flow.shape}")
    return with_unknowns(np.dstack([flow, rise]))


def _read_not_white(path: str) -> Array:
    return np.atleast_3d(read_raw(path))[..., 0] != 255


class MiddleburyStereo(ListedPairs):
    """Middlebury stereo scenes, in the 2014, MiddEval3 or version 2 layout."""

    _expected = "<scene>/im0.png, im1.png and disp0.pfm or disp0GT.pfm; or imL.png, imR.png, groundtruth.png, info.txt"
    _readers = {
        "flow": _read_pfm,
        "flow21": partial(_read_pfm, sign=-1),
        "occluded": _read_not_white,
        "occluded21": _read_not_white,
    }

    def _list(self) -> Iterator[Row]:
        for flow in sorted(self._find("disp0.pfm") + self._find("disp0GT.pfm")):
            top, name = parts(flow, 1)
            others = self._present(
                flow21=top + name.replace("0", "1"), occluded=f"{top}mask0nocc.png", occluded21=f"{top}mask1nocc.png"
            )
            scene = os.path.basename(top[:-1]).split("-")[0]  # Perfect and imperfect are one scene.
            yield {"img1": f"{top}im0.png", "img2": f"{top}im1.png", "flow": flow, "scene": scene, **others}
        for flow in self._find("groundtruth.png"):
            top = parts(flow, 1)[0]
            scale = float(read_numbers(self._path(f"{top}info.txt")).flat[0])
            seen = self._present(occluded=f"{top}nonocc.png")
            yield {"img1": f"{top}imL.png", "img2": f"{top}imR.png", "flow": flow, "scale": scale, **seen}

    def _readers_for(self, row: Row) -> Mapping[str, Reader]:
        return (
            {**self._readers, "flow": partial(read_disparity, scale=row["scale"])} if "scale" in row else self._readers
        )
