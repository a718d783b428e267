"""Each exporter through its consumer's own label function and loss. `pytest -s` shows the figures.

The `consumers` extra has the projects that are on PyPI. For the others, PAIRDATA_TEST_CONSUMERS names a folder with
checkouts called glue-factory, LoFTR and RAFT. No weights are downloaded.
"""

import argparse
import importlib
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import WARP, Pairs, grid, real_pair, warped_scene
from scene import frames
from torch.nn.functional import grid_sample

import pairdata
from pairdata import PairLoader, PosedFrames, TransformedPairs, collate, recipes
from pairdata.training.export import unpad_raft

POSED = "aflow visible real1 real2 K1 K2 T_1to2 depth1 depth2 name"
HEIGHT, WIDTH = SIZE = 160, 224
JITTERS = {"crop": "", "mirror": "RandomFlip(1)", "skew": "RandomHomography(0.4, 20), RandomAffine()"}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def checkout(monkeypatch):
    """Puts folders of a checkout on the path. Their modules have names like `utils`, so they are forgotten after."""
    if not os.environ.get("PAIRDATA_TEST_CONSUMERS"):
        pytest.skip("PAIRDATA_TEST_CONSUMERS is not set")
    root, before = Path(os.environ["PAIRDATA_TEST_CONSUMERS"]).resolve(), set(sys.modules)

    def add(*folders):
        for folder in folders:
            if not (root / folder).is_dir():
                pytest.skip(f"needs {root / folder}")
            monkeypatch.syspath_prepend(root / folder)

    yield add
    for name in set(sys.modules) - before:
        if str(root) in repr(vars(sys.modules[name]).get("__spec__")):
            del sys.modules[name]


@pytest.fixture(params=["wall", "TUM", "TartanAir depth"])
def pairs(request, tmp_path):
    if request.param == "wall":
        return PosedFrames(*frames(tmp_path), depth_scale=1)
    return real_pair(request.getfixturevalue("data"), request.param)


def two_draws(loader):
    return collate([loader[epoch, 0] for epoch in range(2)])


def jittered(pairs, jitter):
    pairs = TransformedPairs(pairs, JITTERS[jitter], first=JITTERS[jitter].replace("Flip(1)", "Flip(0.5, 0.5)"))
    return two_draws(PairLoader(pairs, SIZE, what=POSED, seed=0))


def assert_close_to_truth(xy2, truth, where, limit=0.05):
    worst = (xy2 - truth).norm(dim=-1)[where].max().item()
    print(f"{int(where.sum())} labels, at most {worst:.4f} px off")
    assert where.sum() > 50
    assert worst < limit


def assert_trains(model, loss):
    loss.backward()
    gradients = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])
    assert loss.isfinite()
    assert gradients.isfinite().all()
    assert gradients.any()


@pytest.fixture
def glue(checkout):
    pytest.importorskip("kornia")
    checkout("glue-factory")
    wrappers = importlib.import_module("gluefactory.geometry.wrappers")
    camera, pose = wrappers.Camera.from_calibration_matrix, wrappers.Pose.from_4x4mat
    return SimpleNamespace(
        export=lambda batch: pairdata.to_gluefactory(batch, camera=camera, pose=pose),
        model=lambda name, **options: importlib.import_module("gluefactory.models").get_model(name)(options),
    )


