"""Checking cameras that have no depth: matched features must lie on each other's epipolar lines."""

import cv2
import numpy as np
import torch

from ..datasets.posed.misread import Frames
from ..evaluation.models import sift
from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import invert
from ..transforms.rendering.render import resample
from ..truth.pair import Pair

_LONGEST_SIDE = 640  # Features are matched at this size.
_FEWEST_MATCHES = 30
_HALF_SCORE_DISTANCE = 2  # A match this many pixels from its epipolar line, at the reduced size, counts half.


class Features:
    """A pair's SIFT matches that fit some fundamental matrix, on which any two cameras can be scored."""

    def __init__(self, pair: Pair) -> None:
        view1, view2 = (view.original(_LONGEST_SIDE) for view in pair.views)
        image1, image2 = (torch.tensor(image).permute(2, 0, 1) / 255 for image in resample([view1, view2]))
        xy1, xy2 = sift(image1, image2)
        is_inlier = _epipolar_inliers(xy1, xy2)
        self.are_enough = is_inlier.sum() >= max(_FEWEST_MATCHES, 0.4 * len(is_inlier))
        # The points are kept in pixels of the original images.
        self._points1 = view1.view_from_original.inverse()(*xy1[is_inlier].T)
        self._points2 = view2.view_from_original.inverse()(*xy2[is_inlier].T)
        self._pixel = view2.original_size[0] / view2.size[0]

    def distances(self, frames: Frames) -> np.ndarray:
        """Return each match's distance from its epipolar line, in pixels of image 2; NaN if there is no baseline."""
        camera1, camera2 = (frame.camera for frame in frames)
        motion = camera2.camera_from_world @ camera1.world_from_camera
        rotation, translation = motion[:3, :3], motion[:3, 3]
        if np.linalg.norm(translation) < 1e-9:
            return np.full(len(self._points1[0]), np.nan)
        u, v = camera1.rays(*self._points1)
        x2, y2 = camera2.without_lens(*self._points2)
        # The plane through both cameras and a ray of camera 1 cuts image 2 in that ray's epipolar line.
        rays = np.stack([u, v, np.ones_like(u)], 1) @ rotation.T
        planes = np.cross(translation, rays)
        normal_x, normal_y, constant = (planes @ invert(camera2.intrinsics)).T
        return np.abs(normal_x * x2 + normal_y * y2 + constant) / (np.hypot(normal_x, normal_y) + 1e-30)

    def score(self, frames: Frames) -> float:
        """Return roughly the fraction of the matches that lie on their epipolar lines."""
        misfits = self.distances(frames) / (_HALF_SCORE_DISTANCE * self._pixel)
        return float(np.nan_to_num(1 / (1 + misfits**2)).mean())


def _epipolar_inliers(xy1: Array, xy2: Array) -> Array:
    """Return which matches fit the fundamental matrix that RANSAC finds. If there are too few matches, none does."""
    if len(xy1) >= _FEWEST_MATCHES:
        _, inliers = cv2.findFundamentalMat(xy1, xy2, cv2.FM_RANSAC, 1.5)
        if inliers is not None:
            return inliers.ravel() > 0
    return np.zeros(len(xy1), bool)
