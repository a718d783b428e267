"""MPI Sintel."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ...extend import Folder, ListedPairs, StrPath, Tones, read_mask
from .names import choices, numbered, parts, present

_read_valid = partial(read_mask, invert=True)


class Sintel(ListedPairs):
    """MPI Sintel's training set, with its invalid and occlusion masks. `pass_name`: clean, final, albedo or both."""

    layout = "training/flow/<scene>/frame_0001.flo and training/<pass>/<scene>/frame_0001.png"

    def __init__(self, root: StrPath, pass_name: str = "clean", *, exif: bool = False, levels: Tones = None) -> None:
        self._passes = choices("pass_name", pass_name, ("clean", "final", "albedo"))
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        flows = folder.find("flow/*/frame_*.flo")
        for pass_name in self._passes:
            for flow in flows:
                top, _, scene, name = parts(flow, 3)
                frame = f"{scene}/{name.removesuffix('.flo')}.png"
                masks = present(
                    folder, mask=(f"{top}invalid/{frame}", _read_valid), occluded=f"{top}occlusions/{frame}"
                )
                img1 = f"{top}{pass_name}/{frame}"
                yield {"img1": img1, "img2": numbered(img1, 1), "flow": flow, "scene": scene, **masks}
