"""The Spring dataset."""

import re
from collections.abc import Iterator
from typing import Any

from ...extend import Folder, IntensityRange, ListedPairs, StrPath
from .names import has_partner, numbered, parts, present, sides_and_steps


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
        for flow in folder.find_all("*/flow_[FB]W_*/flow_[FB]W_*_[0-9]*.flo5"):
            top, scene, _, name = parts(flow, 3)
            _, direction, side, number, _ = re.split(r"[_.]", name)
            step, opposite = (1, "BW") if direction == "FW" else (-1, "FW")
            img1 = f"{top}{scene}/frame_{side}/frame_{side}_{number}.png"
            if step in self._steps and side in self._sides and has_partner(folder, img1, step):
                backward = numbered(f"{top}{scene}/flow_{opposite}_{side}/flow_{opposite}_{side}_{number}.flo5", step)
                images = {"img1": img1, "img2": numbered(img1, step)}
                yield {**images, "flow": flow, "scene": scene, **present(folder, flow21=backward)}
