"""`PosedFrames`' ways of storing depth and poses, and frames with no depth. The scene is a painted, slanted plane."""

import cv2
import numpy as np
import pytest
import torch
from helpers import MEASURED, NoWait, apply, grid, is_exact, loader_errors, save, wave_colours
from scipy.spatial.transform import Rotation

import pairdata as p
from pairdata import DataError, PairLoader, PosedFrames
from pairdata.io.storage.access import storage_of

SIZE = 160, 120
K = np.array([[110, 0, 79.5], [0, 110, 59.5], [0, 0, 1]])
POSE_KEYS = "K1 K2 T_1to2"


def pose(x, turn):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("yz", (turn, 3 * x), degrees=True).as_matrix(), (x, 0.2 * x, 0)
    return matrix


POSES = np.array([pose(0, 0), pose(0.5, -9), pose(1, -18)])


def seen(world_from_camera, x, y, intrinsics=K):
    """The point of the plane z = 3 + 0.3 x at each pixel, and its depth."""
    rays = np.stack([*apply(np.linalg.inv(intrinsics), x, y), np.ones_like(x)], -1) @ world_from_camera[:3, :3].T
    centre = world_from_camera[:3, 3]
    depth = (3 + 0.3 * centre[0] - centre[2]) / (rays[..., 2] - 0.3 * rays[..., 0])
    return centre + depth[..., None] * rays, depth


def frames(folder, stored=lambda pose: seen(pose, *grid(SIZE))[1], poses=POSES, **options):
    images = [
        save(folder / f"{k}.png", wave_colours(*seen(pose, *grid(SIZE))[0].T[:2].swapaxes(1, 2), 0.6))
        for k, pose in enumerate(POSES)
    ]
    depths = stored and [save(folder / f"{k}.npy", stored(pose)) for k, pose in enumerate(POSES)]
    return PosedFrames(images, depths, poses, K, **{"depth_scale": 1, **options})


def is_aligned(pairs):
    return is_exact(loader_errors(PairLoader(pairs, **MEASURED), len(pairs)), 0.03)


def distance(pose):
    return np.linalg.norm(seen(pose, *grid(SIZE))[0] - pose[:3, 3], axis=-1)


OWN_K = np.array([[50, 0, 47], [0, 52, 33], [0, 0, 1]])


def own_distance(pose):
    return np.linalg.norm(seen(pose, *grid((90, 70)), OWN_K)[0] - pose[:3, 3], axis=-1) * 1000


@pytest.mark.parametrize(
    ("given", "option"),
    [
        ({"stored": distance}, {"depth": "distance"}),
        ({"poses": POSES @ np.diag([1, -1, -1, 1])}, {"axes": "opengl"}),
        ({"poses": np.linalg.inv(POSES @ np.diag([1, -1, -1, 1])), "pose": "world_to_camera"}, {"axes": "opengl"}),
        ({"stored": own_distance, "depth": "distance", "depth_scale": 1000}, {"depth_intrinsics": OWN_K}),
    ],
)
def test_each_convention_needs_its_option(tmp_path, given, option):
    assert is_aligned(frames(tmp_path, **given, **option))
    assert not is_aligned(frames(tmp_path, **given, pairs=[(0, 2), (2, 0)]))


@pytest.mark.parametrize("cached", [False, True])
def test_masks_and_the_farthest_depth(tmp_path, cached):
    masks = [save(tmp_path / "m.png", (grid((80, 60))[1] >= 10).astype("u1") * 255), None, None]
    pairs = frames(tmp_path, masks=masks, max_depth=3.2, pairs=[(0, 1), (1, 0)])
    loader = PairLoader(pairs, what="mask visible aflow depth1 real2", cache=tmp_path / "cache" if cached else None)
    depth, y = seen(POSES[0], *grid(SIZE))[1], grid(SIZE)[1]
    assert np.array_equal(loader[0]["mask"], (y >= 20) & (depth <= 3.2))
    assert np.array_equal(loader[0]["depth1"] > 0, loader[0]["mask"])
    assert np.array_equal(loader[1]["real2"], y >= 20)
    assert loader[1]["aflow"][1][loader[1]["visible"]].min() >= 19.5


def test_a_second_start_opens_no_depth_map(tmp_path, monkeypatch):
    first = frames(tmp_path, cache=tmp_path / "cache")
    files, opened = [[tmp_path / f"{k}{ending}" for k in range(3)] for ending in (".png", ".npy")], []
    kind = type(storage_of(str(tmp_path)))
    monkeypatch.setattr(kind, "open", lambda self, path, real=kind.open: opened.append(path) or real(self, path))

    def start(**options):
        opened.clear()
        pairs = PosedFrames(*files, POSES, K, depth_scale=1, cache=tmp_path / "cache", **options)
        return [pairs.identify_pair(i, 0).name for i in range(len(pairs))]

    assert len(start()) == len(first) == 6
    assert not opened
    assert len(start(pairs_per_frame=1)) == 3
    assert opened
    save(tmp_path / "new.npy", np.zeros((12, 16)))
    (tmp_path / "new.npy").rename(files[1][2])
    assert start() == ["0.png -> 1.png", "1.png -> 0.png"]


