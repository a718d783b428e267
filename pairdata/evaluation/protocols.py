"""Protocols: how a model is run and scored, as plain data."""

import math
import re
from dataclasses import dataclass, fields, replace
from typing import Any

from ..transforms.core import arguments as check
from ..transforms.core.arrays import Size

FIELD_TASKS = "flow", "disparity"  # In these tasks, the model gives a value for each pixel.

_CHOICES = {
    "task": (*FIELD_TASKS, "matches", "homography", "pose"),
    "resize_filter": ("antialiased", "bilinear", "bicubic"),
    "pad_at": ("around", "bottom"),
    "valid": ("known", "all", "visible", "consistent"),
    "mean_error": ("pooled", "per pair"),
    "mean_rates": ("pooled", "per pair"),
    "rates": ("below", "above"),
    "estimator": ("opencv", "poselib"),
    "corners": ("centres", "outer"),
    "transform": ("homography", "affine", "fundamental"),
}
_SIZE = re.compile(r"(short|long) ([1-9]\d{0,8})|([1-9]\d{0,8}) ?x ?([1-9]\d{0,8})")
_MOST_THRESHOLDS = 1000
_SHARED_FIELDS = "name task follows pairs resize resize_filter multiple pad pad_at same_size pixels thresholds"
_RANSAC_FIELDS = "samples ransac_threshold confidence iterations"
_FIELDS_BY_TASK = {
    "flow": "valid max_truth subpixels mean_error mean_rates rates",
    "disparity": "valid max_truth mean_error mean_rates",
    "matches": f"{_RANSAC_FIELDS} transform",
    "homography": f"{_RANSAC_FIELDS} estimator corners",
    "pose": f"{_RANSAC_FIELDS} estimator failure far_points",
}


