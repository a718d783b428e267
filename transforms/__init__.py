"""Geometric and photometric transforms. Import this as `pairdata.transforms`."""

from .chain import instanciate_transformation
from .choice import OneOf, RandomApply
from .geometric.elastic import RandomElastic
from .geometric.occluders import RandomOccluders
from .geometric.perspective import RandomAffine, RandomFlip, RandomHomography
from .geometric.resizing import CenterCrop, RandomCrop, RandomScale, Scale
from .geometric.tilting import RandomRotation, RandomTilt, RandomTilting, Tilt
from .photometric.colour import ColorJitter, PixelNoise
from .photometric.degrade import GaussianNoise, RandomBlur, RandomErasing, RandomJPEG
from .photometric.effect import Effect
from .photometric.lighting import RandomGamma, RandomGrayscale, RandomShade
from .photometric.still import Photometric, StillTransform
from .r2d2 import grab_img, persp_apply, persp_mul, update_img_and_labels
from .spec import register

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Effect",
    "GaussianNoise",
    "OneOf",
    "Photometric",
    "PixelNoise",
    "RandomAffine",
    "RandomApply",
    "RandomBlur",
    "RandomCrop",
    "RandomElastic",
    "RandomErasing",
    "RandomFlip",
    "RandomGamma",
    "RandomGrayscale",
    "RandomHomography",
    "RandomJPEG",
    "RandomOccluders",
    "RandomRotation",
    "RandomScale",
    "RandomShade",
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