def check_glue_factory(glue, batch, matcher):
    """Keypoints that are true matches are labelled so, and a training step from SIFT to LightGlue's loss runs."""
    data, height, width = glue.export(batch), *batch["img1"].shape[2:]
    xy1, xy2 = (
        torch.stack([torch.tensor(axis).float() for axis in grid((width, height))], -1)[4::8, 4::8].flatten(0, 1),
        batch["aflow"][..., 4::8, 4::8].flatten(2).mT,
    )
    visible = batch["visible"][:, 4::8, 4::8].flatten(1)
    points = {"keypoints0": xy1.repeat(2, 1, 1) + 0.5, "keypoints1": torch.where(visible[..., None], xy2 + 0.5, -99)}
    labels = glue.model(matcher)(data | points)
    # Its bilinear reading of depth takes in a trace of the next pixel, which counts where that is sky.
    assert_close_to_truth(labels["proj_0to1"] - 0.5, xy2, visible, limit=0.1)
    is_found = labels["matches0"] == torch.arange(len(xy1))
    assert (is_found | (labels["matches0"] == -2))[visible].all()
    # It ignores a match that has no depth in image 2, or lies in that image's last pixel.
    judged = visible & labels["depth_keypoints1"].isfinite() if "depth_keypoints1" in labels else visible
    print(f"found {is_found[visible].float().mean():.1%}; with depth in both {is_found[judged].float().mean():.1%}")
    assert judged.sum() > 0.8 * visible.sum()
    assert is_found[judged].float().mean() > 0.98

    data = glue.export({key: value[:1] for key, value in batch.items()})  # Its SIFT cannot batch unequal counts.
    pipeline = glue.model(
        "two_view_pipeline",
        extractor={"name": "extractors.sift", "backend": "opencv", "max_num_keypoints": 256, "trainable": False},
        matcher={"name": "matchers.lightglue", "input_dim": 128, "n_layers": 2},
        ground_truth={"name": matcher},
    ).train()
    assert_trains(pipeline, pipeline.loss(pipeline(data), data)[0]["total"].mean())


@pytest.mark.parametrize("jitter", ["crop", "mirror", "recipe"])
def test_glue_factory_with_depth(glue, pairs, jitter):
    batch = two_draws(recipes.lightglue(pairs, what=POSED, seed=0)) if jitter == "recipe" else jittered(pairs, jitter)
    check_glue_factory(glue, batch, "matchers.depth_matcher")


def test_glue_factory_with_homographies(glue):
    check_glue_factory(glue, two_draws(recipes.lightglue(seed=0)), "matchers.homography_matcher")