@pytest.mark.parametrize("search", ["BestWindow()", "SameWindow()", "WholeView()"])
def test_cameras_alone_are_exact_for_the_crops(tmp_path, search):
    what = f"{POSE_KEYS} mask visible21 depth1 overlap index source_from_img1 source_from_img2"
    jitter = {"distort": "RandomRotation(30), RandomTilting(0.2), RandomFlip()", "on_empty": "raise", "seed": 0}
    loader = PairLoader(frames(tmp_path, None, pairs=[(0, 2)] * 4), 64, search=search, what=what, **jitter)
    batch = next(iter(p.threaded_loader(loader, batch_size=4, shuffle=False, device="cpu")))
    assert not (batch["mask"].any())
    assert not (batch["visible21"].any())
    assert not (batch["depth1"].any())
    assert batch["overlap"].isnan().all()
    assert batch["index"].tolist() == [0, 1, 2, 3]
    x, y = np.random.default_rng(0).uniform(5, 40, (2, 50))
    xy2 = []
    for first, second in zip(batch["source_from_img1"], batch["source_from_img2"], strict=True):
        points = (seen(POSES[0], *apply(first, x, y))[0] - POSES[2, :3, 3]) @ POSES[2, :3, :3] @ K.T
        xy2.append(np.stack(apply(np.linalg.inv(second.numpy()), *(points[:, :2] / points[:, 2:]).T), 1))
    assert p.epipolar_distance(torch.tensor(np.stack([x, y], 1)).expand(4, -1, -1), np.array(xy2), batch).max() < 1e-2
    if search == "BestWindow()":  # The guess has put the windows on the same part of the scene.
        assert (np.abs(np.array(xy2) - 32) < 32).all(-1).mean() > 0.7


def test_pairs_come_from_the_cameras(tmp_path):
    images = [save(tmp_path / f"{k}.png", np.zeros((120, 160), "u1")) for k in range(12)]
    ring = [pose(0, 30 * k) for k in range(12)]
    for each in ring:
        each[:3, 3] = -4 * each[:3, 2]
    pairs = PosedFrames(images, None, ring, K)
    steps = {
        np.subtract(*map(int, pairs.identify_pair(i, 0).name.replace(".png", "").split("->"))) % 12
        for i in range(len(pairs))
    }
    assert {1, 11} <= steps <= {1, 2, 10, 11}
    away = PairLoader(PosedFrames(images, None, ring, K, pairs=[(0, 6)]), 32, what="index", on_empty="raise")
    assert away[0]["index"] == 0


def test_epipolar_distance_against_opencv():
    motion, skewed = np.linalg.inv(POSES[2]), np.array([[-220, 15, 30], [0, 190, 90], [0, 0, 1]])
    xy1, xy2 = np.random.default_rng(0).uniform(0, 150, (2, 20, 2))
    fundamental = np.linalg.inv(skewed).T @ np.cross(motion[:3, 3], motion[:3, :3].T).T @ np.linalg.inv(K)
    lines2, lines1 = (cv2.computeCorrespondEpilines(xy, k, fundamental)[:, 0] for k, xy in ((1, xy1), (2, xy2)))
    expected = sum(abs((line[:, :2] * xy).sum(1) + line[:, 2]) for line, xy in ((lines1, xy1), (lines2, xy2))) / 2
    batch = p.collate(
        [{"K1": K, "K2": skewed, "T_1to2": each} for each in (motion, np.eye(4), np.full((4, 4), np.nan))]
    )
    points = torch.tensor(xy1).float().repeat(3, 1, 1)
    points[0, 0] = torch.nan
    found = p.epipolar_distance(points.requires_grad_(), torch.tensor(xy2).expand(3, -1, -1), batch)
    np.testing.assert_allclose(found[0, 1:].detach(), expected[1:], atol=1e-3)
    p.masked_mean(found, found.isfinite()).backward()
    assert found.isfinite().sum() == 19
    assert points.grad.isfinite().all()
    assert points.grad[0, 1:].abs().sum(1).min() > 0
    on_device = torch.zeros(3, 5, 2, device="meta"), p.to_device(batch, "meta")
    with NoWait():
        assert p.epipolar_distance(on_device[0], *on_device).shape == (3, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": "OpenGL2"}, "Did you mean 'opengl'"),
        ({"depth": "ray"}, "depth: unknown"),
        ({"max_depth": 0}, "max_depth"),
        ({"masks": "masks/"}, "masks must be a list"),
        ({"masks": ["a.png"]}, "images and masks must be as many"),
        ({"depth_intrinsics": [1, 2]}, "depth_intrinsics must be"),
        ({"depth_scale": None}, "depth_scale is needed"),
        ({"stored": None, "max_depth": 3}, "no effect"),
        ({"pairs": [(0, 3)]}, "3 frames has pairs"),
    ],
)
def test_bad_options(tmp_path, options, message):
    with pytest.raises((TypeError, ValueError, IndexError, DataError), match=message):
        frames(tmp_path, **options)
