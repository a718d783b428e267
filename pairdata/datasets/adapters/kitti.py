"""KITTI's flow and stereo datasets, and HD1K, which has its encoding."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...extend import Folder, ListedPairs, read_disparity, read_flow
from .names import first_of, has_partner, numbered, parts, present

_read_kitti = partial(read_flow, encoding="kitti")


def _read_unknown(path: str) -> np.ndarray:
    return np.isnan(_read_kitti(path)[..., 0])


class KittiFlow(ListedPairs):
    """KITTI 2012 or 2015 flow, which is sparse. What `flow_occ` has and `flow_noc` lacks counts as occluded."""

    layout = "training/flow_occ/<id>_10.png, and training/image_2 (2015) or training/colored_0 (2012)"

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find_all("flow_occ/*_10.png", "flow_noc/*_10.png"):
            top, kind, name = parts(flow, 2)
            img1 = first_of(folder, *(f"{top}{camera}/{name}" for camera in ("colored_0", "image_0", "image_2")))
            seen = present(folder, occluded=(f"{top}flow_noc/{name}", _read_unknown)) if kind == "flow_occ" else {}
            yield {"img1": img1, "img2": numbered(img1, 1), "flow": (flow, _read_kitti), "scene": name[:-7], **seen}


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


class KittiStereo(ListedPairs):
    """KITTI 2012 or 2015 stereo, which is sparse. What `disp_occ` has and `disp_noc` lacks counts as occluded."""

    layout = "training/disp_occ_0 with image_2 and image_3 (2015), or training/disp_occ with colored_0 and colored_1"
    is_stereo = True

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find_all(*(f"disp_{kind}{end}/*_10.png" for kind in ("occ", "noc") for end in ("_0", ""))):
            top, kind, name = parts(flow, 2)
            img1 = first_of(folder, *(f"{top}{camera}/{name}" for camera in ("colored_0", "image_0", "image_2")))
            left = parts(img1, 2)[1]
            img2 = f"{top}{left[:-1]}{int(left[-1]) + 1}/{name}"
            seen = {}
            if "occ" in kind:
                seen = present(folder, occluded=(f"{top}{kind.replace('occ', 'noc')}/{name}", _read_holes))
            yield {"img1": img1, "img2": img2, "flow": (flow, read_disparity), "scene": name[:-7], **seen}
