"""The effects' loops over one image. Each kernel is called by one function here, which prepares its arrays."""

import math

import cv2
import numpy as np

from ..core.arrays import Array
from ..core.compiled import Bytes1, Bytes2, Floats1, Floats2, Ints1, Shorts1, helper, kernel

GREY = (0.299, 0.587, 0.114)
BLUR_STEPS = 2048  # A blur's weights are whole numbers that add up to this total.
_RED, _GREEN, _BLUE = map(np.float32, GREY)
_HALF, _ONE = np.float32(0.5), np.float32(1)


def checked(image: Array) -> Array:
    """Return an (H, W, 3) uint8 image as a contiguous array, which is a copy only if necessary. Refuse other arrays."""
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise ValueError(f"expected an (H, W, 3) uint8 image, got {image.dtype} of shape {image.shape}")
    return np.ascontiguousarray(image)


def mean_of(image: Array) -> list[float]:
    """Return the mean R, G and B. OpenCV's sum is four times as fast as its mean."""
    count = image.shape[0] * image.shape[1]
    return [total / count for total in cv2.sumElems(image)[:3]]


def normalised(image: Array, lines: Array) -> Array:
    """Return the image as float32 (C, H, W) planes, after a gain and an offset for each plane.

    `lines` is (3, 2) with the gain and offset of R, G and B, or (1, 2) with the gain and offset of the grey level.
    """
    image = checked(image)
    if lines.shape not in ((1, 2), (3, 2)):
        raise ValueError(f"expected a gain and an offset for one plane or for three, got shape {lines.shape}")
    out = np.empty((len(lines), *image.shape[:2]), np.float32)
    _normalise(image.ravel(), lines, out.reshape(len(lines), -1))
    return out


@kernel
def _normalise(image: Bytes1, lines: Floats2, out: Floats2) -> None:
    if len(lines) == 1:
        gain, offset = lines[0, 0], lines[0, 1]
        for i in range(out.shape[1]):
            out[0, i] = _grey(image, i) * gain + offset
    else:
        gains, offsets = (lines[0, 0], lines[1, 0], lines[2, 0]), (lines[0, 1], lines[1, 1], lines[2, 1])
        for i in range(out.shape[1]):
            out[0, i] = image[3 * i] * gains[0] + offsets[0]
            out[1, i] = image[3 * i + 1] * gains[1] + offsets[1]
            out[2, i] = image[3 * i + 2] * gains[2] + offsets[2]


@helper
def _grey(image: Array, i: int) -> np.float32:
    return np.float32(image[3 * i] * _RED + image[3 * i + 1] * _GREEN + image[3 * i + 2] * _BLUE)


def mapped(image: Array, table: Array) -> Array:
    """Replace each value by its entry in a uint8 table, (256,)."""
    image = checked(image)
    values = image.ravel()
    out = np.empty(image.size, np.uint8)
    # A table of all pairs of bytes halves the number of lookups.
    wide_table = table.reshape(256).astype(np.uint16)
    pair_table = (wide_table[:, None] << 8 | wide_table).ravel()
    even = image.size // 2 * 2
    _map_pairs(values[:even].view(np.int16), pair_table.view(np.int16), out[:even].view(np.int16))
    out[even:] = table[values[even:]]  # The last byte may have no partner.
    return out.reshape(image.shape)


@kernel
def _map_pairs(values: Shorts1, table: Shorts1, out: Shorts1) -> None:
    for i in range(len(out)):
        out[i] = table[np.uint16(values[i])]


def greyed(image: Array) -> Array:
    """Return the image with its grey level in all three channels."""
    image = checked(image)
    out = np.empty(image.shape, np.uint8)
    _make_grey(image.ravel(), out.ravel())
    return out


