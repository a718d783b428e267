"""Pairs with no ground truth: the benchmarks' test sets, and rows that say so."""

import json

import pytest
import torch
from benchmarks import kitti_test_set, noise_images, sintel_test_set, spring_test_set
from helpers import save

from pairdata import DataError, KittiFlow, KittiStereo, PairList, PairLoader, Sintel, Spring, check, collate, evaluate
from pairdata.extend import ListedPairs


def names(pairs):
    return [(pairs.get_key(2 * i), pairs.get_key(2 * i + 1)) for i in range(len(pairs))]


def table(root, text, **options):
    noise_images(root, ["a.png", "b.png"])
    return PairList(save(root / "pairs.csv", text), **options)


def plug_in(root, **cells):
    class Rows(ListedPairs):
        def list_pairs(self, folder):
            yield {"img1": "a.png", "img2": "b.png", **cells}

    return Rows(noise_images(root, ["a.png", "b.png"]))


MAKERS = {
    "Sintel": lambda root: Sintel(sintel_test_set(root, {"wall": 2}), split="test"),
    "KittiFlow": lambda root: KittiFlow(kitti_test_set(root, 1), split="test"),
    "KittiStereo": lambda root: KittiStereo(kitti_test_set(root, 1), split="test"),
    "Spring": lambda root: Spring(spring_test_set(root, 2), split="test"),
    "table": lambda root: table(root, "img1,img2,truth\na.png,b.png,unknown\n"),
    "plug-in": lambda root: plug_in(root, truth="unknown"),
}


@pytest.fixture(params=MAKERS)
def unlabelled(request, tmp_path):
    return MAKERS[request.param](tmp_path)


def test_sintel_pairs_successive_frames_within_each_scene(tmp_path):
    pairs = Sintel(sintel_test_set(tmp_path, {"tiger": 3, "wall": 2}), "final", split="test")
    assert names(pairs) == [
        ("test/final/tiger/frame_0001.png", "test/final/tiger/frame_0002.png"),
        ("test/final/tiger/frame_0002.png", "test/final/tiger/frame_0003.png"),
        ("test/final/wall/frame_0001.png", "test/final/wall/frame_0002.png"),
    ]


@pytest.mark.parametrize(
    ("adapter", "cameras", "second"),
    [
        (KittiFlow, ("image_2", "image_3"), "image_2/000000_11.png"),
        (KittiStereo, ("image_2", "image_3"), "image_3/000000_10.png"),
        (KittiFlow, ("colored_0", "colored_1"), "colored_0/000000_11.png"),
        (KittiStereo, ("image_0", "image_1"), "image_1/000000_10.png"),
    ],
)
def test_kitti_pairs(tmp_path, adapter, cameras, second):
    pairs = adapter(kitti_test_set(tmp_path, 1, cameras), split="test")
    assert names(pairs) == [(f"testing/{cameras[0]}/000000_10.png", f"testing/{second}")]


def test_spring_pairs_go_both_ways(tmp_path):
    first, second = (f"test/0003/frame_right/frame_right_000{k}.png" for k in (1, 2))
    assert names(Spring(spring_test_set(tmp_path, 2), "right", "both", split="test")) == [
        (first, second),
        (second, first),
    ]


@pytest.mark.parametrize("root", ["", "download", "download/test"])
def test_training_images_are_never_listed_as_test_pairs(tmp_path, root):
    sintel_test_set(tmp_path / "download", {"wall": 2})
    noise_images(tmp_path / "download", [f"training/clean/alley_1/frame_000{k}.png" for k in (1, 2)])
    assert Sintel(tmp_path / root, split="test").scenes() == {"wall": 1}


def test_a_training_folder_has_no_test_pairs(tmp_path):
    noise_images(tmp_path, ["training/image_2/000000_10.png", "training/image_2/000000_11.png"])
    with pytest.raises(DataError, match="Expected testing/image_2"):
        KittiFlow(tmp_path / "training", split="test")


def test_a_gap_in_a_sequence_gets_a_warning(tmp_path):
    (sintel_test_set(tmp_path, {"wall": 4}) / "test/clean/wall/frame_0002.png").unlink()
    with pytest.warns(UserWarning, match="frame_0002.png"):
        assert len(Sintel(tmp_path, split="test")) == 1


