"""Following points from one image into the other, at any position between pixels."""

from typing import NamedTuple

import torch

from ..loading.transfer import together
from ..samples.labels import is_marked_no_match
from ..transforms.geometry.matrices import inside
from ..truth.labels import FORWARD, Link
from .local_motion import labels_at, moved_by
from .sampling import BatchLike, as_flags, check_shape, exact, size_of, visible_flow


class Direction(NamedTuple):
    """A batch's labels from one of its images to the other."""

    aflow: torch.Tensor  # (B, 2, H, W); NaN where there is no position.
    known: torch.Tensor  # (B, H, W); true where a pixel has a position, or is known to have no match.
    visible: torch.Tensor  # (B, H, W).


class Landing(NamedTuple):
    """Where points of one image land in the other image."""

    xy: torch.Tensor  # (B, n, 2) in the other image; NaN where there is no position.
    known: torch.Tensor  # (B, n).
    visible: torch.Tensor  # (B, n).


def direction(batch: BatchLike, link: Link = FORWARD) -> Direction:
    """Return the labels from image 1 to image 2, or for `BACKWARD` from image 2 to image 1."""
    aflow, visible = visible_flow(batch, link)
    aflow, visible, mask = together(aflow, visible, batch.get(link.key("mask"), True))
    has_position = aflow.isfinite().all(1) & as_flags(mask, aflow)
    if link.key("no_match") in batch:
        _, no_match = together(aflow, batch[link.key("no_match")])
        no_match = as_flags(no_match, aflow)
        known = has_position | no_match
        visible = visible & ~no_match
    else:
        known = has_position | is_marked_no_match(aflow)
    return Direction(torch.where(has_position[:, None], aflow, torch.nan), known, visible)


def land(points: torch.Tensor, labels: Direction, between_pixels: bool = True) -> Landing:
    """Follow (B, n, 2) points into the other image.

    A point belongs to the surface of its nearest pixel, and is known or visible if that pixel is.
    `between_pixels=False` promises that all points are whole pixels, which spares fitting the motion around them.
    """
    points, aflow, known, visible = together(points, *labels)
    check_shape("keypoints", points, f"{len(aflow)} n 2")
    points = exact("a tensor of keypoints", points)
    width, height = size_of(aflow)
    on_image = inside(points[..., 0], points[..., 1], (width, height))
    x = _nearest_pixel(points[..., 0], on_image, width)
    y = _nearest_pixel(points[..., 1], on_image, height)
    pixels = torch.stack([x, y], -1)
    index = y.long() * width + x.long()
    xy = labels_at(aflow, pixels)
    if between_pixels:
        xy = xy + moved_by(aflow, pixels, points - pixels)
    known = on_image & known.flatten(1).gather(1, index)
    visible = on_image & visible.flatten(1).gather(1, index)
    return Landing(torch.where(on_image[..., None], xy, torch.nan), known, visible)


def _nearest_pixel(coordinate: torch.Tensor, on_image: torch.Tensor, side: int) -> torch.Tensor:
    """Round x or y to a whole pixel of an image with that side. Points outside the image get 0."""
    rounded = (torch.where(on_image, coordinate, 0) + 0.5).floor()
    return rounded.clamp(max=side - 1)
