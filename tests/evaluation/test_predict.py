"""Folders of predictions: what they hold, how they are scored, and how a run goes on."""

import json

import numpy as np
import pytest
import torch
from benchmarks import colours_as_flow, noise_images
from filelock import FileLock
from helpers import save
from processes import run, run_on_two_ranks
from scene import frames

import pairdata
from pairdata import DataError, DemoImages, PairList, SyntheticPairDataset, evaluate, predict, read_flow, write_flow
from pairdata.cli import main

COUNT = 4


@pytest.fixture
def pairs(tmp_path):
    """Pairs of 13 x 10 pixels, whose true flow is (-3, 0)."""
    noise_images(tmp_path, [f"{k}.png" for k in range(COUNT + 1)])
    write_flow(tmp_path / "true.flo", np.full((10, 13, 2), (-3, 0)))
    rows = "".join(f"{k}.png,{k + 1}.png,true.flo\n" for k in range(COUNT))
    return PairList(save(tmp_path / "pairs.csv", f"img1,img2,flow\n{rows}"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def jittered():
    return SyntheticPairDataset(DemoImages(2), "Scale(100)", "RandomHomography(0.1)")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*.*")}


class Network:
    """A model that counts its calls, and fails once it has had `most_calls`."""

    def __init__(self, weight=1.0, most_calls=None):
        self.weight, self.most_calls, self.calls = weight, most_calls, 0

    def __call__(self, image1, image2):
        if self.calls == self.most_calls:
            raise RuntimeError("out of memory")
        self.calls += 1
        return self.weight * colours_as_flow(image1, image2)


def with_certainty(image1, image2):
    return 0.05 * colours_as_flow(image1, image2), image1[2] ** 4


def two_matches(image1, image2):
    return np.array([[5.5, 2.5], [9.5, 8.5]]), np.array([[1.5, 2.5], [3.5, 4.5]])


def test_a_flow_is_stored_without_its_padding(pairs, out):
    written = predict(pairs, colours_as_flow, out)
    assert written.files == [out / f"flow/00000{k}.flo" for k in range(COUNT)]
    red = np.asarray(pairs.get_pair(2)[0])[..., 0] / 255
    np.testing.assert_allclose(read_flow(written.files[2])[..., 0], -1 - 100 * red, atol=1e-4)


def test_a_disparity_is_stored_as_a_pfm_from_the_bottom_row_up(pairs, out):
    content = predict(pairs, colours_as_flow, out, "stereo").files[0].read_bytes()
    red = np.asarray(pairs.get_pair(0)[0])[..., 0] / 255
    stored = np.frombuffer(content.removeprefix(b"Pf\n13 10\n-1.0\n"), "<f4").reshape(10, 13)
    np.testing.assert_allclose(stored[::-1], 1 + 100 * red, atol=1e-4)


def test_matches_are_stored_in_the_original_pixels(pairs, out):
    written = predict(pairs, two_matches, out, resize="26x20")
    np.testing.assert_allclose(np.load(written.files[0]), [[2.5, 1, 0.5, 1], [4.5, 4, 1.5, 2]])


def test_a_resized_flow_is_stored_in_the_original_pixels(pairs, out):
    written = predict(pairs, lambda image1, image2: torch.full((2, 40, 32), 8.0), out, resize="26x40")
    np.testing.assert_allclose(read_flow(written.files[0]), np.full((10, 13, 2), (4, 2)), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "protocol", "changes"),
    [
        ("dis", None, {}),
        ("dis", "flow", {}),
        ("dis", "megadepth-dense", {"resize": "64x48"}),
        ("dis", "hpatches-homography", {"resize": "short 64", "same_size": True}),
        (with_certainty, "matches", {"same_size": True, "pad": 16, "samples": 50}),
        ("sift", None, {}),
        ("sift", "hpatches-homography", {"resize": "short 150", "pad": 32}),
    ],
)
def test_a_folder_scores_as_its_model_does(out, model, protocol, changes):
    from_files = evaluate(jittered(), predict(jittered(), model, out, protocol, **changes))
    from_model = evaluate(jittered(), model, protocol, **changes)
    assert dict(from_files) == pytest.approx(dict(from_model), abs=1e-9)
    assert str(from_files) == str(from_model)


def test_poses_and_disparities_score_as_their_model_does(pairs, tmp_path):
    posed = pairdata.PosedFrames(*frames(tmp_path / "scene"), depth_scale=1).subset([0])
    for dataset, model, protocol in ((posed, "dis", "pose"), (pairs, colours_as_flow, "stereo")):
        written = predict(dataset, model, tmp_path / protocol, protocol)
        assert evaluate(dataset, written).rows == evaluate(dataset, model, protocol).rows


def test_a_value_that_marks_holes_elsewhere_is_scored_as_an_error(pairs, out):
    written = predict(pairs, lambda image1, image2: image1[:2] * 0 + torch.tensor([9999, 0]).view(2, 1, 1), out)
    assert evaluate(pairs, written)["epe"] == 10002


def test_another_protocol_reports_the_input_that_the_model_got(pairs, out):
    result = evaluate(pairs, predict(pairs, colours_as_flow, out, resize="8x8"), "sintel")
    assert "The protocol was changed: resize='8x8'." in result.notes


def test_scoring_cannot_change_the_input(pairs, out):
    with pytest.raises(ValueError, match="predicted with pad=8"):
        evaluate(pairs, predict(pairs, colours_as_flow, out), pad=32)


def test_a_disparity_is_not_scored_as_a_flow(pairs, out):
    with pytest.raises(DataError, match="holds a disparity"):
        evaluate(pairs, predict(pairs, colours_as_flow, out, "stereo"), "flow")


def test_other_jitter_is_not_scored(out):
    with pytest.raises(DataError, match=r"pair 0 .*predicted for other images"):
        evaluate(jittered(), predict(jittered(), "sift", out), seed=1)


@pytest.mark.parametrize(("indices", "message"), [([1, 0, 2, 3], "other images"), ([0, 1], "begun for 4 pairs")])
def test_other_pairs_are_not_scored(pairs, out, indices, message):
    with pytest.raises(DataError, match=message):
        evaluate(pairs.subset(indices), predict(pairs, colours_as_flow, out))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("flow/000001.flo", None, "pair 1 .*no prediction for it"),
        ("flow/000001.flo", "PIEH", "000001.flo: has changed"),
        ("records/000001.json", "[]", "000001.json"),
        ("predictions.json", None, "has no predictions.json"),
        ("predictions.json", '{"version": 2}', "has version 2"),
        ("predictions.json", "{", "predictions.json"),
    ],
)
def test_a_damaged_folder_is_not_scored(pairs, out, name, content, message):
    predict(pairs, colours_as_flow, out)
    if content is None:
        (out / name).unlink()
    else:
        save(out / name, content)
    with pytest.raises(DataError, match=message):
        evaluate(pairs, out)


