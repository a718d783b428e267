"""The command, the pictures, and the benchmarks' lists of pairs."""

import json

import numpy as np
import pytest
import torch
from helpers import Pairs, save, waves

import pairdata as p
from pairdata.cli import main

SPEC = "SyntheticPairDataset(DemoImages(3), 'Scale(96)', 'RandomRotation(5)')"


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "still_model.py", "def flow(a, b):\n    return 0 * a[:2]\n")
    arguments = ["eval", SPEC, "--model", "still_model.flow", "--protocol", "flow", "--set", "pad=16"]
    assert main([*arguments, "--json", "a.json", "--out", "a.html"]) == 0
    stored = json.loads((tmp_path / "a.json").read_text())
    assert stored["scores"] == dict(p.evaluate(p.from_spec(SPEC), lambda a, b: 0 * a[:2], "flow"))
    assert "pad=16" in capsys.readouterr().out
    assert "predicted flow" in (tmp_path / "a.html").read_text()
    assert main(["eval", SPEC, "--model", "sift", "--json", "--out", "a.png"]) == 0
    assert json.loads(capsys.readouterr().out)["scores"]["mma@3"] > 0.9
    for bad, message in ((["--model", "still_model.other"], "no function 'other'"), (["--set", "pad"], "NAME=VALUE")):
        assert main([*arguments, *bad]) == 2
        assert message in capsys.readouterr().err


def test_show_draws_a_prediction():
    batch = p.collate([p.PairLoader(p.auto_pairs(p.DemoImages(1)), 96, what="aflow flow", seed=0)[0]] * 2)
    xy1, xy2, _ = p.sample_matches(batch, 30)

    def count(colour, **options):
        return (np.asarray(p.show(batch, **options)) == colour).all(-1).sum()

    green, red = (70, 220, 110), (255, 70, 70)
    assert (
        count(green, prediction=(xy1, xy2))
        > 100
        > count(green, prediction=(xy1, xy2 + 9)) + count(red, prediction=(xy1, xy2))
    )
    assert count(red, prediction=(xy1, xy2 + 9)) > 100
    assert count(green, prediction=list(zip(xy1, xy2, strict=True))) == count(green, prediction=(xy1, xy2))
    brightest = 252, 255, 164
    assert count(brightest, prediction=batch["flow"] + 9) == 2 * 96 * 96 + count(brightest, prediction=batch["flow"])
    with pytest.raises(ValueError, match="must have shape"):
        p.show(batch, prediction=torch.zeros(2, 96, 96, 2))


def names(pairs):
    return [pairs.identify_pair(i, 0).name for i in range(len(pairs))]


def test_megadepth_1500s_index(data, tmp_path):
    path = data / "posed/megadepth_1500_index/0015_0.1_0.3.npz"
    index = p.extend.read_index(str(path), ["image_paths", "pair_infos"])
    listed = [[index["image_paths"][k] for k in entry[0]] for entry in index["pair_infos"]]
    for name in {name for pair in listed for name in pair}:
        save(tmp_path / name, "")
    assert names(p.MegaDepth(tmp_path, path)) == [" -> ".join(pair) for pair in listed]
    assert len(listed) == 300


def test_scannet_1500s_index(data, tmp_path):
    listed = []
    for scene, scan, *frames in np.load(data / "posed/scannet_1500_index/test.npz")["name"].tolist():
        top = tmp_path / f"scene{scene:04d}_{scan:02d}"
        listed.append(" -> ".join(f"{top.name}/color/{frame}.jpg" for frame in frames))
        for frame in frames:
            save(top / f"color/{frame}.jpg", ""), save(top / f"pose/{frame}.txt", "1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1")
            save(top / f"depth/{frame}.png", "")
        for camera in ("color", "depth"):
            save(top / f"intrinsic/intrinsic_{camera}.txt", "500 0 320 0 0 500 240 0 0 0 1 0 0 0 0 1")
    assert names(p.ScanNet(tmp_path, data / "posed/scannet_1500_index")) == listed
    assert len(listed) == 1500


def test_a_model_is_not_taken_from_another_file_of_its_name(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for folder in "ab":
        save(tmp_path / folder / "twice_named.py", "def flow(a, b):\n    return 0 * a[:2]\n")
    assert main(["eval", SPEC, "--import", "a/twice_named.py", "--model", "b/twice_named.flow"]) == 2
    assert "is loaded already" in capsys.readouterr().err


def test_the_pages_command_has_the_loaders_own_seed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["eval", f"PairLoader({SPEC}, seed=5)", "--model", "dis", "-n", "1", "--out", "a.html"]) == 0
    assert "--seed 5" in (tmp_path / "a.html").read_text()


def still(first, second):
    return 0 * first[:2]


def test_pairs_made_of_a_benchmarks_images_are_not_called_its_own(tmp_path):
    for k in (1, 2):
        save(tmp_path / f"v_a/{k}.png", waves((64, 48)))
    save(tmp_path / "v_a/H_1_2", "1 0 0\n0 1 0\n0 0 1")
    own = p.HPatches(tmp_path)
    assert p.evaluate(p.SyntheticPairDataset(own), still).protocol.name == "matches"
    for pairs, is_own in (
        (own + own, True),
        (p.SyntheticPairDataset(own), False),
        (own + p.TransformedPairs(own), False),
    ):
        assert ("own images" not in str(p.evaluate(pairs, still, "hpatches-mma"))) == is_own


def test_other_jitter_of_sparse_truth_is_not_compared():
    matches = np.random.default_rng(0).uniform(20, 70, (30, 1, 2)).repeat(2, 1)
    pairs = p.TransformedPairs(Pairs((waves((96, 96)), waves((96, 96)), {"corres": matches})), "RandomRotation(40)")
    with pytest.raises(ValueError, match="same pairs"):
        p.compare(*(p.evaluate(pairs, still, "flow", seed=seed) for seed in (0, 1)))


def test_another_task_drops_the_settings_that_it_does_not_show():
    assert p.evaluate(p.from_spec(SPEC), still, "sintel", task="matches").protocol.valid == "known"
    with pytest.raises(TypeError, match="for the task 'matches'"):
        p.evaluate(p.from_spec(SPEC), "sift", "flow", samples=100)


def test_a_mistyped_name_gets_the_right_suggestions():
    pairs = p.SyntheticPairDataset(p.DemoImages(1), "Scale(96)")
    with pytest.raises(ValueError, match="'hpatches-mma', 'hpatches-homography'"):
        p.evaluate(pairs, "sift", "hpatches")
    result = p.evaluate(pairs, "dis", "flow")
    assert result.get("EPE") is None
    with pytest.raises(KeyError, match="Did you mean 'epe'"):
        result["EPE"]
