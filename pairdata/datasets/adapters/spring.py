"""The Spring dataset."""

import re
from collections.abc import Iterator
from typing import Any

from ...extend import Folder, IntensityRange, ListedPairs, StrPath
from .names import numbered, parts, present, sides_and_steps


class Spring(ListedPairs):
    """Spring's training set, whose flow has four samples per pixel. Needs h5py.

    `side`: left, right or both; `direction`: forward, backward or both.
    """

    layout = "train/<scene>/flow_FW_left/flow_FW_left_<n>.flo5 and train/<scene>/frame_left/frame_left_<n>.png"
    flow_samples = 2

    def __init__(
        self,
        root: StrPath,
        side: str = "left",
        direction: str = "forward",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._sides, self._steps = sides_and_steps(side, direction)
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find("*/flow_[FB]W_*/flow_[FB]W_*_[0-9]*.flo5"):
            top, scene, _, name = parts(flow, 3)
            _, way, side, number, _ = re.split(r"[_.]", name)
            step, other = (1, "BW") if way == "FW" else (-1, "FW")
            img1 = f"{top}{scene}/frame_{side}/frame_{side}_{number}.png"
            back = numbered(f"{top}{scene}/flow_{other}_{side}/flow_{other}_{side}_{number}.flo5", step)
            if (
                step in self._steps
                and side in self._sides
                and (following := present(folder, img2=numbered(img1, step)))
            ):
                yield {"img1": img1, **following, "flow": flow, "scene": scene, **present(folder, flow21=back)}
