"""Protocols: how a model is run and scored, as plain data."""

import math
import re
from dataclasses import dataclass, fields, replace
from typing import Any

from ..transforms.basics import arguments as check
from ..transforms.basics.types import Size

FIELD_TASKS = "flow", "disparity"

_CHOICES = {
    "task": (*FIELD_TASKS, "matches", "homography", "pose"),
    "pad_at": ("around", "bottom"),
    "valid": ("known", "all", "visible", "consistent"),
    "mean_error": ("pooled", "per pair"),
    "mean_rates": ("pooled", "per pair"),
    "rates": ("below", "above"),
    "estimator": ("opencv", "poselib"),
    "corners": ("centres", "outer"),
}
_SIZE = re.compile(r"(short|long) ([1-9]\d{0,4})|([1-9]\d{0,4}) ?x ?([1-9]\d{0,4})")
_SHARED = "name task follows pairs resize multiple pad pad_at same_size pixels thresholds"
_RANSAC = "samples estimator ransac_threshold confidence iterations"
_APPLY = {
    "flow": "valid max_truth subpixels mean_error mean_rates rates",
    "disparity": "valid max_truth mean_error mean_rates",
    "matches": "samples",
    "homography": f"{_RANSAC} corners",
    "pose": f"{_RANSAC} failure far_points",
}


@dataclass(frozen=True, repr=False)
class Protocol:
    """How a model is run and scored. Vary one by `dataclasses.replace`, or by keywords to `evaluate`.

    A size is 'short 480' or 'long 840' for that side, or '640x480' for width and height.

    Args:
        task: 'flow', 'disparity', 'matches', 'homography' or 'pose'.
        follows, pairs: whose practice it is, and how many pairs the whole benchmark has.
        resize, multiple: the size at which the model gets the images, with sides then floored to that multiple.
        pad, pad_at: pad to a multiple by repeating the edge, 'around' or with all rows at the 'bottom'.
        same_size: pad both images to one size, as a flow model needs. For flow and disparity that is always done.
        pixels: in which errors and RANSAC's threshold are measured: 'original', 'resized' or a size.
        thresholds: of the scores, in pixels, or in degrees for poses.
        valid: the pixels that count: those with 'known' truth; 'all', also if the dataset's mask leaves them out;
            'visible' ones; or 'consistent' ones, for which image 2 has a depth that agrees (with no cameras, visible).
        max_truth: pixels whose true motion is this long or longer do not count.
        subpixels: where truth has four samples for a pixel, take the least error, and add the score `wauc`.
        mean_error, mean_rates: means over all pixels ('pooled'), or of each pair's mean ('per pair').
        rates: whether scores such as `1px` are the share 'below' or 'above' the threshold.
        samples: how many matches are taken from a model that gives flow.
        estimator, ransac_threshold, confidence, iterations: RANSAC, by 'opencv' or 'poselib'.
        corners: of the homography's error: the 'centres' of the corner pixels, or the image's 'outer' corners.
        failure: the error, in degrees, of a pair with no pose. With no homography it is infinite.
        far_points: let points over 50 baselines away help to choose among OpenCV's poses.
    """

    name: str
    task: str
    thresholds: tuple[float, ...] = (1, 3, 5)
    follows: str = ""
    pairs: int | None = None
    resize: str | None = None
    multiple: int = 1
    pad: int = 1
    pad_at: str = "around"
    same_size: bool = False
    pixels: str = "original"
    valid: str = "known"
    max_truth: float = math.inf
    subpixels: bool = False
    mean_error: str = "pooled"
    mean_rates: str = "pooled"
    rates: str = "below"
    samples: int = 5000
    estimator: str = "opencv"
    ransac_threshold: float = 0.5
    confidence: float = 0.99999
    iterations: int = 1000
    corners: str = "centres"
    failure: float = math.inf
    far_points: bool = False

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            check.one_of(name, getattr(self, name), choices)
        for name, most in (("multiple", 1024), ("pad", 1024), ("samples", 10**7), ("iterations", 10**7)):
            check.whole_number(name, getattr(self, name), 1, most)
        for name, limit in (
            ("ransac_threshold", 1000),
            ("confidence", 1 - 1e-12),
            ("max_truth", 1e9),
            ("failure", 180),
        ):
            if getattr(self, name) != math.inf or name in ("ransac_threshold", "confidence"):
                check.number(name, getattr(self, name), 1e-9, limit)
        for name, others in (("resize", [None]), ("pixels", ["original", "resized"])):
            if (size := getattr(self, name)) not in others and not (isinstance(size, str) and _SIZE.fullmatch(size)):
                forms = ", ".join(map(repr, [*others, "short 480", "long 840"]))
                raise ValueError(f"{name} must be one of {forms} and '640x480', or the like; got {size!r}")
        given = self.thresholds if check.is_sequence(self.thresholds) else [self.thresholds]
        if not given:
            raise ValueError("thresholds must have at least one number")
        object.__setattr__(self, "thresholds", tuple(sorted({check.number("thresholds", t, 1e-9) for t in given})))

    def __repr__(self) -> str:
        return f"Protocol({', '.join(f'{name}={value!r}' for name, value in settings_of(self).items())})"


