"""Refusing a `norm` that moves pixels. The labels are made without the norm, so they would no longer fit the images."""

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
    "The labels would no longer fit the images. Let norm change only values. Set the size with crop=, and put flips "
    "and warps in distort= or TransformedPairs(both=...), as pairdata transforms such as 'RandomFlip()'."
)
_COLOURS = np.array([[70, 40, 55], [215, 190, 165]], np.uint8)  # With two colours, any colour change is linear.
_TILE = 24  # The side of a tile of the test picture, in pixels.
_REACH = 12  # A tile is searched for up to this many pixels from its place.

# A random flip does not show at every call, so a norm is tried several times: more often on a small picture.
_MIN_TRIALS = 6
_MAX_TRIALS = 32
_PIXELS_OF_ALL_TRIALS = 10_000_000


def sized_image(result: Any, size: Size) -> Any:
    """Return the image in a norm's result, channels first, or None if the result holds no image.

    Raise an error if the result holds images, but none of them has that (width, height).
    """
    width, height = size
    shapes = []
    for image in _images_in(result):
        if image.shape[-2:] == (height, width):
            return image
        if image.shape[-3:-1] == (height, width):  # The channels come last.
            return image.swapaxes(-1, -2).swapaxes(-2, -3)
        shapes.append(tuple(image.shape))
    if shapes:
        raise TypeError(f"norm must keep the size, but turned {(height, width, 3)} into {shapes[0]}. {_REMEDY}")
    return None


def _images_in(result: Any) -> Iterator[Any]:
    """Yield the tensors and arrays in a norm's result, at any depth. A PIL image is yielded as an array."""
    if isinstance(result, Mapping):
        for part in result.values():
            yield from _images_in(part)
    elif isinstance(result, list | tuple):
        for part in result:
            yield from _images_in(part)
    elif isinstance(result, Image.Image):
        yield np.asarray(result)
    elif isinstance(result, torch.Tensor | np.ndarray):
        yield result


def probe_norm(norm: Callable[[Array], Any], size: Size) -> None:
    """Try `norm` on a picture of blobs of that (width, height). Raise an error if the blobs come back elsewhere."""
    blobs = _blobs(size)
    picture = _COLOURS[blobs]
    previous_planes = np.empty(0)
    trials = np.clip(_PIXELS_OF_ALL_TRIALS // blobs.size, _MIN_TRIALS, _MAX_TRIALS)
    for trial in range(trials):
        with user_code(seeded_rng(0, 0, trial)):  # With a seeded generator, the global ones are restored afterwards.
            image = sized_image(norm(picture.copy()), size)
        if image is None:
            return
        planes = np.nan_to_num(_as_float_array(image), posinf=0, neginf=0).reshape(-1, *blobs.shape)
        is_new_result = not np.array_equal(planes, previous_planes)
        if is_new_result and _has_moved(blobs.astype(np.float32), planes):
            raise TypeError(f"norm moves pixels: it flips, rotates, shifts or zooms the image. {_REMEDY}")
        previous_planes = planes


def _as_float_array(image: Any) -> Array:
    if isinstance(image, torch.Tensor):
        return image.detach().cpu().float().numpy()
    return image.astype(np.float32)


def _blobs(size: Size) -> Array:
    """Return a pattern of 0 and 1, (H, W).

    The blobs are large enough to survive a blur, and small enough for each tile to have edges.
    """
    noise = np.random.default_rng(0).standard_normal(size[::-1], np.float32)
    sigma = min(3, min(size) / 16)
    smooth = cv2.GaussianBlur(noise, (0, 0), sigma)
    return (smooth > np.median(smooth)).astype(np.uint8)


def _has_moved(blobs: Array, planes: Array) -> bool:
    """Return whether the channels of a norm's result, (C, H, W), show the blobs somewhere else than in their place."""
    planes = _standardised(planes)
    if not len(planes) or min(blobs.shape) < 4:  # There is nothing to see.
        return False
    in_place, *mirrored = (_correlation(variant, planes) for variant in orientations(blobs))
    if max(mirrored) > max(0.8, in_place + 0.1):
        return True
    if min(blobs.shape) < _TILE:  # Among so few blobs, a blur could pass for a move.
        return False
    # After a large move, no channel looks like the blobs, nor like their outline, which an edge filter would give.
    if in_place < 0.25:
        outlines = [_edges(plane) for plane in planes]
        if _correlation(_edges(blobs), [*planes, *outlines]) < 0.25:
            return True
    # After a small move, tiles of the blobs are found beside their places.
    return _displaced_fraction(blobs, planes) > 0.25


def _standardised(planes: Array) -> Array:
    """Return the planes with mean 0 and standard deviation 1. Constant planes are left out."""
    standardised = []
    for plane in planes:
        mean, std = plane.mean(), plane.std()
        if std > 1e-5 * abs(mean):
            standardised.append((plane - mean) / std)
    return np.array(standardised)


def _displaced_fraction(blobs: Array, planes: Array) -> float:
    """Return the fraction of a grid of up to 5 x 5 tiles that are displaced, in the plane most like the blobs."""
    best_plane = max(planes, key=lambda plane: _correlation(blobs, [plane]))
    padded = np.pad(best_plane, _REACH, "edge")
    height, width = blobs.shape
    corners = product(_tile_starts(height), _tile_starts(width))
    return float(np.mean([_is_displaced(blobs, padded, y, x) for y, x in corners]))


def _tile_starts(side: int) -> Array:
    return np.unique(np.linspace(0, side - _TILE, 5).astype(int))


def _is_displaced(blobs: Array, padded: Array, y: int, x: int) -> bool:
    """Return whether the tile with its corner at (x, y) matches the padded plane clearly better beside its place."""
    tile = blobs[y : y + _TILE, x : x + _TILE]
    span = _TILE + 2 * _REACH
    surroundings = padded[y : y + span, x : x + span]
    scores = abs(cv2.matchTemplate(surroundings, tile, cv2.TM_CCOEFF_NORMED))
    in_place = scores[_REACH, _REACH]
    # A filter such as a gradient echoes the blobs on both sides of their place, and a move leaves them on one side.
    opposite_of_best = scores[::-1, ::-1].flat[scores.argmax()]
    return bool(scores.max() > max(0.7, in_place + 0.08, opposite_of_best + 0.08))


def _edges(plane: Array) -> Array:
    return np.hypot(*np.gradient(plane))


def _correlation(pattern: Array, planes: Iterable[Array]) -> float:
    """Return the strongest correlation of any plane with the pattern. A negative image counts like the image itself."""
    centred = pattern - pattern.mean()
    correlations = []
    for plane in planes:
        covariance = (centred * plane).mean()
        correlation = covariance / (centred.std() * plane.std() + 1e-12)
        correlations.append(abs(float(correlation)))
    return max(correlations)


class UsersNorm(Plain):
    """A user's `norm`. It is probed before its first use, and the size of its result is checked at every use."""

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

    def __call__(self, crop: Array, rng: FrozenRng) -> Any:
        size = crop.shape[1], crop.shape[0]
        with users_bugs():
            self._probe(size)
            with user_code(rng):
                result = self.function(crop)
            sized_image(result, size)
        if isinstance(result, np.ndarray):
            return torch.from_numpy(np.ascontiguousarray(result))
        return result
