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
    """A `norm` for a loader, which computes `(value / 255 - mean) / std`.

    Calling it turns an (H, W, 3) uint8 image into a float32 (3, H, W) tensor. The loaders' default, `norm_RGB`, is a
    `Normalize` with ImageNet's mean and standard deviation.

    Args:
        mean: The mean, on a scale of 0 to 1: one number, or three numbers for R, G and B.
        std: The standard deviation, in the same form.
        gray: Whether to convert the image to one grey channel, (1, H, W). Three means or deviations are then averaged.

    Example:
        >>> import numpy as np
        >>> from pairdata import Normalize
        >>> black_and_white = np.array([[[0, 0, 0], [255, 255, 255]]], np.uint8)
        >>> Normalize(0.5, 0.5, gray=True)(black_and_white).round(decimals=3)
        tensor([[[-1.,  1.]]])
    """

    mean: float | Sequence[float]
    std: float | Sequence[float]
    gray: bool = False

    def __post_init__(self) -> None:
        for name in ("mean", "std"):
            values = _checked_numbers(name, getattr(self, name))
            values = values.mean(keepdims=True) if self.gray else np.broadcast_to(values, 3)
            object.__setattr__(self, name, tuple(values.tolist()))  # The dataclass is frozen.

    def __call__(self, image: Any) -> torch.Tensor:
        return normalised_crop(as_rgb(image), self)

    def apply_to_batch(self, images: torch.Tensor) -> torch.Tensor:
        """Internal. Normalise (B, 3, H, W) images with values from 0 to 255, uint8 or float."""
        table = uploaded(_gain_offset_table(self.mean, self.std), images.device)
        gains, offsets = table[:, :, None, None].unbind(1)
        if self.gray:
            images = grey(images)
        return torch.addcmul(offsets, images, gains)

    def undo_on_batch(self, images: torch.Tensor) -> torch.Tensor:
        """Internal. Return normalised (B, C, H, W) images as floats from 0 to 255."""
        if images.shape[1] == 1:
            channels = _gains_and_offsets(np.mean(self.mean), np.mean(self.std))
        else:
            channels = _gains_and_offsets(np.broadcast_to(self.mean, 3), np.broadcast_to(self.std, 3))
        planes = []
        for plane, (gain, offset) in zip(images.float().unbind(1), channels, strict=True):
            planes.append((plane - offset) / gain)
        return torch.stack(planes, 1).clamp(0, 255)


def _checked_numbers(name: str, given: Any) -> Array:
    """Return the argument 'mean' or 'std' of `Normalize` as an array of one or three numbers."""
    values = np.asarray(given, dtype=np.float64).ravel()
    is_valid = values.size in (1, 3) and np.isfinite(values).all()
    if name == "std":
        is_valid = is_valid and values.all()
    if not is_valid:
        kind = "non-zero" if name == "std" else "finite"
        raise ValueError(f"Normalize: {name} must be one or three {kind} numbers, got {given!r}")
    return values


def normalised_crop(crop: Array, norm: Normalize) -> torch.Tensor:
    """Return `norm(crop)` without the conversion to RGB, for an array that is known to be (H, W, 3) uint8."""
    return torch.from_numpy(normalised(crop, _gain_offset_table(norm.mean, norm.std)))


def _gains_and_offsets(means: Any, stds: Any) -> list[tuple[float, float]]:
    """Return the gain and offset of each output channel: a normalised value is `gain * value + offset`."""
    pairs = zip(np.ravel(means).tolist(), np.ravel(stds).tolist(), strict=True)
    return [(1 / (255 * std), -mean / std) for mean, std in pairs]


@lru_cache
def _gain_offset_table(means: Any, stds: Any) -> Array:
    return np.array(_gains_and_offsets(means, stds), np.float32)


norm_RGB = Normalize(RGB_mean, RGB_std)


def recognised(norm: Any) -> Any:
    """Return the `Normalize` that equals a torchvision ToTensor (+ Normalize), or else `norm` itself."""
    if norm is not None and not callable(norm):
        raise TypeError(f"norm must be None or a callable on an (H, W, 3) uint8 array, got {norm!r}")
    steps = list(norm.transforms) if _torchvision_name(norm) == "Compose" else [norm]
    names = [_torchvision_name(step) for step in steps]
    if names[:2] == ["ToImage", "ToDtype"] and steps[1].dtype == torch.float32 and steps[1].scale:
        names[:2] = ["ToTensor"]  # These two steps are how torchvision's v2 writes ToTensor.
    if names == ["ToTensor"]:
        return Normalize(0, 1)
    if names == ["ToTensor", "Normalize"]:
        return Normalize(steps[-1].mean, steps[-1].std)
    return norm


def _torchvision_name(step: Any) -> str:
    """Return the class name of a torchvision transform, and '' for anything else."""
    step_class = type(step)
    return step_class.__name__ if step_class.__module__.startswith("torchvision.") else ""


def tensor2img(tensor: Any, model: Any = None) -> Image.Image:
    """Undo the normalisation of an image, so that you can look at the image or save it.

    Args:
        tensor: A tensor on any device, or an array, of shape (3, H, W) or (1, H, W). A batch of one image also works.
            A uint8 image is not changed.
        model: The `Normalize` that was applied, or an object whose `preprocess` dict has `mean` and `std`. The default
            is `norm_RGB`.

    Returns:
        An RGB PIL image.

    Example:
        >>> import numpy as np
        >>> from pairdata import norm_RGB, tensor2img
        >>> orange = np.full((4, 6, 3), (255, 128, 0), np.uint8)
        >>> tensor2img(norm_RGB(orange)).getpixel((0, 0))
        (255, 128, 0)
    """
    if isinstance(tensor, torch.Tensor):
        image = tensor.detach().cpu()
    else:
        image = torch.from_numpy(np.array(tensor))
    if image.ndim == 4 and len(image) == 1:
        image = image[0]
    if image.ndim != 3 or len(image) not in (1, 3):
        raise ValueError(f"tensor2img takes one image of shape (3, H, W) or (1, H, W), got {tuple(image.shape)}")
    if image.dtype != torch.uint8:
        restored = _norm_of(model).undo_on_batch(image[None])[0]
        image = restored.nan_to_num().round().to(torch.uint8)
    return Image.fromarray(as_rgb(image.permute(1, 2, 0).numpy()))


def _norm_of(model: Any) -> Normalize:
    preprocess = getattr(model, "preprocess", None)
    if isinstance(preprocess, Mapping):
        return Normalize(preprocess["mean"], preprocess["std"])
    return model if isinstance(model, Normalize) else norm_RGB
