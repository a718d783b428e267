"""The Spring dataset."""

import re
from collections.abc import Iterator
from typing import Any

from ...extend import DataError, Folder, IntensityRange, ListedPairs, StrPath
from .names import Direction, Side, Split, has_partner, numbered, parts, present, sides_and_steps
from .unlabelled import images_under, is_test_split, successive_frames, unlabelled_row


class Spring(ListedPairs):
    """The Spring optical flow dataset: consecutive frames of an animated film, with dense flow.

    The ground truth is the flow from image 1 to image 2, and also the flow from image 2 to image 1 if its file is
    there. It is stored at twice the images' width and height, which makes four samples for each pixel. There are no
    occlusion masks. The flow files need h5py, from pairdata's `hdf5` extra. The expected layout is:

    ```text
    train/<scene>/frame_left/frame_left_0001.png
    train/<scene>/flow_FW_left/flow_FW_left_0001.flo5      from frame 1 to frame 2
    train/<scene>/flow_BW_left/flow_BW_left_0002.flo5      from frame 2 to frame 1
    test/<scene>/frame_left/frame_left_0001.png
    ```

    The right camera's files have `right` in place of `left`.

    Args:
        root: As in `ListedPairs`.
        side: The camera of the stereo rig: "left", "right" or "both".
        direction: "forward" pairs each frame with the next frame, and "backward" with the previous frame. "both" gives
            the pairs of both directions.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        split: "train", or "test" for the pairs that have no ground truth. To write a submission, give `predict` the
            test set with both sides and both directions, which makes 3,960 pairs.

    Example:
        >>> from pairdata import PairLoader, Spring
        >>> sample = PairLoader(Spring("spring", direction="both"), crop=(368, 768), what="flow mask")[0]
        >>> sample["flow"].shape
        (2, 368, 768)
    """

    layout = "train/<scene>/flow_FW_left/flow_FW_left_<n>.flo5 and train/<scene>/frame_left/frame_left_<n>.png"
    flow_samples = 2
    _is_test = False

    def __init__(
        self,
        root: StrPath,
        side: Side = "left",
        direction: Direction = "forward",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
        split: Split = "train",
    ) -> None:
        self._sides, self._steps = sides_and_steps(side, direction)
        self._is_test = is_test_split(split)
        if self._is_test:
            self.layout = "test/<scene>/frame_left/frame_left_<n>.png"
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        return self._test_pairs(folder) if self._is_test else self._training_pairs(folder)

    def _test_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for side in self._sides:
            frames = images_under(folder, "test", f"*/frame_{side}/frame_{side}_[0-9]*.png")
            if not frames:
                raise DataError(f"{self.root}: no frames of the {side} camera were found. Expected {self.layout}.")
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
