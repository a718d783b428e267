"""Following points from one image into the other, at any position between pixels."""

from typing import NamedTuple

import torch

from ..loading.transfer import together
from ..samples.labels import is_hidden
from ..transforms.geometry.matrices import inside
from ..truth.labels import FORWARD, Link
from .local_motion import labels_at, moved_by
from .sampling import Batch, as_flags, check_shape, exact, size_of, visible_flow


class Direction(NamedTuple):
    """A batch's labels from one of its images to the other."""

    aflow: torch.Tensor  # (B, 2, H, W); NaN where there is no position.
    known: torch.Tensor  # (B, H, W): it has a position, or is known to have no match.
    visible: torch.Tensor  # (B, H, W).


class Landing(NamedTuple):
    xy: torch.Tensor  # (B, n, 2) in the other image; NaN where there is no position.
    known: torch.Tensor  # (B, n).
    visible: torch.Tensor  # (B, n).


def direction(batch: Batch, link: Link = FORWARD) -> Direction:
    """Return the labels from image 1 to image 2, or for `BACKWARD` from image 2 to image 1."""
    aflow, visible, mask = together(*visible_flow(batch, link), batch.get(link.key("mask"), True))
    placed = aflow.isfinite().all(1) & as_flags(mask, aflow)
    if link.key("no_match") in batch:
        no_match = as_flags(together(aflow, batch[link.key("no_match")])[1], aflow)
        known, visible = placed | no_match, visible & ~no_match
    else:
        known = placed | is_hidden(aflow)
    return Direction(torch.where(placed[:, None], aflow, torch.nan), known, visible)


def land(points: torch.Tensor, labels: Direction, between_pixels: bool = True) -> Landing:
    """Follow (B, n, 2) points. Each belongs to the surface of its nearest pixel, and is known and visible if that is.

    `between_pixels=False` promises that all are whole pixels, which spares the fit of the motion around them.
    """
    points, aflow, known, visible = together(points, *labels)
    check_shape("keypoints", points, f"{len(aflow)} n 2")
    points, (width, height) = exact("a tensor of keypoints", points), size_of(aflow)
    on_image = inside(points[..., 0], points[..., 1], (width, height))
    x, y = (
        (torch.where(on_image, points[..., k], 0) + 0.5).floor().clamp(max=side - 1)
        for k, side in enumerate((width, height))
    )
    pixels, index = torch.stack([x, y], -1), y.long() * width + x.long()
    xy = labels_at(aflow, pixels)
    if between_pixels:
        xy = xy + moved_by(aflow, pixels, points - pixels)
    known, visible = (on_image & flags.flatten(1).gather(1, index) for flags in (known, visible))
    return Landing(torch.where(on_image[..., None], xy, torch.nan), known, visible)
