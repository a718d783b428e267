"""Preparing one pair for a model, and converting the model's answer to the pixels in which it is scored."""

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
    """A model's displacements, (2, H, W), on image 1.

    A model answers on the `grid` of its 'padded' images. A stored answer is between the 'resized' images without their
    padding, or between the 'original' images.
    """

    values: Array
    certainty: Array | None = None  # (H, W), and not negative.
    grid: str = "padded"


class PredictedMatches(NamedTuple):
    """Matching points in image 1 and image 2, (N, 2) each."""

    xy1: Array
    xy2: Array


class _Padding(NamedTuple):
    """The number of pixels that are added on each side of an image."""

    left: int
    right: int
    top: int
    bottom: int


class Trial:
    """One pair as a protocol gives it to a model, and as the protocol scores it.

    Each image has three sizes: its original size, the resized size at which the model gets it (before padding), and
    the scored size, in whose pixels errors are measured.

    Args:
        pair: The pair at its original size.
        protocol: The protocol, which is also kept as an attribute.

    Attributes:
        images: The two resized images, (H, W, 3) uint8.
        inputs: Those images with their padding, as the model gets them.
        is_resized: Whether the model gets either image at another size than its original size.
        scored: The pair at the scored size.
        sizes: The original (width, height) of each image.
        scored_from_original: For each image, the matrix from its original pixels to its scored pixels.
    """

    def __init__(self, pair: Pair, protocol: Protocol) -> None:
        self.protocol = protocol
        self.sizes = [view.size for view in pair.views]
        self._resized_sizes = [_resized_size(size, protocol) for size in self.sizes]
        self.is_resized = self._resized_sizes != self.sizes
        self._paddings = _paddings(self._resized_sizes, protocol)

        self.scored_from_original: list[Matrix] = []
        self._scored_from_resized: list[Matrix] = []
        scored_views = []
        for view, resized_size in zip(pair.views, self._resized_sizes, strict=True):
            width, height = _scored_size(view.size, resized_size, protocol.pixels)
            rounded = max(1, round(width)), max(1, round(height))
            check_pixels(f"with pixels={protocol.pixels!r}, the image", rounded, MAX_SIDE)
            scored_from_original = scaling(width / view.size[0], height / view.size[1])
            self.scored_from_original.append(scored_from_original)
            self._scored_from_resized.append(scored_from_original @ resizing(resized_size, view.size))
            scored_views.append(view.warped(scored_from_original, rounded))
        self.scored = pair.with_views(*scored_views)

        self.images = _resized_images(pair, self._resized_sizes, protocol.resize_filter)
        self.inputs = [_padded(image, padding) for image, padding in zip(self.images, self._paddings, strict=True)]

    def checksum(self) -> int:
        """Return a checksum of the ground truth, which tells apart different pairs that have the same name."""
        pair = self.scored
        if pair.frames is not None:  # Scoring a pose needs no depth map, so the checksum must not read one.
            cameras = pose_keys(pair, CAMERA_KEYS)
            arrays = [cameras[key] for key in sorted(cameras)]
        else:
            along_diagonal = np.linspace(0, 1, 9)[1:-1]
            x, y = (along_diagonal * (side - 1) for side in pair.view1.size)
            arrays = list(pair.probe(x, y))
            # Sparse ground truth may have nothing at these points, but the views still tell one jitter from another.
            for view in pair.views:
                arrays += view.view_from_original(x, y)
        rounded = [np.nan_to_num(array).round(2) for array in arrays]
        return zlib.crc32(b"".join(array.tobytes() for array in rounded))

    def tensors(self, device: torch.device) -> list[torch.Tensor]:
        """Return the model's two inputs on a device, as float (3, H, W) tensors from 0 to 1."""
        tensors = []
        for image in self.inputs:
            channels_first = torch.from_numpy(image).to(device).permute(2, 0, 1)
            tensors.append(channels_first.contiguous().float() / 255)
        return tensors

    def checked(self, answer: Any) -> PredictedFlow | PredictedMatches:
        """Return a model's answer as arrays, or raise an error that says what is wrong with the answer."""
        flow_shape = (2, *self.inputs[0].shape[:2])
        expected = f"a model must return two (N, 2) arrays of matches, or a flow of shape {flow_shape}"
        certainty = None
        if isinstance(answer, tuple | list) and len(answer) == 2:
            if _as_array(answer[0], expected).shape != flow_shape:
                return _checked_matches(answer[0], answer[1], expected)
            answer, certainty = answer[0], _checked_certainty(_as_array(answer[1], expected), flow_shape[1:])
        flow = _as_array(answer, expected)
        if flow.shape != flow_shape:
            raise ValueError(f"{expected}, got shape {flow.shape}")
        _check_finite(flow)
        return PredictedFlow(flow, certainty)

    def flow(self, answer: PredictedFlow) -> Array:
        """Return the displacements on the scored pair, (2, H, W). If the model had another size, interpolate them."""
        flow = self.without_padding(answer).values
        scored_from_grid = self.scored_from_original if answer.grid == "original" else self._scored_from_resized
        if np.allclose(scored_from_grid, np.eye(3), rtol=0, atol=1e-9):
            return flow
        scored1_from_grid1, scored2_from_grid2 = scored_from_grid
        grid1_from_scored1 = invert(scored1_from_grid1)
        x, y = pixel_grid(self.scored.view1.size)
        # The matrix only scales and shifts each axis, so u stays one row and v stays one column.
        u = grid1_from_scored1[0, 0] * x + grid1_from_scored1[0, 2]
        v = grid1_from_scored1[1, 1] * y + grid1_from_scored1[1, 2]
        flow = _interpolated(flow, u[0], axis=2)
        flow = _interpolated(flow, v[:, 0], axis=1)
        x2, y2 = project(scored2_from_grid2, u + flow[0], v + flow[1])
        return np.array([x2 - x, y2 - y])

    def matches(self, answer: PredictedFlow | PredictedMatches) -> PredictedMatches:
        """Return the matches on the scored pair. A flow gives a uniform sample of its pixels that land in image 2."""
        if isinstance(answer, PredictedMatches):
            padding1, padding2 = self._paddings
            xy1 = answer.xy1 - (padding1.left, padding1.top)
            xy2 = answer.xy2 - (padding2.left, padding2.top)
        elif answer.grid == "original" and self.is_resized:
            raise ValueError("matches are drawn from a flow at the size that the model had, which was not stored")
        else:
            flow, certainty, _ = self.without_padding(answer)
            xy1, xy2 = self._sampled_matches(flow, certainty)
        scored1_from_resized1, scored2_from_resized2 = self._scored_from_resized
        return PredictedMatches(
            np.stack(project(scored1_from_resized1, *xy1.T), 1),
            np.stack(project(scored2_from_resized2, *xy2.T), 1),
        )

    def matches_as_answered(self, matches: PredictedMatches) -> PredictedMatches:
        """Convert matches between the original images to the padded images, on which a model answers."""
        points = []
        for xy, size, resized_size, padding in zip(
            matches, self.sizes, self._resized_sizes, self._paddings, strict=True
        ):
            x, y = project(resizing(size, resized_size), *xy.T)
            points.append(np.stack([x + padding.left, y + padding.top], 1))
        return PredictedMatches(*points)

    def _sampled_matches(self, flow: Array, certainty: Array | None) -> tuple[Array, Array]:
        """Draw matches from a flow between the resized images. The draw is the same in every call."""
        starts = np.indices(flow.shape[1:], np.float64)[::-1].reshape(2, -1)
        ends = starts + flow.reshape(2, -1).astype(np.float64)
        landing = np.flatnonzero(inside(ends[0], ends[1], self._resized_sizes[1]))
        weights = None
        if certainty is not None:
            certainty = certainty.ravel()
            landing = landing[certainty[landing] > 0]
            weights = certainty[landing] / certainty[landing].sum() if len(landing) else None
        count = min(len(landing), self.protocol.samples)
        chosen = np.random.default_rng(0).choice(landing, count, replace=False, p=weights)
        return starts[:, chosen].T, ends[:, chosen].T

    def without_padding(self, answer: PredictedFlow) -> PredictedFlow:
        """Return a flow and its certainty between the images without their padding."""
        if answer.grid != "padded":
            return answer
        padding1, padding2 = self._paddings
        width, height = self._resized_sizes[0]
        rows = slice(padding1.top, padding1.top + height)
        columns = slice(padding1.left, padding1.left + width)
        shift = np.array([padding1.left - padding2.left, padding1.top - padding2.top], np.float32)
        flow = answer.values[:, rows, columns] + shift[:, None, None]
        certainty = None if answer.certainty is None else answer.certainty[rows, columns]
        return PredictedFlow(flow, certainty, grid="resized")


