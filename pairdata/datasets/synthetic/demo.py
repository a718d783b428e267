"""Generated scenes, so that everything runs with no download."""

from functools import lru_cache

import cv2
import numpy as np

from ...transforms.core.arguments import whole_number
from ...transforms.core.arrays import Array
from ...transforms.core.randomness import Rng
from ...transforms.rendering.texture import clouds
from ...transforms.rendering.view import View
from ..base import Dataset, Request, checked_index

_SIZES = (640, 480), (480, 640), (720, 480), (560, 560)


class DemoImages(Dataset):
    """Generated images of textured shapes, grids and lettering, to try pairdata without a download.

    Each image has one of four sizes, as (width, height): (640, 480), (480, 640), (720, 480) or (560, 560).

    Args:
        n: The number of images.
        seed: The seed that chooses the images. The same seed always gives the same images.

    Example:
        >>> from pairdata import DemoImages, PairLoader, auto_pairs
        >>> pairs = auto_pairs(DemoImages(8))
        >>> PairLoader(pairs, crop=(96, 128), what="aflow")[0]["aflow"].shape
        (2, 96, 128)
    """

    def __init__(self, n: int = 64, seed: int = 0) -> None:
        self.nimg, self.seed = whole_number("DemoImages: n", n, 1), whole_number("DemoImages: seed", seed)

    def get_key(self, i: int) -> str:
        return f"demo-{self.seed}-{checked_index(i, self.nimg):04d}"

    def describe_image(self, i: int, request: Request) -> View:
        return View.of(_scene(self.seed, checked_index(i, self.nimg)))


@lru_cache(maxsize=64)
def _scene(seed: int, index: int) -> Array:
    rng = np.random.default_rng([seed, index])
    size = _SIZES[rng.integers(len(_SIZES))]
    image = clouds(size, rng)
    palette = rng.uniform(10, 245, (6, 3))
    for radius in np.geomspace(130, 9, 110):  # Large shapes first, so that small ones stay visible.
        colour = np.clip(palette[rng.integers(6)] * rng.uniform(0.5, 1.3), 0, 255).tolist()
        _draw_shape(image, rng.random(2) * size, radius, colour, rng)
    image = cv2.addWeighted(image, 1, clouds(size, rng, coarsest=24), 0.45, -57)
    image.flags.writeable = False
    return image


def _draw_shape(image: Array, centre: Array, radius: float, colour: list[float], rng: Rng) -> None:
    kind, angle, at = rng.integers(6), rng.uniform(0, np.pi), centre.astype(int).tolist()
    if kind == 0:
        axes = int(radius), int(radius * rng.uniform(0.3, 1))
        cv2.ellipse(image, at, axes, np.degrees(angle), 0, 360, colour, int(rng.choice([-1, -1, 3])), cv2.LINE_AA)
    elif kind == 1:
        text = "".join(rng.choice(list("ABEGHKMRSWX234578"), 3))
        cv2.putText(image, text, at, cv2.FONT_HERSHEY_DUPLEX, min(radius, 60) / 25, colour, 2, cv2.LINE_AA)
    else:
        if kind == 2:  # A chequered patch.
            square = np.array([0, 1, 1 + 1j, 1j])
            outlines = [(square + x + 1j * y) / 3 for x in range(-2, 2) for y in range(-2, 2) if (x + y) % 2]
        else:
            count = rng.integers(3, 7)
            outlines = [rng.uniform(0.4, 1, count) * np.exp(2j * np.pi * np.arange(count) / count)]
        for outline in outlines:
            points = outline * radius * np.exp(1j * angle) + complex(*centre)
            cv2.fillPoly(image, [np.stack([points.real, points.imag], 1).astype(np.int32)], colour, cv2.LINE_AA)
