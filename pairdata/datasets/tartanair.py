"""TartanAir, versions 1 and 2."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import DataError, StrPath
from ..files.flow import read_flow
from ..files.listing import list_files
from ..files.maps import read_nearness, read_packed_nearness
from ..files.masks import read_inverted_mask
from ..files.numbers import read_numbers
from ..files.store import Reader
from ..pair import Pair
from ..transforms.arguments import one_of, whole_number
from ..transforms.matrices import Array, Size
from ..transforms.pixels import Levels
from ..transforms.view import View
from ..truth.camera import pose_from_quaternion
from .base import Request
from .listed import ListedPairs, Row, Rows, parts
from .posed import PosedPairs, Scene, frame_row, inverse_pose

_BODY_FROM_OPTICAL = np.eye(4)[[2, 0, 1, 3]]  # The poses' x is forward, y right and z down.


class TartanAir(PosedPairs):
    """TartanAir V1 or V2: each frame and the one `gap` later. Objects that move have wrong truth.

    `truth` is 'depth' (with poses), 'flow' (the flow files, for a gap of 1) or 'auto', which prefers depth.
    `camera` is a name such as 'right' or 'lcam_back'; by default, 'left' or 'lcam_front'.
    """

    _expected = (
        "<env>/<difficulty>/P000/ with image_<camera>/, and depth_<camera>/ with pose_<camera>.txt, or flow files"
    )
    _readers = {"flow": read_flow, "mask": read_inverted_mask}

    def __init__(
        self,
        root: StrPath,
        truth: str = "auto",
        gap: int = 1,
        camera: str | None = None,
        *,
        exif: bool = False,
        levels: Levels = None,
    ) -> None:
        self._kind, self._gap = one_of("truth", truth, ("auto", "depth", "flow")), whole_number("gap", gap, 1)
        self._cameras = (camera,) if camera else ("left", "lcam_front")
        if camera and camera.endswith(("fish", "equirect")):
            if self._kind == "depth":
                raise ValueError(f"camera={camera!r} is no pinhole, so its depth cannot be used. Pass truth='flow'.")
            self._kind, self._expected = "flow", f"flow files for {camera}, which is no pinhole: depth cannot serve"
        super().__init__(root, exif=exif, levels=levels)

    def _table(self) -> Any:
        links = None if self._kind == "flow" else super()._table()
        return links if links or self._kind == "depth" else Rows(self._list())

    def _trajectories(self) -> Iterator[tuple[str, str, str, dict[int, str]]]:
        """Each one's folder, camera, environment, and images by number."""
        for camera in self._cameras:
            for folder in self._find(f"image_{camera}", depth=5):
                top, names = parts(folder, 1)[0], list_files(self._path(folder), (".png",))
                images = {int(name[:6]): f"{folder}/{name}" for name in names if name[:6].isdecimal()}
                yield top, camera, top.split("/")[-4] if top.count("/") >= 3 else top, images

    def _scenes(self) -> Iterator[Scene]:
        for top, camera, scene, images in self._trajectories():
            if not os.path.isdir(self._path(top, f"depth_{camera}")):
                continue
            table = read_numbers(path := self._path(top, f"pose_{camera}.txt"))
            if table.shape[1:] != (7,) or len(table) <= max(images, default=0):
                raise DataError(
                    f"{path}: expected 7 numbers for each of {max(images, default=0) + 1} frames, got {table.shape}"
                )
            poses = pose_from_quaternion(table) @ _BODY_FROM_OPTICAL
            ending = f"{camera}_depth.{'png' if 'cam' in camera else 'npy'}"
            frames = [
                frame_row(
                    image, f"{top}depth_{camera}/{n:06d}_{ending}", np.eye(3), inverse_pose(poses[n], path), scene
                )
                for n, image in images.items()
            ]
            places = {number: k for k, number in enumerate(images)}
            yield frames, [(places[n], places[n + self._gap]) for n in images if n + self._gap in places]

    def _list(self) -> Iterator[Row]:
        for top, camera, scene, images in self._trajectories():
            folder, ending = ("flow", "npy") if camera == "left" else (f"flow_{camera}", "png")
            for number, image in images.items():
                stem = f"{top}{folder}/{number:06d}_{number + self._gap:06d}"
                truth = self._present(flow=f"{stem}_flow.{ending}", mask=f"{stem}_mask.npy")
                if "flow" in truth and number + self._gap in images:
                    yield {"img1": image, "img2": images[number + self._gap], "scene": scene, **truth}

    def _depth_reader(self, path: str) -> Reader:
        return read_packed_nearness if path.endswith(".png") else read_nearness

    def _intrinsics_for(self, row: Row, size: Size) -> Array:
        (width, height), aspect = size, 1 if row["depth"].endswith(".png") else 4 / 3
        if abs(width / height / aspect - 1) > 0.01:
            raise DataError(
                f"{self._path(row['image'])}: it is {width} x {height}, so it has been cropped or stretched, and "
                "TartanAir's intrinsics do not fit. Give the frames to PosedFrames with their own."
            )
        # Both versions see 90 degrees across, about the middle of the image.
        return np.array([[width / 2, 0, (width - 1) / 2], [0, width / 2, (height - 1) / 2], [0, 0, 1]])

    def _pair(self, row: Row, view1: View, view2: View, request: Request) -> Pair:
        return (PosedPairs if "frames" in row else ListedPairs)._pair(self, row, view1, view2, request)
