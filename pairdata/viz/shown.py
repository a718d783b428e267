"""What the pictures are drawn from: one pair's pixels and labels, taken from a plan, a sample or a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from ..planning.plan import Plan, SampleSpec
from ..samples.normalize import tensor2img
from ..samples.sample import SampleDict, render_sample
from ..samples.sealed import SealedBatch
from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import at_most, corners, inside, resizing
from ..transforms.rendering.render import render_all
from ..transforms.rendering.sprite import topmost
from ..transforms.rendering.view import View
from ..truth.labels import BACKWARD, FORWARD, Link, key_of
from ..truth.pair import Pair
from .backward import completed
from .cameras import depths_of, rays_of
from .direction import COLOURS, DirectionMap, Status, direction_of

_THUMBNAIL_SIDE = 320
_OUTLINE_POINTS_PER_SIDE = 12  # A crop's sides may be curved on the whole image.
_ALL_LABELS = SampleSpec(
    ("aflow", "visible", "aflow21", "visible21", "real1", "real2", "occlusion_known"), "known", None
)
_SHOWN_KEYS = {"img1", "img2", "aflow", "flow", "mask", "visible", "name"}

Tile = tuple[str, Array]  # A tile is a caption and (H, W, 3) uint8 pixels.


class Thumbnail(NamedTuple):
    """A small copy of a whole image, the crop's (N, 2) outline on that copy, and the whole image's own size."""

    image: Array
    outline: Array
    size: tuple[int, int]


@dataclass
class Shown:
    """Everything that the page and the contact sheet show of one pair.

    Attributes:
        images: The two images, (H, W, 3) uint8.
        forward: The labels from image 1 to image 2.
        backward: The labels from image 2 to image 1, if there are any.
        thumbnails: The whole images from which the two crops were cut, unless the whole images are shown anyway.
        title: The pair's heading.
        note: A remark on the pair, such as its overlap or its fault.
        notice: Why the pair has no labels, if it has none.
        fault: The cause of the fault that the audit found, if there is one.
        command: A shell command that shows this pair again.
        is_sparse: Whether the labels are mostly isolated pixels.
        knows_occlusion: Whether the ground truth says, for most pixels that are not marked as occluded, that they are
            visible.
        is_backward_derived: Whether some backward labels were worked out from the forward labels.
        zooms: For each image, the length of a shown pixel along x and y, in `unit`.
        unit: The name of the pixels in which positions are reported.
        depths: If the pair has cameras, each image's depth, (H, W), with NaN where it is unknown.
        occluders: If the pair has occluders, each image's (H, W) mask of them.
        rays: The baseline and the rays from which epipolar lines are drawn, as `rays_of` returns them.
        fixed: The pair as it would be with the audit's fix.
        extras: Further pictures, such as those of a prediction.
    """

    images: list[Array]
    forward: DirectionMap
    backward: DirectionMap | None = None
    thumbnails: list[Thumbnail] = field(default_factory=list)
    title: str = ""
    note: str = ""
    notice: str = ""
    fault: str = ""
    command: str = ""
    is_sparse: bool = False
    knows_occlusion: bool = True
    is_backward_derived: bool = False
    zooms: tuple[tuple[float, float], ...] = ((1, 1), (1, 1))
    unit: str = "crop px"
    depths: list[Array] = field(default_factory=list)
    occluders: list[Array] = field(default_factory=list)
    rays: tuple[Array, Array] | None = None
    fixed: "Shown | None" = None
    extras: list[Tile] = field(default_factory=list)


def from_plan(plan: Plan, longest: int | None = None) -> Shown:
    """Render a plan for the viewer.

    With `longest`, the images are shrunk until no side is longer. The page still reports positions at the full size.
    """
    full_size = plan.pair
    pair = full_size
    if longest is not None:
        pair = full_size.with_views(fitted(full_size.view1, longest), fitted(full_size.view2, longest))
    sample = render_sample(replace(plan, views=pair, output=_ALL_LABELS))
    forward = _direction(sample, pair, FORWARD)
    given_backward = _direction(sample, pair, BACKWARD)
    backward = completed(given_backward, pair)
    is_visible = forward.status == Status.VISIBLE

    note = ""
    if plan.overlap is not None and not np.isnan(plan.overlap):
        note = f"overlap {plan.overlap:.2f}"
    are_unwarped = all(_is_unwarped(view) for view in full_size.views)
    are_whole = are_unwarped and all(view.size == view.original_size for view in full_size.views)
    return Shown(
        images=[sample[key].permute(1, 2, 0).contiguous().numpy() for key in ("img1", "img2")],
        forward=forward,
        backward=backward,
        thumbnails=[] if are_whole else _thumbnails(pair.views),
        title=f"pair {plan.index}: {plan.source} {plan.name}",
        note=note,
        notice=_why_no_labels(pair, forward),
        is_sparse=_is_sparse(forward),
        knows_occlusion=bool(sample["occlusion_known"][is_visible].sum() >= is_visible.sum() / 2),
        is_backward_derived=not np.array_equal(backward.status, given_backward.status),
        zooms=(_zoom(full_size.view1, pair.view1), _zoom(full_size.view2, pair.view2)),
        unit="file px" if are_unwarped else "crop px",
        depths=depths_of(pair),
        occluders=[topmost(view.sprites, *view.on_original()) >= 0 for view in pair.views if view.sprites],
        rays=rays_of(pair),
    )


def _why_no_labels(pair: Pair, forward: DirectionMap) -> str:
    """Return a sentence for a pair whose scene has no labels, so that its page is not taken for a failed load."""
    if pair.has_only_cameras:
        return "This pair has cameras but no depth for image 1, so its scene has no flow. Nothing failed to load."
    if not pair.truth.is_known:
        return "This pair has no ground truth, so its scene has no flow. Nothing failed to load."
    if not (forward.status < Status.UNKNOWN).any():
        return "The ground truth is unknown at every pixel of image 1."
    return ""


def _is_unwarped(view: View) -> bool:
    """Return whether a view's pixels have the same coordinates as those of its original image."""
    return np.array_equal(view.view_from_original.matrix, np.eye(3))  # type: ignore[arg-type]


