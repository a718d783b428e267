"""Geometric and photometric transforms. Import this as `pairdata.transforms`."""

from .chain import instanciate_transformation
from .choice import OneOf, RandomApply
from .degrade import GaussianNoise, RandomBlur, RandomErasing, RandomJPEG
from .effect import Effect
from .elastic import RandomElastic
from .foreign import Photometric, StillTransform
from .geometric import CenterCrop, RandomCrop, RandomRotation, RandomScale, RandomTilt, RandomTilting, Scale, Tilt
from .lighting import RandomGamma, RandomGrayscale, RandomShade
from .occluders import RandomOccluders
from .perspective import RandomAffine, RandomFlip, RandomHomography
from .photometric import ColorJitter, PixelNoise
from .protocol import grab_img, persp_apply, persp_mul, update_img_and_labels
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
