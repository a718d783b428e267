"""Two models that need no weights, and what `evaluate` takes as a model."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch

from ..transforms.core.arguments import one_of
from ..transforms.core.arrays import Array

Model = Callable[[torch.Tensor, torch.Tensor], Any]

_KEYPOINTS, _RATIO = 8000, 0.8
_LEAST_SIDE = 32  # DIS fails on smaller images.


def _grey(image: torch.Tensor) -> Array:
    pixels = (image * 255).round().byte().permute(1, 2, 0).contiguous().cpu().numpy()
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def sift(image1: torch.Tensor, image2: torch.Tensor) -> tuple[Array, Array]:
    """OpenCV's SIFT: mutual nearest neighbours that pass the ratio test."""
    detector = cv2.SIFT.create(_KEYPOINTS, enable_precise_upscale=True)  # Otherwise points are a quarter pixel off.
    (points1, first), (points2, second) = (detector.detectAndCompute(_grey(image), None) for image in (image1, image2))
    if min(len(points1), len(points2)) < 2:
        return np.zeros((0, 2)), np.zeros((0, 2))
    matcher = cv2.BFMatcher()
    back = [match.trainIdx for match in matcher.match(second, first)]
    kept = [
        (*points1[best.queryIdx].pt, *points2[best.trainIdx].pt)
        for best, next_best in matcher.knnMatch(first, second, 2)
        if best.distance < _RATIO * next_best.distance and back[best.trainIdx] == best.queryIdx
    ]
    matches = np.array(kept).reshape(-1, 4)
    return matches[:, :2], matches[:, 2:]


def dis(image1: torch.Tensor, image2: torch.Tensor) -> Array:
    """OpenCV's DIS flow, with its medium preset but down to full resolution."""
    first, second = _grey(image1), _grey(image2)
    whole = np.max([first.shape, second.shape, (_LEAST_SIDE, _LEAST_SIDE)], axis=0)
    padded = [np.pad(grey, [(0, more) for more in whole - grey.shape], "edge") for grey in (first, second)]
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    flow = estimator.calc(padded[0], padded[1], None)  # type: ignore[call-overload]
    return flow[: first.shape[0], : first.shape[1]].transpose(2, 0, 1)


BUILT_IN: dict[str, Model] = {"sift": sift, "dis": dis}


def checked_model(model: Any) -> Model:
    if isinstance(model, str):
        return BUILT_IN[one_of("model", model, BUILT_IN)]
    if not callable(model) or isinstance(model, type):
        raise TypeError(f"model must be 'sift', 'dis' or a callable on two images, got {model!r:.80}")
    return model


def name_of(model: Model) -> str:
    return str(getattr(model, "__name__", type(model).__name__))


def device_of(model: Model) -> torch.device:
    """Where its parameters are, or else the CPU."""
    parameter = next(model.parameters(), None) if isinstance(model, torch.nn.Module) else None
    return torch.device("cpu") if parameter is None else parameter.device
