"""The public names of `pairdata`."""

from .audit import check
from .batches import threaded_loader
from .cache.store import Cache
from .collation import collate
from .datasets.aachen import (
    AachenImages,
    AachenImages_DB,
    AachenPairs_OpticalFlow,
    AachenPairs_StyleTransferDayNight,
    aachen_db_images,
    aachen_flow_pairs,
    aachen_style_transfer_pairs,
)
from .datasets.base import Dataset
from .datasets.colmap import Colmap
from .datasets.demo import DemoImages
from .datasets.flow import HD1K, FlyingChairs, FlyingThings3D, KittiFlow, MiddleburyFlow, Sintel, Spring
from .datasets.frames import PosedFrames
from .datasets.hpatches import HPatches
from .datasets.images import CatDataset, ImgFolder
from .datasets.megadepth import MegaDepth
from .datasets.own import PairFolders
from .datasets.pairs import CatPairDataset, PairDataset
from .datasets.scannet import ScanNet
from .datasets.stereo import KittiStereo, MiddleburyStereo
from .datasets.synthetic import StillPairDataset, SyntheticPairDataset, TransformedPairs, auto_pairs
from .datasets.table import PairList
from .datasets.tartanair import TartanAir
from .datasets.torchvision import FromTorchvision
from .datasets.web import RandomWebImages, web_images
from .device import coarse_matches, gather, masked_mean, match_keypoints, sample_matches, to_device, to_grid, warp
from .errors import DataError
from .export import to_gluefactory, to_loftr, to_raft, to_roma
from .files.flow import read_flow, write_flow
from .loader import PairLoader
from .mix import Mix
from .normalize import Normalize, RGB_mean, RGB_std, norm_RGB, tensor2img
from .profiling import profile
from .search.windows import BestWindow, SameWindow, WholeView
from .transforms import (
    CenterCrop,
    ColorJitter,
    Effect,
    GaussianNoise,
    OneOf,
    Photometric,
    PixelNoise,
    RandomAffine,
    RandomApply,
    RandomBlur,
    RandomCrop,
    RandomElastic,
    RandomErasing,
    RandomFlip,
    RandomGamma,
    RandomGrayscale,
    RandomHomography,
    RandomJPEG,
    RandomOccluders,
    RandomRotation,
    RandomScale,
    RandomShade,
    RandomTilt,
    RandomTilting,
    Scale,
    StillTransform,
    Tilt,
    grab_img,
    instanciate_transformation,
    persp_apply,
    persp_mul,
    register,
    update_img_and_labels,
)
from .viz.notebook import show, show_flow

__all__ = [
    "HD1K",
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
    "Effect",
    "FlyingChairs",
    "FlyingThings3D",
    "FromTorchvision",
    "GaussianNoise",
    "HPatches",
    "ImgFolder",
    "KittiFlow",
    "KittiStereo",
    "MegaDepth",
    "MiddleburyFlow",
    "MiddleburyStereo",
    "Mix",
    "Normalize",
    "OneOf",
    "PairDataset",
    "PairFolders",
    "PairList",
    "PairLoader",
    "Photometric",
    "PixelNoise",
    "PosedFrames",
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
    "Sintel",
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
    "update_img_and_labels",
    "warp",
    "web_images",
    "write_flow",
]
