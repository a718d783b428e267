"""Scenes with known geometry, and measures that use pixels alone. Nothing here calls pairdata's geometry."""

import struct
import zlib
from functools import cache

import h5py
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.ndimage import binary_erosion, map_coordinates
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pairdata
from pairdata import Dataset, PairLoader, auto_pairs


def wave_colours(x, y, period, seed=0):
    """A smooth texture that is defined at any position: (..., 3) uint8."""
    rng = np.random.default_rng(seed)
    channels = []
    for _ in range(3):
        angles = rng.uniform(0, np.pi) + np.arange(3) * np.pi / 3
        rates, phases = 2 * np.pi / (period * rng.uniform(0.8, 1.3, 3)), rng.uniform(0, 7, 3)
        terms = zip(angles, rates, phases, strict=True)
        channels.append(sum(np.sin(((x * np.cos(a) + y * np.sin(a)) * k + p).astype("f")) for a, k, p in terms))
    return np.rint(127.5 + 41 * np.stack(channels, -1)).astype(np.uint8)


def grid(size):
    return np.meshgrid(np.arange(size[0], dtype=float), np.arange(size[1], dtype=float))


@cache
def waves(size, period=40, seed=0):
    image = wave_colours(*grid(size), period, seed)
    image.flags.writeable = False
    return image


def apply(matrix, x, y):
    u, v, w = (row[0] * x + row[1] * y + row[2] for row in np.asarray(matrix, float))
    return u / w, v / w


class Images(Dataset):
    def __init__(self, *images):
        self.images, self.nimg = images, len(images)

    def get_image(self, i):
        return self.images[i]


class Pairs:
    """A user's dataset, which inherits nothing."""

    def __init__(self, *pairs):
        self.pairs, self.npairs = pairs, len(pairs)

    def get_pair(self, i, output=()):
        return self.pairs[i]


WARP = np.array([[1.25, 0.2, -50], [-0.15, 1.2, 10], [1e-4, -1e-4, 1]])


def warped_scene(matrix=WARP, size=(400, 300), period=30):
    """Two images painted analytically, and the (H, W, 2) positions in the second of the first's pixels."""
    img2 = wave_colours(*apply(np.linalg.inv(matrix), *grid(size)), period)
    return waves(size, period), img2, np.stack(apply(matrix, *grid(size)), -1).astype(np.float32)


def reference(images, **options):
    options = {"scale": "RandomScale(256,1024,can_upscale=True)", "distort": "ColorJitter(0.2,0.2,0.2,0.1)", **options}
    return PairLoader(auto_pairs(images), **{"crop": "RandomCrop(192)", **options})


def pulled_back(img2, aflow):
    coordinates = np.nan_to_num(aflow[::-1].astype(float))
    return np.stack([map_coordinates(plane, coordinates, order=1, mode="nearest") for plane in np.asarray(img2, float)])


