"""Geometric and photometric transforms. Import this as `pairdata.transforms`."""

from .chain import instanciate_transformation
from .foreign import Photometric, StillTransform
from .geometric import CenterCrop, RandomCrop, RandomRotation, RandomScale, RandomTilt, RandomTilting, Scale, Tilt
from .photometric import ColorJitter, PixelNoise
from .protocol import grab_img, persp_apply, persp_mul, update_img_and_labels
from .spec import register

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Photometric",
    "PixelNoise",
    "RandomCrop",
    "RandomRotation",
    "RandomScale",
    "RandomTilt",
    "RandomTilting",
    "Scale",
    "StillTransform",
    "Tilt",
    "grab_img",
    "instanciate_transformation",
    "persp_apply",
    "persp_mul",
    "register",
    "update_img_and_labels",
]
