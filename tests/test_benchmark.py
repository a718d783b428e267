"""The benchmark's baselines do the job that they are timed on, and its command line works."""

import importlib
import re
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from helpers import waves
from PIL import Image

pytest.importorskip("torchvision")
TOOLS = Path(__file__).parents[1] / "tools"


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    yield importlib.import_module
    for path in TOOLS.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.fixture
def run(tool, monkeypatch, capsys):
    monkeypatch.setattr(cv2, "setNumThreads", lambda count: None)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)

    def main(*arguments):
        monkeypatch.setattr(sys, "argv", ["benchmark.py", *map(str, arguments)])
        tool("benchmark").main()
        return capsys.readouterr()

    return main


@pytest.fixture
def shifted(tmp_path):
    """Two frames, of which the second shows everything 7 px further left, and that truth in each format."""
    wide = waves((327, 240), 24, seed=0)[..., [0, 0, 0]]  # Grey, which a change of hue leaves alone.
    Image.fromarray(wide[:, :320]).save(tmp_path / "1.png")
    Image.fromarray(wide[:, 7:]).save(tmp_path / "2.png")
    flow = np.full((240, 320, 2), (-7, 0), "<f4")
    (tmp_path / "dense.flo").write_bytes(b"PIEH" + np.array([320, 240], "<i4").tobytes() + flow.tobytes())
    cv2.imwrite(str(tmp_path / "invalid.png"), np.zeros((240, 320), np.uint8))
    cv2.imwrite(str(tmp_path / "sparse.png"), np.full((240, 320, 3), (1, 32768, 32768 - 7 * 64), np.uint16))
    cv2.imwrite(str(tmp_path / "disparity.png"), np.full((240, 320), 7 * 256, np.uint16))
    cv2.imwrite(str(tmp_path / "depth.png"), np.full((240, 320), 2 * 5000, np.uint16))
    points = np.random.default_rng(0).uniform(10, 230, (2000, 2))
    np.save(tmp_path / "matches.npy", np.c_[points, points - (7, 0)])
    return lambda *names: [str(tmp_path / name) for name in ("1.png", "2.png", *names)]


def agreement(sample, offset=(0, 0)):
    """The correlation of the two images at the points that the labels pair, with those of image 2 moved by `offset`."""
    height, width = sample["img1"].shape[1:]
    if "corres" in sample:
        first, second = sample["corres"].numpy().astype(np.float32).transpose(1, 0, 2)
    else:
        pixels = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
        landed = sample.get("aflow", sample.get("flow")).permute(1, 2, 0).numpy() + pixels * ("flow" in sample)
        known = sample.get("mask", sample.get("visible")).numpy()
        first, second = pixels[known][::11], landed[known][::11]
    inside = ((second > 4) & (second < (width - 5, height - 5))).all(1)
    values = [
        cv2.remap(sample[key].mean(0).numpy(), points[None, inside], None, cv2.INTER_LINEAR)[0]
        for key, points in (("img1", first), ("img2", second + np.float32(offset)))
    ]
    return np.corrcoef(values)[0, 1]


def assert_aligned(samples):
    exact, *beside = (
        np.median([agreement(sample, offset) for sample in samples])
        for offset in ((0, 0), (1, 0), (-1, 0), (0, 1), (0, -1))
    )
    assert exact > max(0.8, *beside)  # Erased and occluded pixels keep it below 1.


@pytest.mark.parametrize(
    ("module", "name", "truth"),
    [
        ("baselines", "one_homography", ()),
        ("baselines", "two_homographies", ()),
        ("baselines_flow", "made_up_motion", ()),
        ("baselines_flow", "dense_flow", ("dense.flo", "invalid.png")),
        ("baselines_flow", "sparse_flow", ("sparse.png",)),
        ("baselines_flow", "sparse_disparity", ("disparity.png",)),
        ("baselines_flow", "sparse_matches", ("matches.npy",)),
    ],
)
def test_a_baselines_labels_fit_its_pixels(tool, shifted, module, name, truth):
    torch.manual_seed(0)
    samples = [getattr(tool(module), name)(shifted(*truth), (160, 200), np.random.default_rng(k)) for k in range(7)]
    assert {sample[key].shape for sample in samples for key in ("img1", "img2")} == {(3, 160, 200)}
    assert_aligned(samples)


def test_the_posed_baseline_projects_a_wall(tool, shifted):
    posed, motion = tool("baselines_posed"), np.eye(4)
    camera = posed.Camera(np.array([[200, 0, 159.5], [0, 200, 119.5], [0, 0, 1]]), posed.read_tum_depth)
    motion[0, 3] = -0.07  # 200 px * 0.07 m / 2 m is 7 px, and 3.5 px at half the size.
    sample = posed.posed_dense(shifted("depth.png", "depth.png"), (120, 160), camera, motion)
    assert_aligned([sample])
    np.testing.assert_allclose(sample["K1"], [[100, 0, 79.5], [0, 100, 59.5], [0, 0, 1]])
    np.testing.assert_allclose(sample["aflow21"][:, 30, 40], (43.5, 30), atol=1e-3)
    assert sample["visible"][60, :6].tolist() == [False] * 4 + [True] * 2


def test_the_table_times_what_is_there_and_names_what_is_not(run, tmp_path):
    (folder := tmp_path / "photos/web/sacre_coeur").mkdir(parents=True)
    Image.fromarray(waves((320, 240), 24, seed=0)).save(folder / "0.jpg")
    out, err = run("--data", tmp_path, "--only", "r2d2", "sintel", "--rounds", 1)
    _, _, row = (line[2:-2].split(" | ") for line in out.splitlines() if line.startswith("|"))
    name, size, *times, megabytes, ratios = row
    files, packed, cached, baseline, _ = map(float, times)
    assert (name, size) == ("`r2d2`, homography", "192 x 192")
    expected = [baseline / files, baseline / packed, baseline / cached]
    assert [float(ratio) for ratio in ratios.split(" / ")] == pytest.approx(expected, rel=0.2)
    assert float(megabytes.split(" / ")[2]) == pytest.approx(0.3, abs=0.1)  # The cache holds the decoded pixels.
    assert "Skipped `raft`, dense flow (Sintel)" in err


def test_a_folder_alone_is_timed_with_the_reference_recipe(run, tmp_path):
    Image.fromarray(waves((320, 240), 24, seed=0)).save(tmp_path / "0.jpg")
    out, _ = run(tmp_path, "--parts", "speed", "--rounds", 1)
    unit, files = (re.search(rf"{name} +([\d.]+) ms +([\d.]+)", out) for name in ("the unit", "from files"))
    assert float(files[2]) == pytest.approx(float(files[1]) / float(unit[1]), rel=0.2)


@pytest.mark.parametrize("arguments", ["", "--parts speed", "--parts table", "--data . --only none", "x --rounds 0"])
def test_arguments_that_cannot_work_are_refused(run, arguments):
    with pytest.raises(SystemExit, match="2"):
        run(*arguments.split())


def test_the_gpu_check_runs_on_the_cpu(tool, photos, monkeypatch, capsys):
    options = "--device cpu --workers 1 --batch-size 1 --seconds 0.01 --no-tests"
    monkeypatch.setattr("sys.argv", ["check_gpu", str(photos), *options.split()])
    assert tool("check_gpu").main() == 0
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| `")]
    assert [row[0] for row in rows] == ["`r2d2`", "`raft`", "`lightglue`"]
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row[1:])