@pytest.mark.parametrize("adapter", [Sintel, KittiFlow, KittiStereo, Spring])
def test_an_unknown_split_is_refused(tmp_path, adapter):
    with pytest.raises(ValueError, match="split"):
        adapter(tmp_path, split="val")


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"crop": 8}, {"crop": 8, "search": "SameWindow"}, {"crop": 16, "search": "WholeView"}]
)
def test_all_labels_are_unknown(unlabelled, options, compact):
    numbers, masks = "aflow flow aflow21 homography overlap", "mask visible no_match occlusion_known mask21"
    loader = PairLoader(unlabelled, what=f"{numbers} {masks}", on_empty="raise", seed=0, **options)
    sample = loader.finish(collate([loader.compact()[0]])) if compact else loader[0]
    known = [key for key in numbers.split() if not torch.as_tensor(sample[key]).isnan().all()]
    assert known + [key for key in masks.split() if sample[key].any()] == []


def test_the_summary_calls_the_ground_truth_unknown(unlabelled):
    assert unlabelled.summary().ground_truth == {"unknown": 1}


def test_the_audit_says_that_there_is_no_ground_truth(unlabelled):
    report = check(unlabelled, workers=0, progress=False)
    assert report.ok
    assert str(report).splitlines()[1:] == ["  1 pair with no ground truth: not judged, but the images can be read."]


def test_the_audit_still_finds_a_damaged_image(tmp_path):
    pairs = MAKERS["table"](tmp_path)
    (tmp_path / "b.png").write_bytes((tmp_path / "b.png").read_bytes()[:100])
    assert [fault.cause for fault in check(pairs, workers=0, progress=False).faults] == ["unreadable"]


@pytest.mark.parametrize("protocol", [None, "matches", "pose"])
def test_evaluate_points_to_predict_without_running_the_model(unlabelled, protocol):
    with pytest.raises(ValueError, match=r"pair 0 .* no ground truth.*pairdata predict"):
        evaluate(unlabelled, lambda image1, image2: pytest.fail("the model ran"), protocol)


def test_each_row_of_a_table_says_for_itself(tmp_path):
    rows = "a.png,b.png,\na.png,b.png,Unknown\n" * 2
    pairs = table(tmp_path, f"img1,img2,gt\n{rows}", columns={"gt": "truth"})
    assert [bool(sample["mask"].any()) for sample in PairLoader(pairs)] == [True, False, True, False]


def test_json_rows_say_it_too(tmp_path):
    pairs = table(tmp_path, json.dumps({"img1": "a.png", "img2": "b.png", "truth": "unknown"}))
    assert pairs.summary().ground_truth == {"unknown": 1}


@pytest.mark.filterwarnings("error")
def test_an_unknown_row_gets_no_caution_about_aligned_pairs(tmp_path):
    assert table(tmp_path, "img1,img2,truth,weight\na.png,b.png,unknown,2\n").summary().cautions == []


@pytest.mark.parametrize("word", ["unkown", "none", "0"])
def test_another_word_makes_no_aligned_pair(tmp_path, word):
    with pytest.raises(DataError, match="line 3: truth must be 'unknown' or empty"):
        table(tmp_path, f"img1,img2,truth\na.png,b.png,unknown\na.png,b.png,{word}\n")


@pytest.mark.parametrize(("column", "cell"), [("flow", "a.flo"), ("mask", "a.png"), ("homography", "1 0 0 0 1 0")])
def test_a_row_cannot_be_unknown_and_have_labels(tmp_path, column, cell):
    with pytest.raises(DataError, match=f"line 3: its truth is 'unknown', but it has '{column}'"):
        rows = f"a.png,b.png,{cell},\na.png,b.png,{cell},unknown\n"
        table(tmp_path, f"img1,img2,{column},truth\n{rows}")


def test_a_plug_in_cannot_be_unknown_and_have_labels(tmp_path):
    with pytest.raises(ValueError, match="its truth is 'unknown', but it has 'occluded'"):
        plug_in(tmp_path, truth="unknown", occluded="a.png")
