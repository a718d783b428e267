"""The step from one frame to the next: the model's flow in both directions, checked against the frames."""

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

_WINDOW = 11, 11  # Local statistics are taken over a window of this size.
_BLANK = 0.25  # A window is blank if its standard deviation, in grey levels, is under this.
_TEXTURED = 3.0  # A window is textured if its standard deviation is over this.
_LEAST_CORRELATION = 0.8  # Two windows show the same thing if their correlation is over this.
_LEAST_TRACKED = 0.1  # A step is a cut unless more than this fraction of the textured pixels can be tracked.


class FlowModel:
    """A wrapper around a model as `evaluate` takes it. Several threads can call it, on two frames of one size."""

    def __init__(self, model: Model, name: str) -> None:
        self._model = checked_model(model)
        self.name = name
        if isinstance(model, torch.nn.Module):
            model.eval()
        self._device = device_of(model)

    def __call__(self, first: Array, second: Array) -> Array:
        """Return the flow from the first RGB frame to the second, as float32 (H, W, 2)."""
        view1 = View.of_image(first, None, "a frame")
        view2 = View.of_image(second, None, "a frame")
        # A trial pads the frames as the protocol 'flow' does. It needs some ground truth, which is never used.
        trial = Trial(assemble(view1, view2, {"homography": np.eye(3)}), PROTOCOLS["flow"])
        images = trial.tensors(self._device)
        with torch.no_grad(), ExitStack() as stack:
            if self._model is not dis:
                # A user's model may draw random numbers. The seeding also lets only one thread run it at a time.
                stack.enter_context(seeded_model_call(np.random.default_rng(0)))
            answer = trial.checked(self._model(*images))
        if not isinstance(answer, PredictedFlow):
            raise ValueError(
                f"the model {self.name} returns matches, but labelling needs a (2, H, W) flow. "
                "Use a flow model, such as dis."
            )
        return np.ascontiguousarray(trial.flow(answer).transpose(1, 2, 0), np.float32)


class FlowStep(NamedTuple):
    """The flow between two successive frames.

    Attributes:
        forward: The forward flow, known only where the backward flow agrees with it.
        backward: The backward flow, known only where the forward flow agrees with it.
        is_tracked: A mask of the first frame's textured pixels that look the same where they land.
    """

    forward: Array
    backward: Array
    is_tracked: Array


def step_between(first: Array, second: Array, model: FlowModel) -> FlowStep | None:
    """Return the checked flow between two successive RGB frames, or None if there is a cut between them."""
    if first.shape != second.shape:
        return None
    raw_forward = model(first, second)
    raw_backward = model(second, first)
    grey1, grey2 = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(float) for frame in (first, second))
    variance1 = _local_covariance(grey1, grey1)
    variance2 = _local_covariance(grey2, grey2)

    forward = agreed(raw_forward, raw_backward)
    backward = agreed(raw_backward, raw_forward)
    # In black bars and overexposed skies, the two directions agree on a flow that is only a guess.
    forward[variance1 < _BLANK**2] = np.nan
    backward[variance2 < _BLANK**2] = np.nan

    # A model that takes the frames in the other order agrees with itself just as well, so only the pixels can tell.
    warped = _warped(grey2, raw_forward)
    error = np.abs(warped - grey1).mean()
    error_if_negated = np.abs(_warped(grey2, -raw_forward) - grey1).mean()
    if error > 2 * error_if_negated + 1:
        raise ValueError(
            f"the flow of {model.name} points the wrong way: it must lead from its first image to its second"
        )

    deviations = np.sqrt(np.abs(variance1 * _local_covariance(warped, warped)))
    is_similar = _local_covariance(grey1, warped) > _LEAST_CORRELATION * deviations
    is_textured1 = variance1 > _TEXTURED**2
    is_textured2 = variance2 > _TEXTURED**2
    is_tracked = is_textured1 & is_similar & np.isfinite(forward[..., 0])
    if is_tracked.sum() <= _LEAST_TRACKED * max(is_textured1.sum(), is_textured2.sum()):
        return None
    return FlowStep(forward, backward, is_tracked)


def _warped(image: Array, flow: Array) -> Array:
    """Return the image's value at the position where each pixel of the flow lands."""
    x, y = landing(flow)
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _local_covariance(first: Array, second: Array) -> Array:
    """Return the covariance of two images within the window around each pixel."""
    return cv2.blur(first * second, _WINDOW) - cv2.blur(first, _WINDOW) * cv2.blur(second, _WINDOW)
