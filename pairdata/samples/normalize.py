"""From uint8 crops to the tensors that a network takes, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..transforms.core.arrays import Array
from ..transforms.photometric.effect import grey
from ..transforms.photometric.loops import normalised
from ..transforms.photometric.tables import uploaded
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

    def __call__(self, image: Any) -> torch.Tensor:
        return normalised_crop(as_rgb(image), self)

    def apply_to_batch(self, images: torch.Tensor) -> torch.Tensor:
        """The same for (B, 3, H, W) images in 0..255, uint8 or float."""
        gains, offsets = uploaded(_line_table(self.mean, self.std), images.device)[:, :, None, None].unbind(1)
        return torch.addcmul(offsets, grey(images) if self.gray else images, gains)

    def undo_on_batch(self, images: torch.Tensor) -> torch.Tensor:
        """Normalised (B, C, H, W) images back in 0..255."""
        is_grey = images.shape[1] == 1
        lines = _lines(np.mean(self.mean), np.mean(self.std)) if is_grey else (_lines(self.mean, self.std) * 3)[:3]
        planes = [
            (plane - offset) / gain for plane, (gain, offset) in zip(images.float().unbind(1), lines, strict=True)
        ]
        return torch.stack(planes, 1).clamp(0, 255)


def normalised_crop(crop: Array, norm: Normalize) -> torch.Tensor:
    """`norm(crop)` for an array that is known to be (H, W, 3) uint8."""
    return torch.from_numpy(normalised(crop, _line_table(norm.mean, norm.std)))


def _lines(means: Any, stds: Any) -> list[tuple[float, float]]:
    """The gain and offset of each output channel."""
    pairs = zip(np.ravel(means).tolist(), np.ravel(stds).tolist(), strict=True)
    return [(1 / (255 * std), -mean / std) for mean, std in pairs]


@lru_cache
def _line_table(means: Any, stds: Any) -> Array:
    return np.array(_lines(means, stds), np.float32)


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
        if isinstance(preprocess := getattr(model, "preprocess", None), Mapping):
            norm = Normalize(preprocess["mean"], preprocess["std"])
        image = norm.undo_on_batch(image[None])[0].nan_to_num().round().to(torch.uint8)
    return Image.fromarray(as_rgb(image.permute(1, 2, 0).numpy()))
