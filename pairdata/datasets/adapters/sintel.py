"""MPI Sintel's flow and stereo sets."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...extend import DataError, Folder, IntensityRange, ListedPairs, StrPath, one_of, read_array, read_mask
from .names import choices, numbered, parts, present, with_images
from .unlabelled import SPLITS, images_under, successive_frames, unlabelled_row

_read_valid = partial(read_mask, invert=True)


class Sintel(ListedPairs):
    """The MPI Sintel optical flow dataset: consecutive frames with dense flow, and invalid and occlusion masks.

    Args:
        root: The download's folder, a zip file, or a URL.
        pass_name: The rendering pass: 'clean', 'final', 'albedo', or 'both' for clean and final.
        exif: Whether images are turned upright by their EXIF data.
        levels: The stored values (lo, hi) of black and white, or 'auto'.
        split: 'train', or 'test' for the pairs with no ground truth. A submission needs both passes of those.

    Example:
        >>> predict(Sintel("MPI-Sintel", "both", split="test"), "dis", "submission").is_complete
        True
    """

    layout = "training/flow/<scene>/frame_0001.flo and training/<pass>/<scene>/frame_0001.png"
    _is_test = False

    def __init__(
        self,
        root: StrPath,
        pass_name: str = "clean",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
        split: str = "train",
    ) -> None:
        self._passes = choices("pass_name", pass_name, ("clean", "final", "albedo"))
        self._is_test = one_of("split", split, SPLITS) == "test"
        if self._is_test:
            self.layout = "test/<pass>/<scene>/frame_0001.png"
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        return self._test_pairs(folder) if self._is_test else self._training_pairs(folder)

    def _test_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for pass_name in self._passes:
            frames = images_under(folder, "test", f"{pass_name}/*/frame_*.png")
            if not frames:
                raise DataError(f"{self.root}: no frames of the pass {pass_name!r} found. Expected {self.layout}.")
            for img1, img2 in successive_frames(folder, frames, 1):
                _, scene, _ = parts(img1, 2)
                yield unlabelled_row(img1, img2, scene)

    def _training_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        flows = folder.find_all("flow/*/frame_*.flo")
        for pass_name in self._passes:
            for flow in flows:
                top, _, scene, name = parts(flow, 3)
                frame = f"{scene}/{name.removesuffix('.flo')}.png"
                masks = present(
                    folder, mask=(f"{top}invalid/{frame}", _read_valid), occluded=f"{top}occlusions/{frame}"
                )
                img1 = f"{top}{pass_name}/{frame}"
                yield {"img1": img1, "img2": numbered(img1, 1), "flow": flow, "scene": scene, **masks}


def _read_disparity(path: str) -> np.ndarray:
    stored = read_array(path)
    if stored.dtype != np.uint8 or stored.shape[2:] not in ((3,), (4,)):
        raise DataError(f"{path}: Sintel's disparity is 8-bit RGB, got {stored.dtype} of shape {stored.shape}")
    return -(stored[..., :3] @ np.array([1 / 16384, 1 / 64, 4], np.float32))  # Blue comes first.


def _read_unseen(path: str) -> np.ndarray:
    """Hidden in the right view, or outside it."""
    top, _, scene, name = parts(path, 3)
    return read_mask(path) | read_mask(f"{top}outofframe/{scene}/{name}")


class SintelStereo(ListedPairs):
    """MPI Sintel's stereo training set, with its occlusion masks. `pass_name`: clean, final or both."""

    layout = "training/disparities/<scene>/frame_0001.png and training/<pass>_{left,right}/<scene>/frame_0001.png"
    is_stereo = True

    def __init__(
        self, root: StrPath, pass_name: str = "clean", *, exif: bool = False, levels: IntensityRange = None
    ) -> None:
        self._passes = choices("pass_name", pass_name, ("clean", "final"))
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        disparities = folder.find_all("disparities/*/frame_*.png")
        return with_images(folder, (self._row(folder, name, each) for each in self._passes for name in disparities))

    def _row(self, folder: Folder, disparity: str, pass_name: str) -> dict[str, Any]:
        top, _, scene, name = parts(disparity, 3)
        img1, img2 = (f"{top}{pass_name}_{side}/{scene}/{name}" for side in ("left", "right"))
        reader = _read_unseen if folder.kind(f"{top}outofframe/{scene}/{name}") else read_mask
        hidden = present(folder, occluded=(f"{top}occlusions/{scene}/{name}", reader))
        return {"img1": img1, "img2": img2, "flow": (disparity, _read_disparity), "scene": scene, **hidden}