@kernel
def _make_grey(image: Bytes1, out: Bytes1) -> None:
    for i in range(len(out) // 3):
        out[3 * i] = out[3 * i + 1] = out[3 * i + 2] = np.int32(_grey(image, i) + _HALF)


def shaded(image: Array, params: Array) -> Array:
    """Return the image, darkened by the soft ellipse that `RandomShade.draw` describes."""
    image = checked(image)
    height, width = image.shape[:2]
    numbers = params[:8].astype(np.float32).reshape(8)
    gains = np.empty(width, np.float32)
    out = np.empty(image.shape, np.uint8)
    _shade(image.reshape(height, -1), numbers, gains, out.reshape(height, -1))
    return out


@kernel
def _shade(image: Bytes2, params: Floats1, out_gains: Floats1, out: Bytes2) -> None:
    darkness, cos, sin, sharpness = params[0], params[1], params[2], params[3]
    centre_x, per_length, per_width = params[4], _ONE / params[6], _ONE / params[7]
    pixel = np.float32(1 / len(out_gains))
    for row in range(len(image)):
        y = np.float32((row + 0.5) / len(image)) - params[5]
        for i in range(len(out_gains)):
            x = (np.float32(np.int32(i)) + _HALF) * pixel - centre_x
            along, across = (cos * x + sin * y) * per_length, (cos * y - sin * x) * per_width
            out_gains[i] = _ONE - darkness / (_ONE + _exp(sharpness * (along * along + across * across - _ONE)))
        for i in range(len(out_gains)):
            gain = out_gains[i]
            out[row, 3 * i] = np.int32(image[row, 3 * i] * gain + _HALF)
            out[row, 3 * i + 1] = np.int32(image[row, 3 * i + 1] * gain + _HALF)
            out[row, 3 * i + 2] = np.int32(image[row, 3 * i + 2] * gain + _HALF)


@helper
def _exp(x: np.float32) -> np.float32:
    """Approximate exp(x) for a sigmoid, by a short series for exp(x / 16) that is squared four times.

    math.exp would not be vectorised.
    """
    u = min(x, np.float32(16)) * np.float32(1 / 16)
    y = _ONE + u * (_ONE + u * (_HALF + u * (np.float32(1 / 6) + u * (np.float32(1 / 24) + u * np.float32(1 / 120)))))
    y *= y
    y *= y
    y *= y
    return y * y


def blurred(image: Array, weights: Array) -> Array:
    """Filter with (n, n) weights that add up to `BLUR_STEPS` and are symmetric about the centre. Edges are repeated."""
    image = checked(image)
    taps = np.argwhere(weights)
    offsets = taps - len(weights) // 2
    margin = int(np.abs(offsets).max())
    padded = cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    stride = padded.strides[0]
    first_byte = margin * (stride + 3)

    # A tap and its mirror image have the same weight. The loop takes one tap of each pair, and the centre separately.
    distances = offsets @ (stride, 3)  # This is the distance of each tap from the centre, in bytes.
    is_kept = distances > 0
    count = int(is_kept.sum())
    padded_count = math.ceil(count / 4) * 4  # The loop takes four pairs at a time. The spare pairs weigh nothing.
    pair_distances = np.zeros(padded_count, np.int32)
    pair_distances[:count] = distances[is_kept]
    rows, columns = taps[is_kept].T
    pair_weights = np.zeros(padded_count, np.int16)
    pair_weights[:count] = weights[rows, columns]
    centre_weight = BLUR_STEPS - 2 * int(pair_weights.sum())

    sums = np.empty(3 * image.shape[1], np.int32)
    out = np.empty(image.shape, np.uint8)
    out_rows = out.reshape(len(out), -1)
    _blur(padded.ravel(), first_byte, stride, centre_weight, pair_distances, pair_weights, sums, out_rows)
    return out


@kernel
def _blur(
    padded: Bytes1,
    first: int,
    stride: int,
    centre_weight: int,
    distances: Ints1,
    weights: Shorts1,
    out_sums: Ints1,
    out: Bytes2,
) -> None:
    for row in range(len(out)):
        start = first + row * stride
        for i in range(len(out_sums)):
            out_sums[i] = np.int16(centre_weight) * padded[np.uintp(start + i)] + BLUR_STEPS // 2
        for k in range(0, len(weights), 4):
            tap1, tap2, tap3, tap4 = distances[k], distances[k + 1], distances[k + 2], distances[k + 3]
            weight1, weight2, weight3, weight4 = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            for i in range(len(out_sums)):
                at = start + i
                out_sums[i] += (
                    weight1 * _pair_sum(padded, at, tap1)
                    + weight2 * _pair_sum(padded, at, tap2)
                    + weight3 * _pair_sum(padded, at, tap3)
                    + weight4 * _pair_sum(padded, at, tap4)
                )
        for i in range(len(out_sums)):
            out[row, i] = _saturated(out_sums[i] // BLUR_STEPS)


@helper
def _pair_sum(values: Array, at: int, distance: int) -> np.int16:
    # The indices are unsigned, or numba would test whether each index is negative and counts from the end.
    return np.int16(values[np.uintp(at - distance)] + values[np.uintp(at + distance)])


@helper
def _saturated(value: np.int32) -> np.int32:
    return min(max(np.int32(value), np.int32(0)), np.int32(255))


def with_uniform_noise(image: Array, table1: Array, table2: Array, starts: tuple[int, int], gain: np.float32) -> Array:
    """Add `(table1 ^ table2 - 127.5) * gain`. The two tables of bytes are read from `starts`, and wrap around."""
    out = np.empty(image.shape, np.uint8)
    _add_uniform(checked(image).ravel(), table1, table2, *starts, gain, out.ravel())
    return out


def with_noise_from(image: Array, table1: Array, table2: Array, starts: tuple[int, int], steps: Array) -> Array:
    """Add `steps[table1 ^ table2]`, where `steps` is int16 (256,). The tables are read as in `with_uniform_noise`."""
    out = np.empty(image.shape, np.uint8)
    scratch = np.empty(2048, np.int16)
    _add_steps(checked(image).ravel(), table1, table2, *starts, steps.reshape(256), scratch, out.ravel())
    return out


@helper
def _next_run(table1: Array, table2: Array, at1: int, at2: int, most: int) -> tuple[int, int, int]:
    """Return two positions, wrapped into their tables, and how many bytes can be read before either table ends."""
    at1, at2 = at1 % len(table1), at2 % len(table2)
    return at1, at2, min(most, min(len(table1) - at1, len(table2) - at2))


@kernel
def _add_uniform(
    values: Bytes1, table1: Bytes1, table2: Bytes1, start1: int, start2: int, gain: np.float32, out: Bytes1
) -> None:
    done = 0
    while done < len(out):
        at1, at2, count = _next_run(table1, table2, start1 + done, start2 + done, len(out) - done)
        for i in range(count):
            at, byte = np.uintp(done + i), np.uint8(table1[np.uintp(at1 + i)] ^ table2[np.uintp(at2 + i)])
            out[at] = _saturated(np.int32(values[at] + (byte - np.float32(127.5)) * gain + _HALF))
        done += count


@kernel
def _add_steps(
    values: Bytes1,
    table1: Bytes1,
    table2: Bytes1,
    start1: int,
    start2: int,
    steps: Shorts1,
    out_run: Shorts1,
    out: Bytes1,
) -> None:
    done = 0
    while done < len(out):
        at1, at2, count = _next_run(table1, table2, start1 + done, start2 + done, min(len(out_run), len(out) - done))
        for i in range(count):
            out[np.uintp(done + i)] = table1[np.uintp(at1 + i)] ^ table2[np.uintp(at2 + i)]
        for i in range(count):  # The lookups have a loop of their own, so that the other two loops are vectorised.
            out_run[i] = steps[out[np.uintp(done + i)]]
        for i in range(count):
            at = np.uintp(done + i)
            out[at] = min(max(np.int16(values[at] + out_run[i]), np.int16(0)), np.int16(255))
        done += count