def test_the_manifest_is_that_of_version_1(pairs, out):
    predict(pairs.subset([2]), colours_as_flow, out, seed=3)
    assert json.loads((out / "predictions.json").read_text()) == {
        "version": 1,
        "model": "colours_as_flow",
        "seed": 3,
        "protocol": {"name": "flow", "task": "flow", "pad": 8},
        "pairs": ["2.png -> 3.png"],
    }


@pytest.mark.parametrize("done", range(1, COUNT))
def test_a_run_goes_on_from_any_pair(pairs, out, tmp_path, done):
    with pytest.raises(RuntimeError, match="out of memory"):
        predict(pairs, Network(most_calls=done), out)
    predict(pairs, again := Network(), out)
    assert again.calls == 1 + COUNT - done  # One call shows that the model is the same.
    assert contents(out) == contents(predict(pairs, Network(), tmp_path / "whole").folder)


def test_what_a_killed_run_leaves_is_cleared_up(pairs, out):
    before = contents(predict(pairs, Network(), out).folder)
    (out / "flow/000000.flo").rename(partial := out / "flow/.000000.flo.0123456789ab.partial")
    predict(pairs, Network(), out)
    assert (contents(out), partial.exists()) == (before, False)


def test_a_model_that_fails_at_once_leaves_the_folder_free(pairs, out):
    with pytest.raises(ValueError, match="must return"):
        predict(pairs, lambda image1, image2: None, out)
    assert len(predict(pairs, Network(), out).files) == COUNT


