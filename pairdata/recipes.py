"""Loaders for well-known ways of training. Copy one and change it, or pass `PairLoader` options to override it.

`data` is a folder of images, an image dataset or a pair dataset; by default, `DemoImages()`.
"""

from .training.flow_recipes import raft, stereo
from .training.recipes import dense, lightglue, r2d2

__all__ = ["dense", "lightglue", "r2d2", "raft", "stereo"]
