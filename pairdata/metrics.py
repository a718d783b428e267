"""The field's measures, batched and with no wait for the device. Positions are (x, y) in pixels; pad them with NaN."""

from .training.metrics import corner_error, end_point_error, mean_matching_accuracy, repeatability

__all__ = ["corner_error", "end_point_error", "mean_matching_accuracy", "repeatability"]
