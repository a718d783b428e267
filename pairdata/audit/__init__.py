"""The audit: is the ground truth right, and if not, which usual mistake explains it?"""

from .report import check

__all__ = ["check"]
