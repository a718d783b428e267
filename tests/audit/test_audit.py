import json

import numpy as np
import pytest
from helpers import REAL, TUM, WARP, Pairs, real_pair, save, warped_scene
from PIL import Image
from scene import frames

import pairdata
from pairdata import DemoImages, PairLoader, SyntheticPairDataset, auto_pairs, check

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


def positions(flow):
    return np.indices(flow.shape[:2])[::-1].transpose(1, 2, 0)


# Each takes two images and their flow, and returns a faulty pair.
MISTAKES = [
    ("flow negated", lambda a, b, flow: (a, b, {"flow": -flow})),
    ("x and y swapped", lambda a, b, flow: (a, b, {"flow": flow[..., ::-1]})),
    ("absolute flow given as relative", lambda a, b, flow: (a, b, {"flow": flow + positions(flow)})),
    ("relative flow given as absolute", lambda a, b, flow: (a, b, {"aflow": flow})),
    ("constant offset", lambda a, b, flow: (a, b, {"flow": flow + 0.5})),
    ("constant offset", lambda a, b, flow: (a, b, {"flow": flow + np.array([-0.5, 0])})),
    ("constant offset", lambda a, b, flow: (a, b, {"flow": flow + np.array([17, -9])})),
    ("flow at another scale", lambda a, b, flow: (a, b, {"flow": flow / 2})),
    ("flow at another scale", lambda a, b, flow: (a, b, {"flow": flow * 1.5})),
    ("EXIF rotation", lambda a, b, flow: (a, b.transpose(Image.Transpose.ROTATE_90), {"flow": flow})),
    ("EXIF rotation", lambda a, b, flow: (a.rotate(180), b.rotate(180), {"flow": flow})),
]


def causes(dataset, **options):
    return [finding.cause for finding in check(dataset, progress=False, **options).pairs]


@pytest.mark.parametrize("sample", ["generated", "RubberWhale", "Sintel clean", "KITTI flow", "graf 1-2"])
def test_each_planted_mistake_is_named(request, sample):
    if sample == "generated":
        pairs = SyntheticPairDataset(DemoImages(1), "Scale(256)", "Tilt(0.95, 0.03, 9, -0.04, 0.97, 12, 5e-5, 0)")
    else:
        pairs = real_pair(request.getfixturevalue("data"), sample)
    img1, img2, meta = pairs.get_pair(0, "flow")
    planted = [plant(img1, img2, meta["flow"]) for _, plant in MISTAKES]
    assert causes(Pairs((img1, img2, meta), *planted)) == [None, *(cause for cause, _ in MISTAKES)]


@pytest.mark.parametrize("sample", ["graf 1-6", "leuven 1-6"])
def test_an_inverted_homography(data, sample):
    img1, img2, meta = real_pair(data, sample).get_pair(0, "homography")
    assert causes(Pairs((img1, img2, {"homography": np.linalg.inv(meta["homography"])}))) == ["homography inverted"]


def test_an_inverted_pose(data):
    pairs = pairdata.PosedFrames.from_tum(data / TUM[0], TUM[1], pose="world_to_camera", overlap=(0, 1))
    assert causes(pairs.subset([0])) == ["pose inverted"]


def test_a_shared_offset_shows_across_noisy_pairs(data):
    graf = pairdata.HPatches(data / "homography/oxford_affine/graf")
    pairs = [(a, b, {"aflow": meta["aflow"] - 0.5}) for a, b, meta in (graf.get_pair(i, "aflow") for i in range(5))]
    assert causes(Pairs(*pairs)) == ["constant offset"] * 5


@pytest.mark.parametrize("sample", sorted(REAL.keys() - {"graf 1-6", "leuven 1-6", "Venus"}))
def test_no_intact_sample_is_flagged(data, sample):
    report = check(REAL[sample][0](data), 20, progress=False)
    assert report.ok, report
    assert all(finding.alignment > 0.15 for finding in report.pairs), report


def test_generated_pairs_and_posed_frames_pass(tmp_path):
    assert check(PairLoader(auto_pairs(DemoImages(3)), 64), workers=0)
    assert check(pairdata.PosedFrames(*frames(tmp_path), depth_scale=1), workers=0)


def test_faults_that_need_no_alignment(tmp_path):
    img1, img2, aflow = warped_scene()
    scenes = [DemoImages(2).get_image(i) for i in (0, 1)]
    pairs = Pairs(
        (img1, img2, {"aflow": aflow[::2, ::2]}),
        (img1, img2, {"aflow": aflow, "mask": np.zeros((300, 400))}),
        (img1, img2, {"aflow": aflow + 5000}),
        (*scenes, {"homography": np.eye(3)}),
        (img1 * 0, img2 * 0, {"homography": WARP}),
    )
    report = check(pairs, workers=0)
    assert [finding.cause for finding in report.pairs] == [
        "size mismatch",
        "empty mask",
        "no overlap",
        "misaligned",
        None,
    ]
    assert "another scale" in report.pairs[0].detail
    assert "1 pair with too little texture" in str(report)
    assert report.pairs[4].scale == pytest.approx(1.22, abs=0.05)
    assert json.loads(report.to_json())["ok"] is False

    save(tmp_path / "a.png", img1)
    save(tmp_path / "\x1b[2Jb.png", "not a picture")
    report = check(pairdata.ImgFolder(tmp_path))
    assert [finding.cause for finding in report.pairs] == ["unreadable", None]
    assert "\x1b" not in str(report)
