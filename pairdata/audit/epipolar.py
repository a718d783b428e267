"""How well cameras with no depth fit two images: features that match must lie on each other's epipolar lines."""

import cv2
import numpy as np
import torch

from ..datasets.posed.misread import Frames
from ..evaluation.models import sift
from ..transforms.geometry.matrices import invert
from ..transforms.rendering.render import resample
from ..truth.pair import Pair

_LONGEST = 640
_FEW = 30
_NEAR = 2  # Pixels, at that size, at which a match counts half.


class Features:
    """The matches of a pair that some two cameras could explain, and the means to score any cameras on them."""

    def __init__(self, pair: Pair) -> None:
        views = [view.original(_LONGEST) for view in pair.views]
        first, second = sift(*(torch.tensor(image).permute(2, 0, 1) / 255 for image in resample(views)))
        kept = np.zeros(len(first), bool)
        if len(first) >= _FEW and (inliers := cv2.findFundamentalMat(first, second, cv2.FM_RANSAC, 1.5)[1]) is not None:
            kept = inliers.ravel() > 0
        self.are_enough = kept.sum() >= max(_FEW, 0.4 * len(kept))
        self._points = [
            view.view_from_original.inverse()(*points[kept].T)
            for view, points in zip(views, (first, second), strict=True)
        ]
        self._pixel = views[1].original_size[0] / views[1].size[0]

    def distances(self, frames: Frames) -> np.ndarray:
        """Of each match from its epipolar line, in pixels of image 2. NaN if the cameras are in one place."""
        first, second = (frame.camera for frame in frames)
        motion = second.camera_from_world @ first.world_from_camera
        if np.linalg.norm(motion[:3, 3]) < 1e-9:
            return np.full(len(self._points[0][0]), np.nan)
        (u, v), (x2, y2) = first.rays(*self._points[0]), second.without_lens(*self._points[1])
        # The plane through both cameras and a ray of the first cuts image 2 in that ray's epipolar line.
        planes = np.cross(motion[:3, 3], np.stack([u, v, np.ones_like(u)], 1) @ motion[:3, :3].T)
        a, b, c = (planes @ invert(second.intrinsics)).T
        return np.abs(a * x2 + b * y2 + c) / (np.hypot(a, b) + 1e-30)

    def score(self, frames: Frames) -> float:
        """About the share of the matches that lie on their lines."""
        return float(np.nan_to_num(1 / (1 + (self.distances(frames) / (_NEAR * self._pixel)) ** 2)).mean())
