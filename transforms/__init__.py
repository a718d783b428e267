"""Geometric and photometric transforms. Import this as `pairdata.transforms`."""

from types import ModuleType as _Module

from .chain import instanciate_transformation as instanciate_transformation
from .choice import OneOf as OneOf
from .choice import RandomApply as RandomApply
from .geometric.elastic import RandomElastic as RandomElastic
from .geometric.occluders import RandomOccluders as RandomOccluders
from .geometric.perspective import RandomAffine as RandomAffine
from .geometric.perspective import RandomFlip as RandomFlip
from .geometric.perspective import RandomHomography as RandomHomography
from .geometric.resizing import CenterCrop as CenterCrop
from .geometric.resizing import RandomCrop as RandomCrop
from .geometric.resizing import RandomScale as RandomScale
from .geometric.resizing import Scale as Scale
from .geometric.tilting import RandomRotation as RandomRotation
from .geometric.tilting import RandomTilt as RandomTilt
from .geometric.tilting import RandomTilting as RandomTilting
from .geometric.tilting import Tilt as Tilt
from .geometric.turns import QuarterTurn as QuarterTurn
from .photometric.colour import ColorJitter as ColorJitter
from .photometric.colour import PixelNoise as PixelNoise
from .photometric.degrade import GaussianNoise as GaussianNoise
from .photometric.degrade import RandomBlur as RandomBlur
from .photometric.degrade import RandomErasing as RandomErasing
from .photometric.degrade import RandomJPEG as RandomJPEG
from .photometric.effect import Effect as Effect
from .photometric.lighting import RandomGamma as RandomGamma
from .photometric.lighting import RandomGrayscale as RandomGrayscale
from .photometric.lighting import RandomShade as RandomShade
from .photometric.still import Photometric as Photometric
from .photometric.still import StillTransform as StillTransform
from .r2d2 import grab_img as grab_img
from .r2d2 import persp_apply as persp_apply
from .r2d2 import persp_mul as persp_mul
from .r2d2 import update_img_and_labels as update_img_and_labels
from .spec import register as register

_public = [name for name, value in vars().items() if not name.startswith("_") and not isinstance(value, _Module)]
globals()["__all__"] = _public  # A type checker would take a computed `__all__` for empty, and export nothing.
