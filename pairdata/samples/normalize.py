"""From uint8 crops to the tensors that a network takes, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image

from ..transforms.photometric.effect import GREY, grey
from ..transforms.rendering.rgb import as_rgb

RGB_mean = [0.485, 0.456, 0.406]
RGB_std = [0.229, 0.224, 0.225]


@dataclass(frozen=True)
class Normalize:
    """Turn an (H, W, 3) uint8 image into float32 (3, H, W), as (value / 255 - mean) / std; with `gray`, (1, H, W).

    `mean` and `std` are one number, or one for each of R, G and B, which `gray` averages.
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    gray: bool = False

    def __post_init__(self) -> None:
        for name in ("mean", "std"):
            values = np.asarray(getattr(self, name), dtype=np.float64).ravel()
            if values.size not in (1, 3) or not np.isfinite(values).all() or (name == "std" and not values.all()):
                kind = "non-zero" if name == "std" else "finite"
                raise ValueError(f"Normalize: {name} must be one or three {kind} numbers, got {getattr(self, name)!r}")
            values = values.mean(keepdims=True) if self.gray else np.broadcast_to(values, 3)
            object.__setattr__(self, name, tuple(values.tolist()))

    def _lines(self, gray: bool = False) -> list[tuple[float, float]]:
        """The gain and offset of each output channel, or with `gray` of their average."""
        means, stds = ([float(np.mean(values))] if gray else values for values in (self.mean, self.std))
        return [(1 / (255 * std), -mean / std) for mean, std in zip(means, stds, strict=True)]  # type: ignore[arg-type]

    def __call__(self, image: Any) -> torch.Tensor:
        pixels = as_rgb(image)
        planes = [pixels @ np.array(GREY, np.float32)] if self.gray else cv2.split(pixels)
        result = np.empty((len(planes), *pixels.shape[:2]), np.float32)
        for plane, out, (gain, offset) in zip(planes, result, self._lines(), strict=True):
            cv2.addWeighted(plane, gain, plane, 0, offset, out, cv2.CV_32F)
        return torch.from_numpy(result)

    def apply_to_batch(self, images: torch.Tensor) -> torch.Tensor:
        # Python numbers travel with the kernel launch; a tensor of constants would have to be copied to the device.
        planes = (grey(images) if self.gray else images).unbind(1)
        return torch.stack(
            [plane * gain + offset for plane, (gain, offset) in zip(planes, self._lines(), strict=True)], 1
        )

    def undo_on_batch(self, images: torch.Tensor) -> torch.Tensor:
        """Normalised (B, C, H, W) images back in 0..255."""
        lines = self._lines(gray=True) if images.shape[1] == 1 else (self._lines() * 3)[:3]
        planes = [
            (plane - offset) / gain for plane, (gain, offset) in zip(images.float().unbind(1), lines, strict=True)
        ]
        return torch.stack(planes, 1).clamp(0, 255)


norm_RGB = Normalize(RGB_mean, RGB_std)


def recognised(norm: Any) -> Any:
    """Return the `Normalize` that equals a torchvision ToTensor (+ Normalize), or else `norm` itself."""
    if norm is not None and not callable(norm):
        raise TypeError(f"norm must be None or a callable on an (H, W, 3) uint8 array, got {norm!r}")

    def name(step: Any) -> str:
        return type(step).__name__ if type(step).__module__.startswith("torchvision.") else ""

    steps = list(norm.transforms) if name(norm) == "Compose" else [norm]
    names = [name(step) for step in steps]
    if names[:2] == ["ToImage", "ToDtype"] and steps[1].dtype == torch.float32 and steps[1].scale:
        names[:2] = ["ToTensor"]
    if names == ["ToTensor"]:
        return Normalize(0, 1)
    return Normalize(steps[-1].mean, steps[-1].std) if names == ["ToTensor", "Normalize"] else norm


def tensor2img(tensor: Any, model: Any = None) -> Image.Image:
    """Undo the default normalisation of a (3, H, W) tensor or array, on any device, into a PIL image.

    `model` may be the `Normalize` that was used, or an object whose `preprocess` dict has `mean` and `std`.
    A uint8 image is taken as it is.
    """
    image = (tensor.detach() if isinstance(tensor, torch.Tensor) else torch.from_numpy(np.array(tensor))).cpu()
    image = image[0] if image.ndim == 4 and len(image) == 1 else image
    if image.ndim != 3 or len(image) not in (1, 3):
        raise ValueError(f"tensor2img takes one image of shape (3, H, W) or (1, H, W), got {tuple(image.shape)}")
    if image.dtype != torch.uint8:
        norm = model if isinstance(model, Normalize) else norm_RGB
        if isinstance(preprocess := getattr(model, "preprocess", None), dict):
            norm = Normalize(preprocess["mean"], preprocess["std"])
        image = norm.undo_on_batch(image[None])[0].nan_to_num().round().to(torch.uint8)
    return Image.fromarray(as_rgb(image.permute(1, 2, 0).numpy()))
