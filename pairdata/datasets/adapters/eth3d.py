"""ETH3D's two-view stereo."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...extend import Folder, IntensityRange, ListedPairs, StrPath, absolute, read_disparity
from .middlebury import read_not_white
from .names import first_of, parts, present, with_images

_read_pfm = partial(read_disparity, no_data=())


class ETH3DStereo(ListedPairs):
    """The training set of ETH3D's two-view stereo benchmark.

    The ground truth is the left image's disparity, with an occlusion mask. A sample holds a disparity d as the
    flow (-d, 0). No pip extra is needed. The expected layout is:

    ```text
    two_view_training/<scene>/im0.png               left
    two_view_training/<scene>/im1.png               right
    two_view_training_gt/<scene>/disp0GT.pfm
    two_view_training_gt/<scene>/mask0nocc.png      (optional)
    ```

    The ground truth may also lie in the folder of its images. A pair that lacks an image is left out, with a warning.

    Args:
        root: As in `ListedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import ETH3DStereo, PairLoader
        >>> sample = PairLoader(ETH3DStereo("eth3d"), crop=(320, 448), what="flow visible")[0]
        >>> disparity = -sample["flow"][0]
        >>> disparity.shape
        (320, 448)
    """

    layout = "two_view_training/<scene>/im0.png and im1.png, and two_view_training_gt/<scene>/disp0GT.pfm"
    is_stereo = True

    def __init__(self, root: StrPath, *, exif: bool = False, levels: IntensityRange = None) -> None:
        super().__init__(root, exif=exif, levels=levels)  # The images are never TIFFs, so there is no `bands`.

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        return with_images(folder, (_row(folder, name) for name in folder.find_all("disp0GT.pfm")))


def _row(folder: Folder, disparity: str) -> dict[str, Any]:
    top = parts(disparity, 1)[0]
    img1 = first_of(folder, f"{top}im0.png", top.replace("two_view_training_gt/", "two_view_training/") + "im0.png")
    scene_folder = parts(absolute(folder.path(top)), 1)[1]
    return {
        "img1": img1,
        "img2": img1.removesuffix("0.png") + "1.png",
        "flow": (disparity, _read_pfm),
        "scene": re.sub(r"_\d+[ls]$", "", scene_folder),  # forest_1s and forest_2l show the same scene.
        **present(folder, occluded=(f"{top}mask0nocc.png", read_not_white)),
    }
