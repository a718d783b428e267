"""OpenEXR files, whose channels have names and no order."""

import io
from collections.abc import Collection
from typing import Any

import numpy as np

from ...errors import reading
from ...transforms.core.arguments import MAX_PIXELS, check_pixels
from ...transforms.core.arrays import Array
from ...transforms.core.messages import optional

_COLOURS = ("R", "G", "B"), ("R", "G", "B", "A")
_FLOWS = ("u", "v"), ("U", "V"), ("x", "y"), ("X", "Y"), ("R", "G"), *_COLOURS
_DEPTHS = "z", "depth", "depth.z", "depth.v", "depth.y"


def decode_exr(data: bytes, path: str, what: str) -> Array:
    """Return the channels that hold `what`: (H, W) for one, (H, W, 2) for a flow, or else R, G, B[, A]."""
    library = optional("OpenEXR", f"reading {path}")
    with reading(path, also=(RuntimeError,)):
        names = _checked_channels(library, library.File(io.BytesIO(data), header_only=True))
        chosen = _flow_channels(names) if what == "flow" else _plane_channels(names, what)
        file = library.File(io.BytesIO(data), separate_channels=True)
        if not file.parts:  # The library drops what it cannot decode, and raises nothing.
            raise ValueError("the EXR data is truncated or damaged")
        planes = [file.channels()[name].pixels for name in chosen]
        if what == "flow":
            _check_only_two_are_used(planes)
            planes = planes[:2]
    return planes[0] if len(planes) == 1 else np.dstack(planes)


def _check_only_two_are_used(planes: list[Array]) -> None:
    """Refuse a flow that is stored as colours, unless its B is zero and its A is constant."""
    uses_blue = len(planes) > 2 and np.nan_to_num(planes[2]).any()
    uses_alpha = len(planes) > 3 and np.ptp(planes[3]) != 0
    if uses_blue or uses_alpha:
        raise ValueError(
            "a flow is R and G, but B or A is in use: it may be a picture, or in OpenCV's reversed order. "
            "Save it with channels named u and v."
        )


def _checked_channels(library: Any, file: Any) -> list[str]:
    """Return the names of the channels, and refuse a file that is no plain image of a bearable size."""
    if len(file.parts) != 1 or file.header().get("type") in (library.deepscanline, library.deeptile):
        raise ValueError("an EXR file must have one part, and one sample for each pixel")
    header = file.header()
    window = np.array(header["dataWindow"]).tolist()
    (left, top), (right, bottom) = window
    size = (right - left + 1, bottom - top + 1)
    channels = header["channels"]
    check_pixels("the EXR", size)
    if len(channels) * size[0] * size[1] > 4 * MAX_PIXELS:  # All channels are decoded, whichever are wanted.
        raise ValueError(f"its {len(channels)} channels are over the limit of {4 * MAX_PIXELS:,} values")
    shown = np.array(header["displayWindow"]).tolist()
    if window != shown:
        raise ValueError(f"its data window {window} is not its display window {shown}, so it may not fit its image")
    if any(channel.xSampling != 1 or channel.ySampling != 1 for channel in channels):
        raise ValueError("its channels are subsampled")
    return [channel.name for channel in channels]


def _plane_channels(names: list[str], what: str) -> Collection[str]:
    if len(names) == 1:
        return names
    named = [name for name in names if _is_named_for(name, what)]
    if len(named) == 1 and sorted(names) != ["X", "Y", "Z"]:
        return named
    for colours in _COLOURS:
        if sorted(names) == sorted(colours):
            return colours
    raise ValueError(f"it is not clear which of its channels {names} holds the {what or 'values'}")


def _is_named_for(channel: str, what: str) -> bool:
    """Return whether a channel's name says that it holds `what`. Blender puts its layer's name in front."""
    channel = channel.lower()
    if channel.endswith(".z") and not channel.endswith("depth.z"):
        return False  # Blender's vectors have a Z too, so the bare letter counts only as a whole name.
    wanted = _DEPTHS if what == "depth" else (what,)
    return any(channel == name or channel.endswith(f".{name}") for name in wanted)


def _flow_channels(names: list[str]) -> Collection[str]:
    for order in _FLOWS:
        if sorted(names) == sorted(order):
            return order
    raise ValueError(f"a flow's channels must be u and v, x and y, or R and G; got {names}")
