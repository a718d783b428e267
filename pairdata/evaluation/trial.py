"""One pair on its way to a model, and the model's answer on its way back to the pixels in which it is scored."""

import zlib
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image

from ..datasets.posed.meta import CAMERA_KEYS
from ..transforms.core.arguments import MAX_SIDE, check_pixels
from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import Matrix, inside, invert, pixel_grid, project, resizing, scaling
from ..transforms.rendering.render import render_all
from ..truth.pair import Pair
from ..truth.poses import pose_keys
from .protocols import FIELD_TASKS, Protocol, sized


class PredictedFlow(NamedTuple):
    values: Array  # (2, H, W), on the padded image 1.


class PredictedMatches(NamedTuple):
    xy1: Array  # (N, 2) each.
    xy2: Array


class Trial:
    """`inputs` are what the model gets, and `scored` is the pair in the pixels in which errors are measured."""

    def __init__(self, pair: Pair, protocol: Protocol) -> None:
        self._protocol, self.sizes = protocol, [view.size for view in pair.views]
        self._given_sizes = [_input_size(size, protocol) for size in self.sizes]
        self._pads = _paddings(self._given_sizes, protocol)
        self.scored_from_original, self._scored_from_given, scored_views = [], [], []
        for view, given_size in zip(pair.views, self._given_sizes, strict=True):
            width, height = _scored_size(view.size, given_size, protocol.pixels)
            rounded = max(1, round(width)), max(1, round(height))
            check_pixels(f"with pixels={protocol.pixels!r}, the image", rounded, MAX_SIDE)
            scored_from_original = scaling(width / view.size[0], height / view.size[1])
            self.scored_from_original.append(scored_from_original)
            self._scored_from_given.append(scored_from_original @ resizing(given_size, view.size))
            scored_views.append(view.warped(scored_from_original, rounded))
        self.scored = pair.with_views(*scored_views)

        images = _resized_images(pair, self._given_sizes, protocol.resize_filter)
        self.inputs = [
            np.pad(image, (down, across, (0, 0)), "edge")
            for image, (across, down) in zip(images, self._pads, strict=True)
        ]

    def checksum(self) -> int:
        """Of the truth, so that other pairs under the same names are not taken for the same."""
        pair = self.scored
        if pair.frames is not None:  # A pose needs no depth map, and so must not read one.
            numbers = [value for _, value in sorted(pose_keys(pair, CAMERA_KEYS).items())]
        else:
            x, y = (np.linspace(0, 1, 9)[1:-1] * (side - 1) for side in pair.view1.size)
            # Sparse truth may have nothing at these points, but the views still tell one jitter from another.
            numbers = [*pair.probe(x, y), *(axis for view in pair.views for axis in view.view_from_original(x, y))]
        return zlib.crc32(b"".join(np.nan_to_num(each).round(2).tobytes() for each in numbers))

    def tensors(self, device: torch.device) -> list[torch.Tensor]:
        return [torch.from_numpy(image).to(device).permute(2, 0, 1).contiguous().float() / 255 for image in self.inputs]

    def checked(self, answer: Any) -> PredictedFlow | PredictedMatches:
        """What a model returned, as arrays, or an error that says what is wrong with it."""
        shape = (2, *self.inputs[0].shape[:2])
        expected = f"a model must return two (N, 2) arrays of matches, or a flow of shape {shape}"
        is_pair = isinstance(answer, tuple | list) and len(answer) == 2
        parts = [_as_array(part, expected) for part in (answer if is_pair else [answer])]
        if is_pair and not parts[0].size and not parts[1].size:
            return PredictedMatches(np.zeros((0, 2)), np.zeros((0, 2)))
        if is_pair and (parts[0].shape[1:] != (2,) or parts[0].shape != parts[1].shape):
            raise ValueError(f"{expected}, but its matches have shapes {parts[0].shape} and {parts[1].shape}")
        if not is_pair and parts[0].shape != shape:
            raise ValueError(f"{expected}, got shape {parts[0].shape}")
        if count := sum(int((~np.isfinite(part)).sum()) for part in parts):
            raise ValueError(f"the model returned {count:,} numbers that are NaN or infinite")
        return PredictedMatches(*(part.astype(np.float64) for part in parts)) if is_pair else PredictedFlow(parts[0])

    def flow(self, answer: PredictedFlow) -> Array:
        """Displacements on the scored pair, (2, H, W). After a resize they are interpolated."""
        flow, (first, second) = self._unpadded(answer), self._scored_from_given
        if np.allclose([first, second], np.eye(3), rtol=0, atol=1e-9):
            return flow
        x, y = pixel_grid(self.scored.view1.size)
        u, v = (scale * axis + shift for axis, (scale, shift) in zip((x, y), _axes(invert(first)), strict=True))
        flow = _interpolated(_interpolated(flow, u[0], 2), v[:, 0], 1)
        x2, y2 = project(second, u + flow[0], v + flow[1])
        return np.array([x2 - x, y2 - y])

    def matches(self, answer: PredictedFlow | PredictedMatches) -> PredictedMatches:
        """Matches on the scored pair. Of a flow, an even spread of those that land in image 2."""
        if isinstance(answer, PredictedMatches):
            given = [xy - (pads[0][0], pads[1][0]) for xy, pads in zip(answer, self._pads, strict=True)]
        else:
            flow = self._unpadded(answer)
            places = np.indices(flow.shape[1:], np.float64)[::-1].reshape(2, -1)
            landed = places + flow.reshape(2, -1).astype(np.float64)
            kept = np.flatnonzero(inside(landed[0], landed[1], self._given_sizes[1]))
            kept = np.random.default_rng(0).choice(kept, min(len(kept), self._protocol.samples), replace=False)
            given = [places[:, kept].T, landed[:, kept].T]
        return PredictedMatches(
            *(np.stack(project(m, *xy.T), 1) for m, xy in zip(self._scored_from_given, given, strict=True))
        )

    def _unpadded(self, answer: PredictedFlow) -> Array:
        ((left, _), (top, _)), (width, height) = self._pads[0], self._given_sizes[0]
        flow = answer.values[:, top : top + height, left : left + width]
        return flow + np.array([[[left - self._pads[1][0][0]]], [[top - self._pads[1][1][0]]]], np.float32)


