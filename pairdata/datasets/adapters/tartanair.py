"""TartanAir, versions 1 and 2."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, get_args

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

GroundTruthSource = Literal["auto", "depth", "flow"]

_BODY_FROM_OPTICAL = np.eye(4)[[2, 0, 1, 3]]  # The poses' x is forward, y right and z down.
_read_valid = partial(read_mask, invert=True)


def _read_packed_depth(path: str) -> np.ndarray:
    """Read a PNG in which each pixel's B, G, R and A are the four bytes of a float32."""
    pixels = read_array(path)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (4,):
        raise DataError(
            f"{path}: packed depth is an 8-bit RGBA PNG, but this file holds {pixels.dtype} of shape {pixels.shape}. "
            "Use TartanAir's original depth files."
        )
    return pixels.view("<f4")[..., 0]


class TartanAir(PosedPairs):
    """TartanAir V1 or V2: camera trajectories through simulated scenes. Each frame is paired with a later frame.

    The ground truth follows from depth and poses, in metres, or comes from the dataset's flow files. Both kinds assume
    a static scene, and are wrong on moving objects. No pip extra is needed. Each trajectory is a folder, such as
    `<environment>/Easy/P000`, with this layout:

    ```text
    V1    image_left/000000_left.png
          depth_left/000000_left_depth.npy
          pose_left.txt
          flow/000000_000001_flow.npy
          flow/000000_000001_mask.npy                      (optional) zero where the flow is valid

    V2    image_lcam_front/000000_lcam_front.png
          depth_lcam_front/000000_lcam_front_depth.png
          pose_lcam_front.txt
          flow_lcam_front/000000_000001_flow.png
    ```

    Either the depth maps and poses or the flow files are enough. With depth, the images may be resized but not cropped.

    Args:
        root: As in `ListedPairs`.
        truth: The source of the ground truth: "depth" for the depth maps and poses, or "flow" for the flow files, which
            have a gap of 1 and give no cameras. "auto" uses depth if any trajectory has it, and otherwise flow.
        gap: The distance between the two frames of a pair, in frames.
        camera: The camera's name, such as "right" in V1 or "lcam_back" in V2. With None, it is "left" in V1 and
            "lcam_front" in V2. For V2's fisheye and panoramic cameras, only flow files can be used.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import PairLoader, TartanAir
        >>> pairs = TartanAir("TartanAir_v1", truth="depth", gap=2)
        >>> sample = PairLoader(pairs, crop=(384, 512), what="aflow K1 K2 T_1to2")[0]
        >>> sample["aflow"].shape, sample["T_1to2"].shape
        ((2, 384, 512), (4, 4))
    """

    layout = "<env>/<difficulty>/P000/ with image_<camera>/, and depth_<camera>/ with pose_<camera>.txt, or flow files"

    def __init__(
        self,
        root: StrPath,
        truth: GroundTruthSource = "auto",
        gap: int = 1,
        camera: str | None = None,
        *,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._kind = one_of("truth", truth, get_args(GroundTruthSource))
        self._gap = whole_number("gap", gap, 1)
        self._cameras = (camera,) if camera else ("left", "lcam_front")
        if camera and camera.endswith(("fish", "equirect")):
            if self._kind == "depth":
                raise ValueError(
                    f"camera={camera!r} is not a pinhole camera, so its depth cannot be used. Pass truth='flow'."
                )
            self._kind = "flow"
            self.layout = f"flow files for {camera}, whose depth cannot be used because it is not a pinhole camera"
        super().__init__(root, exif=exif, levels=levels)

    def _trajectories(self, folder: Folder) -> Iterator[tuple[str, str, str, dict[int, str]]]:
        """Yield each trajectory's folder, its camera, its environment, and its images by frame number."""
        for camera in self._cameras:
            for found in folder.find_all(f"image_{camera}", depth=5):
                top, names = parts(found, 1)[0], folder.files(found, (".png",))
                images = {int(name[:6]): f"{found}/{name}" for name in names if name[:6].isdecimal()}
                environment = top.split("/")[-4] if top.count("/") >= 3 else top
                yield top, camera, environment, images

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
            path = folder.path(f"{top}pose_{camera}.txt")
            table = read_numbers(path)
            count = max(images, default=0) + 1
            if table.shape[1:] != (7,) or len(table) < count:
                raise DataError(
                    f"{path}: expected 7 numbers for each of {count} frames, got a table of shape {table.shape}. "
                    "Each frame needs a line of tx ty tz qx qy qz qw."
                )
            poses = pose_from_quaternion(table) @ _BODY_FROM_OPTICAL
            is_v2 = "cam" in camera
            # The horizontal field of view is 90 degrees. The images are 640 x 480 in V1, and 640 x 640 in V2.
            cy = 319.5 if is_v2 else 239.5
            intrinsics = [[320, 0, 319.5], [0, 320, cy], [0, 0, 1]]
            frames = []
            for n, image in images.items():
                stem = f"{top}depth_{camera}/{n:06d}_{camera}_depth"
                depth = (f"{stem}.png", _read_packed_depth) if is_v2 else f"{stem}.npy"
                frames.append(PosedFrame(image, depth, intrinsics, poses[n], scene, to_world=True))
            places = {number: k for k, number in enumerate(images)}
            pairs = [(places[n], places[n + self._gap]) for n in images if n + self._gap in places]
            yield Scene(frames, pairs, is_ordered=True)
        if has_any:  # Otherwise no trajectory is left out, because the flow files are used.
            for top in without_depth:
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
                "fit. Use PosedFrames, and give it the intrinsics of these images."
            )
        return 640, height
