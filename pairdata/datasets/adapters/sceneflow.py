"""The stereo pairs of Scene Flow: FlyingThings3D, Monkaa and Driving."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from ...extend import Folder, IntensityRange, ListedPairs, StrPath, one_of, read_disparity
from .names import PassName, choices, first_of, parts, present, with_images

SceneFlowSplit = Literal["train", "test", "all"]


def _read_shift(path: str, sign: int) -> np.ndarray:
    """Read a disparity as a horizontal shift with the given sign.

    The releases store different signs, so only the magnitude is used. The cameras are parallel, so a point always lies
    further left in the right image.
    """
    return np.abs(read_disparity(path, scale=1, no_data=())) * np.float32(sign)


_read_left, _read_right = partial(_read_shift, sign=-1), partial(_read_shift, sign=1)


class SceneFlow(ListedPairs):
    """The stereo pairs of the Scene Flow datasets: FlyingThings3D, Monkaa and Driving.

    The ground truth is the dense disparity of the left image, and of the right image if its file is there.
    A sample holds a disparity d as the flow (-d, 0). There are no occlusion masks. No pip extra is needed.

    The three datasets may be merged in one folder, or each have a subfolder. The expected layout is that of the full
    releases, and not that of `FlyingThings3D_subset`:

    ```text
    frames_cleanpass/<sequence>/left/0006.png      or frames_cleanpass_webp/.../0006.webp
    frames_cleanpass/<sequence>/right/0006.png
    disparity/<sequence>/left/0006.pfm
    disparity/<sequence>/right/0006.pfm            (optional)
    ```

    `<sequence>` may be several folders deep, as in `TRAIN/A/0000`. A pair that lacks an image is left out, with a
    warning.

    Args:
        root: As in `ListedPairs`.
        split: "test" for FlyingThings3D's `TEST` folder, "train" for all other sequences, or "all".
        pass_name: The rendering pass: "clean", "final" (from `frames_finalpass`) or "both".
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import PairLoader, SceneFlow
        >>> sample = PairLoader(SceneFlow("sceneflow", pass_name="both"), crop=(320, 720), what="flow mask")[0]
        >>> disparity = -sample["flow"][0]
        >>> disparity.shape
        (320, 720)
    """

    layout = "disparity/<sequence>/left/<n>.pfm and frames_<pass>pass/<sequence>/{left,right}/<n>.png"
    is_stereo = True

    def __init__(
        self,
        root: StrPath,
        split: SceneFlowSplit = "train",
        pass_name: PassName = "clean",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._split = one_of("split", split, get_args(SceneFlowSplit))
        self._passes = choices("pass_name", pass_name, PassName)
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        rows = (row for maps in folder.find_all("disparity") for row in self._rows_of(folder, maps))
        return with_images(folder, rows)

    def _rows_of(self, folder: Folder, maps: str) -> Iterator[dict[str, Any]]:
        top = parts(maps, 1)[0]
        for name in folder.files(maps, (".pfm",), recursive=True):
            shot, side, file = parts(f"/{name}", 2)
            if side != "left":
                continue
            split = "test" if shot.startswith("/TEST/") else "train"
            if self._split not in ("all", split):
                folder.notes.leave_out("pair", f"{maps}/{name}", "are of the other split", is_expected=True)
                continue
            for pass_name in self._passes:
                frames, stem = f"{top}frames_{pass_name}pass", file.removesuffix(".pfm")
                img1, img2 = (
                    first_of(folder, f"{frames}_webp{shot}{view}/{stem}.webp", f"{frames}{shot}{view}/{stem}.png")
                    for view in ("left", "right")
                )
                backward = present(folder, flow21=(f"{maps}{shot}right/{file}", _read_right))
                truth = {"flow": (f"{maps}/{name}", _read_left), **backward}
                yield {"img1": img1, "img2": img2, "scene": shot.strip("/"), **truth}