def settings_of(protocol: Protocol) -> dict[str, Any]:
    """The fields that have a meaning for its task."""
    apply = f"{_SHARED} {_APPLY[protocol.task]}".split()
    return {field.name: getattr(protocol, field.name) for field in fields(protocol) if field.name in apply}


def varied(protocol: Protocol, changes: dict[str, Any]) -> Protocol:
    """The protocol with a user's changes, each of which must have an effect."""
    known = settings_of(replace(protocol, task=changes.get("task", protocol.task)))
    for name in changes.keys() - known.keys():
        tasks = [task for task, own in _APPLY.items() if name in own.split()]
        hint = f"It is for the task {tasks[0]!r}: name a protocol." if tasks else check.suggestion(name, known)
        raise TypeError(f"the protocol {protocol.name!r} has no option {name!r}. {hint}")
    # What the task does not show must not act either.
    unused: dict[str, Any] = {field.name: field.default for field in fields(protocol) if field.name not in known}
    return replace(protocol, **unused, **changes)


def sized(size: Size, rule: str) -> tuple[float, float]:
    """What a size such as 'short 480' makes of an image's, before any rounding."""
    side, length, width, height = _SIZE.fullmatch(rule).groups()  # type: ignore[union-attr]
    if side is None:
        return int(width), int(height)
    factor = int(length) / (min(size) if side == "short" else max(size))
    return size[0] * factor, size[1] * factor


_DEGREES = 5, 10, 20
_RAFT: dict[str, Any] = {"task": "flow", "pad": 8}
_STEREO: dict[str, Any] = {"task": "disparity", "thresholds": (1, 2, 3), "pad": 32, "mean_error": "per pair"}
_ALL = (
    Protocol("flow", **_RAFT),
    Protocol("matches", "matches", (1, 3, 5, 10)),
    Protocol("pose", "pose", _DEGREES, far_points=True),
    Protocol("hpatches-mma", "matches", tuple(range(1, 11)), "D2-Net", 540),
    Protocol(
        "hpatches-homography",
        "homography",
        (1, 3, 5, 10),
        "LoFTR's setting, as RoMa implements it",
        540,
        resize="short 480",
        pixels="short 480",
        ransac_threshold=3,
        iterations=2000,
    ),
    Protocol("megadepth-1500", "pose", _DEGREES, "LoFTR", 1500, resize="long 840", multiple=8),
    Protocol("scannet-1500", "pose", _DEGREES, "LoFTR", 1500, resize="640x480", pixels="resized"),
    Protocol("megadepth-dense", "flow", follows="RoMa", resize="560x560", pixels="resized", valid="consistent"),
    Protocol("sintel", follows="RAFT", pairs=1041, valid="all", **_RAFT),
    Protocol("kitti-flow", follows="RAFT", pairs=200, pad_at="bottom", mean_error="per pair", **_RAFT),
    Protocol("spring", follows="Spring's server, on the training set", subpixels=True, rates="above", **_RAFT),
    Protocol("kitti-stereo", follows="RAFT-Stereo", pairs=200, **_STEREO),
    Protocol("middlebury-stereo", follows="RAFT-Stereo", pairs=15, max_truth=1000, mean_rates="per pair", **_STEREO),
)


class _Protocols(dict[str, Protocol]):
    """The named protocols. To vary one, pass keywords to `evaluate`, or make a copy by `dataclasses.replace`."""


PROTOCOLS = _Protocols({protocol.name: protocol for protocol in _ALL})

# By the names of the adapters' classes.
OWN_PROTOCOLS = {
    "HPatches": "hpatches-mma",
    "MegaDepth": "megadepth-1500",
    "ScanNet": "scannet-1500",
    "Sintel": "sintel",
    "KittiFlow": "kitti-flow",
    "Spring": "spring",
    "KittiStereo": "kitti-stereo",
    "MiddleburyStereo": "middlebury-stereo",
}
