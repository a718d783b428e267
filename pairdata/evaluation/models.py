"""Two models that need no weights, and what `evaluate` takes as a model."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import cv2
import numpy as np
import torch

from ..transforms.core.arguments import one_of
from ..transforms.core.arrays import Array

Model = Callable[[torch.Tensor, torch.Tensor], Any]
ModelName = Literal["sift", "dis"]

_MOST_KEYPOINTS = 8000
_RATIO = 0.8  # In Lowe's ratio test, a match's distance must be under this fraction of the second best's.
_LEAST_SIDE = 32  # DIS fails on smaller images.


def _grey(image: torch.Tensor) -> Array:
    """Convert a float (3, H, W) RGB tensor from 0 to 1 to a grey (H, W) uint8 array."""
    as_bytes = (image * 255).round().byte()
    channels_last = as_bytes.permute(1, 2, 0).contiguous()
    return cv2.cvtColor(channels_last.cpu().numpy(), cv2.COLOR_RGB2GRAY)


def sift(image1: torch.Tensor, image2: torch.Tensor) -> tuple[Array, Array]:
    """Match with OpenCV's SIFT. Return the mutual nearest neighbours that pass the ratio test, as two (N, 2) arrays."""
    # Without the precise upscale, keypoints are a quarter of a pixel off.
    detector = cv2.SIFT.create(_MOST_KEYPOINTS, enable_precise_upscale=True)
    keypoints1, descriptors1 = detector.detectAndCompute(_grey(image1), None)
    keypoints2, descriptors2 = detector.detectAndCompute(_grey(image2), None)
    if min(len(keypoints1), len(keypoints2)) < 2:
        return np.zeros((0, 2)), np.zeros((0, 2))

    matcher = cv2.BFMatcher()
    nearest_in_image1 = [match.trainIdx for match in matcher.match(descriptors2, descriptors1)]
    kept = []
    for best, second_best in matcher.knnMatch(descriptors1, descriptors2, 2):
        is_mutual = nearest_in_image1[best.trainIdx] == best.queryIdx
        if is_mutual and best.distance < _RATIO * second_best.distance:
            kept.append((*keypoints1[best.queryIdx].pt, *keypoints2[best.trainIdx].pt))
    matches = np.array(kept).reshape(-1, 4)
    return matches[:, :2], matches[:, 2:]


def dis(image1: torch.Tensor, image2: torch.Tensor) -> Array:
    """Return OpenCV's DIS flow, (2, H, W), with the medium preset but refined down to full resolution."""
    grey1, grey2 = _grey(image1), _grey(image2)
    height1, width1 = grey1.shape
    height2, width2 = grey2.shape
    height = max(height1, height2, _LEAST_SIDE)
    width = max(width1, width2, _LEAST_SIDE)
    padded1 = np.pad(grey1, ((0, height - height1), (0, width - width1)), "edge")
    padded2 = np.pad(grey2, ((0, height - height2), (0, width - width2)), "edge")
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    flow = estimator.calc(padded1, padded2, None)  # type: ignore[call-overload]
    return flow[:height1, :width1].transpose(2, 0, 1)


BUILT_IN: dict[str, Model] = dict(zip(get_args(ModelName), (sift, dis), strict=True))


def checked_model(model: Any) -> Model:
    """Return the built-in model of that name, or the given callable. Raise an error for anything else."""
    if isinstance(model, str):
        return BUILT_IN[one_of("model", model, BUILT_IN)]
    if not callable(model) or isinstance(model, type):
        raise TypeError(f"model must be 'sift', 'dis' or a callable on two images, got {model!r:.80}")
    return model


def name_of(model: Any) -> str:
    """Return the name of a function, or the class name of any other callable."""
    return str(getattr(model, "__name__", type(model).__name__))


def device_of(model: Any) -> torch.device:
    """Return the device of the model's parameters, or the CPU if it has none."""
    if isinstance(model, torch.nn.Module):
        parameter = next(model.parameters(), None)
        if parameter is not None:
            return parameter.device
    return torch.device("cpu")
