"""From one frame to the next: the model's flow both ways, and whether the frames bear it out."""

from contextlib import ExitStack
from typing import NamedTuple

import cv2
import numpy as np
import torch

from ..datasets.meta import assemble
from ..evaluation.models import Model, checked_model, device_of, dis
from ..evaluation.protocols import PROTOCOLS
from ..evaluation.trial import PredictedFlow, Trial
from ..transforms.core.arrays import Array
from ..transforms.core.user_code import seeded_model_call
from ..transforms.rendering.view import View
from .flows import agreed, landing

_WINDOW = 11, 11
_BLANK, _TEXTURED = 0.25, 3.0  # Standard deviations within a window, in grey levels.
_ALIKE = 0.8  # The correlation of two windows that show the same thing.
_LEAST_FOLLOWED = 0.1  # The share of textured pixels. With fewer, the step is a cut.


class FlowModel:
    """A model as `evaluate` takes it, which threads can call on two frames of one size."""

    def __init__(self, model: Model, name: str) -> None:
        self._model, self.name = checked_model(model), name
        self._device = device_of(model.eval() if isinstance(model, torch.nn.Module) else model)

    def __call__(self, first: Array, second: Array) -> Array:
        views = (View.of_image(frame, None, "a frame") for frame in (first, second))
        trial = Trial(assemble(next(views), next(views), {"homography": np.eye(3)}), PROTOCOLS["flow"])
        images = trial.tensors(self._device)
        with torch.no_grad(), ExitStack() as stack:
            if self._model is not dis:  # A user's model may draw random numbers. This also keeps it to one thread.
                stack.enter_context(seeded_model_call(np.random.default_rng(0)))
            answer = trial.checked(self._model(*images))
        if not isinstance(answer, PredictedFlow):
            raise ValueError(f"the model {self.name} returns matches, but labelling needs a (2, H, W) flow, as of dis")
        return np.ascontiguousarray(trial.flow(answer).transpose(1, 2, 0), np.float32)


class FlowStep(NamedTuple):
    forward: Array  # Each only where the other agrees.
    backward: Array
    followed: Array  # The textured pixels of the first frame that look the same where they land.


def step_between(first: Array, second: Array, model: FlowModel) -> FlowStep | None:
    """None at a cut."""
    if first.shape != second.shape:
        return None
    there, back = model(first, second), model(second, first)
    grey1, grey2 = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(float) for frame in (first, second))
    variance1, variance2 = _covariance(grey1, grey1), _covariance(grey2, grey2)
    forward, backward = agreed(there, back), agreed(back, there)
    # In black bars and burnt-out skies the two ways agree on what is only a guess.
    forward[variance1 < _BLANK**2] = backward[variance2 < _BLANK**2] = np.nan

    pulled, pushed = (
        cv2.remap(grey2, *landing(flow), cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for flow in (there, -there)
    )
    # A model that takes the frames in the other order agrees with itself just as well.
    if np.abs(pulled - grey1).mean() > 2 * np.abs(pushed - grey1).mean() + 1:
        raise ValueError(
            f"the flow of {model.name} points the wrong way: it must lead from its first image to its second"
        )
    is_alike = _covariance(grey1, pulled) > _ALIKE * np.sqrt(np.abs(variance1 * _covariance(pulled, pulled)))
    textured = variance1 > _TEXTURED**2
    followed = textured & is_alike & np.isfinite(forward[..., 0])
    is_cut = followed.sum() <= _LEAST_FOLLOWED * max(textured.sum(), (variance2 > _TEXTURED**2).sum())
    return None if is_cut else FlowStep(forward, backward, followed)


def _covariance(a: Array, b: Array) -> Array:
    return cv2.blur(a * b, _WINDOW) - cv2.blur(a, _WINDOW) * cv2.blur(b, _WINDOW)