def test_rounding_noise_is_no_other_model(pairs, out):
    before = contents(predict(pairs, Network(), out).folder)
    assert contents(predict(pairs, Network(1.00001), out).folder) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda pairs: {"model": Network(1.001)}, "other weights"),
        (lambda pairs: {"model": colours_as_flow}, "another model, Network and not colours_as_flow"),
        (lambda pairs: {"dataset": pairs.subset([0, 1])}, "another dataset, of 4 pairs"),
        (lambda pairs: {"dataset": pairs.subset([0, 1, 3, 2])}, "whose pair 2 is 2.png -> 3.png"),
        (lambda pairs: {"seed": 1}, "seed=0"),
        (lambda pairs: {"pad": 16}, "pad=8"),
        (lambda pairs: {"protocol": "stereo"}, "the protocol 'flow'"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(pairs, out, change, message):
    predict(pairs, Network(), out).files[-1].unlink()
    before = contents(out)
    with pytest.raises(DataError, match=f"{message}.*Name a new folder"):
        predict(**{"dataset": pairs, "model": Network(), "out": out} | change(pairs))
    assert contents(out) == before


def test_a_matcher_with_other_weights_is_refused(pairs, out):
    def matcher(shift):
        return lambda *images: [xy + shift for xy in two_matches(*images)]

    predict(pairs, matcher(0), out)
    predict(pairs, matcher(0.01), out)
    with pytest.raises(DataError, match="other weights"):
        predict(pairs, matcher(0.5), out)


def test_other_images_under_the_same_names_are_refused(pairs, out, tmp_path):
    predict(pairs, Network(), out).files[1].unlink()
    save(tmp_path / "4.png", np.zeros((10, 13, 3), np.uint8))
    with pytest.raises(DataError, match=r"000003\.flo: was predicted for other images"):
        predict(pairs, Network(), out)
    assert not (out / "flow/000001.flo").exists()


def test_a_folder_with_other_files_is_refused(pairs, out):
    save(out / "notes.txt", "precious")
    with pytest.raises(DataError, match=r"holds other files, such as notes\.txt"):
        predict(pairs, Network(), out)
    assert [path.name for path in out.iterdir()] == ["notes.txt"]


def test_a_file_in_the_place_of_a_prediction_is_not_overwritten(pairs, out):
    with pytest.raises(RuntimeError):
        predict(pairs, Network(most_calls=1), out)
    save(out / "flow/000002.flo", "precious")
    with pytest.raises(DataError, match=r"000002\.flo: already exists"):
        predict(pairs, Network(), out)
    assert (out / "flow/000002.flo").read_text() == "precious"


def test_two_runs_do_not_write_at_once(pairs, out):
    with FileLock(out / ".predict.lock"), pytest.raises(DataError, match="another `pairdata predict`"):
        predict(pairs, Network(), out)


def test_progress_is_shown(pairs, out, capsys):
    predict(pairs, Network(), out)
    assert "predicting: 100%" in capsys.readouterr().err


ON_RANKS = """
import os, torch, pairdata as p
pairs = p.SyntheticPairDataset(p.DemoImages(5), "Scale(32)", "RandomHomography(0.1)")
rank, calls = os.environ.get("RANK", "alone"), []

def model(image1, image2):
    calls.append(1)
    if rank == "1" and len(calls) == 2:
        raise RuntimeError("out of memory")
    return torch.rand(2, *image1.shape[1:])

folder, failure = "alone" if rank == "alone" else "shared", ""
try:
    p.predict(pairs, model, folder)
except RuntimeError as error:
    failure = str(error)
if rank != "alone":
    torch.distributed.init_process_group("gloo")
written = p.predict(pairs, model, folder)
open(f"{rank}.txt", "w").write(f"{failure}; {len(calls)} calls; {len(written.files)} files")
"""


def test_two_ranks_share_the_pairs_and_go_on_after_one_fails(tmp_path):
    (tmp_path / "script.py").write_text(ON_RANKS)
    run(tmp_path, "script.py")
    run_on_two_ranks(tmp_path, "script.py")
    assert contents(tmp_path / "shared") == contents(tmp_path / "alone")
    assert (tmp_path / "0.txt").read_text() == "rank 1 failed: out of memory; 4 calls; 5 files"
    assert (tmp_path / "1.txt").read_text() == "out of memory; 3 calls; 5 files"


def test_the_commands_write_and_score_a_folder(pairs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["predict", "PairList('pairs.csv')", "--model", "dis", "--out", "run.1", "--set", "pad=16"]) == 0
    assert main(["eval", "PairList('pairs.csv')", "--model", "run.1", "--json", "scores.json"]) == 0
    assert (tmp_path / "scores.json").read_text() == evaluate(pairs, "dis", pad=16).to_json()


@pytest.mark.filterwarnings("ignore:Not a complete")
def test_the_status_is_1_for_an_incomplete_submission(tmp_path, out, capsys):
    noise_images(tmp_path, ["testing/image_2/000000_10.png", "testing/image_2/000000_11.png"])
    assert main(["predict", f"KittiFlow({str(tmp_path)!r}, split='test')", "--model", "dis", "--out", str(out)]) == 1
    assert "Not a complete submission" in capsys.readouterr().out


def test_a_misspelt_folder_is_named(pairs):
    with pytest.raises(ValueError, match="'predictons', and there is no folder"):
        evaluate(pairs, "predictons")


@pytest.mark.parametrize(
    "reweighted",
    [lambda pairs: pairs.balanced(2), lambda pairs: pairdata.Mix([pairs, pairs.subset([0])], [1, 9])],
    ids=["balanced", "weighted"],
)
def test_predict_warns_as_evaluate_does_that_an_epoch_lacks_some_pairs(pairs, reweighted, tmp_path):
    rows = "".join(f"{k}.png,{k + 1}.png,true.flo,street\n" for k in range(COUNT))
    pairs = PairList(save(tmp_path / "one_scene.csv", f"img1,img2,flow,scene\n{rows}"))
    with pytest.warns(UserWarning, match="Only the first epoch is predicted") as predicting:
        predict(reweighted(pairs), "dis", tmp_path / "out", progress=False)
    with pytest.warns(UserWarning, match="Only the first epoch is scored") as scoring:
        evaluate(reweighted(pairs), "dis")
    assert str(predicting[0].message).replace("predicted", "scored") == str(scoring[0].message)
    assert predicting[0].filename == scoring[0].filename == __file__


def test_predict_does_not_warn_if_every_pair_comes_once(pairs, tmp_path, recwarn):
    written = predict(pairs + pairs, "dis", tmp_path / "out", progress=False)
    assert len(written.files) == 2 * COUNT
    assert not [warning for warning in recwarn if "first epoch" in str(warning.message)]
