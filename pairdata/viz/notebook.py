"""Pictures for notebooks and experiment logs."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from PIL import Image

from ..samples.normalize import Normalize, tensor2img
from ..transforms.core.arguments import whole_number
from ..transforms.core.arrays import Array
from ..transforms.rendering.rgb import as_rgb
from .prediction import tiles_for
from .sheet import contact_sheet
from .shown import from_labels, from_samples, to_numpy


def show(
    sample_or_batch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    n: int = 8,
    norm: Normalize | None = None,
    *,
    prediction: Any = None,
) -> Image.Image:
    """Draw a sample or a batch with its ground truth, for a notebook or an experiment log.

    Each row shows one pair: both crops, the flow in colour, the mask, and image 2 warped onto image 1. If the ground
    truth is right, the warped image looks like image 1. In the mask, white is visible, orange is occluded, blue is out
    of view, and dark is unknown.

    Args:
        sample_or_batch: A sample from a `PairLoader`, a list of samples, or a batch on any device.
        n: The largest number of pairs to show.
        norm: The `Normalize` that the loader was given, so that the colours can be restored. None stands for the
            loader's default.
        prediction: A model's output, which is drawn with its error against the ground truth. For a sample, it is a
            (2, H, W) flow or two (N, 2) arrays of matches, in the crops' pixels. For a batch, these arrays have a
            leading batch axis, or there is a list with one prediction for each pair. Matches may be padded with NaN.

    Returns:
        An RGB PIL image. A notebook displays it inline, and its `save` method writes it to a file.

    Example:
        >>> import torch
        >>> from pairdata import PairList, PairLoader, show
        >>> sample = PairLoader(PairList("pairs.csv"), crop=96)[0]
        >>> show(sample, prediction=torch.zeros(2, 96, 96)).save("sample.png")
    """
    pairs = from_samples(sample_or_batch, whole_number("n", n, 1), norm)
    if prediction is not None:
        predictions = _prediction_per_pair(sample_or_batch, prediction)
        if len(predictions) < len(pairs):
            raise ValueError(
                f"prediction has {len(predictions)} pairs, but the batch has at least {len(pairs)}. "
                "Pass one prediction for each pair."
            )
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
    """Draw two images and the flow between them as `show` does, without needing a loader.

    Args:
        img1: Image 1, as a PIL image, an (H, W, C) array, or a (3, H, W) tensor with a loader's default normalisation.
        img2: Image 2, in any of the same forms.
        flow: The displacements (x, y) from image 1 to image 2 in pixels, as an array or a tensor. Its shape is
            (H, W, 2), as `read_flow` returns it, whereas a sample's flow is (2, H, W).
        mask: An (H, W) mask that is non-zero where the flow is known. By default, the flow is known wherever it is
            finite.

    Returns:
        An RGB PIL image with both images, the flow in colour, the mask, and image 2 warped onto image 1.

    Example:
        >>> from PIL import Image
        >>> from pairdata import read_flow, show_flow
        >>> show_flow(Image.open("a.png"), Image.open("b.png"), read_flow("a.flo")).save("flow.png")
    """
    images = [_pixels(img1), _pixels(img2)]
    flow = to_numpy(flow)
    expected_shape = (*images[0].shape[:2], 2)
    if flow.shape != expected_shape:
        raise ValueError(
            f"flow must have shape {expected_shape} to fit img1, got {flow.shape}. "
            "If it is channels-first, move its first axis to the end."
        )
    shown = from_labels(images, {"flow": flow.transpose(2, 0, 1), "mask": mask})
    return contact_sheet([shown])


def _pixels(image: Any) -> Array:
    """Return any kind of image that `show_flow` takes as an (H, W, 3) uint8 array."""
    is_channels_first = isinstance(image, torch.Tensor) or (getattr(image, "ndim", 0) == 3 and image.shape[2] > 4)
    return as_rgb(tensor2img(image) if is_channels_first else image)
