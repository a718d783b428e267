"""Measures of matches, keypoints, homographies and flow, on batches."""

from collections.abc import Sequence

import torch

from ..device.following import direction, land
from ..device.matching import distances
from ..device.sampling import Batch, as_flags, at_least_float32, check_shape, exact, masked_mean, require, size_of
from ..loading.transfer import together
from ..samples.labels import displacements
from ..transforms.core.arguments import number, sides
from ..transforms.geometry.matrices import inside
from ..truth.labels import BACKWARD, FORWARD


def mean_matching_accuracy(xy1: torch.Tensor, xy2: torch.Tensor, batch: Batch, threshold: float = 3) -> torch.Tensor:
    """The share of matches, (B, n, 2) in each image, that are within `threshold` pixels of the truth in image 2.

    Matches whose truth is unknown do not count; those of points that `valid='visible'` left out are wrong. It is the
    mean over the pairs. A pair with no match scores 0, and one whose matches all have unknown truth is left out.
    """
    xy1, xy2 = together(xy1, xy2)
    xy1, xy2 = exact("xy1", xy1), exact("xy2", xy2)
    truth, known, _ = land(xy1, direction(batch))
    truth, xy1, xy2 = together(truth, xy1, xy2)
    right = (truth - xy2).norm(dim=-1) <= number("threshold", threshold)
    given = (xy1.isfinite() & xy2.isfinite()).all(-1)
    judged = (known & given).sum(1)
    return masked_mean(right.sum(1, dtype=torch.float32) / judged.clamp(min=1), (judged > 0) | ~given.any(1))


def repeatability(kpts1: torch.Tensor, kpts2: torch.Tensor, batch: Batch, threshold: float = 3) -> torch.Tensor:
    """The share of keypoints, (B, N, 2) and (B, M, 2), that have one of the other image within `threshold` pixels.

    Only keypoints that are visible in the other image count; those of image 2 count if the batch has `aflow21`.
    It is the mean over the pairs. A pair with no keypoint scores 0, and one whose keypoints all have unknown truth is
    left out.
    """
    require(batch, "aflow")
    kpts1, kpts2, aflow = together(kpts1, kpts2, batch["aflow"])
    kpts1, kpts2 = exact("kpts1", kpts1), exact("kpts2", kpts2)
    found, total, known, given = torch.zeros(4, len(aflow), device=aflow.device, dtype=torch.float32)
    for link, own, other, image in ((FORWARD, kpts1, kpts2, "img2"), (BACKWARD, kpts2, kpts1, "img1")):
        if link.key("aflow") in batch:
            landed = land(own, direction(batch, link))
            near = distances(landed.xy, other) <= number("threshold", threshold)
            near = near & inside(other[..., 0], other[..., 1], size_of(batch.get(image, aflow)))[:, None]
            found, total = found + (near.any(2) & landed.visible).sum(1), total + landed.visible.sum(1)
            known, given = known + landed.known.sum(1), given + own.isfinite().all(-1).sum(1)
    return masked_mean(found / total.clamp(min=1), (known > 0) | (given == 0))


def corner_error(estimated: torch.Tensor, true: torch.Tensor, size: Sequence[int] | int) -> torch.Tensor:
    """The mean distance, (B,), between where two (B, 3, 3) homographies put the corner pixels of image 1.

    `size` is that image's (height, width).
    """
    (height, width), places = sides("size", size), []
    for name, matrix in zip(("estimated", "true"), together(estimated, true), strict=True):
        check_shape(name, matrix, "B 3 3")
        x, y, one = exact(name, matrix).unbind(2)
        points = torch.stack([x * u + y * v + one for u in (0, width - 1) for v in (0, height - 1)], 1)
        places.append(points[..., :2] / points[..., 2:])
    return (places[0] - places[1]).norm(dim=-1).mean(1)


def end_point_error(flow: torch.Tensor, batch: Batch) -> torch.Tensor:
    """The mean distance in pixels of displacements, (B, 2, H, W), from the batch's `flow` or `aflow`, where known."""
    flow, truth, known = together(flow, *known_flow(batch))
    check_shape("flow", flow, " ".join(map(str, truth.shape)))
    return masked_mean((at_least_float32(flow) - truth).norm(dim=1), known)


def known_flow(batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    """A batch's displacements, (B, 2, H, W) and zero where unknown, and where they are known."""
    key = "flow" if "flow" in batch else "aflow"
    require(batch, key)
    values, mask = together(batch[key], batch.get("mask", True))
    flow = exact(key, values) if key == "flow" else displacements(exact(key, values))
    known = flow.isfinite().all(1) & as_flags(mask, flow)
    return torch.where(known[:, None], flow, 0), known
