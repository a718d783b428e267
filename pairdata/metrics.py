"""Metrics for a training loop. They work on batches, and do not wait for the device.

Positions are (x, y) in pixels. Pad lists of points that differ in length with NaN. To score a model on a whole
benchmark, use `pairdata.evaluate`.
"""

from .training.metrics import corner_error, end_point_error, mean_matching_accuracy, repeatability

__all__ = ["corner_error", "end_point_error", "mean_matching_accuracy", "repeatability"]