def label_errors(img1, img2, aflow, usable):
    """For each quarter of image 1, the shift in pixels that remains after pulling image 2 back by `aflow`."""
    img1, img2 = np.asarray(img1, float), np.asarray(img2, float)
    # Filters reach across the rim of the fill, which is black, and of the crop.
    clear1, clear2 = (binary_erosion(img.any(axis=0), iterations=3) for img in (img1, img2))
    usable = usable & clear1 & (pulled_back(clear2[None], aflow)[0] > 0.99)
    residual, (dy, dx) = pulled_back(img2, aflow) - img1, np.gradient(img1, axis=(1, 2))
    height, width = usable.shape
    quarter = (np.arange(height)[:, None] * 2 // height) * 2 + np.arange(width) * 2 // width
    errors = []
    for part in (usable & (quarter == k) for k in range(4)):
        if part.sum() >= 150:
            # Blurring lowers contrast and rounding adds an offset; neither is a shift.
            columns = [dx[:, part], dy[:, part], img1[:, part] - 128, np.ones((3, part.sum()))]
            design = np.stack([column.ravel() for column in columns], 1)
            fit = np.linalg.lstsq(design, residual[:, part].ravel(), rcond=None)[0]
            # Beyond a fraction of the texture's period the fit means nothing, and the images do not match.
            matched = (residual[:, part].ravel() - design @ fit).std() < 12 and fit[2] > -0.5
            errors.append(np.hypot(*fit[:2]) if matched else np.inf)
    return errors


def sample_errors(sample, shift=0.0):
    return label_errors(sample["img1"], sample["img2"], sample["aflow"] + shift, sample["visible"])


def loader_errors(loader, count, shift=0.0):
    return [error for k in range(count) for error in sample_errors(loader[divmod(k, len(loader))], shift)]


def is_exact(errors, median=0.02):
    return len(errors) > 0 and np.median(errors) <= median and np.percentile(errors, 95, method="lower") <= 0.1


def dense_score(aflow):
    """The window score, recomputed from every pixel."""
    height, width = aflow.shape[1:]
    column, row = np.floor((aflow + 0.5) * 16 / np.array([width, height])[:, None, None])
    landed = (column >= 0) & (column < 16) & (row >= 0) & (row < 16)
    return min(landed.mean(), len(np.unique(row[landed] * 16 + column[landed])) / 256)


def assert_same(a, b):
    """Two samples or batches, or lists of them, are identical."""
    if isinstance(a, dict):
        assert a.keys() == b.keys()
        a, b = list(a.values()), [b[key] for key in a]
    if isinstance(a, list):
        for left, right in zip(a, b, strict=True):
            assert_same(left, right)
    else:
        np.testing.assert_array_equal(np.asarray(a), np.asarray(b))


MEASURED = {"norm": None, "what": "aflow mask visible", "seed": 0}

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


class NoWait(TorchDispatchMode):
    """Fails on any operation on the meta device that would make the host wait for a GPU."""

    WAITS = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "_linalg_check_errors", "equal", "bincount")

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.__name__.split(".")[0]
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        waits = False
        if name == "_to_copy":
            target = kwargs.get("device") or args[0].device
            waits = target != args[0].device and (target.type == "cpu" or not kwargs.get("non_blocking"))
        elif any(tensor.is_meta for tensor in tensors):
            by_mask = name.startswith("index") and any(
                i.dtype == torch.bool for i in tree_leaves(args[1]) if torch.is_tensor(i)
            )
            copied = any(not tensor.is_meta and tensor.ndim for tensor in tensors)
            waits = by_mask or copied or name in self.WAITS
        assert not waits, f"{func} waits for the device"
        return func(*args, **kwargs)


TUM = "depth_pose/tum_rgbd/rgbd_dataset_freiburg1_rpy", (517.3, 516.5, 318.6, 255.3)

# Each real sample: how to open it, a part of one pair's name, and the grey correlation that its source records.
REAL = {
    "graf 1-2": (lambda d: pairdata.HPatches(d / "homography/oxford_affine"), "graf/img2", 0.888),
    "graf 1-6": (lambda d: pairdata.HPatches(d / "homography"), "graf/img6", 0.774),
    "leuven 1-6": (lambda d: pairdata.HPatches(d / "homography"), "leuven/img6", 0.918),
    "wall 1-3": (lambda d: pairdata.HPatches(d / "homography/oxford_affine/wall"), "img3", 0.873),
    "dogman 1-3": (lambda d: pairdata.HPatches(d / "homography/hpatches"), "3.ppm", 0.962),
    "dogman 1-6": (lambda d: pairdata.HPatches(d / "homography"), "v_dogman/6.ppm", 0.856),
    "RubberWhale": (lambda d: pairdata.MiddleburyFlow(d / "flow/middlebury"), "Rubber", 0.999),
    "Venus": (lambda d: pairdata.MiddleburyFlow(d / "flow/middlebury"), "Venus", 0.985),
    "Sintel clean": (lambda d: pairdata.Sintel(d / "flow/sintel"), "clean", 0.960),
    "Sintel final": (lambda d: pairdata.Sintel(d / "flow/sintel/training", "final"), "final", 0.979),
    "KITTI flow": (lambda d: pairdata.KittiFlow(d / "flow/kitti2015"), "", 0.953),
    "FlyingChairs": (lambda d: pairdata.FlyingChairs(d / "flow/flyingchairs"), "", 0.876),
    "Motorcycle": (lambda d: pairdata.MiddleburyStereo(d / "stereo/middlebury2014"), "", 0.987),
    "cones": (lambda d: pairdata.MiddleburyStereo(d / "stereo/middlebury_v2"), "cones", 0.983),
    "KITTI stereo": (lambda d: pairdata.KittiStereo(d / "stereo/kitti2015"), "", 0.968),
    "TUM": (lambda d: pairdata.PosedFrames.from_tum(d / TUM[0], TUM[1]), "861826.png -> rgb/1305031238.99", 0.994),
    "TartanAir depth": (lambda d: pairdata.TartanAir(d / "depth_pose/tartanair_v2"), "", 0.999),
    "TartanAir flow": (lambda d: pairdata.TartanAir(d / "depth_pose/tartanair_v2", "flow"), "", 0.998),
    "toycars": (
        lambda d: pairdata.Colmap(d / "depth_pose/colmap_dense_toycars"),
        "03.jpg -> dense/images/image04",
        0.990,
    ),
    "maupertuis": (lambda d: pairdata.Colmap(d / "depth_pose/colmap_text_maupertuis"), "01.jpg -> images/02", 0.908),
}


