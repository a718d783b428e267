"""What a plug-in may use to add a dataset, a transform, an effect or a kind of truth. See docs/extending.md."""

from .datasets.images import ListedImages
from .datasets.listed import ListedPairs
from .datasets.posed import PosedPairs
from .datasets.posed_frame import PosedFrame
from .errors import DataError, ExpectedDataError, StrPath
from .io.cache.store import Cache
from .io.containers import read_array
from .io.descriptions import image_size, read_json
from .io.flow import read_flow
from .io.images import IMAGE_ENDINGS
from .io.listing import Folder
from .io.maps import read_disparity
from .io.masks import read_mask
from .io.numbers import read_matrix, read_numbers
from .io.paths import absolute
from .io.pickles import read_index
from .io.storage import open_file
from .io.text import read_lines
from .transforms.basics.arguments import Tones, interval, one_of, whole_number
from .transforms.basics.extras import optional
from .transforms.geometric.custom import GeometricTransform
from .transforms.geometry.camera import pose_from_quaternion
from .transforms.photometric.effect import Effect
from .transforms.spec import register
from .truth.base import Truth

__all__ = [
    "IMAGE_ENDINGS",
    "Cache",
    "DataError",
    "Effect",
    "ExpectedDataError",
    "Folder",
    "GeometricTransform",
    "ListedImages",
    "ListedPairs",
    "PosedFrame",
    "PosedPairs",
    "StrPath",
    "Tones",
    "Truth",
    "absolute",
    "image_size",
    "interval",
    "one_of",
    "open_file",
    "optional",
    "pose_from_quaternion",
    "read_array",
    "read_disparity",
    "read_flow",
    "read_index",
    "read_json",
    "read_lines",
    "read_mask",
    "read_matrix",
    "read_numbers",
    "register",
    "whole_number",
]
