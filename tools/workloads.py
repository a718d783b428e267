"""The rows of tools/benchmark.py's table: for each job, pairdata's loader and a plain one on the same files."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import baselines
import baselines_flow
import baselines_posed
import numpy as np
from timing import Job

import pairdata
from pairdata import recipes
from pairdata.extend import Folder

PAIRS = 6  # A round has this many samples, of at most this many pairs, so that one round fills the cache.

PHOTOS, SINTEL, KITTI_FLOW, KITTI_STEREO = "photos/web/sacre_coeur", "flow/sintel", "flow/kitti2015", "stereo/kitti2015"
TARTANAIR, TUM = "depth_pose/tartanair_v2", "depth_pose/tum_rgbd/rgbd_dataset_freiburg1_rpy"
FOLDERS = {
    PHOTOS: "any JPEG photographs",
    SINTEL: "MPI Sintel: training/clean, flow and invalid",
    KITTI_FLOW: "KITTI 2015: training/image_2 and flow_occ. The sparse matches are drawn from this flow",
    KITTI_STEREO: "KITTI 2015: training/image_2, image_3 and disp_occ_0",
    TARTANAIR: "TartanAir V2: P000/image_lcam_front, depth_lcam_front and pose_lcam_front.txt",
    TUM: "TUM RGB-D: rgb, depth, rgb.txt, depth.txt and groundtruth.txt",
}
_POSES = "K1 K2 T_1to2 depth1 depth2"

Crop = tuple[int, int]
Plain = Callable[[list[str], Crop, np.random.Generator], dict[str, Any]]


@dataclass
class Prepared:
    dataset: Any
    loader: Callable[..., Any]  # Takes the dataset or its pack, `seed` and `cache`.
    baseline: Job
    files: list[list[str]]  # For each pair that is timed: its images, or its one image, and then its truth.


@dataclass
class Workload:
    name: str
    folder: str
    crop: Crop
    prepare: Callable[[Path, Crop, Path], Prepared]  # From the dataset's folder, the crop and a scratch folder.


def _prepared(dataset: Any, loader: Callable[..., Any], plain: Plain, files: list[list[str]], crop: Crop) -> Prepared:
    return Prepared(
        dataset,
        partial(loader, crop=crop),
        lambda k: plain(files[k % len(files)], crop, np.random.default_rng(k)),
        files,
    )


def _photos(recipe: Callable[..., Any], plain: Plain, root: Path, crop: Crop, scratch: Path) -> Prepared:
    images = pairdata.ImgFolder(root, recursive=True)
    files = [[images.get_filename(i)] for i in range(min(len(images), PAIRS))]
    return _prepared(images, recipe, plain, files, crop)


def _listed_files(pairs: Any, root: Path) -> list[list[str]]:
    rows = list(pairs.list_pairs(Folder(str(root))))[:PAIRS]
    cells = [[row[key] for key in ("img1", "img2", "flow", "mask") if key in row] for row in rows]
    return [[str(root / (cell[0] if isinstance(cell, tuple) else cell)) for cell in row] for row in cells]


def _listed(
    dataset: Callable[[Path], Any], plain: Plain, root: Path, crop: Crop, scratch: Path, recipe: Any = recipes.raft
) -> Prepared:
    pairs = dataset(root)
    return _prepared(pairs, recipe, plain, _listed_files(pairs, root), crop)


def _matches(root: Path, crop: Crop, scratch: Path) -> Prepared:
    files = []
    for k, (img1, img2, flow) in enumerate(_listed_files(pairdata.KittiFlow(root), root)):
        points, vectors = baselines_flow.read_kitti_flow(flow)
        np.save(path := scratch / f"{k}.npy", np.random.default_rng(k).choice(np.c_[points, points + vectors], 2000))
        files.append([img1, img2, str(path)])
    with open(listing := scratch / "pairs.csv", "w", newline="") as file:
        csv.writer(file).writerows([["img1", "img2", "corres"], *files])
    loader = partial(recipes.raft, what="corres")
    return _prepared(pairdata.PairList(listing), loader, baselines_flow.sparse_matches, files, crop)


def _posed(
    pairs: Any, root: Path, depth_of: Callable[[Path], Path], camera: baselines_posed.Camera, crop: Crop, is_dense: bool
) -> Prepared:
    loader = partial(pairdata.PairLoader, crop=crop, search=pairdata.WholeView())
    images = [[root / pairs.get_key(2 * i + side) for side in (0, 1)] for i in range(min(pairs.npairs, PAIRS))]
    files = [[str(path) for path in (*both, *map(depth_of, both))] for both in images]
    # A plain loader has its poses in an index, so reading them is not timed.
    motions = [np.asarray(loader(pairs, what="T_1to2")[i]["T_1to2"]) for i in range(len(files))]
    plain = baselines_posed.posed_dense if is_dense else baselines_posed.posed
    return Prepared(
        pairs,
        partial(loader, what=f"{_POSES} aflow visible aflow21 visible21" if is_dense else _POSES),
        lambda k: plain(files[k % len(files)], crop, camera, motions[k % len(files)]),
        files,
    )


def _tartanair(is_dense: bool, root: Path, crop: Crop, scratch: Path) -> Prepared:
    def depth_of(image: Path) -> Path:
        return image.parents[1] / "depth_lcam_front" / f"{image.stem}_depth.png"

    intrinsics = np.array([[320, 0, 319.5], [0, 320, 319.5], [0, 0, 1]])
    camera = baselines_posed.Camera(intrinsics, baselines_posed.read_packed_depth)
    return _posed(pairdata.TartanAir(root, truth="depth"), root, depth_of, camera, crop, is_dense)


def _tum(root: Path, crop: Crop, scratch: Path) -> Prepared:
    def depth_of(image: Path) -> Path:
        return min(root.glob("depth/*.png"), key=lambda depth: abs(float(depth.stem) - float(image.stem)))

    intrinsics = np.array([[517.3, 0, 318.6], [0, 516.5, 255.3], [0, 0, 1]])  # Of the freiburg1 sequences.
    lens = (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)
    camera = baselines_posed.Camera(intrinsics, baselines_posed.read_tum_depth).with_lens(lens, (640, 480))
    return _posed(pairdata.PosedFrames.from_tum(root, intrinsics, distortion=lens), root, depth_of, camera, crop, False)


WORKLOADS = [
    Workload("`r2d2`, homography", PHOTOS, (192, 192), partial(_photos, recipes.r2d2, baselines.one_homography)),
    Workload(
        "`lightglue`, two homographies",
        PHOTOS,
        (480, 640),
        partial(_photos, recipes.lightglue, baselines.two_homographies),
    ),
    Workload(
        "`raft`, elastic warp and occluders",
        PHOTOS,
        (368, 496),
        partial(_photos, recipes.raft, baselines_flow.made_up_motion),
    ),
    Workload(
        "`raft`, dense flow (Sintel)", SINTEL, (368, 768), partial(_listed, pairdata.Sintel, baselines_flow.dense_flow)
    ),
    Workload(
        "`raft`, sparse flow (KITTI)",
        KITTI_FLOW,
        (288, 960),
        partial(_listed, pairdata.KittiFlow, baselines_flow.sparse_flow),
    ),
    Workload(
        "`raft`, disparity (KITTI)",
        KITTI_STEREO,
        (288, 960),
        partial(_listed, pairdata.KittiStereo, baselines_flow.sparse_disparity),
    ),
    Workload(
        "`stereo`, disparity (KITTI)",
        KITTI_STEREO,
        (320, 720),
        partial(_listed, pairdata.KittiStereo, baselines_flow.sparse_disparity, recipe=recipes.stereo),
    ),
    Workload("`raft`, 2,000 matches (KITTI)", KITTI_FLOW, (288, 960), _matches),
    Workload("depth and pose (TartanAir)", TARTANAIR, (560, 560), partial(_tartanair, False)),
    Workload("depth, flow both ways, visibility (TartanAir)", TARTANAIR, (560, 560), partial(_tartanair, True)),
    Workload("depth through a lens (TUM)", TUM, (480, 640), _tum),
]
