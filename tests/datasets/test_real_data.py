"""The adapters on real samples of public datasets."""

import shutil
import warnings

import cv2
import numpy as np
import pytest
import torchvision
from helpers import MEASURED, REAL, Pairs, grey_agreement, real_pair
from scipy.spatial import cKDTree

from pairdata import (
    Colmap,
    DataError,
    FromTorchvision,
    KittiFlow,
    PairLoader,
    SceneFlow,
    Sintel,
    TartanAir,
    TransformedPairs,
)


@pytest.mark.parametrize("sample", REAL)
def test_images_agree_as_well_as_their_source_records(data, sample):
    jitter = {"scale": "RandomScale(0.8, 1.2, can_upscale=True)", "distort": "RandomTilting(0.2)"}
    pair = real_pair(data, sample)
    assert grey_agreement(PairLoader(pair, **jitter, **MEASURED)[0])[0] > REAL[sample][2] - 0.025
    assert PairLoader(pair, 192, **jitter, **MEASURED, on_empty="raise")[0]["visible"].any()


def test_tartanair_depth_and_pose_agree_with_its_flow_files(data):
    for i in (0, 1):
        flows = [
            TartanAir(data / "depth_pose/tartanair_v2", truth).get_pair(i, "flow")[2]["flow"]
            for truth in ("depth", "flow")
        ]
        assert np.nanmedian(np.linalg.norm(flows[0] - flows[1], axis=-1)) < 0.02


def test_no_sintel_flow_lies_between_two_motions(data):
    stored = np.fromfile(data / "flow/sintel/training/flow/market_5/frame_0002.flo", "<f4", offset=12).reshape(
        436, 1024, 2
    )
    flow = (
        TransformedPairs(Sintel(data / "flow/sintel"), both="Scale((1536, 654))").get_pair(0, "flow")[2]["flow"] / 1.5
    )
    row, column = (((np.arange(3 * side // 2) + 0.5) / 1.5 - 0.5).astype(int).clip(0, side - 2) for side in (436, 1024))
    around = np.array([stored[row + dy][:, column + dx] for dy in (0, 1) for dx in (0, 1)])
    jump = np.ptp(around, axis=0).max(axis=-1)
    edge = (jump > 3) & np.isfinite(flow[..., 0])
    off = np.linalg.norm(around - flow, axis=-1).min(axis=0)
    assert edge.sum() > 10_000
    assert (off[edge] < 0.25 * jump[edge]).all()
    assert np.percentile(off[edge], 99) < 0.2


def test_kitti_windows_spread_over_the_labelled_width(data, tmp_path):
    """Labels are thinned to a tenth on the left, which must not drive the windows to the right."""
    shutil.copytree(data / "flow/kitti2015", tmp_path / "k", copy_function=shutil.copyfile)
    path = str(tmp_path / "k/training/flow_occ/000010_10.png")
    stored = cv2.imread(path, cv2.IMREAD_UNCHANGED)
    stored[:, :621, 0] *= np.random.default_rng(0).random((375, 621)) < 0.1
    cv2.imwrite(path, stored)
    for root in (data / "flow/kitti2015", tmp_path / "k"):
        _, img2, meta = KittiFlow(root).get_pair(0, "flow")
        ruler = np.tile(np.arange(1242) / 1242, (375, 1))
        loader = PairLoader(Pairs((ruler, img2, meta)), 192, norm=None, what="", seed=0)
        centres = [loader[epoch, 0]["img1"].float().mean() / 255 for epoch in range(100)]
        # The third quarter has the densest labels, and also a moving car, which lowers the overlap there.
        quarters = np.histogram(centres, 4, (0, 1))[0]
        assert min(quarters) >= 5
        assert 35 <= quarters[:2].sum() <= 75


def test_sparse_colmap_matches_are_the_models_observations(data):
    root = data / "depth_pose/colmap_text_maupertuis"
    lines = [line.split() for line in (root / "sparse/images.txt").read_text().splitlines() if line[:1] != "#"]
    seen = {
        head[-1]: np.array(points, float).reshape(-1, 3) for head, points in zip(lines[::2], lines[1::2], strict=True)
    }
    sample = PairLoader(Colmap(root), what="corres name source")[0]
    assert (sample["name"], sample["source"]) == ("images/00.jpg -> images/01.jpg", "Colmap")
    assert len(sample["corres"]) == pytest.approx(741, abs=3)
    observed = seen["01.jpg"][seen["01.jpg"][:, 2] >= 0, :2] - 0.5
    offsets = observed[cKDTree(observed).query(sample["corres"][:, 1])[1]] - sample["corres"][:, 1]
    assert np.abs(np.median(offsets, axis=0)).max() < 0.1


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin"])
def test_a_truncated_colmap_model_is_named(data, tmp_path, name):
    shutil.copytree(
        data / "depth_pose/colmap_dense_toycars/dense/sparse", tmp_path / "sparse", copy_function=shutil.copyfile
    )
    (tmp_path / "sparse" / name).write_bytes((tmp_path / "sparse" / name).read_bytes()[:-5])
    with pytest.raises(DataError, match=f"{name}: the file is truncated"):
        Colmap(tmp_path)


def test_torchvision_datasets_give_the_same_flow(data, tmp_path):
    (tmp_path / "Sintel").symlink_to(data / "flow/sintel")
    theirs = FromTorchvision(torchvision.datasets.Sintel(tmp_path))
    ours, sample = PairLoader(Sintel(tmp_path / "Sintel"))[0], PairLoader(theirs, what="aflow source")[0]
    np.testing.assert_allclose(sample["aflow"][:, ours["mask"]], ours["aflow"][:, ours["mask"]], atol=1e-3)
    assert sample["source"] == "Sintel"


@pytest.mark.parametrize("sample", REAL)
def test_a_real_sample_gives_no_warning_and_has_a_summary(data, sample):
    with warnings.catch_warnings(action="error"):
        pairs = REAL[sample][0](data)
        summary = pairs.summary()
    assert sum(summary.ground_truth.values()) == summary.pairs == len(pairs)


def test_scene_flow_aligns_its_images_in_both_directions(data):
    pairs = SceneFlow(data / "stereo/sceneflow", "test")
    sample = PairLoader(pairs, norm=None, what="aflow visible aflow21 visible21")[0]
    backward = {"img1": sample["img2"], "img2": sample["img1"], "aflow": sample["aflow21"]}
    assert grey_agreement(sample)[1] < 4.2  # Its source records 3.92, and 25.57 with no warp.
    exact, *shifted = (
        grey_agreement({**backward, "aflow": backward["aflow"] + [[[dx]], [[0]]], "visible": sample["visible21"]})[1]
        for dx in (0, -0.5, 0.5)
    )
    assert exact < min(shifted)
