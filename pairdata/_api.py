"""The public names of `pairdata`. A name is public by being imported here."""

from types import ModuleType as _Module

from . import docstrings as _docstrings
from . import extend, metrics, recipes
from .audit.report import check as check
from .datasets.adapters.aachen import AachenImages as AachenImages
from .datasets.adapters.aachen import AachenImages_DB as AachenImages_DB
from .datasets.adapters.aachen import AachenPairs_OpticalFlow as AachenPairs_OpticalFlow
from .datasets.adapters.aachen import AachenPairs_StyleTransferDayNight as AachenPairs_StyleTransferDayNight
from .datasets.adapters.aachen import aachen_db_images as aachen_db_images
from .datasets.adapters.aachen import aachen_flow_pairs as aachen_flow_pairs
from .datasets.adapters.aachen import aachen_style_transfer_pairs as aachen_style_transfer_pairs
from .datasets.adapters.colmap import Colmap as Colmap
from .datasets.adapters.eth3d import ETH3DStereo as ETH3DStereo
from .datasets.adapters.flying import FlyingChairs as FlyingChairs
from .datasets.adapters.flying import FlyingThings3D as FlyingThings3D
from .datasets.adapters.hpatches import HPatches as HPatches
from .datasets.adapters.kitti import HD1K as HD1K
from .datasets.adapters.kitti import KittiFlow as KittiFlow
from .datasets.adapters.kitti import KittiStereo as KittiStereo
from .datasets.adapters.megadepth import MegaDepth as MegaDepth
from .datasets.adapters.middlebury import MiddleburyFlow as MiddleburyFlow
from .datasets.adapters.middlebury import MiddleburyStereo as MiddleburyStereo
from .datasets.adapters.mvsnet import MVSNet as MVSNet
from .datasets.adapters.nerfstudio import NerfStudio as NerfStudio
from .datasets.adapters.npz_frames import NpzFrames as NpzFrames
from .datasets.adapters.scannet import ScanNet as ScanNet
from .datasets.adapters.sceneflow import SceneFlow as SceneFlow
from .datasets.adapters.sintel import Sintel as Sintel
from .datasets.adapters.sintel import SintelStereo as SintelStereo
from .datasets.adapters.spring import Spring as Spring
from .datasets.adapters.tartanair import TartanAir as TartanAir
from .datasets.adapters.wai import WAI as WAI
from .datasets.adapters.web import RandomWebImages as RandomWebImages
from .datasets.adapters.web import web_images as web_images
from .datasets.base import Dataset as Dataset
from .datasets.images import CatDataset as CatDataset
from .datasets.images import ImgFolder as ImgFolder
from .datasets.own.folders import PairFolders as PairFolders
from .datasets.own.frames import PosedFrames as PosedFrames
from .datasets.own.table import PairList as PairList
from .datasets.own.torchvision import FromTorchvision as FromTorchvision
from .datasets.packed.dataset import Packed as Packed
from .datasets.pairs import CatPairDataset as CatPairDataset
from .datasets.pairs import PairDataset as PairDataset
from .datasets.synthetic.demo import DemoImages as DemoImages
from .datasets.synthetic.pairs import StillPairDataset as StillPairDataset
from .datasets.synthetic.pairs import SyntheticPairDataset as SyntheticPairDataset
from .datasets.synthetic.pairs import TransformedPairs as TransformedPairs
from .datasets.synthetic.pairs import auto_pairs as auto_pairs
from .datasets.synthetic.parallax import ParallaxPairs as ParallaxPairs
from .device.epipolar import epipolar_distance as epipolar_distance
from .device.matching import coarse_matches as coarse_matches
from .device.matching import match_keypoints as match_keypoints
from .device.sampling import gather as gather
from .device.sampling import masked_mean as masked_mean
from .device.sampling import sample_matches as sample_matches
from .device.sampling import to_grid as to_grid
from .device.sampling import warp as warp
from .errors import DataError as DataError
from .errors import OutageError as OutageError
from .evaluation.comparison import compare as compare
from .evaluation.predict import predict as predict
from .evaluation.protocols import PROTOCOLS as PROTOCOLS
from .evaluation.protocols import Protocol as Protocol
from .evaluation.run import evaluate as evaluate
from .io.cache.disk import Cache as Cache
from .io.maps.flow import read_flow as read_flow
from .io.maps.flow import write_flow as write_flow
from .loading.batches import threaded_loader as threaded_loader
from .loading.loader import PairLoader as PairLoader
from .loading.mix import Mix as Mix
from .loading.multi_view import MultiViewLoader as MultiViewLoader
from .loading.profiling import profile as profile
from .loading.transfer import to_device as to_device
from .packing.run import pack as pack
from .planning.windows import BestWindow as BestWindow
from .planning.windows import SameWindow as SameWindow
from .planning.windows import WholeView as WholeView
from .samples.collation import collate as collate
from .samples.normalize import Normalize as Normalize
from .samples.normalize import RGB_mean as RGB_mean
from .samples.normalize import RGB_std as RGB_std
from .samples.normalize import norm_RGB as norm_RGB
from .samples.normalize import tensor2img as tensor2img
from .specs import from_spec as from_spec
from .training.export import to_gluefactory as to_gluefactory
from .training.export import to_loftr as to_loftr
from .training.export import to_raft as to_raft
from .training.export import to_roma as to_roma
from .training.export import unpad_raft as unpad_raft
from .training.export_views import pair_of_link as pair_of_link
from .training.export_views import to_mapanything as to_mapanything
from .training.export_views import to_vggt as to_vggt
from .transforms import *  # noqa: F403
from .viz.notebook import show as show
from .viz.notebook import show_flow as show_flow

_public = {name: value for name, value in vars().items() if not name.startswith("_") and not isinstance(value, _Module)}
globals()["__all__"] = list(_public)  # A type checker would take a computed `__all__` for empty, and export nothing.

for _module in (extend, metrics, recipes):
    _public |= {name: getattr(_module, name) for name in vars(_module)["__all__"]}
_docstrings.fill_shared_arguments(_public)
