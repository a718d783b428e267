"""Measures of matches, keypoints, homographies and flow, on batches."""

from collections.abc import Sequence

import torch

from ..device.following import direction, land
from ..device.matching import distances
from ..device.sampling import BatchLike, as_flags, at_least_float32, check_shape, exact, masked_mean, require, size_of
from ..loading.transfer import together
from ..samples.labels import displacements
from ..transforms.core.arguments import number, sides
from ..transforms.geometry.matrices import inside
from ..truth.labels import BACKWARD, FORWARD


def mean_matching_accuracy(
    xy1: torch.Tensor, xy2: torch.Tensor, batch: BatchLike, threshold: float = 3
) -> torch.Tensor:
    """Compute the fraction of predicted matches that are within `threshold` pixels of the ground truth in image 2.

    Matches with unknown ground truth do not count. If the loader has `valid="visible"`, any match of a point that is
    occluded or out of view is wrong.

    Args:
        xy1: The matches' positions (x, y) in image 1, in pixels, (B, n, 2). Pad shorter lists with NaN.
        xy2: The matches' positions in image 2, (B, n, 2).
        batch: A batch with `aflow`.
        threshold: The greatest error of a correct match, in pixels.

    Returns:
        The mean over the pairs, a scalar tensor from 0 to 1. A pair with no match scores 0, and a pair whose matches
        all have unknown ground truth is left out.

    Example:
        >>> import torch
        >>> from pairdata import PairList, PairLoader, collate, metrics
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> batch = collate([PairLoader(pairs, crop=64, search="SameWindow()", what="aflow visible")[0]])
        >>> xy1 = torch.tensor([[[30.0, 20.0], [40.0, 40.0]]])
        >>> xy2 = torch.tensor([[[22.0, 20.0], [40.0, 40.0]]])  # The second match is 8 px off.
        >>> metrics.mean_matching_accuracy(xy1, xy2, batch)
        tensor(0.5000)
    """
    xy1, xy2 = together(xy1, xy2)
    xy1, xy2 = exact("xy1", xy1), exact("xy2", xy2)
    true_xy2, known, _ = land(xy1, direction(batch))
    true_xy2, xy1, xy2 = together(true_xy2, xy1, xy2)
    is_correct = (true_xy2 - xy2).norm(dim=-1) <= number("threshold", threshold)
    is_given = (xy1.isfinite() & xy2.isfinite()).all(-1)
    judged_count = (known & is_given).sum(1)
    accuracy = is_correct.sum(1, dtype=torch.float32) / judged_count.clamp(min=1)
    is_scored = (judged_count > 0) | ~is_given.any(1)
    return masked_mean(accuracy, is_scored)


def repeatability(kpts1: torch.Tensor, kpts2: torch.Tensor, batch: BatchLike, threshold: float = 3) -> torch.Tensor:
    """Compute the fraction of keypoints that land within `threshold` pixels of a keypoint of the other image.

    Only keypoints that are visible in the other image count. The keypoints of image 2 count only if the batch has
    `aflow21`.

    Args:
        kpts1: The keypoints of image 1, (B, N, 2), as (x, y) in pixels. Pad shorter lists with NaN.
        kpts2: The keypoints of image 2, (B, M, 2), in the same form.
        batch: A batch with `aflow`, and with `visible` if occlusion is to count.
        threshold: The greatest distance at which a keypoint counts as repeated, in pixels.

    Returns:
        The mean over the pairs, a scalar tensor from 0 to 1. A pair with no keypoint scores 0, and a pair whose
        keypoints all have unknown ground truth is left out.

    Example:
        >>> import torch
        >>> from pairdata import PairList, PairLoader, collate, metrics
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> batch = collate([PairLoader(pairs, crop=64, search="SameWindow()", what="aflow visible")[0]])
        >>> kpts1 = torch.tensor([[[30.0, 20.0], [40.0, 40.0]]])
        >>> kpts2 = torch.tensor([[[22.0, 21.0]]])  # Only the first keypoint is detected again.
        >>> metrics.repeatability(kpts1, kpts2, batch)
        tensor(0.5000)
    """
    require(batch, "aflow")
    kpts1, kpts2, aflow = together(kpts1, kpts2, batch["aflow"])
    kpts1, kpts2 = exact("kpts1", kpts1), exact("kpts2", kpts2)
    # Each of these counts a pair's keypoints, over both directions.
    repeated, visible, known, given = torch.zeros(4, len(aflow), device=aflow.device, dtype=torch.float32)
    for link, own, other, other_image in ((FORWARD, kpts1, kpts2, "img2"), (BACKWARD, kpts2, kpts1, "img1")):
        if link.key("aflow") not in batch:
            continue
        landed = land(own, direction(batch, link))
        is_near = distances(landed.xy, other) <= number("threshold", threshold)
        other_size = size_of(batch.get(other_image, aflow))
        is_near = is_near & inside(other[..., 0], other[..., 1], other_size)[:, None]
        repeated = repeated + (is_near.any(2) & landed.visible).sum(1)
        visible = visible + landed.visible.sum(1)
        known = known + landed.known.sum(1)
        given = given + own.isfinite().all(-1).sum(1)
    fraction = repeated / visible.clamp(min=1)
    is_scored = (known > 0) | (given == 0)
    return masked_mean(fraction, is_scored)


