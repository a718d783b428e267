"""Pictures for notebooks and experiment logs."""

from collections.abc import Mapping
from typing import Any

import torch
from PIL import Image

from ..samples.normalize import tensor2img
from ..transforms.core.arguments import whole_number
from ..transforms.core.arrays import Array
from ..transforms.rendering.rgb import as_rgb
from .prediction import tiles_for
from .sheet import contact_sheet
from .shown import from_labels, from_samples, to_numpy


def show(sample_or_batch: Any, n: int = 8, norm: Any = None, *, prediction: Any = None) -> Image.Image:
    """Return a contact sheet of a sample, or of a batch's first `n`: a PIL image, which a notebook displays inline.

    Each row has both crops, flow colours, the mask (white: visible, orange: occluded, blue: out of view, dark: unknown)
    and image 2 pulled back onto image 1. `norm` is the loader's `Normalize`, if it is not the default.
    `prediction` is drawn against the truth: a flow, (2, H, W), or two (N, 2) arrays of matches; for a batch, with a
    first axis for the pairs, or as a list with one such prediction for each pair.
    """
    pairs = from_samples(sample_or_batch, whole_number("n", n, 1), norm)
    if prediction is not None:
        is_one = isinstance(sample_or_batch, Mapping) and getattr(sample_or_batch["img1"], "ndim", 4) == 3
        is_matches = isinstance(prediction, tuple) or (
            isinstance(prediction, list) and all(getattr(part, "shape", (0,))[-1] == 2 for part in prediction)
        )
        each = [prediction] if is_one else list(zip(*prediction, strict=True) if is_matches else prediction)
        if len(each) < len(pairs):
            raise ValueError(f"prediction has {len(each)} pairs, and the batch at least {len(pairs)}")
        for pair, own in zip(pairs, each, strict=False):
            pair.extras = tiles_for(pair, own)
    return contact_sheet(pairs)


def show_flow(img1: Any, img2: Any, flow: Any, mask: Any = None) -> Image.Image:
    """Like `show`, for (H, W, 2) displacements in pixels and an (H, W) mask that is non-zero where they are known.

    The images are PIL images, (H, W, C) arrays, or (3, H, W) tensors as a loader gives them.
    """
    images, flow = [_pixels(image) for image in (img1, img2)], to_numpy(flow)
    if flow.shape != (*images[0].shape[:2], 2):
        raise ValueError(f"flow must have shape {(*images[0].shape[:2], 2)} to fit img1, got {flow.shape}")
    return contact_sheet([from_labels(images, {"flow": flow.transpose(2, 0, 1), "mask": mask})])


def _pixels(image: Any) -> Array:
    is_planar = isinstance(image, torch.Tensor) or (getattr(image, "ndim", 0) == 3 and image.shape[2] > 4)
    return as_rgb(tensor2img(image) if is_planar else image)
