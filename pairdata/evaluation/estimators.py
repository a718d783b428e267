"""Homographies, other transforms and relative poses from matches, by RANSAC. A failure gives None."""

import cv2
import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.core.messages import optional
from ..transforms.geometry.matrices import Matrix, invert, project
from .protocols import Protocol
from .trial import PredictedMatches

Pose = tuple[Array, Array]  # A rotation, and the direction of a translation.

FEWEST_MATCHES = {"affine": 3, "homography": 4, "fundamental": 8}


def _distinct(matches: PredictedMatches) -> tuple[Array, Array]:
    """Without repeats, in their order. SIFT gives a point once for each orientation, which can break OpenCV."""
    kept = np.sort(np.unique(np.hstack(matches), axis=0, return_index=True)[1])
    return matches.xy1[kept], matches.xy2[kept]


def _poselib_options(protocol: Protocol, threshold: str) -> dict[str, float]:
    return {
        threshold: protocol.ransac_threshold,
        "success_prob": protocol.confidence,
        "max_iterations": protocol.iterations,
        "min_iterations": min(1000, protocol.iterations),
    }


def estimate_homography(matches: PredictedMatches, protocol: Protocol) -> Matrix | None:
    xy1, xy2 = _distinct(matches)
    if len(xy1) < 4:
        return None
    if protocol.estimator == "poselib":
        options = _poselib_options(protocol, "max_reproj_error")
        matrix, facts = optional("poselib", "estimator='poselib'").estimate_homography(xy1, xy2, options)
        return matrix if facts["num_inliers"] >= 4 else None
    try:
        limits = {"maxIters": protocol.iterations, "confidence": protocol.confidence}
        return cv2.findHomography(xy1, xy2, cv2.RANSAC, protocol.ransac_threshold, **limits)[0]  # type: ignore
    except cv2.error:  # Degenerate points: a failure, and counted as one.
        return None


def estimate_transform(matches: PredictedMatches, protocol: Protocol) -> Matrix | None:
    """Fit the protocol's `transform`, as a (3, 3) matrix."""
    if protocol.transform == "homography":
        return estimate_homography(matches, protocol)
    xy1, xy2 = _distinct(matches)
    threshold, confidence, iterations = protocol.ransac_threshold, protocol.confidence, protocol.iterations
    if len(xy1) < FEWEST_MATCHES[protocol.transform]:
        return None
    try:
        if protocol.transform == "fundamental":
            return cv2.findFundamentalMat(xy1, xy2, cv2.USAC_MAGSAC, threshold, confidence, iterations)[0]  # type: ignore
        affine = cv2.estimateAffine2D(xy1, xy2, None, cv2.RANSAC, threshold, iterations, confidence)[0]
    except cv2.error:  # Degenerate points: a failure, and counted as one.
        return None
    return None if affine is None else np.vstack([affine, (0, 0, 1)])


def estimate_pose(matches: PredictedMatches, first: Matrix, second: Matrix, protocol: Protocol) -> Pose | None:
    """`first` and `second` are the two K."""
    points = _distinct(matches)
    if len(points[0]) < 5:
        return None
    rays1, rays2 = (np.stack(project(invert(k), *xy.T), 1) for k, xy in zip((first, second), points, strict=True))
    focal = (abs(first[0, 0]) + second[1, 1]) / 2  # As LoFTR takes it.
    if protocol.estimator == "poselib":
        camera = {"model": "SIMPLE_PINHOLE", "width": 0, "height": 0, "params": [focal, 0, 0]}
        options = _poselib_options(protocol, "max_epipolar_error")
        estimate = optional("poselib", "estimator='poselib'").estimate_relative_pose
        pose, facts = estimate(rays1 * focal, rays2 * focal, camera, camera, options)
        return (pose.R, pose.t) if facts["num_inliers"] >= 5 else None
    try:
        return _by_opencv(rays1, rays2, protocol.ransac_threshold / focal, protocol)
    except cv2.error:
        return None


def _by_opencv(rays1: Array, rays2: Array, threshold: float, protocol: Protocol) -> Pose | None:
    identity, best, most = np.eye(3), None, 0
    found, inliers = cv2.findEssentialMat(
        rays1, rays2, identity, cv2.RANSAC, protocol.confidence, threshold, protocol.iterations
    )
    for essential in () if found is None else found.reshape(-1, 3, 3):
        count, rotation, direction, *_ = cv2.recoverPose(
            essential, rays1, rays2, identity, distanceThresh=1e9 if protocol.far_points else 50, mask=inliers.copy()
        )
        if count > most:
            best, most = (rotation, direction[:, 0]), count
    return best