def _checked_certainty(certainty: Array, shape: tuple[int, ...]) -> Array:
    if certainty.shape not in (shape, (1, *shape)):
        raise ValueError(f"the certainty of a flow must have shape {shape}, got {certainty.shape}")
    if not (np.isfinite(certainty) & (certainty >= 0)).all():
        raise ValueError("the certainty of a flow must be finite and not negative. If it is a logit, apply a sigmoid.")
    return certainty.reshape(shape).astype(np.float64)


def _checked_matches(points1: Any, points2: Any, expected: str) -> PredictedMatches:
    """Return a model's matches as float64 arrays. An error message starts with `expected`."""
    xy1 = _as_array(points1, expected)
    xy2 = _as_array(points2, expected)
    if not xy1.size and not xy2.size:
        return PredictedMatches(np.zeros((0, 2)), np.zeros((0, 2)))
    if xy1.shape[1:] != (2,) or xy1.shape != xy2.shape:
        raise ValueError(f"{expected}, but its matches have shapes {xy1.shape} and {xy2.shape}")
    _check_finite(xy1, xy2)
    return PredictedMatches(xy1.astype(np.float64), xy2.astype(np.float64))


def _check_finite(*arrays: Array) -> None:
    count = sum(np.count_nonzero(~np.isfinite(array)) for array in arrays)
    if count:
        raise ValueError(f"the model returned {count:,} numbers that are NaN or infinite. All must be finite.")


