"""The effects' loops over one image. Each compiled one is called by one function here, which makes its shapes right."""

import cv2
import numpy as np

from ..core.arrays import Array
from ..core.compiled import Bytes1, Bytes2, Floats1, Floats2, Ints1, Shorts1, helper, kernel

GREY = (0.299, 0.587, 0.114)
BLUR_STEPS = 2048  # A blur's weights are whole numbers that add up to this.
_RED, _GREEN, _BLUE = map(np.float32, GREY)
_HALF, _ONE = np.float32(0.5), np.float32(1)


def checked(image: Array) -> Array:
    """The image with its bytes in one run, copied only if they are not."""
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
        raise ValueError(f"expected an (H, W, 3) uint8 image, got {image.dtype} of shape {image.shape}")
    return np.ascontiguousarray(image)


def mean_of(image: Array) -> list[float]:
    """The mean R, G and B. OpenCV's sum is four times as fast as its mean."""
    count = image.shape[0] * image.shape[1]
    return [total / count for total in cv2.sumElems(image)[:3]]


def normalised(image: Array, lines: Array) -> Array:
    """Float32 (C, H, W) planes. `lines`, (C, 2), has the gain and offset of R, G and B, or those of the grey level."""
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
    image, wide = checked(image), table.reshape(256).astype(np.uint16)
    values, out = image.ravel(), np.empty(image.size, np.uint8)
    # A table of all pairs of bytes halves the lookups. The last byte may have no partner.
    even, pairs = image.size // 2 * 2, (wide[:, None] << 8 | wide).ravel()
    _map_pairs(values[:even].view(np.int16), pairs.view(np.int16), out[:even].view(np.int16))
    out[even:] = table[values[even:]]
    return out.reshape(image.shape)


@kernel
def _map_pairs(values: Shorts1, table: Shorts1, out: Shorts1) -> None:
    for i in range(len(out)):
        out[i] = table[np.uint16(values[i])]


def greyed(image: Array) -> Array:
    image = checked(image)
    out = np.empty(image.shape, np.uint8)
    _make_grey(image.ravel(), out.ravel())
    return out


