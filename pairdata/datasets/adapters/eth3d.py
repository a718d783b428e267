"""ETH3D's two-view stereo."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...extend import Folder, ListedPairs, absolute, read_disparity
from .middlebury import read_not_white
from .names import first_of, parts, present, with_images

_read_pfm = partial(read_disparity, markers=())


class ETH3DStereo(ListedPairs):
    """ETH3D's two-view training set, with its occlusion masks. The truth may also lie beside the images."""

    layout = "two_view_training/<scene>/im0.png and im1.png, and two_view_training_gt/<scene>/disp0GT.pfm"
    is_stereo = True

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        return with_images(folder, (_row(folder, name) for name in folder.find_all("disp0GT.pfm")))


def _row(folder: Folder, disparity: str) -> dict[str, Any]:
    top = parts(disparity, 1)[0]
    img1 = first_of(folder, f"{top}im0.png", top.replace("two_view_training_gt/", "two_view_training/") + "im0.png")
    return {
        "img1": img1,
        "img2": img1.removesuffix("0.png") + "1.png",
        "flow": (disparity, _read_pfm),
        "scene": re.sub(r"_\d+[ls]$", "", parts(absolute(folder.path(top)), 1)[1]),  # forest_1s and forest_2l are one.
        **present(folder, occluded=(f"{top}mask0nocc.png", read_not_white)),
    }
