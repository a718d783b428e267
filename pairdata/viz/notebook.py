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
    """Return a contact sheet of a sample or a batch, as a PIL image, which a notebook displays inline.

    Each row shows both crops, the flow in colour, the mask, and image 2 warped onto image 1. In the mask, white is
    visible, orange is occluded, blue is out of view, and dark is unknown.

    Args:
        sample_or_batch: A sample, a list of samples, or a batch.
        n: The largest number of pairs to show.
        norm: The loader's `Normalize`, if it is not the default.
        prediction: A model's output, which is drawn against the ground truth. For a sample, it is a (2, H, W) flow or
            two (N, 2) arrays of matches. For a batch, these have a first axis for the pairs, or there is a list with
            one prediction for each pair.
    """
    pairs = from_samples(sample_or_batch, whole_number("n", n, 1), norm)
    if prediction is not None:
        predictions = _prediction_per_pair(sample_or_batch, prediction)
        if len(predictions) < len(pairs):
            raise ValueError(f"prediction has {len(predictions)} pairs, and the batch at least {len(pairs)}")
        for pair, pair_prediction in zip(pairs, predictions, strict=False):
            pair.extras = tiles_for(pair, pair_prediction)
    return contact_sheet(pairs)


def _prediction_per_pair(sample_or_batch: Any, prediction: Any) -> list[Any]:
    """Split the prediction for a sample or a batch into a list with one prediction for each pair."""
    is_one_sample = isinstance(sample_or_batch, Mapping) and getattr(sample_or_batch["img1"], "ndim", None) == 3
    if is_one_sample:
        return [prediction]
    if _is_batch_of_matches(prediction):
        return list(zip(*prediction, strict=True))
    return list(prediction)


def _is_batch_of_matches(prediction: Any) -> bool:
    """Return whether a batch's prediction holds all its points in image 1, and then all its points in image 2."""
    if isinstance(prediction, list):
        return all(hasattr(part, "shape") and part.shape[-1] == 2 for part in prediction)
    return isinstance(prediction, tuple)


def show_flow(img1: Any, img2: Any, flow: Any, mask: Any = None) -> Image.Image:
    """Return a contact sheet like that of `show`, for two images and the flow between them.

    Args:
        img1: Image 1, as a PIL image, an (H, W, C) array, or a (3, H, W) tensor as a loader gives it.
        img2: Image 2, in any of the same forms.
        flow: The displacements from image 1 to image 2, (H, W, 2), in pixels.
        mask: An (H, W) mask that is non-zero where the flow is known.
    """
    images = [_pixels(img1), _pixels(img2)]
    flow = to_numpy(flow)
    expected_shape = (*images[0].shape[:2], 2)
    if flow.shape != expected_shape:
        raise ValueError(f"flow must have shape {expected_shape} to fit img1, got {flow.shape}")
    shown = from_labels(images, {"flow": flow.transpose(2, 0, 1), "mask": mask})
    return contact_sheet([shown])


def _pixels(image: Any) -> Array:
    """Return any kind of image that `show_flow` takes as an (H, W, 3) uint8 array."""
    is_channels_first = isinstance(image, torch.Tensor) or (getattr(image, "ndim", 0) == 3 and image.shape[2] > 4)
    return as_rgb(tensor2img(image) if is_channels_first else image)
