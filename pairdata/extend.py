"""What a plug-in may use to add a dataset, a transform, an effect or a kind of truth. See docs/extending.md."""

from .datasets.images import ListedImages
from .datasets.listed.base import ListedPairs
from .datasets.posed.base import PosedPairs
from .datasets.posed.frame import PosedFrame
from .errors import DataError, ExpectedDataError, StrPath
from .io.arrays.containers import read_array
from .io.arrays.pickles import read_index
from .io.cache.disk import Cache
from .io.images.decoding import IMAGE_ENDINGS
from .io.images.file import image_size
from .io.maps.depth import read_disparity
from .io.maps.flow import read_flow
from .io.maps.masks import read_mask
from .io.storage.access import open_file
from .io.storage.folder import Folder
from .io.storage.paths import absolute
from .io.text.lines import read_json, read_lines
from .io.text.numbers import read_matrix, read_numbers
from .transforms.core.arguments import Tones, interval, one_of, whole_number
from .transforms.core.messages import optional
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
