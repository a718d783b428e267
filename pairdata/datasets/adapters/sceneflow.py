"""The stereo pairs of Scene Flow: FlyingThings3D, Monkaa and Driving."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...extend import Folder, IntensityRange, ListedPairs, StrPath, one_of, read_disparity
from .names import choices, first_of, parts, present, with_images


def _read_shift(path: str, sign: int) -> np.ndarray:
    """The releases differ in their signs, but the cameras are parallel: a point lies further left in the right view."""
    return np.abs(read_disparity(path, scale=1, markers=())) * np.float32(sign)


_read_left, _read_right = partial(_read_shift, sign=-1), partial(_read_shift, sign=1)


class SceneFlow(ListedPairs):
    """Scene Flow's stereo pairs, with truth both ways. `pass_name`: clean, final or both.

    `split` is 'test' for FlyingThings3D's TEST folder, 'train' for all the rest, or 'all'.
    """

    layout = "disparity/<sequence>/left/<n>.pfm and frames_<pass>pass/<sequence>/{left,right}/<n>.png"
    is_stereo = True

    def __init__(
        self,
        root: StrPath,
        split: str = "train",
        pass_name: str = "clean",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._split = one_of("split", split, ("train", "test", "all"))
        self._passes = choices("pass_name", pass_name, ("clean", "final"))
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        return with_images(
            folder, (row for maps in folder.find_all("disparity") for row in self._rows_of(folder, maps))
        )

    def _rows_of(self, folder: Folder, maps: str) -> Iterator[dict[str, Any]]:
        top = parts(maps, 1)[0]
        for name in folder.files(maps, (".pfm",), recursive=True):
            shot, side, file = parts(f"/{name}", 2)
            if side != "left":
                continue
            if self._split not in ("all", "test" if shot.startswith("/TEST/") else "train"):
                folder.notes.leave_out("pair", f"{maps}/{name}", "are of the other split", is_expected=True)
                continue
            for pass_name in self._passes:
                frames, stem = f"{top}frames_{pass_name}pass", file.removesuffix(".pfm")
                img1, img2 = (
                    first_of(folder, f"{frames}_webp{shot}{view}/{stem}.webp", f"{frames}{shot}{view}/{stem}.png")
                    for view in ("left", "right")
                )
                back = present(folder, flow21=(f"{maps}{shot}right/{file}", _read_right))
                truth = {"flow": (f"{maps}/{name}", _read_left), **back}
                yield {"img1": img1, "img2": img2, "scene": shot.strip("/"), **truth}