def _as_array(value: Any, expected: str) -> Array:
    """Return a copy of a model's output as a float array. An error message starts with `expected`.

    The copy is needed because a model may write its next answer into the same memory while this answer is scored.
    """
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        if value.dtype in (torch.bfloat16, torch.float16):
            value = value.float()
    if isinstance(value, torch.Tensor | np.ndarray | list):
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array.astype(np.result_type(array, np.float32))
    received = "nothing" if value is None else f"a {type(value).__name__}"
    raise ValueError(f"{expected}, got {received}")


def _resized_size(size: Size, protocol: Protocol) -> Size:
    """Return the size at which the model gets an image, before padding."""
    wanted = size if protocol.resize is None else sized(size, protocol.resize)
    width, height = (max(1, round(side) // protocol.multiple) * protocol.multiple for side in wanted)
    check_pixels(f"with resize={protocol.resize!r}, the model's image", (width, height), MAX_SIDE)
    return width, height


def _scored_size(original: Size, resized: Size, pixels: str) -> tuple[float, float]:
    """Return the size, before rounding, in whose pixels errors are measured."""
    if pixels == "original":
        return original
    if pixels == "resized":
        return resized
    return sized(original, pixels)


def _resized_images(pair: Pair, sizes: list[Size], resize_filter: str) -> list[Array]:
    """Render both views at the given sizes. To follow a paper's filter, make the same library call as its code."""
    if resize_filter == "antialiased":
        views = [view.warped(resizing(view.size, size), size) for view, size in zip(pair.views, sizes, strict=True)]
        return render_all(views)
    images = []
    for image, size in zip(render_all(pair.views), sizes, strict=True):
        if resize_filter == "bilinear":
            images.append(cv2.resize(image, size))
        else:
            images.append(np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC)))
    return images


def _paddings(sizes: list[Size], protocol: Protocol) -> list[_Padding]:
    """Return each image's padding. Images that are padded to one size get the same padding at the left and top."""
    needs_one_size = protocol.same_size or protocol.task in FIELD_TASKS
    paddings = []
    for width, height in sizes:
        if needs_one_size:
            least_width, least_height = np.max(sizes, axis=0).tolist()
        else:
            least_width, least_height = width, height
        # These columns and rows bring the sides up to a multiple of `pad`.
        extra_columns = -least_width % protocol.pad
        extra_rows = -least_height % protocol.pad
        padded_width = least_width + extra_columns
        padded_height = least_height + extra_rows
        check_pixels("after padding, the model's image", (padded_width, padded_height))
        left = extra_columns // 2
        top = extra_rows // 2 if protocol.pad_at == "around" else 0
        paddings.append(_Padding(left, padded_width - width - left, top, padded_height - height - top))
    return paddings


def _padded(image: Array, padding: _Padding) -> Array:
    return np.pad(image, ((padding.top, padding.bottom), (padding.left, padding.right), (0, 0)), "edge")


def _interpolated(values: Array, positions: Array, axis: int) -> Array:
    """Interpolate linearly along one axis.

    Positions beyond the outer samples are extrapolated, which keeps the flow of a zoom exact at the image's border.
    """
    last = values.shape[axis] - 1
    before = np.floor(positions).astype(int).clip(0, max(last - 1, 0))
    after = np.minimum(before + 1, last)
    later_axes = [1] * (values.ndim - 1 - axis)
    weight = (positions - before).reshape(-1, *later_axes)
    return values.take(before, axis) * (1 - weight) + values.take(after, axis) * weight