@kernel
def _make_grey(image: Bytes1, out: Bytes1) -> None:
    for i in range(len(out) // 3):
        out[3 * i] = out[3 * i + 1] = out[3 * i + 2] = np.int32(_grey(image, i) + _HALF)


def shaded(image: Array, params: Array) -> Array:
    """The image under the soft ellipse that `RandomShade.draw` describes."""
    image = checked(image)
    out, (height, width) = np.empty(image.shape, np.uint8), image.shape[:2]
    numbers, gains = params[:8].astype(np.float32).reshape(8), np.empty(width, np.float32)
    _shade(image.reshape(height, -1), numbers, gains, out.reshape(height, -1))
    return out


@kernel
def _shade(image: Bytes2, params: Floats1, out_gains: Floats1, out: Bytes2) -> None:
    depth, cos, sin, sharpness = params[0], params[1], params[2], params[3]
    centre_x, per_length, per_width = params[4], _ONE / params[6], _ONE / params[7]
    pixel = np.float32(1 / len(out_gains))
    for row in range(len(image)):
        y = np.float32((row + 0.5) / len(image)) - params[5]
        for i in range(len(out_gains)):
            x = (np.float32(np.int32(i)) + _HALF) * pixel - centre_x
            along, across = (cos * x + sin * y) * per_length, (cos * y - sin * x) * per_width
            out_gains[i] = _ONE - depth / (_ONE + _exp(sharpness * (along * along + across * across - _ONE)))
        for i in range(len(out_gains)):
            gain = out_gains[i]
            out[row, 3 * i] = np.int32(image[row, 3 * i] * gain + _HALF)
            out[row, 3 * i + 1] = np.int32(image[row, 3 * i + 1] * gain + _HALF)
            out[row, 3 * i + 2] = np.int32(image[row, 3 * i + 2] * gain + _HALF)


@helper
def _exp(x: np.float32) -> np.float32:
    """exp(x) for a sigmoid: a short series for exp(x / 16), squared four times. math.exp would not be vectorised."""
    t = min(x, np.float32(16)) * np.float32(1 / 16)
    y = _ONE + t * (_ONE + t * (_HALF + t * (np.float32(1 / 6) + t * (np.float32(1 / 24) + t * np.float32(1 / 120)))))
    y *= y
    y *= y
    y *= y
    return y * y


def blurred(image: Array, weights: Array) -> Array:
    """Filter with (n, n) weights in `BLUR_STEPS`, which are symmetric about the centre tap. Edges are repeated."""
    image = checked(image)
    taps = np.argwhere(weights)
    offsets = taps - len(weights) // 2
    margin = int(np.abs(offsets).max())
    padded = cv2.copyMakeBorder(image, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    # A tap and its mirror image share a weight, so the loop takes one of each, and the centre apart.
    distances = offsets @ (padded.strides[0], 3)
    is_kept = distances > 0
    pairs = np.zeros((2, -(-is_kept.sum() // 4) * 4), np.int32)  # Filled up with zeros to a multiple of four.
    pairs[:, : is_kept.sum()] = distances[is_kept], weights[tuple(taps[is_kept].T)]
    out, sums = np.empty(image.shape, np.uint8), np.empty(3 * image.shape[1], np.int32)
    first, centre = margin * (padded.strides[0] + 3), BLUR_STEPS - 2 * int(pairs[1].sum())
    _blur(
        padded.ravel(),
        first,
        padded.strides[0],
        centre,
        pairs[0],
        pairs[1].astype(np.int16),
        sums,
        out.reshape(len(out), -1),
    )
    return out


@kernel
def _blur(
    padded: Bytes1,
    first: int,
    stride: int,
    centre: int,
    distances: Ints1,
    weights: Shorts1,
    out_sums: Ints1,
    out: Bytes2,
) -> None:
    for row in range(len(out)):
        start = first + row * stride
        for i in range(len(out_sums)):
            out_sums[i] = np.int16(centre) * padded[np.uintp(start + i)] + BLUR_STEPS // 2
        for k in range(0, len(weights), 4):
            a, b, c, d = distances[k], distances[k + 1], distances[k + 2], distances[k + 3]
            of_a, of_b, of_c, of_d = weights[k], weights[k + 1], weights[k + 2], weights[k + 3]
            for i in range(len(out_sums)):
                at = start + i
                out_sums[i] += (
                    of_a * _both(padded, at, a)
                    + of_b * _both(padded, at, b)
                    + of_c * _both(padded, at, c)
                    + of_d * _both(padded, at, d)
                )
        for i in range(len(out_sums)):
            out[row, i] = _saturated(out_sums[i] // BLUR_STEPS)


@helper
def _both(values: Array, at: int, distance: int) -> np.int16:
    # Unsigned, or numba would test each index for counting from the end.
    return np.int16(values[np.uintp(at - distance)] + values[np.uintp(at + distance)])


@helper
def _saturated(value: np.int32) -> np.int32:
    return min(max(np.int32(value), np.int32(0)), np.int32(255))


def with_uniform_noise(image: Array, a: Array, b: Array, starts: tuple[int, int], gain: np.float32) -> Array:
    """Add `(a ^ b - 127.5) * gain`. The tables of bytes `a` and `b` are read from `starts`, round and round."""
    out = np.empty(image.shape, np.uint8)
    _add_uniform(checked(image).ravel(), a, b, *starts, gain, out.ravel())
    return out


def with_noise_from(image: Array, a: Array, b: Array, starts: tuple[int, int], steps: Array) -> Array:
    """The same, but add `steps[a ^ b]`, which is int16 (256,)."""
    out = np.empty(image.shape, np.uint8)
    _add_steps(checked(image).ravel(), a, b, *starts, steps.reshape(256), np.empty(2048, np.int16), out.ravel())
    return out


@helper
def _next_run(a: Array, b: Array, in_a: int, in_b: int, most: int) -> tuple[int, int, int]:
    """Two places, brought back into their tables, and how many bytes can be read before either table ends."""
    in_a, in_b = in_a % len(a), in_b % len(b)
    return in_a, in_b, min(most, min(len(a) - in_a, len(b) - in_b))


@kernel
def _add_uniform(values: Bytes1, a: Bytes1, b: Bytes1, from_a: int, from_b: int, gain: np.float32, out: Bytes1) -> None:
    done = 0
    while done < len(out):
        in_a, in_b, count = _next_run(a, b, from_a + done, from_b + done, len(out) - done)
        for i in range(count):
            at, byte = np.uintp(done + i), np.uint8(a[np.uintp(in_a + i)] ^ b[np.uintp(in_b + i)])
            out[at] = _saturated(np.int32(values[at] + (byte - np.float32(127.5)) * gain + _HALF))
        done += count


@kernel
def _add_steps(
    values: Bytes1, a: Bytes1, b: Bytes1, from_a: int, from_b: int, steps: Shorts1, out_run: Shorts1, out: Bytes1
) -> None:
    done = 0
    while done < len(out):
        in_a, in_b, count = _next_run(a, b, from_a + done, from_b + done, min(len(out_run), len(out) - done))
        for i in range(count):
            out[np.uintp(done + i)] = a[np.uintp(in_a + i)] ^ b[np.uintp(in_b + i)]
        for i in range(count):  # The lookups have a loop of their own, so that the other two are vectorised.
            out_run[i] = steps[out[np.uintp(done + i)]]
        for i in range(count):
            at = np.uintp(done + i)
            out[at] = min(max(np.int16(values[at] + out_run[i]), np.int16(0)), np.int16(255))
        done += count
