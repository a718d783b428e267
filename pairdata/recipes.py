"""Loaders for well-known ways of training. They follow the spirit of those projects, not their exact augmentation.

Each recipe returns a `PairLoader`, and takes the options of `PairLoader` to override its own.
"""

from .training.flow_recipes import raft, stereo
from .training.recipes import dense, lightglue, r2d2

__all__ = ["dense", "lightglue", "r2d2", "raft", "stereo"]