def corner_error(estimated: torch.Tensor, true: torch.Tensor, size: Sequence[int] | int) -> torch.Tensor:
    """Compute how far estimated homographies put the four corner pixels of image 1 from their true positions.

    Args:
        estimated: The estimated homographies from image 1 to image 2, (B, 3, 3).
        true: The ground-truth homographies, (B, 3, 3), such as `batch["homography"]`.
        size: The (height, width) of image 1 in pixels, or one number for a square.

    Returns:
        The mean distance over the four corners, in pixels, float (B,).

    Example:
        >>> import torch
        >>> from pairdata import metrics
        >>> shifted = torch.tensor([[[1.0, 0.0, 3.0], [0.0, 1.0, 4.0], [0.0, 0.0, 1.0]]])
        >>> metrics.corner_error(shifted, torch.eye(3)[None], size=(480, 640))
        tensor([5.])
    """
    height, width = sides("size", size)
    estimated, true = together(estimated, true)
    estimated_corners = _mapped_corners("estimated", estimated, width, height)
    true_corners = _mapped_corners("true", true, width, height)
    return (estimated_corners - true_corners).norm(dim=-1).mean(1)


def _mapped_corners(name: str, homography: torch.Tensor, width: int, height: int) -> torch.Tensor:
    """Return where a (B, 3, 3) homography puts an image's four corner pixels, (B, 4, 2). `name` is for errors."""
    check_shape(name, homography, "B 3 3")
    x_column, y_column, constant = exact(name, homography).unbind(2)
    corners = [(0, 0), (0, height - 1), (width - 1, 0), (width - 1, height - 1)]
    points = torch.stack([x_column * x + y_column * y + constant for x, y in corners], 1)
    return points[..., :2] / points[..., 2:]


def end_point_error(flow: torch.Tensor, batch: BatchLike) -> torch.Tensor:
    """Compute the mean end-point error (EPE) of a predicted flow.

    Args:
        flow: The predicted displacements (x, y) in pixels, (B, 2, H, W).
        batch: A batch with `flow` or `aflow`.

    Returns:
        The mean error in pixels over all labelled pixels of the batch, as a scalar tensor. It is 0 if there are none.

    Example:
        >>> import torch
        >>> from pairdata import PairList, PairLoader, collate, metrics
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> batch = collate([PairLoader(pairs, crop=64, search="SameWindow()", what="flow")[0]])
        >>> metrics.end_point_error(torch.zeros(1, 2, 64, 64), batch)
        tensor(8.)
    """
    flow, truth, known = together(flow, *known_flow(batch))
    check_shape("flow", flow, " ".join(map(str, truth.shape)))
    errors = (at_least_float32(flow) - truth).norm(dim=1)
    return masked_mean(errors, known)


def known_flow(batch: BatchLike) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a batch's flow, (B, 2, H, W) and zero where unknown, and the mask of where it is known, (B, H, W)."""
    key = "flow" if "flow" in batch else "aflow"
    require(batch, key)
    values, mask = together(batch[key], batch.get("mask", True))
    flow = exact(key, values)
    if key == "aflow":
        flow = displacements(flow)
    known = flow.isfinite().all(1) & as_flags(mask, flow)
    return torch.where(known[:, None], flow, 0), known
