"""Batched helpers for training code. Output shapes never depend on data, and the host does not wait for the device."""

from ..loading.transfer import to_device
from .epipolar import epipolar_distance
from .matching import coarse_matches, match_keypoints
from .sampling import gather, masked_mean, sample_matches, to_grid, warp

__all__ = [
    "coarse_matches",
    "epipolar_distance",
    "gather",
    "masked_mean",
    "match_keypoints",
    "sample_matches",
    "to_device",
    "to_grid",
    "warp",
]