@dataclass(frozen=True, repr=False)
class Protocol:
    """How a model is run and scored. To vary a protocol, use `dataclasses.replace`, or pass keywords to `evaluate`.

    A size is written as 'short 480' or 'long 840' for the length of that side, or as '640x480' for width and height.

    Args:
        name: The name under which results report the protocol.
        task: 'flow', 'disparity', 'matches', 'homography' or 'pose'.
        thresholds: The thresholds of the scores, in pixels, or in degrees for poses.
        follows: The paper or project whose practice the protocol follows.
        pairs: The number of pairs in the whole benchmark.
        resize: The size at which the model gets the images. None leaves their size as it is.
        multiple: After resizing, each side is rounded down to a multiple of this number.
        pad: The images are then padded to a multiple of this number, by repeating their edge.
        pad_at: Whether the padding goes 'around' the image, or has all its rows at the 'bottom'.
        same_size: Pad both images to one size, as a flow model needs. The tasks 'flow' and 'disparity' always do so.
        pixels: The pixels in which errors and RANSAC's threshold are measured: 'original', 'resized' or a size.
        valid: Which pixels count. 'known' pixels have ground truth. 'all' adds the pixels that the dataset's mask
            leaves out. 'visible' pixels can be seen in image 2. 'consistent' pixels land where image 2 has a depth
            that agrees; for pairs with no cameras, this means 'visible'.
        max_truth: Pixels whose true motion is this long or longer do not count.
        subpixels: Where the ground truth has four samples per pixel, take the least error. Also add the score `wauc`.
        mean_error: Whether `epe` is the mean over all pixels ('pooled'), or of each pair's mean ('per pair').
        mean_rates: The same choice for the scores that are fractions of the pixels.
        rates: Whether scores such as `1px` are the fraction 'below' or 'above' the threshold.
        samples: How many matches are taken from a model that gives flow.
        estimator: Whose RANSAC is used: 'opencv' or 'poselib'.
        ransac_threshold: RANSAC's inlier threshold, in the pixels that `pixels` names.
        confidence: The probability of success at which RANSAC may stop.
        iterations: The largest number of RANSAC's iterations.
        corners: Where a homography's error is measured: at the 'centres' of the corner pixels, or at the image's
            'outer' corners.
        failure: The error, in degrees, of a pair for which no pose is found. A missing homography's error is infinite.
        far_points: Let points over 50 baselines away help to choose among OpenCV's poses.
        resize_filter: How the model's images are resized: 'antialiased', by pairdata's own filter; 'bilinear', by
            `cv2.resize` with no antialiasing, as LoFTR does; or 'bicubic', by Pillow, as RoMa does.
        transform: If the ground truth is a list of control points, what is fitted to the model's matches and then
            measured at those points: a 'homography', an 'affine' map, or a 'fundamental' matrix.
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
    resize_filter: str = "antialiased"
    transform: str = "homography"

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            check.one_of(name, getattr(self, name), choices)
        for name in ("same_size", "subpixels", "far_points"):
            if getattr(self, name) not in (True, False):  # The text 'false' would count as true.
                raise TypeError(f"{name} must be True or False, got {getattr(self, name)!r}")
        for name, most in (("multiple", 1024), ("pad", 1024), ("samples", 10**7), ("iterations", 10**7)):
            check.whole_number(name, getattr(self, name), 1, most)
        if self.pairs is not None:
            check.whole_number("pairs", self.pairs, 1)
        check.number("ransac_threshold", self.ransac_threshold, 1e-9, 1000)
        check.number("confidence", self.confidence, 1e-9, 1 - 1e-12)
        for name, limit in (("max_truth", 1e9), ("failure", 180)):
            if getattr(self, name) != math.inf:
                check.number(name, getattr(self, name), 1e-9, limit)
        _check_size("resize", self.resize, [None])
        _check_size("pixels", self.pixels, ["original", "resized"])
        object.__setattr__(self, "thresholds", _checked_thresholds(self.thresholds))

    def __repr__(self) -> str:
        arguments = [f"{name}={value!r}" for name, value in settings_of(self).items()]
        return f"Protocol({', '.join(arguments)})"


def _check_size(name: str, rule: Any, other_values: list[str | None]) -> None:
    """Raise an error unless `rule` is one of `other_values`, or a size such as 'short 480' that is not too large."""
    if rule in other_values:
        return
    if not isinstance(rule, str) or not _SIZE.fullmatch(rule):
        forms = ", ".join(map(repr, [*other_values, "short 480", "long 840"]))
        raise ValueError(f"{name} must be one of {forms} and '640x480', or the like; got {rule!r}")
    # Refuse at once a size that is too large for any image. Each pair's own size is checked when it is scored.
    if rule.startswith("long"):
        if int(rule.split()[1]) > check.MAX_SIDE:
            raise ValueError(f"{name}={rule!r} is over the limit of {check.MAX_SIDE:,} pixels for a side")
        return
    width, height = sized((1, 1), rule)
    check.check_pixels(f"{name}={rule!r}", (math.ceil(width), math.ceil(height)), check.MAX_SIDE)


def _checked_thresholds(thresholds: Any) -> tuple[float, ...]:
    """Return one number or a sequence of numbers as a sorted tuple without duplicates."""
    given = thresholds if check.is_sequence(thresholds) else [thresholds]
    if not 1 <= len(given) <= _MOST_THRESHOLDS:
        raise ValueError(f"thresholds must have at least one number and at most {_MOST_THRESHOLDS}, got {len(given)}")
    distinct = {check.number("thresholds", threshold, 1e-9) for threshold in given}
    return tuple(sorted(distinct))


def settings_of(protocol: Protocol) -> dict[str, Any]:
    """Return the fields that have a meaning for the protocol's task."""
    names = f"{_SHARED_FIELDS} {_FIELDS_BY_TASK[protocol.task]}".split()
    return {field.name: getattr(protocol, field.name) for field in fields(protocol) if field.name in names}


def varied(protocol: Protocol, changes: dict[str, Any]) -> Protocol:
    """Return the protocol with a user's changes, each of which must have an effect."""
    with_new_task = replace(protocol, task=changes.get("task", protocol.task))
    known = settings_of(with_new_task)
    for name in changes.keys() - known.keys():
        tasks = [task for task, task_fields in _FIELDS_BY_TASK.items() if name in task_fields.split()]
        if tasks:
            hint = f"It is for the task {tasks[0]!r}: name a protocol."
        else:
            hint = check.suggestion(name, known)
        raise TypeError(f"the protocol {protocol.name!r} has no option {name!r}. {hint}")
    # A field that is not printed for the new task must have no effect either, so it goes back to its default.
    unused: dict[str, Any] = {field.name: field.default for field in fields(protocol) if field.name not in known}
    return replace(protocol, **unused, **changes)


