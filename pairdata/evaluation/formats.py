"""The file formats of predictions: a model's answer as the bytes of a file, and back."""

import io
from typing import NamedTuple

import cv2
import numpy as np

from ..io.arrays.containers import array_in, container_in
from ..io.maps.flow import FLOW_ENCODERS
from ..transforms.core.arrays import Array
from .trial import PredictedFlow, PredictedMatches, Trial

# These names are stored in the records of a folder of predictions.
EXTENSIONS = {
    "flo": ".flo",
    "flo5": ".flo5",
    "kitti flow": ".png",
    "kitti disparity": ".png",
    "disparity": ".pfm",
    "flow and answer": ".npz",  # Beside the flow, this holds the model's answer at the model's size, and its certainty.
    "matches": ".npy",
}
DISPARITY_FORMATS = "kitti disparity", "disparity"

_FLOW_STEPS = 64  # KITTI stores this many steps for each pixel of flow.
_ZERO_FLOW = 32768
_DISPARITY_STEPS = 256
_LARGEST_STORED = 65535


class Encoded(NamedTuple):
    """The content of a file, and the number of pixels whose values its format cannot hold."""

    content: bytes
    clipped: int = 0


def encode(format_name: str, trial: Trial, answer: PredictedFlow | PredictedMatches) -> Encoded:
    """Encode an answer in the pixels of the original images. The trial must score in those pixels."""
    if isinstance(answer, PredictedMatches):
        buffer = io.BytesIO()
        np.save(buffer, np.hstack(trial.matches(answer)))
        return Encoded(buffer.getvalue())

    with np.errstate(over="ignore"):
        flow = np.ascontiguousarray(trial.flow(answer).transpose(1, 2, 0), np.float32)
    if not np.isfinite(flow).all():
        raise ValueError("the model returned a flow that is too large for float32")
    if format_name == "kitti flow":
        return _kitti_flow(flow)
    if format_name == "kitti disparity":
        return _kitti_disparity(-flow[..., 0])
    if format_name == "disparity":
        return _pfm(-flow[..., 0])
    if format_name == "flow and answer":
        return _with_answer(flow, trial.without_padding(answer))
    return Encoded(FLOW_ENCODERS[EXTENSIONS[format_name]](flow))


def _kitti_flow(flow: Array) -> Encoded:
    """Encode a flow as a 16-bit PNG. As in KITTI's development kit, values beyond its range are clipped."""
    lowest = -_ZERO_FLOW / _FLOW_STEPS
    highest = (_LARGEST_STORED - _ZERO_FLOW) / _FLOW_STEPS
    held = flow.clip(lowest, highest)
    is_clipped = (np.abs(held - flow) > 1 / _FLOW_STEPS).any(axis=2)
    return Encoded(FLOW_ENCODERS[".png"](held), int(is_clipped.sum()))


def _kitti_disparity(disparity: Array) -> Encoded:
    """Encode a disparity as a 16-bit PNG. A stored zero would mean that there is no estimate, so 1 is the least."""
    steps = disparity.astype(np.float64) * _DISPARITY_STEPS
    stored = np.rint(steps).clip(1, _LARGEST_STORED)
    is_clipped = np.abs(stored - steps) > 1
    _, png = cv2.imencode(".png", stored.astype(np.uint16))
    return Encoded(png.tobytes(), int(is_clipped.sum()))


def _pfm(disparity: Array) -> Encoded:
    height, width = disparity.shape
    header = f"Pf\n{width} {height}\n-1.0\n".encode()
    return Encoded(header + disparity[::-1].astype("<f4").tobytes())  # PFM stores the bottom row first.


def _with_answer(flow: Array, answer: PredictedFlow) -> Encoded:
    buffer = io.BytesIO()
    if answer.certainty is None:
        np.savez(buffer, flow=flow, model_flow=answer.values)
    else:
        np.savez(buffer, flow=flow, model_flow=answer.values, certainty=answer.certainty)
    return Encoded(buffer.getvalue())


def decode(format_name: str, content: bytes, path: str, trial: Trial) -> PredictedFlow | PredictedMatches:
    """Return the answer that `encode` stored.

    Unlike `read_flow`, this takes no value for a marker of unknown pixels, since a score would leave those pixels out.
    """
    file = io.BytesIO(content)
    if format_name == "matches":
        rows = np.load(file, allow_pickle=False)
        return trial.matches_as_answered(PredictedMatches(rows[:, :2], rows[:, 2:]))
    if format_name == "flow and answer":
        with np.load(file, allow_pickle=False) as arrays:
            return PredictedFlow(arrays["model_flow"], arrays.get("certainty"), grid="resized")

    stored = array_in(file, container_in(file), path, "flow").astype(np.float32)
    flow: Array
    if format_name == "kitti flow":
        u, v = stored[..., 2], stored[..., 1]  # The channels come in the order blue, green, red.
        flow = (np.array([u, v]) - _ZERO_FLOW) / _FLOW_STEPS
    elif format_name in DISPARITY_FORMATS:
        steps = _DISPARITY_STEPS if format_name == "kitti disparity" else 1
        disparity = stored.reshape(stored.shape[:2]) / steps
        flow = np.array([-disparity, np.zeros_like(disparity)])
    else:
        flow = stored.transpose(2, 0, 1)
    return PredictedFlow(flow, grid="original")