def real_pair(data, sample):
    """A dataset of that one pair."""
    pairs, part = REAL[sample][0](data), REAL[sample][1]
    return pairs.subset([next(i for i in range(len(pairs)) if part in pairs.identify_pair(i, 0).name)])


def grey_agreement(sample):
    """The correlation and mean absolute difference of image 1 and image 2 pulled back, on visible pixels."""
    grey1, grey2 = (np.tensordot([0.299, 0.587, 0.114], np.asarray(sample[key], float), 1) for key in ("img1", "img2"))
    a, b = grey1[sample["visible"]], pulled_back(grey2[None], sample["aflow"])[0][sample["visible"]]
    return np.corrcoef(a, b)[0, 1], np.abs(a - b).mean()


def png(width, bits, colour_type, rows, height=None):
    """A PNG of rows of raw bytes, made without an image library."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height or len(rows), bits, colour_type, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n"
        + header
        + chunk(b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)))
        + chunk(b"IEND")
    )


def save(path, content):
    """Write an array as the path's extension suggests, or text as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix in (".txt", ""):
        np.savetxt(path, content)
    elif path.suffix in (".h5", ".flo5"):
        with h5py.File(path, "w") as file:
            file["depth" if path.suffix == ".h5" else "flow"] = content
    else:
        Image.fromarray(content).save(path, quality=98)
    return path


def grating_kept(path, shrink, period, axis=0):
    """The share of its amplitude that a grating of `period` output pixels keeps when it is shrunk from a file."""
    side = round(96 * shrink)
    grating = np.tile(128 + 100 * np.sin(2 * np.pi * np.arange(side) / (period * side / 96) + 0.3), (side, 1))
    Image.fromarray(np.rint(grating.T if axis else grating).astype(np.uint8)).save(path, quality=100)
    pairs = pairdata.SyntheticPairDataset(pairdata.ImgFolder(path.parent, [path.name]), "Scale(96)")
    return PairLoader(pairs, norm=None)[0]["img1"][0, 8:88, 8:88].float().std().item() * np.sqrt(2) / 100


def every_helper(batch, points):
    """The results of each helper, metric and exporter."""
    batch = {**batch, "homography": torch.eye(3, device=points.device, dtype=points.dtype).expand(len(points), 3, 3)}
    xy1, xy2, valid = pairdata.sample_matches(batch, 64, torch.Generator().manual_seed(0))
    return [
        valid,
        pairdata.gather(batch["depth2"][:, None], xy2),
        pairdata.masked_mean(pairdata.warp(batch["depth2"][:, None], batch["aflow"]), batch["visible"]),
        pairdata.to_grid(batch["aflow"], (100, 132)),
        pairdata.epipolar_distance(xy1, xy2 + 1, batch),
        pairdata.match_keypoints(torch.cat([xy1.cummax(1).values + 0.3, points], 1), points, batch),
        pairdata.coarse_matches(batch),
        pairdata.metrics.mean_matching_accuracy(xy1 + 0.2, xy2 + 2, batch),
        pairdata.metrics.repeatability(points, points, batch),
        pairdata.metrics.end_point_error(batch["flow"].nan_to_num() + 1, batch),
        pairdata.metrics.corner_error(batch["homography"], batch["K1"], 9),
        pairdata.to_raft(batch, pad=True),
        pairdata.to_loftr(batch),
        pairdata.to_roma(batch),
        pairdata.to_gluefactory(batch),
    ]


def posed_loader(folder):
    """A traced scene with every map and pose key."""
    from scene import frames  # It imports this module.

    pairs = pairdata.PosedFrames(*frames(folder, panel=True), depth_scale=1)
    what = "aflow flow mask visible no_match aflow21 mask21 visible21 no_match21 real1 real2 K1 K2 T_1to2 depth1 depth2"
    return PairLoader(pairs, (100, 132), distort="ColorJitter(0.3, 0.3)", what=what, seed=0)