@pytest.mark.parametrize("jitter", JITTERS)
def test_loftr(checkout, monkeypatch, pairs, jitter):
    geometry = pytest.importorskip("kornia.geometry")
    pytest.importorskip("yacs")
    checkout("LoFTR")
    monkeypatch.setitem(sys.modules, "kornia.utils.grid", geometry)  # Where kornia once kept `create_meshgrid`.
    from src.config.default import get_cfg_defaults
    from src.loftr import LoFTR
    from src.loftr.utils.cvpr_ds_config import lower_config
    from src.loftr.utils.supervision import compute_supervision_coarse, compute_supervision_fine
    from src.losses.loftr_loss import LoFTRLoss

    config, batch = get_cfg_defaults(), jittered(pairs, jitter)
    config.LOFTR.MATCH_COARSE.TRAIN_PAD_NUM_GT_MIN = 20  # The default is for larger images.
    config.LOFTR.COARSE.LAYER_NAMES = ["self", "cross"]
    data = pairdata.to_loftr(batch)
    compute_supervision_coarse(data, config)
    truth, visible = batch["aflow"][..., ::8, ::8].flatten(2).mT, batch["visible"][:, ::8, ::8].flatten(1)
    assert_close_to_truth(data["spv_w_pt0_i"], truth, visible)
    pair, cell1, cell2 = data["spv_b_ids"], data["spv_i_ids"], data["spv_j_ids"]
    anchors = torch.stack([cell2 % (WIDTH // 8), cell2 // (WIDTH // 8)], -1) * 8
    assert len(pair) > visible.sum() / 3
    assert (anchors - truth[pair, cell1])[visible[pair, cell1]].abs().max() < 4.05

    model = LoFTR(lower_config(config)["loftr"]).train()
    model(data)
    compute_supervision_fine(data, config)
    LoFTRLoss(lower_config(config)).train()(data)
    assert_trains(model, data["loss"])


@pytest.mark.parametrize("jitter", JITTERS)
def test_roma(monkeypatch, pairs, jitter):
    monkeypatch.setitem(sys.modules, "wandb", SimpleNamespace(log=lambda *_, **__: None))  # Its loss reports there.
    losses = pytest.importorskip("romatch.losses.robust_loss")
    batch = jittered(pairs, jitter)
    data = pairdata.to_roma(batch)
    warp, prob = losses.get_gt_warp(*(data[key] for key in ("im_A_depth", "im_B_depth", "T_1to2", "K1", "K2")))
    half = torch.tensor([WIDTH, HEIGHT]) / 2
    assert_close_to_truth((warp + 1) * half - 0.5, batch["aflow"].permute(0, 2, 3, 1), (prob > 0) & batch["visible"])
    # It rejects a match that has no depth in image 2.
    has_depth = grid_sample(data["im_B_depth"][:, None], data["warp"], mode="nearest", align_corners=False)[:, 0] > 0
    agreement = (prob == data["prob"] * has_depth).float().mean()
    print(f"prob agrees on {agreement:.1%}")
    assert agreement > 0.97

    def loss(shift):
        flow = (data["warp"] + shift / half).permute(0, 3, 1, 2)
        criterion = losses.RobustLosses(ce_weight=0, local_largest_scale=0, alpha=0.5, c=1e-4)
        return criterion({1: {"flow": flow, "certainty": data["prob"][:, None]}}, data)

    assert all(loss(torch.zeros(2)) < loss(shift) for shift in 0.1 * torch.cat([torch.eye(2), -torch.eye(2)]))


@pytest.fixture(params=["waves", "KITTI flow", "Sintel clean"])
def whole(request):
    """One uncropped pair whose size is no multiple of 8."""
    if request.param == "waves":
        pairs = Pairs((*warped_scene(size=(165, 131))[:2], {"homography": WARP}))
    else:
        pairs = real_pair(request.getfixturevalue("data"), request.param)
    return collate([PairLoader(pairs, what="flow mask", norm=None)[0]])


def assert_loss_counts_only_labels(batch, flow, valid, loss):
    """A prediction that is 1 px off on every label, and far off elsewhere, costs the labels' share of the pixels."""
    expected = batch["mask"].sum().item() / valid.numel()
    assert loss(flow + torch.where(valid[:, None] > 0, 1, 1000)).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("mode", ["sintel", "kitti"])
def test_raft(checkout, monkeypatch, whole, mode):
    pytest.importorskip("matplotlib")
    checkout("RAFT", "RAFT/core")
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", SimpleNamespace(SummaryWriter=None))
    train, padder = importlib.import_module("train"), importlib.import_module("utils.utils").InputPadder
    padder = padder(whole["img1"].shape, mode)
    img1, img2, flow, valid = pairdata.to_raft(whole, pad=mode)
    assert img1.shape != whole["img1"].shape
    np.testing.assert_array_equal([img1, img2], padder.pad(whole["img1"].float(), whole["img2"].float()))
    assert_loss_counts_only_labels(whole, flow, valid, lambda guess: train.sequence_loss([guess], flow, valid)[0])

    model = train.RAFT(argparse.Namespace(small=True, mixed_precision=False))
    with torch.set_grad_enabled(img1.shape[-1] < 200):  # Gradients of large images take gigabytes.
        predictions = model(img1, img2, iters=1)
    assert torch.equal(unpad_raft(predictions[-1], whole, mode), padder.unpad(predictions[-1]))
    if predictions[-1].requires_grad:
        assert_trains(model, train.sequence_loss(predictions, flow, valid)[0])


def test_ptlflow(whole):
    raft = pytest.importorskip("ptlflow.models.raft.raft")
    padder = pytest.importorskip("ptlflow.utils.utils").InputPadder(whole["img1"].shape, 8)
    img1, _, flow, valid = pairdata.to_raft(whole, pad=True)
    assert torch.equal(img1, padder.fill(whole["img1"].float()))
    assert torch.equal(unpad_raft(flow, whole, True), padder.unfill(flow))
    criterion, labels = raft.SequenceLoss(0.8, 400), {"flows": flow[:, None], "valids": valid[:, None, None]}
    assert_loss_counts_only_labels(whole, flow, valid, lambda guess: criterion({"flow_preds": [guess]}, labels))
