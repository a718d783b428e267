"""Protocols: how a model is run and scored, as plain data."""

import math
import re
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, get_args

from ..transforms.core import arguments as check
from ..transforms.core.arrays import Size

FIELD_TASKS = "flow", "disparity"  # In these tasks, the model gives a value for each pixel.

Task = Literal["flow", "disparity", "matches", "homography", "pose"]
ResizeFilter = Literal["antialiased", "bilinear", "bicubic"]
PadAt = Literal["around", "bottom"]
ValidPixels = Literal["known", "all", "visible", "consistent"]
Averaging = Literal["pooled", "per pair"]
Rates = Literal["below", "above"]
Estimator = Literal["opencv", "poselib"]
Corners = Literal["centres", "outer"]
FittedTransform = Literal["homography", "affine", "fundamental"]

_CHOICES = {
    "task": get_args(Task),
    "resize_filter": get_args(ResizeFilter),
    "pad_at": get_args(PadAt),
    "valid": get_args(ValidPixels),
    "mean_error": get_args(Averaging),
    "mean_rates": get_args(Averaging),
    "rates": get_args(Rates),
    "estimator": get_args(Estimator),
    "corners": get_args(Corners),
    "transform": get_args(FittedTransform),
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
    """The settings with which `evaluate` runs and scores a model: input size, valid pixels, thresholds and RANSAC.

    `PROTOCOLS` holds the benchmarks' protocols by name. To vary one, pass its fields as keywords to `evaluate`, or copy
    it with `dataclasses.replace`. Printing a protocol shows only the fields that apply to its task.

    A size is a string. "short 480" and "long 840" give the length of the shorter or the longer side in pixels, and keep
    the aspect ratio. "640x480" is width x height.

    Args:
        name: The name under which results report the protocol.
        task: What is scored. "flow" and "disparity" score a dense prediction at each pixel. "matches" scores each match
            against the ground truth. "homography" and "pose" score the homography or the relative pose that RANSAC
            estimates from the matches.
        thresholds: The values of N in scores such as `Npx`, `mma@N` and `pose_auc@N`. They are in pixels, or in degrees
            for the task "pose".
        follows: The paper or project whose evaluation the protocol follows. It is printed with the result.
        pairs: The number of pairs in the whole benchmark. A result on another number of pairs says so in its notes.
            None means that the number is not fixed.
        resize: The size at which the model gets the images, such as "long 840". None keeps their original size.
        multiple: After resizing, each side is rounded down to a multiple of this many pixels, by resizing the image.
        pad: The images are then padded to a multiple of this many pixels, by repeating their edges.
        pad_at: Where the added rows go: "around" divides them between the top and the bottom, and "bottom" puts them
            all at the bottom. Added columns are always divided between the left and the right.
        same_size: Whether to pad both images to one size, as a flow model needs. The tasks "flow" and "disparity"
            always do so.
        pixels: The image size at which errors and RANSAC's threshold are measured: "original", "resized" (the size of
            the model's input before padding), or a size such as "short 480".
        valid: Which pixels are scored, for flow and disparity. "known" is every pixel with ground truth, occluded or
            not. "all" adds the pixels that the dataset's mask calls invalid. "visible" is only the pixels that can be
            seen in image 2. "consistent" is only the pixels whose projected depth is within 5% of the depth in image 2;
            for pairs without cameras, it means "visible".
        max_truth: Pixels whose ground-truth flow or disparity is at least this many pixels long are not scored. By
            default there is no limit.
        subpixels: For flow: if the ground truth has four samples per pixel, as Spring's has, take the least of the four
            errors. This also adds the score `wauc`.
        mean_error: How `epe` is averaged. "pooled" is the mean over the pixels of all pairs together. "per pair" is the
            mean of the pairs' means.
        mean_rates: The same choice for the scores that are fractions of the pixels, such as `fl`, `1px` and `bad2`.
        rates: For flow: whether a score such as `1px` is the fraction of pixels with an error "below" or "above" the
            threshold.
        samples: The number of matches that are drawn from a predicted flow, if the task needs matches.
        estimator: The library whose RANSAC estimates homographies and poses: "opencv", or "poselib", which needs
            pairdata's `poselib` extra.
        ransac_threshold: RANSAC's inlier threshold, in pixels at the size that `pixels` gives.
        confidence: The probability of success at which RANSAC may stop early.
        iterations: The largest number of RANSAC iterations.
        corners: Where a homography's corner error is measured: at the "centres" of the four corner pixels, or at the
            image's "outer" corners.
        failure: The error in degrees that is recorded for a pair with no estimated pose. A pair with no estimated
            homography always has an infinite error.
        far_points: Whether points that are over 50 baselines away count when the best of OpenCV's candidate poses is
            chosen.
        resize_filter: How the model's images are resized. "antialiased" is pairdata's own filter. "bilinear" is
            `cv2.resize` without antialiasing, as in LoFTR. "bicubic" is Pillow's filter, as in RoMa.
        transform: For the task "matches" on sparse ground truth: what is fitted to the model's matches, and then
            measured at the control points for `pck@N`. It is a "homography", an "affine" map or a "fundamental" matrix.

    Example:
        >>> import torch
        >>> from pairdata import PairList, Protocol, evaluate
        >>> coarse = Protocol("coarse", "flow", thresholds=(5, 10), resize="short 128", pad=8)
        >>> result = evaluate(PairList("pairs.csv"), lambda a, b: torch.zeros(2, *a.shape[1:]), coarse)
        >>> result["5px"], result["10px"]  # The error is 8 px everywhere, in the original images' pixels.
        (0.0, 1.0)
    """

    name: str
    task: Task
    thresholds: tuple[float, ...] = (1, 3, 5)
    follows: str = ""
    pairs: int | None = None
    resize: str | None = None
    multiple: int = 1
    pad: int = 1
    pad_at: PadAt = "around"
    same_size: bool = False
    pixels: str = "original"
    valid: ValidPixels = "known"
    max_truth: float = math.inf
    subpixels: bool = False
    mean_error: Averaging = "pooled"
    mean_rates: Averaging = "pooled"
    rates: Rates = "below"
    samples: int = 5000
    estimator: Estimator = "opencv"
    ransac_threshold: float = 0.5
    confidence: float = 0.99999
    iterations: int = 1000
    corners: Corners = "centres"
    failure: float = math.inf
    far_points: bool = False
    resize_filter: ResizeFilter = "antialiased"
    transform: FittedTransform = "homography"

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
            hint = f"It is for the task {tasks[0]!r}: name a protocol that has this task."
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
    """The built-in protocols of `evaluate` and `predict`, by name. Print a protocol to see its settings.

    "flow", "stereo", "matches" and "pose" are general. The others, such as "sintel", "kitti-flow", "hpatches-mma" and
    "megadepth-1500", follow a benchmark. To vary a protocol, pass keywords to `evaluate`, or copy it with
    `dataclasses.replace`.
    """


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