def _as_array(value: Any, expected: str) -> Array:
    """A copy, since a model may write its next answer into the same memory while this one is being scored."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = value.float() if value.dtype in (torch.bfloat16, torch.float16) else value
    if not isinstance(value, torch.Tensor | np.ndarray | list) or (values := np.asarray(value)).dtype.kind not in "iuf":
        raise ValueError(f"{expected}, got {'nothing' if value is None else f'a {type(value).__name__}'}")
    return values.astype(np.result_type(values, np.float32))


def _input_size(size: Size, protocol: Protocol) -> Size:
    """Return the size at which the model gets an image, before padding."""
    wanted = size if protocol.resize is None else sized(size, protocol.resize)
    width, height = (max(1, round(side) // protocol.multiple) * protocol.multiple for side in wanted)
    check_pixels(f"with resize={protocol.resize!r}, the model's image", (width, height), MAX_SIDE)
    return width, height


def _scored_size(original: Size, given: Size, pixels: str) -> tuple[float, float]:
    if pixels == "original":
        return original
    if pixels == "resized":
        return given
    return sized(original, pixels)


def _resized_images(pair: Pair, sizes: list[Size], resize_filter: str) -> list[Array]:
    """Render both views at the given sizes. A paper's filter is the library call that its own code makes."""
    if resize_filter == "antialiased":
        views = [view.warped(resizing(view.size, size), size) for view, size in zip(pair.views, sizes, strict=True)]
        return render_all(views)
    whole = zip(render_all(pair.views), sizes, strict=True)
    if resize_filter == "bilinear":
        return [cv2.resize(image, size) for image, size in whole]
    return [np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC)) for image, size in whole]


def _paddings(sizes: list[Size], protocol: Protocol) -> list[list[tuple[int, int]]]:
    """For each image, what is added (left, right) and (above, below). With one size, both start at the same place."""
    is_shared = protocol.same_size or protocol.task in FIELD_TASKS
    paddings = []
    for size in sizes:
        whole = np.max(sizes, axis=0).tolist() if is_shared else size
        across, down = (-side % protocol.pad for side in whole)
        check_pixels("after padding, the model's image", (whole[0] + across, whole[1] + down))
        starts = across // 2, down // 2 if protocol.pad_at == "around" else 0
        ends = whole[0] + across - size[0] - starts[0], whole[1] + down - size[1] - starts[1]
        paddings.append(list(zip(starts, ends, strict=True)))
    return paddings


def _axes(matrix: Matrix) -> list[tuple[float, float]]:
    """The scale and shift along x and along y."""
    return [(matrix[k, k], matrix[k, 2]) for k in (0, 1)]


def _interpolated(values: Array, places: Array, axis: int) -> Array:
    """Linearly along one axis. The slope goes on beyond the outer samples, which keeps the rim of a zoom exact."""
    last = values.shape[axis] - 1
    before = np.floor(places).astype(int).clip(0, max(last - 1, 0))
    share = (places - before).reshape(-1, *[1] * (values.ndim - 1 - axis))
    return values.take(before, axis) * (1 - share) + values.take(np.minimum(before + 1, last), axis) * share
