"""TartanAir, versions 1 and 2."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...extend import (
    DataError,
    Folder,
    IntensityRange,
    PosedFrame,
    PosedPairs,
    Scene,
    StrPath,
    one_of,
    pose_from_quaternion,
    read_array,
    read_mask,
    read_numbers,
    whole_number,
)
from .names import parts, present

_BODY_FROM_OPTICAL = np.eye(4)[[2, 0, 1, 3]]  # The poses' x is forward, y right and z down.
_read_valid = partial(read_mask, invert=True)


def _read_packed_depth(path: str) -> np.ndarray:
    """A PNG whose B, G, R and A are the bytes of a float32."""
    pixels = read_array(path)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (4,):
        raise DataError(f"{path}: packed depth is an 8-bit RGBA PNG, got {pixels.dtype} of shape {pixels.shape}")
    return pixels.view("<f4")[..., 0]


class TartanAir(PosedPairs):
    """TartanAir V1 or V2: each frame and the one `gap` later. Objects that move have wrong truth.

    `truth` is 'depth' (with poses), 'flow' (the flow files, for a gap of 1) or 'auto', which prefers depth.
    `camera` is a name such as 'right' or 'lcam_back'; by default, 'left' or 'lcam_front'.
    """

    layout = "<env>/<difficulty>/P000/ with image_<camera>/, and depth_<camera>/ with pose_<camera>.txt, or flow files"

    def __init__(
        self,
        root: StrPath,
        truth: str = "auto",
        gap: int = 1,
        camera: str | None = None,
        *,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._kind, self._gap = one_of("truth", truth, ("auto", "depth", "flow")), whole_number("gap", gap, 1)
        self._cameras = (camera,) if camera else ("left", "lcam_front")
        if camera and camera.endswith(("fish", "equirect")):
            if self._kind == "depth":
                raise ValueError(f"camera={camera!r} is no pinhole, so its depth cannot be used. Pass truth='flow'.")
            self._kind, self.layout = "flow", f"flow files for {camera}, which is no pinhole: depth cannot serve"
        super().__init__(root, exif=exif, levels=levels)

    def _trajectories(self, folder: Folder) -> Iterator[tuple[str, str, str, dict[int, str]]]:
        """Each one's folder, camera, environment, and images by number."""
        for camera in self._cameras:
            for found in folder.find_all(f"image_{camera}", depth=5):
                top, names = parts(found, 1)[0], folder.files(found, (".png",))
                images = {int(name[:6]): f"{found}/{name}" for name in names if name[:6].isdecimal()}
                yield top, camera, top.split("/")[-4] if top.count("/") >= 3 else top, images

    def list_scenes(self, folder: Folder) -> Iterator[Scene]:
        has_any, without_depth = False, []
        for top, camera, scene, images in self._trajectories(folder):
            if self._kind == "flow":
                continue
            if not folder.kind(f"{top}depth_{camera}"):
                without_depth.append(top)
                continue
            has_any = True
            folder.notes.convention("camera axes", "x forward, y right and z down")
            table, count = read_numbers(path := folder.path(f"{top}pose_{camera}.txt")), max(images, default=0) + 1
            if table.shape[1:] != (7,) or len(table) < count:
                raise DataError(f"{path}: expected 7 numbers for each of {count} frames, got {table.shape}")
            poses, is_v2 = pose_from_quaternion(table) @ _BODY_FROM_OPTICAL, "cam" in camera
            # Both versions see 90 degrees across, about the middle of 640 x 480 or 640 x 640 pixels.
            intrinsics, frames = [[320, 0, 319.5], [0, 320, 319.5 if is_v2 else 239.5], [0, 0, 1]], []
            for n, image in images.items():
                stem = f"{top}depth_{camera}/{n:06d}_{camera}_depth"
                depth = (f"{stem}.png", _read_packed_depth) if is_v2 else f"{stem}.npy"
                frames.append(PosedFrame(image, depth, intrinsics, poses[n], scene, to_world=True))
            places = {number: k for k, number in enumerate(images)}
            pairs = [(places[n], places[n + self._gap]) for n in images if n + self._gap in places]
            yield Scene(frames, pairs, is_ordered=True)
        for top in without_depth if has_any else ():  # If none has depth, the flow files serve.
            folder.notes.leave_out("scene", top, "have no depth maps")

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        if self._kind == "depth":
            return
        for top, camera, scene, images in self._trajectories(folder):
            flows, ending = ("flow", "npy") if camera == "left" else (f"flow_{camera}", "png")
            for number, image in images.items():
                stem = f"{top}{flows}/{number:06d}_{number + self._gap:06d}"
                truth = present(folder, flow=f"{stem}_flow.{ending}", mask=(f"{stem}_mask.npy", _read_valid))
                if "flow" in truth and number + self._gap in images:
                    yield {"img1": image, "img2": images[number + self._gap], "scene": scene, **truth}
                elif number + self._gap in images:
                    folder.notes.leave_out("pair", image, "have no flow file")

    def calibrated_size(self, intrinsics: np.ndarray, size: tuple[int, int]) -> tuple[int, int]:
        height = round(2 * intrinsics[1, 2] + 1)
        if abs(size[0] / size[1] * height / 640 - 1) > 0.01:
            raise ValueError(
                f"it is {size[0]} x {size[1]}, so it has been cropped or stretched, and TartanAir's intrinsics do not "
                "fit. Give the frames to PosedFrames with their own."
            )
        return 640, height