def sized(size: Size, rule: str) -> tuple[float, float]:
    """Return the (width, height) that a rule such as 'short 480' gives to an image of `size`, before any rounding."""
    side, length, width, height = _SIZE.fullmatch(rule).groups()  # type: ignore[union-attr]
    if side is None:
        return int(width), int(height)
    current_length = min(size) if side == "short" else max(size)
    factor = int(length) / current_length
    return size[0] * factor, size[1] * factor


_DEGREES = 5, 10, 20
_FLOW: dict[str, Any] = {"task": "flow", "pad": 8}
_STEREO: dict[str, Any] = {"task": "disparity", "thresholds": (1, 2, 3), "pad": 32, "mean_error": "per pair"}
_HOMOGRAPHY: dict[str, Any] = {
    "task": "homography",
    "thresholds": (1, 3, 5, 10),
    "pixels": "short 480",
    "ransac_threshold": 3,
    "iterations": 2000,
}
_LOFTR_POSE: dict[str, Any] = {"task": "pose", "thresholds": _DEGREES, "follows": "LoFTR", "resize_filter": "bilinear"}
_ROMA_POSE: dict[str, Any] = {"task": "pose", "thresholds": _DEGREES, "follows": "RoMa", "failure": 90}
_ALL = (
    Protocol("flow", **_FLOW),
    Protocol("stereo", **_STEREO),
    Protocol("matches", "matches", (1, 3, 5, 10), ransac_threshold=3),
    Protocol("pose", "pose", _DEGREES, far_points=True),
    Protocol("hpatches-mma", "matches", tuple(range(1, 11)), follows="D2-Net", pairs=540, ransac_threshold=3),
    Protocol(
        "hpatches-homography", follows="LoFTR", pairs=540, resize="short 480", resize_filter="bilinear", **_HOMOGRAPHY
    ),
    Protocol("hpatches-homography-roma", follows="RoMa", pairs=580, **_HOMOGRAPHY),
    Protocol("megadepth-1500", pairs=1500, resize="long 840", multiple=8, **_LOFTR_POSE),
    Protocol("megadepth-1500-roma", pairs=1500, pixels="long 1200", **_ROMA_POSE),
    Protocol("scannet-1500", pairs=1500, resize="640x480", pixels="resized", **_LOFTR_POSE),
    Protocol("scannet-1500-roma", pairs=1500, pixels="short 480", **_ROMA_POSE),
    Protocol(
        "megadepth-dense",
        "flow",
        follows="RoMa",
        resize="560x560",
        resize_filter="bicubic",
        pixels="resized",
        valid="consistent",
    ),
    Protocol("sintel", follows="RAFT", pairs=1041, valid="all", **_FLOW),
    Protocol("kitti-flow", follows="RAFT", pairs=200, pad_at="bottom", mean_error="per pair", **_FLOW),
    Protocol("spring", follows="Spring's server, on the training set", subpixels=True, rates="above", **_FLOW),
    Protocol("kitti-stereo", follows="RAFT-Stereo", pairs=200, **_STEREO),
    Protocol("middlebury-stereo", follows="RAFT-Stereo", pairs=15, max_truth=1000, mean_rates="per pair", **_STEREO),
    Protocol("eth3d-stereo", follows="RAFT-Stereo", pairs=27, max_truth=512, mean_rates="per pair", **_STEREO),
    Protocol("sceneflow-stereo", follows="RAFT-Stereo", max_truth=192, **_STEREO),
)


class _Protocols(dict[str, Protocol]):
    """The named protocols. To vary one, pass keywords to `evaluate`, or make a copy by `dataclasses.replace`."""


PROTOCOLS = _Protocols({protocol.name: protocol for protocol in _ALL})

# This maps the class name of a benchmark's adapter to the benchmark's own protocol.
OWN_PROTOCOLS = {
    "HPatches": "hpatches-mma",
    "MegaDepth": "megadepth-1500",
    "ScanNet": "scannet-1500",
    "Sintel": "sintel",
    "KittiFlow": "kitti-flow",
    "Spring": "spring",
    "KittiStereo": "kitti-stereo",
    "MiddleburyStereo": "middlebury-stereo",
    "ETH3DStereo": "eth3d-stereo",
    "SceneFlow": "sceneflow-stereo",
}
