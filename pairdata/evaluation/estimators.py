"""Estimating homographies, other transforms and relative poses from matches, by RANSAC. A failure gives None."""

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.core.messages import optional
from ..transforms.geometry.matrices import Matrix, invert, project
from .protocols import Protocol
from .trial import PredictedMatches

Pose = tuple[Array, Array]  # A pose is a rotation matrix and the direction of the translation.

FEWEST_MATCHES = {"affine": 3, "homography": 4, "fundamental": 8}
_FEWEST_FOR_POSE = 5


def _distinct(matches: PredictedMatches) -> tuple[Array, Array]:
    """Return the matches in their order, without duplicates.

    SIFT gives a point once for each of its orientations, and such duplicates can break OpenCV's estimators.
    """
    _, first_occurrences = np.unique(np.hstack(matches), axis=0, return_index=True)
    kept = np.sort(first_occurrences)
    return matches.xy1[kept], matches.xy2[kept]


def _poselib_options(protocol: Protocol, threshold_name: str) -> dict[str, float]:
    return {
        threshold_name: protocol.ransac_threshold,
        "success_prob": protocol.confidence,
        "max_iterations": protocol.iterations,
        "min_iterations": min(1000, protocol.iterations),
    }


def estimate_homography(matches: PredictedMatches, protocol: Protocol) -> Matrix | None:
    """Fit a homography from image 1 to image 2, with the protocol's estimator."""
    xy1, xy2 = _distinct(matches)
    if len(xy1) < FEWEST_MATCHES["homography"]:
        return None
    if protocol.estimator == "poselib":
        poselib = optional("poselib", "estimator='poselib'")
        matrix, info = poselib.estimate_homography(xy1, xy2, _poselib_options(protocol, "max_reproj_error"))
        return matrix if info["num_inliers"] >= FEWEST_MATCHES["homography"] else None
    try:
        matrix, _ = cv2.findHomography(
            xy1,
            xy2,
            cv2.RANSAC,
            protocol.ransac_threshold,
            maxIters=protocol.iterations,
            confidence=protocol.confidence,
        )
    except cv2.error:  # The points are degenerate, which counts as a failure.
        return None
    return matrix  # type: ignore[return-value]


def estimate_transform(matches: PredictedMatches, protocol: Protocol) -> Matrix | None:
    """Fit the protocol's `transform`, and return it as a (3, 3) matrix."""
    if protocol.transform == "homography":
        return estimate_homography(matches, protocol)
    xy1, xy2 = _distinct(matches)
    if len(xy1) < FEWEST_MATCHES[protocol.transform]:
        return None
    threshold, confidence, iterations = protocol.ransac_threshold, protocol.confidence, protocol.iterations
    try:
        if protocol.transform == "fundamental":
            fundamental, _ = cv2.findFundamentalMat(xy1, xy2, cv2.USAC_MAGSAC, threshold, confidence, iterations)
            return fundamental  # type: ignore[return-value]
        affine, _ = cv2.estimateAffine2D(xy1, xy2, None, cv2.RANSAC, threshold, iterations, confidence)
    except cv2.error:  # The points are degenerate, which counts as a failure.
        return None
    return None if affine is None else np.vstack([affine, (0, 0, 1)])


def estimate_pose(
    matches: PredictedMatches, intrinsics1: Matrix, intrinsics2: Matrix, protocol: Protocol
) -> Pose | None:
    """Estimate the pose of camera 2 relative to camera 1, with the protocol's estimator."""
    xy1, xy2 = _distinct(matches)
    if len(xy1) < _FEWEST_FOR_POSE:
        return None
    rays1 = np.stack(project(invert(intrinsics1), *xy1.T), 1)
    rays2 = np.stack(project(invert(intrinsics2), *xy2.T), 1)
    focal = (abs(intrinsics1[0, 0]) + intrinsics2[1, 1]) / 2  # LoFTR averages the same two entries.
    if protocol.estimator == "poselib":
        return _pose_by_poselib(rays1, rays2, focal, protocol)
    try:
        return _pose_by_opencv(rays1, rays2, protocol.ransac_threshold / focal, protocol)
    except cv2.error:
        return None


def _pose_by_poselib(rays1: Array, rays2: Array, focal: float, protocol: Protocol) -> Pose | None:
    poselib = optional("poselib", "estimator='poselib'")
    camera = {"model": "SIMPLE_PINHOLE", "width": 0, "height": 0, "params": [focal, 0, 0]}
    options = _poselib_options(protocol, "max_epipolar_error")
    pose, info = poselib.estimate_relative_pose(rays1 * focal, rays2 * focal, camera, camera, options)
    return (pose.R, pose.t) if info["num_inliers"] >= _FEWEST_FOR_POSE else None


def _pose_by_opencv(rays1: Array, rays2: Array, threshold: float, protocol: Protocol) -> Pose | None:
    """Return the pose, among OpenCV's candidates, that puts the most inliers in front of both cameras."""
    identity = np.eye(3)
    candidates, inliers = cv2.findEssentialMat(
        rays1, rays2, identity, cv2.RANSAC, protocol.confidence, threshold, protocol.iterations
    )
    if candidates is None:
        return None
    farthest = 1e9 if protocol.far_points else 50  # The unit is the baseline.
    best_pose = None
    best_count = 0
    for essential in candidates.reshape(-1, 3, 3):
        count, rotation, direction, *_ = cv2.recoverPose(
            essential, rays1, rays2, identity, distanceThresh=farthest, mask=inliers.copy()
        )
        if count > best_count:
            best_pose = rotation, direction[:, 0]
            best_count = count
    return best_pose
