"""Middlebury's flow and stereo datasets."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...extend import DataError, Folder, IntensityRange, ListedPairs, StrPath, read_array, read_disparity, read_numbers
from .names import parts, present


class MiddleburyFlow(ListedPairs):
    """The sequences of the Middlebury optical flow benchmark that have public ground truth.

    Each sequence gives one pair, from frame 10 to frame 11. The ground truth is the forward flow, which is unknown at
    some pixels. There are no occlusion masks. No pip extra is needed. The expected layout is:

    ```text
    other-data/<sequence>/frame10.png
    other-data/<sequence>/frame11.png
    other-gt-flow/<sequence>/flow10.flo
    ```

    Args:
        root: As in `ListedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import MiddleburyFlow, PairLoader
        >>> PairLoader(MiddleburyFlow("middlebury_flow"), crop=(256, 320), what="flow mask")[0]["flow"].shape
        (2, 256, 320)
    """

    layout = "other-gt-flow/<seq>/flow10.flo and other-data/<seq>/frame10.png"

    def __init__(self, root: StrPath, *, exif: bool = False, levels: IntensityRange = None) -> None:
        super().__init__(root, exif=exif, levels=levels)  # The images are never TIFFs, so there is no `bands`.

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find_all("other-gt-flow/*/flow10.flo"):
            top, _, scene, _ = parts(flow, 3)
            img1, img2 = (f"{top}other-data/{scene}/frame{n}.png" for n in (10, 11))
            yield {"img1": img1, "img2": img2, "flow": flow, "scene": scene}


def _read_pfm(path: str, sign: int, has_vertical: bool) -> np.ndarray:
    """Read a disparity as flow, with the vertical disparity that imperfectly rectified scenes have in a second file.

    `sign` is 1 for the left image and -1 for the right image. It does not apply to the vertical disparity, which is
    stored with its sign.
    """
    flow = read_disparity(path, no_data=()) * np.float32(sign)
    if not has_vertical:
        return flow
    vertical = read_array(_vertical(path))[..., 0]
    if vertical.shape != flow.shape:
        raise DataError(
            f"{_vertical(path)}: its shape is {vertical.shape}, but the horizontal disparity's is {flow.shape}. "
            "Take both files from the download of the same resolution."
        )
    return np.dstack([flow, vertical])


def _vertical(name: str) -> str:
    return name.removesuffix(".pfm") + "y.pfm"


def _disparity(folder: Folder, name: str, sign: int) -> tuple[str, Any]:
    return name, partial(_read_pfm, sign=sign, has_vertical=bool(folder.kind(_vertical(name))))


def read_not_white(path: str) -> np.ndarray:
    """Read an occlusion mask in which only white marks the pixels that both views see."""
    return np.atleast_3d(read_array(path))[..., 0] != 255


class MiddleburyStereo(ListedPairs):
    """The Middlebury stereo scenes, in the layout of the 2014 dataset, of MiddEval3, or of version 2 of the benchmark.

    The ground truth is the left image's disparity. A sample holds a disparity d as the flow (-d, 0). The right image's
    disparity and the occlusion masks are used if their files are there. So is the vertical disparity of imperfectly
    rectified scenes, which becomes the flow's second component. No pip extra is needed. Each scene is a folder:

    ```text
    2014           MiddEval3          version 2
    im0.png        im0.png            imL.png              left
    im1.png        im1.png            imR.png              right
    disp0.pfm      disp0GT.pfm        groundtruth.png      left disparity
                                      info.txt             its first number is the scale of groundtruth.png
    disp1.pfm      disp1GT.pfm                             (optional) right disparity
    disp0y.pfm     disp0GTy.pfm                            (optional) vertical disparity; the same for disp1
                   mask0nocc.png      nonocc.png           (optional) occlusions; the same for mask1nocc.png
    ```

    Args:
        root: As in `ListedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import MiddleburyStereo, PairLoader
        >>> sample = PairLoader(MiddleburyStereo("MiddEval3/trainingQ"), crop=(256, 320), what="flow visible")[0]
        >>> disparity = -sample["flow"][0]
        >>> disparity.shape
        (256, 320)
    """

    layout = "<scene>/im0.png, im1.png and disp0.pfm or disp0GT.pfm; or imL.png, imR.png, groundtruth.png, info.txt"
    is_stereo = True

    def __init__(self, root: StrPath, *, exif: bool = False, levels: IntensityRange = None) -> None:
        super().__init__(root, exif=exif, levels=levels)  # The images are never TIFFs, so there is no `bands`.

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in sorted(folder.find_all("disp0.pfm") + folder.find_all("disp0GT.pfm")):
            top, name = parts(flow, 1)
            others = present(
                folder,
                flow21=_disparity(folder, top + name.replace("0", "1"), -1),
                occluded=(f"{top}mask0nocc.png", read_not_white),
                occluded21=(f"{top}mask1nocc.png", read_not_white),
            )
            scene = os.path.basename(top[:-1]).split("-")[0]  # <scene>-perfect and <scene>-imperfect are one scene.
            yield {
                "img1": f"{top}im0.png",
                "img2": f"{top}im1.png",
                "flow": _disparity(folder, flow, 1),
                "scene": scene,
                **others,
            }
        for flow in folder.find_all("groundtruth.png"):
            top = parts(flow, 1)[0]
            info = read_numbers(folder.path(f"{top}info.txt"))
            reader = partial(read_disparity, scale=float(info.flat[0]))
            masks = present(folder, occluded=(f"{top}nonocc.png", read_not_white))
            yield {"img1": f"{top}imL.png", "img2": f"{top}imR.png", "flow": (flow, reader), **masks}
