"""Refusing a `norm` that moves pixels. The labels are made without it, so they would no longer fit the images."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image

from ..seeding import seeded_rng
from ..transforms.core.arrays import Array, Size
from ..transforms.core.plain import Plain, lazy
from ..transforms.core.randomness import FrozenRng
from ..transforms.core.user_code import user_code, users_bugs
from ..transforms.photometric.stillness import orientations

_REMEDY = (
    "The labels would not follow. Let norm change values only: set the size with crop=, and put flips and warps in "
    "distort= or TransformedPairs(both=...), as pairdata transforms such as 'RandomFlip()'."
)
_COLOURS = np.array([[70, 40, 55], [215, 190, 165]], np.uint8)  # With only two, any change of colour is linear.
_TILE, _REACH = 24, 12  # Pixels: the side of a tile of the probe, and how far from its place it is looked for.


def sized_image(result: Any, size: Size) -> Any:
    """The image in what a norm returned, channels first; None if it holds no image. One of another size is refused."""
    shapes = []
    for image in _images(result):
        if image.shape[-2:] == size[::-1]:
            return image
        if image.shape[-3:-1] == size[::-1]:
            return image.swapaxes(-1, -2).swapaxes(-2, -3)
        shapes.append(tuple(image.shape))
    if shapes:
        raise TypeError(f"norm must keep the size, but turned {(*size[::-1], 3)} into {shapes[0]}. {_REMEDY}")
    return None


def _images(result: Any) -> Iterator[Any]:
    if isinstance(result, Mapping | list | tuple):
        for part in result.values() if isinstance(result, Mapping) else result:
            yield from _images(part)
    elif isinstance(result, torch.Tensor | np.ndarray | Image.Image):
        yield np.asarray(result) if isinstance(result, Image.Image) else result


def probe_norm(norm: Callable[[Array], Any], size: Size) -> None:
    """Show `norm` a picture of blobs, (w, h) in size, and refuse it if they come back somewhere else."""
    blobs, judged = _blobs(size), np.empty(0)
    picture = _COLOURS[blobs]
    for trial in range(np.clip(10_000_000 // blobs.size, 6, 32)):  # A random flip does not show at every call.
        with user_code(seeded_rng(0, 0, trial)):  # Seeded, so the global generators are put back afterwards.
            image = sized_image(norm(picture.copy()), size)
        if image is None:
            return
        values = image.detach().cpu().float().numpy() if isinstance(image, torch.Tensor) else image.astype(np.float32)
        planes = np.nan_to_num(values, posinf=0, neginf=0).reshape(-1, *blobs.shape)
        if not np.array_equal(planes, judged) and _has_moved(blobs.astype(np.float32), planes):
            raise TypeError(f"norm moves pixels: it flips, turns, shifts or zooms the image. {_REMEDY}")
        judged = planes


def _blobs(size: Size) -> Array:
    """(H, W) of 0 and 1. Blobs are large enough to outlast a blur, and small enough for each tile to have edges."""
    noise = np.random.default_rng(0).standard_normal(size[::-1], np.float32)
    smooth = cv2.GaussianBlur(noise, (0, 0), min(3, min(size) / 16))
    return (smooth > np.median(smooth)).astype(np.uint8)


def _has_moved(blobs: Array, planes: Array) -> bool:
    planes = np.array(
        [(plane - plane.mean()) / spread for plane in planes if (spread := plane.std()) > 1e-5 * abs(plane.mean())]
    )
    if not len(planes) or min(blobs.shape) < 4:  # There is nothing to see.
        return False
    in_place, *mirrored = (_likeness(variant, planes) for variant in orientations(blobs))
    if max(mirrored) > max(0.8, in_place + 0.1):
        return True
    if min(blobs.shape) < _TILE:  # Among so few blobs, a blur could pass for a move.
        return False
    # After a large move, no channel looks like the blobs, nor like their outline, which an edge filter would give.
    if in_place < 0.25 and _likeness(_edges(blobs), [*planes, *map(_edges, planes)]) < 0.25:
        return True
    # After a small one, tiles of the blobs are found beside their places.
    starts = (np.unique(np.linspace(0, side - _TILE, 5).astype(int)) for side in blobs.shape)
    padded = np.pad(max(planes, key=lambda plane: _likeness(blobs, [plane])), _REACH, "edge")
    return bool(np.mean([_is_displaced(blobs, padded, *corner) for corner in product(*starts)]) > 0.25)


def _is_displaced(blobs: Array, padded: Array, y: int, x: int) -> bool:
    tile, span = blobs[y : y + _TILE, x : x + _TILE], _TILE + 2 * _REACH
    scores = abs(cv2.matchTemplate(padded[y : y + span, x : x + span], tile, cv2.TM_CCOEFF_NORMED))
    # A filter such as a gradient echoes the blobs on both sides, and a move leaves them on one.
    in_place, opposite = scores[_REACH, _REACH], scores[::-1, ::-1].flat[scores.argmax()]
    return bool(scores.max() > max(0.7, in_place + 0.08, opposite + 0.08))


def _edges(plane: Array) -> Array:
    return np.hypot(*np.gradient(plane))


def _likeness(pattern: Array, planes: Iterable[Array]) -> float:
    """The strongest correlation of any plane with the pattern. A negative is as good as the picture itself."""
    centred = pattern - pattern.mean()
    return max(abs(float((centred * plane).mean() / (centred.std() * plane.std() + 1e-12))) for plane in planes)


class UsersNorm(Plain):
    """A user's `norm`, which is probed before its first use and must keep the size at each."""

    def __init__(self, function: Callable[[Array], Any], crop: Size | None) -> None:
        self.function = function
        if crop is not None:  # A norm may be made for one size, so without a crop the probe waits for an image.
            self._probe(crop)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UsersNorm) and self.function == other.function

    @lazy
    def _probed(self) -> list[Size]:
        return []

    def _probe(self, size: Size) -> None:
        if not self._probed:
            probe_norm(self.function, size)
            self._probed.append(size)

    def __call__(self, crop: Array, fork: FrozenRng) -> Any:
        size = crop.shape[1], crop.shape[0]
        with users_bugs():
            self._probe(size)
            with user_code(fork):
                result = self.function(crop)
            sized_image(result, size)
        return torch.from_numpy(np.ascontiguousarray(result)) if isinstance(result, np.ndarray) else result
