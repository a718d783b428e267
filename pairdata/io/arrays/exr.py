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
_DEPTHS = "z", "depth", "depth.z", "depth.v", "depth.y"


def decode_exr(data: bytes, path: str, what: str) -> Array:
    """The channels that hold `what`: (H, W) for one, (H, W, 2) for a flow, or else colours as R, G, B[, A]."""
    library = optional("OpenEXR", f"reading {path}")
    with reading(path, also=(RuntimeError,)):
        names = _checked_channels(library, library.File(io.BytesIO(data), header_only=True))
        chosen = _flow_channels(names) if what == "flow" else _plane_channels(names, what)
        file = library.File(io.BytesIO(data), separate_channels=True)
        if not file.parts:  # The library drops what it cannot decode, and raises nothing.
            raise ValueError("the EXR data is truncated or damaged")
        planes = [file.channels()[name].pixels for name in chosen]
        if what == "flow":
            if any(np.nan_to_num(blue).any() for blue in planes[2:3]) or any(map(np.ptp, planes[3:])):
                raise ValueError(
                    "a flow is R and G, but B or A is in use: it may be a picture, or in OpenCV's reversed order. "
                    "Save it with channels named u and v."
                )
            planes = planes[:2]
    return planes[0] if len(planes) == 1 else np.dstack(planes)


def _checked_channels(library: Any, file: Any) -> list[str]:
    if len(file.parts) != 1 or file.header().get("type") in (library.deepscanline, library.deeptile):
        raise ValueError("an EXR file must have one part, and one sample for each pixel")
    header = file.header()
    (left, top), (right, bottom) = window = np.array(header["dataWindow"]).tolist()
    size, channels = (right - left + 1, bottom - top + 1), header["channels"]
    check_pixels("the EXR", size)
    if len(channels) * size[0] * size[1] > 4 * MAX_PIXELS:  # All are decoded, whichever are wanted.
        raise ValueError(f"its {len(channels)} channels are over the limit of {4 * MAX_PIXELS:,} values")
    if window != (shown := np.array(header["displayWindow"]).tolist()):
        raise ValueError(f"its data window {window} is not its display window {shown}, so it may not fit its image")
    if any(channel.xSampling != 1 or channel.ySampling != 1 for channel in channels):
        raise ValueError("its channels are subsampled")
    return [channel.name for channel in channels]


def _plane_channels(names: list[str], what: str) -> Collection[str]:
    if len(names) == 1:
        return names
    endings = tuple(f".{name}" for name in (_DEPTHS if what == "depth" else [what]))
    # Blender puts its layer's name in front. Its vectors have a Z too, so a bare letter counts only on its own.
    named = [name for name in names if f".{name.lower()}".endswith(endings)]
    named = [name for name in named if not name.lower().endswith(".z") or name.lower().endswith("depth.z")]
    if len(named) == 1 and sorted(names) != ["X", "Y", "Z"]:
        return named
    for colours in _COLOURS:
        if sorted(names) == sorted(colours):
            return colours
    raise ValueError(f"it is not clear which of its channels {names} holds the {what or 'values'}")


def _flow_channels(names: list[str]) -> Collection[str]:
    for order in (*("uv", "UV", "xy", "XY", "RG"), *_COLOURS):
        if sorted(names) == sorted(order):
            return order
    raise ValueError(f"a flow's channels must be u and v, x and y, or R and G; got {names}")
