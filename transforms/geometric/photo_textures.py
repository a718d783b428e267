"""Textures for occluders that are cut from photographs."""

import os
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from ..core.arrays import Array
from ..core.plain import Plain, lazy
from ..core.randomness import Rng, log_uniform
from ..rendering.pixels import Box, Source, read_reduced
from ..rendering.rgb import as_rgb

MOST_PHOTOS = 128  # Each process keeps this many photographs decoded, which takes about 75 MB.
_SHORT_SIDE = 384
_SIDE = 256
_ENDINGS = ".jpg", ".jpeg", ".png", ".webp", ".bmp", ".ppm"


class Photographs(Plain):
    """Photographs that are spread evenly over a folder or a dataset of images, and are each decoded once."""

    def __init__(self, photos: Any) -> None:
        self._paths: list[str] = []
        self._dataset = None
        if isinstance(photos, str | os.PathLike):
            found = sorted(path for path in Path(photos).expanduser().rglob("[!.]*") if path.suffix.lower() in _ENDINGS)
            self._paths = [str(path.absolute()) for path in found[:: len(found) // MOST_PHOTOS + 1]]
            self._count = len(self._paths)
        elif hasattr(photos, "get_image"):
            self._dataset = photos
            self._count = min(len(photos), MOST_PHOTOS)
        else:
            raise TypeError(f"RandomOccluders: photos must be a folder or a dataset of images, got {photos!r:.80}")
        if not self._count:
            raise ValueError(f"RandomOccluders: there are no photographs ({' '.join(_ENDINGS)}) in {photos}")

    def __repr__(self) -> str:
        return f"{self._count} photographs"

    @lazy
    def _decoded(self) -> dict[int, Array]:
        return {}

    def pixels(self, number: int) -> Array:
        """Return one photograph as (H, W, 3) uint8, resized so that its shorter side is `_SHORT_SIDE`."""
        if number not in self._decoded:
            pixels = self._read(number)
            scale = _SHORT_SIDE / min(pixels.shape[:2])
            height, width = (round(side * scale) for side in pixels.shape[:2])
            resized = cv2.resize(
                pixels, (width, height), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
            )
            self._decoded[number] = resized[: 2 * _SHORT_SIDE, : 2 * _SHORT_SIDE].copy()  # A panorama is cut short.
        return self._decoded[number]

    def _read(self, number: int) -> Array:
        if self._dataset is not None:
            return as_rgb(self._dataset.get_image(number * len(self._dataset) // self._count))
        with Image.open(self._paths[number]) as image:
            image.draft("RGB", (_SHORT_SIDE, _SHORT_SIDE))
            return as_rgb(image, name=self._paths[number])

    def draw_texture(self, rng: Rng) -> "PhotoTexture":
        across, down = rng.random(2).tolist()
        number = int(rng.integers(self._count))
        side = round(log_uniform(rng, 160, _SHORT_SIDE))
        return PhotoTexture(self, number, side, across, down)


class PhotoTexture(Source):
    """A square of one photograph. `across` and `down` place it, from 0 at the top left to 1 at the far edges."""

    size = _SIDE, _SIDE

    def __init__(self, photographs: Photographs, number: int, side: int, across: float, down: float) -> None:
        self._photographs = photographs
        self._number = number
        self._window = side, across, down

    @lazy
    def _pixels(self) -> Array:
        photograph = self._photographs.pixels(self._number)
        side, across, down = self._window
        left = int(across * (photograph.shape[1] - side))
        top = int(down * (photograph.shape[0] - side))
        return np.asarray(cv2.resize(photograph[top : top + side, left : left + side], self.size))

    def read(self, level: int, box: Box) -> Array:
        return read_reduced(self._pixels, level, box)
