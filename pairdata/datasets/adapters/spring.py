"""The Spring dataset."""

import re
from collections.abc import Iterator
from typing import Any

from ...extend import DataError, Folder, IntensityRange, ListedPairs, StrPath, one_of
from .names import has_partner, numbered, parts, present, sides_and_steps
from .unlabelled import SPLITS, images_under, successive_frames, unlabelled_row


class Spring(ListedPairs):
    """The Spring optical flow dataset, whose flow has four samples per pixel. Its flow files need h5py.

    Args:
        root: The download's folder, a zip file, or a URL.
        side: The camera: 'left', 'right' or 'both'.
        direction: The direction in time: 'forward', 'backward' or 'both'.
        exif: Whether images are turned upright by their EXIF data.
        levels: The stored values (lo, hi) of black and white, or 'auto'.
        split: 'train', or 'test' for the pairs with no ground truth. A submission needs both sides and directions.

    Example:
        >>> len(Spring("spring", "both", "both", split="test"))
        3960
    """

    layout = "train/<scene>/flow_FW_left/flow_FW_left_<n>.flo5 and train/<scene>/frame_left/frame_left_<n>.png"
    flow_samples = 2
    _is_test = False

    def __init__(
        self,
        root: StrPath,
        side: str = "left",
        direction: str = "forward",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
        split: str = "train",
    ) -> None:
        self._sides, self._steps = sides_and_steps(side, direction)
        self._is_test = one_of("split", split, SPLITS) == "test"
        if self._is_test:
            self.layout = "test/<scene>/frame_left/frame_left_<n>.png"
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        return self._test_pairs(folder) if self._is_test else self._training_pairs(folder)

    def _test_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for side in self._sides:
            frames = images_under(folder, "test", f"*/frame_{side}/frame_{side}_[0-9]*.png")
            if not frames:
                raise DataError(f"{self.root}: no frames of the {side} camera found. Expected {self.layout}.")
            for step in self._steps:
                for img1, img2 in successive_frames(folder, frames, step):
                    _, scene, _, _ = parts(img1, 3)
                    yield unlabelled_row(img1, img2, scene)

    def _training_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for flow in folder.find_all("*/flow_[FB]W_*/flow_[FB]W_*_[0-9]*.flo5"):
            top, scene, _, name = parts(flow, 3)
            _, direction, side, number, _ = re.split(r"[_.]", name)
            step, opposite = (1, "BW") if direction == "FW" else (-1, "FW")
            img1 = f"{top}{scene}/frame_{side}/frame_{side}_{number}.png"
            if step in self._steps and side in self._sides and has_partner(folder, img1, step):
                backward = numbered(f"{top}{scene}/flow_{opposite}_{side}/flow_{opposite}_{side}_{number}.flo5", step)
                images = {"img1": img1, "img2": numbered(img1, step)}
                yield {**images, "flow": flow, "scene": scene, **present(folder, flow21=backward)}
