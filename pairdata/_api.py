"""The public names of `pairdata`."""

from typing import Any

from . import specs
from .audit.report import check
from .datasets.adapters.aachen import (
    AachenImages,
    AachenImages_DB,
    AachenPairs_OpticalFlow,
    AachenPairs_StyleTransferDayNight,
    aachen_db_images,
    aachen_flow_pairs,
    aachen_style_transfer_pairs,
)
from .datasets.adapters.colmap import Colmap
from .datasets.adapters.eth3d import ETH3DStereo
from .datasets.adapters.flying import FlyingChairs, FlyingThings3D
from .datasets.adapters.hpatches import HPatches
from .datasets.adapters.kitti import HD1K, KittiFlow, KittiStereo
from .datasets.adapters.megadepth import MegaDepth
from .datasets.adapters.middlebury import MiddleburyFlow, MiddleburyStereo
from .datasets.adapters.mvsnet import MVSNet
from .datasets.adapters.nerfstudio import NerfStudio
from .datasets.adapters.npz_frames import NpzFrames
from .datasets.adapters.scannet import ScanNet
from .datasets.adapters.sceneflow import SceneFlow
from .datasets.adapters.sintel import Sintel, SintelStereo
from .datasets.adapters.spring import Spring
from .datasets.adapters.tartanair import TartanAir
from .datasets.adapters.wai import WAI
from .datasets.adapters.web import RandomWebImages, web_images
from .datasets.base import Dataset
from .datasets.images import CatDataset, ImgFolder
from .datasets.own.folders import PairFolders
from .datasets.own.frames import PosedFrames
from .datasets.own.table import PairList
from .datasets.own.torchvision import FromTorchvision
from .datasets.pairs import CatPairDataset, PairDataset
from .datasets.synthetic.demo import DemoImages
from .datasets.synthetic.pairs import StillPairDataset, SyntheticPairDataset, TransformedPairs, auto_pairs
from .datasets.synthetic.parallax import ParallaxPairs
from .device.epipolar import epipolar_distance
from .device.matching import coarse_matches, match_keypoints
from .device.sampling import gather, masked_mean, sample_matches, to_grid, warp
from .errors import DataError, OutageError
from .evaluation.comparison import compare
from .evaluation.protocols import PROTOCOLS, Protocol
from .evaluation.run import evaluate
from .io.cache.disk import Cache
from .io.maps.flow import read_flow, write_flow
from .loading.batches import threaded_loader
from .loading.loader import PairLoader
from .loading.mix import Mix
from .loading.profiling import profile
from .loading.transfer import to_device
from .planning.windows import BestWindow, SameWindow, WholeView
from .samples.collation import collate
from .samples.normalize import Normalize, RGB_mean, RGB_std, norm_RGB, tensor2img
from .training.export import to_gluefactory, to_loftr, to_raft, to_roma, unpad_raft
from .transforms.chain import instanciate_transformation
from .transforms.choice import OneOf, RandomApply
from .transforms.geometric.elastic import RandomElastic
from .transforms.geometric.occluders import RandomOccluders
from .transforms.geometric.perspective import RandomAffine, RandomFlip, RandomHomography
from .transforms.geometric.resizing import CenterCrop, RandomCrop, RandomScale, Scale
from .transforms.geometric.tilting import RandomRotation, RandomTilt, RandomTilting, Tilt
from .transforms.photometric.colour import ColorJitter, PixelNoise
from .transforms.photometric.degrade import GaussianNoise, RandomBlur, RandomErasing, RandomJPEG
from .transforms.photometric.effect import Effect
from .transforms.photometric.lighting import RandomGamma, RandomGrayscale, RandomShade
from .transforms.photometric.still import Photometric, StillTransform
from .transforms.r2d2 import grab_img, persp_apply, persp_mul, update_img_and_labels
from .transforms.spec import register
from .viz.notebook import show, show_flow

__all__ = [
    "HD1K",
    "PROTOCOLS",
    "WAI",
    "AachenImages",
    "AachenImages_DB",
    "AachenPairs_OpticalFlow",
    "AachenPairs_StyleTransferDayNight",
    "BestWindow",
    "Cache",
    "CatDataset",
    "CatPairDataset",
    "CenterCrop",
    "Colmap",
    "ColorJitter",
    "DataError",
    "Dataset",
    "DemoImages",
    "ETH3DStereo",
    "Effect",
    "FlyingChairs",
    "FlyingThings3D",
    "FromTorchvision",
    "GaussianNoise",
    "HPatches",
    "ImgFolder",
    "KittiFlow",
    "KittiStereo",
    "MVSNet",
    "MegaDepth",
    "MiddleburyFlow",
    "MiddleburyStereo",
    "Mix",
    "NerfStudio",
    "Normalize",
    "NpzFrames",
    "OneOf",
    "OutageError",
    "PairDataset",
    "PairFolders",
    "PairList",
    "PairLoader",
    "ParallaxPairs",
    "Photometric",
    "PixelNoise",
    "PosedFrames",
    "Protocol",
    "RGB_mean",
    "RGB_std",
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
    "RandomWebImages",
    "SameWindow",
    "Scale",
    "ScanNet",
    "SceneFlow",
    "Sintel",
    "SintelStereo",
    "Spring",
    "StillPairDataset",
    "StillTransform",
    "SyntheticPairDataset",
    "TartanAir",
    "Tilt",
    "TransformedPairs",
    "WholeView",
    "aachen_db_images",
    "aachen_flow_pairs",
    "aachen_style_transfer_pairs",
    "auto_pairs",
    "check",
    "coarse_matches",
    "collate",
    "compare",
    "epipolar_distance",
    "evaluate",
    "from_spec",
    "gather",
    "grab_img",
    "instanciate_transformation",
    "masked_mean",
    "match_keypoints",
    "norm_RGB",
    "persp_apply",
    "persp_mul",
    "profile",
    "read_flow",
    "register",
    "sample_matches",
    "show",
    "show_flow",
    "tensor2img",
    "threaded_loader",
    "to_device",
    "to_gluefactory",
    "to_grid",
    "to_loftr",
    "to_raft",
    "to_roma",
    "unpad_raft",
    "update_img_and_labels",
    "warp",
    "web_images",
    "write_flow",
]


def from_spec(text: str) -> Any:
    """Build the dataset or loader that a spec describes, as the commands do. Nothing in it is evaluated as Python."""
    return specs.build(text, {name: globals()[name] for name in __all__}, {})
