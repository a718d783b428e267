"""Base classes, file readers and argument checks, for adding a dataset, a transform or a kind of ground truth.

- For a dataset, subclass `ListedPairs` (files of flow, disparity or matches), `PosedPairs` (depth and cameras) or
  `ListedImages` (single images). The `read_*` functions and `open_file` also read from zip files and URLs.
- For a transform, subclass `GeometricTransform` or `Effect`. `register` makes a class available in spec strings.
- For a new kind of ground truth, subclass `Truth`.
"""

from types import ModuleType as _Module

from .datasets.images import ListedImages as ListedImages
from .datasets.listed.base import ListedPairs as ListedPairs
from .datasets.posed.base import PosedPairs as PosedPairs
from .datasets.scenes.frame import PosedFrame as PosedFrame
from .datasets.scenes.scene import Scene as Scene
from .errors import DataError as DataError
from .errors import ExpectedDataError as ExpectedDataError
from .errors import StrPath as StrPath
from .io.arrays.containers import read_array as read_array
from .io.arrays.pickles import read_index as read_index
from .io.cache.disk import Cache as Cache
from .io.images.decoding import IMAGE_ENDINGS as IMAGE_ENDINGS
from .io.images.file import image_size as image_size
from .io.maps.depth import read_disparity as read_disparity
from .io.maps.flow import read_flow as read_flow
from .io.maps.masks import read_mask as read_mask
from .io.notes import Notes as Notes
from .io.storage.access import open_file as open_file
from .io.storage.folder import Folder as Folder
from .io.storage.paths import absolute as absolute
from .io.text.lines import read_json as read_json
from .io.text.lines import read_lines as read_lines
from .io.text.numbers import read_matrix as read_matrix
from .io.text.numbers import read_numbers as read_numbers
from .transforms.core.arguments import IntensityRange as IntensityRange
from .transforms.core.arguments import interval as interval
from .transforms.core.arguments import one_of as one_of
from .transforms.core.arguments import whole_number as whole_number
from .transforms.core.messages import optional as optional
from .transforms.geometric.custom import GeometricTransform as GeometricTransform
from .transforms.geometry.camera import pose_from_quaternion as pose_from_quaternion
from .transforms.photometric.effect import Effect as Effect
from .transforms.spec import register as register
from .truth.base import Truth as Truth

Tones = IntensityRange  # Its name in 0.2.0.

_public = [name for name, value in vars().items() if not name.startswith("_") and not isinstance(value, _Module)]
globals()["__all__"] = _public  # A type checker would take a computed `__all__` for empty, and export nothing.
