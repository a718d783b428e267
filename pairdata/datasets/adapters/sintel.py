"""MPI Sintel's flow and stereo sets."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from ...extend import DataError, Folder, IntensityRange, ListedPairs, StrPath, read_array, read_mask
from .names import PassName, Split, choices, numbered, parts, present, with_images
from .unlabelled import images_under, is_test_split, successive_frames, unlabelled_row

SintelPassName = Literal["clean", "final", "albedo", "both"]

_read_valid = partial(read_mask, invert=True)


class Sintel(ListedPairs):
    """The MPI Sintel optical flow dataset: consecutive frames of an animated film, with dense flow.

    The ground truth is the forward flow, with an occlusion mask and a mask of invalid pixels. No pip extra is needed.
    The expected layout is that of the download:

    ```text
    training/clean/<scene>/frame_0001.png           and the same in final and albedo
    training/flow/<scene>/frame_0001.flo
    training/occlusions/<scene>/frame_0001.png      (optional)
    training/invalid/<scene>/frame_0001.png         (optional)
    test/clean/<scene>/frame_0001.png               and the same in final
    ```

    Args:
        root: As in `ListedPairs`.
        pass_name: The rendering pass: "clean", "final", "albedo", or "both" for clean and final.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        split: "train", or "test" for the pairs that have no ground truth. To write a submission, give `predict` the
            test set with `pass_name="both"`.

    Example:
        >>> from pairdata import PairLoader, Sintel
        >>> sample = PairLoader(Sintel("MPI-Sintel", "final"), crop=(368, 768), what="flow mask")[0]
        >>> sample["flow"].shape
        (2, 368, 768)
    """

    layout = "training/flow/<scene>/frame_0001.flo and training/<pass>/<scene>/frame_0001.png"
    _is_test = False

    def __init__(
        self,
        root: StrPath,
        pass_name: SintelPassName = "clean",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
        split: Split = "train",
    ) -> None:
        self._passes = choices("pass_name", pass_name, SintelPassName)
        self._is_test = is_test_split(split)
        if self._is_test:
            self.layout = "test/<pass>/<scene>/frame_0001.png"
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        return self._test_pairs(folder) if self._is_test else self._training_pairs(folder)

    def _test_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for pass_name in self._passes:
            frames = images_under(folder, "test", f"{pass_name}/*/frame_*.png")
            if not frames:
                raise DataError(f"{self.root}: no frames of the pass {pass_name!r} were found. Expected {self.layout}.")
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
        raise DataError(
            f"{path}: Sintel's disparity is 8-bit RGB, but this file holds {stored.dtype} of shape {stored.shape}. "
            "Use the original files in training/disparities."
        )
    return -(stored[..., :3] @ np.array([1 / 16384, 1 / 64, 4], np.float32))  # The channels are in BGR order.


def _read_occluded_or_outside(path: str) -> np.ndarray:
    """Return where a pixel of the left image is occluded in the right image, or lies outside it."""
    top, _, scene, name = parts(path, 3)
    return read_mask(path) | read_mask(f"{top}outofframe/{scene}/{name}")


class SintelStereo(ListedPairs):
    """The training set of the MPI Sintel stereo dataset, which is a separate download from the flow dataset.

    The ground truth is the left image's dense disparity, with an occlusion mask. Pixels that leave the right image also
    count as occluded. A sample holds a disparity d as the flow (-d, 0). No pip extra is needed. The expected layout is:

    ```text
    training/clean_left/<scene>/frame_0001.png       and the same in final_left
    training/clean_right/<scene>/frame_0001.png      and the same in final_right
    training/disparities/<scene>/frame_0001.png
    training/occlusions/<scene>/frame_0001.png       (optional)
    training/outofframe/<scene>/frame_0001.png       (optional; used together with occlusions)
    ```

    A pair that lacks an image is left out, with a warning.

    Args:
        root: As in `ListedPairs`.
        pass_name: The rendering pass: "clean", "final" or "both".
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import PairLoader, SintelStereo
        >>> sample = PairLoader(SintelStereo("MPI-Sintel-stereo"), crop=(320, 720), what="flow visible")[0]
        >>> disparity = -sample["flow"][0]
        >>> disparity.shape
        (320, 720)
    """

    layout = "training/disparities/<scene>/frame_0001.png and training/<pass>_{left,right}/<scene>/frame_0001.png"
    is_stereo = True

    def __init__(
        self, root: StrPath, pass_name: PassName = "clean", *, exif: bool = False, levels: IntensityRange = None
    ) -> None:
        self._passes = choices("pass_name", pass_name, PassName)
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        disparities = folder.find_all("disparities/*/frame_*.png")
        rows = (self._row(folder, name, pass_name) for pass_name in self._passes for name in disparities)
        return with_images(folder, rows)

    def _row(self, folder: Folder, disparity: str, pass_name: str) -> dict[str, Any]:
        top, _, scene, name = parts(disparity, 3)
        img1, img2 = (f"{top}{pass_name}_{side}/{scene}/{name}" for side in ("left", "right"))
        reader = _read_occluded_or_outside if folder.kind(f"{top}outofframe/{scene}/{name}") else read_mask
        masks = present(folder, occluded=(f"{top}occlusions/{scene}/{name}", reader))
        return {"img1": img1, "img2": img2, "flow": (disparity, _read_disparity), "scene": scene, **masks}