def _is_sparse(direction: DirectionMap) -> bool:
    """Return whether under 60% of the labelled pixels have labelled neighbours all around."""
    is_known = direction.status < Status.UNKNOWN
    is_surrounded = cv2.erode(is_known.view(np.uint8), np.ones((3, 3), np.uint8))
    return bool(is_surrounded.sum() < 0.6 * is_known.sum())


def _zoom(full_size: View, shrunk: View) -> tuple[float, float]:
    return full_size.size[0] / shrunk.size[0], full_size.size[1] / shrunk.size[1]


def unreadable(index: int, name: str) -> Shown:
    """Return a placeholder for a pair of which only the name and the fault can be shown."""
    shape = 120, 160
    image = np.full((*shape, 3), COLOURS[Status.UNKNOWN])
    cv2.putText(image, "cannot be read", (18, 65), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (240, 130, 60), 1, cv2.LINE_AA)
    unknown = DirectionMap(np.full((2, *shape), np.nan), np.full(shape, Status.UNKNOWN, np.uint8))
    return Shown([image, image], unknown, unknown, title=f"pair {index}: {name}")


def fitted(view: View, longest: int) -> View:
    """Return the view, shrunk if necessary so that no side is longer than `longest`."""
    size = at_most(view.size, longest)
    return view.warped(resizing(view.size, size), size)


def _direction(sample: SampleDict, pair: Pair, link: Link) -> DirectionMap:
    """Return a sample's labels in the direction of `link`."""
    aflow = sample[link.key("aflow")]
    visible = sample[link.key("visible")]
    real = sample[key_of("real", link.view)]
    landed = pair.pair(*link).lands(*aflow)
    return direction_of(aflow, landed, visible, real)


def _thumbnails(views: tuple[View, View]) -> list[Thumbnail]:
    """Return a thumbnail of each view's whole image, with the view's outline."""
    small_views = [view.original(_THUMBNAIL_SIDE) for view in views]
    thumbnails = []
    for view, small_view, image in zip(views, small_views, render_all(small_views), strict=True):
        thumbnails.append(Thumbnail(image, _outline(view, small_view), view.original_size))
    return thumbnails


def _outline(view: View, whole: View) -> Array:
    """Return (N, 2) points along the border of `view`, in pixels of `whole`, which shows the same image."""
    side_starts = corners(view.size)
    side_ends = np.roll(side_starts, -1, axis=0)
    border = np.linspace(side_starts, side_ends, _OUTLINE_POINTS_PER_SIDE, endpoint=False, axis=1).reshape(-1, 2)
    x, y = view.view_from_original.inverse()(*border.T)
    outline = np.stack(whole.view_from_original(x, y), axis=1)
    return outline[np.isfinite(outline).all(axis=1)]


def to_numpy(value: Any) -> Array:
    """Return a tensor on any device, or anything that NumPy takes, as an array. Float tensors become float32."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        if value.is_floating_point():
            value = value.float()
    return np.asarray(value)


def from_labels(images: list[Array], labels: Mapping[str, Any]) -> Shown:
    """Build a pair for the viewer from two (H, W, 3) images and whichever of a sample's labels are present."""
    shape = images[0].shape[:2]
    if "aflow" in labels:
        aflow = to_numpy(labels["aflow"])
    elif "flow" in labels:
        aflow = to_numpy(labels["flow"]) + np.indices(shape)[::-1]
    else:
        aflow = np.full((2, *shape), np.nan)
    if aflow.shape != (2, *shape):
        raise ValueError(f"aflow must have shape {(2, *shape)} to fit img1, got {aflow.shape}")
    if labels.get("mask") is not None:
        aflow = np.where(to_numpy(labels["mask"]), aflow, np.nan)

    height2, width2 = images[1].shape[:2]
    landed = inside(aflow[0], aflow[1], (width2, height2))
    visible = landed
    if "visible" in labels:
        visible = to_numpy(labels["visible"]) != 0
    forward = direction_of(aflow.astype(np.float32), landed, visible)
    return Shown(images, forward, title=str(labels.get("name", "")))


def from_samples(given: Any, count: int, norm: Any) -> list[Shown]:
    """Build up to `count` pairs for the viewer from a sample, a list of samples, or a batch."""
    if isinstance(given, list | tuple):
        pairs = []
        for sample in given[:count]:
            pairs += from_samples(sample, 1, norm)
        return pairs
    if not isinstance(given, Mapping | SealedBatch) or not {"img1", "img2"} <= given.keys():
        raise TypeError("show takes a sample or a batch with 'img1' and 'img2'; finish a compact batch first")
    is_batch = isinstance(given["img1"], list) or given["img1"].ndim == 4
    if is_batch:
        return from_samples(_split_batch(given), count, norm)
    images = [np.asarray(tensor2img(given[key], norm)) for key in ("img1", "img2")]
    return [from_labels(images, dict(given))]


def _split_batch(batch: Any) -> list[dict[str, Any]]:
    """Return a batch's samples, with only the keys that are shown."""
    keys = batch.keys() & _SHOWN_KEYS
    samples = []
    for position in range(len(batch["img1"])):
        samples.append({key: batch[key][position] for key in keys})
    return samples
