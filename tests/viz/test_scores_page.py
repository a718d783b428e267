"""The page of `pairdata eval`, in real browsers. The models make errors that are worked out by hand."""

import contextlib
import json
import re
import shlex
import sys

import numpy as np
import pytest
from helpers import grid, save, waves

from pairdata.cli import main

SIZE = 200, 150
GREEN, WHITE = (70, 220, 110), (255, 255, 255)
NAME = "<img src=x onerror=alert(1)>{{js}}"

MODELS = '''
import numpy as np

def flow(image1, image2):
    """Predict (-20, 0) on the left half, and (-17, 4) on the right half."""
    flow = np.zeros((2, *image1.shape[1:]))
    flow[0] = -20
    flow[:, :, 100:] = np.reshape([-17, 4], (2, 1, 1))
    return flow

def close_flow(image1, image2):
    return (flow(image1, image2) + [[[20]], [[0]]]) / 20 - [[[20]], [[0]]]

def matches(image1, image2):
    """Move twelve points by (-20, 30), or give no match if image 1 is black."""
    starts = np.array([(x, y) for y in (20.0, 50, 80) for x in (40, 80, 120, 160)])
    if not image1.any():
        starts = starts[:0]
    return starts, starts + (-20, 30)

def off_the_rows(image1, image2):
    """Move points to the left, and also 8 px down if they start in the lower half."""
    starts = np.array([(x, y) for y in (20.0, 50, 100, 130) for x in (40, 80, 120, 160)])
    ends = starts - np.random.default_rng(0).uniform(5, 20, (16, 1)) * (1, 0)
    ends[8:, 1] += 8
    return starts, ends
'''


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder with models, and with tables of pairs whose true motion is 20 px to the left."""
    folder = tmp_path_factory.mktemp("scores")
    scene = waves((220, 150))
    x, y = grid(SIZE)
    flow = np.full((150, 200, 2), (-20.0, 0))
    control = np.array([(40, 30), (150, 30), (40, 120), (150, 120), (100, 70)])
    files = {
        "page_models.py": MODELS,
        "a.png": scene[:, :-20],
        f"{NAME}.png": scene[:, :-20],
        "b.png": scene[:, 20:],
        "black.png": np.zeros_like(scene[:, 20:]),
        "flow.npy": flow,
        "holes.npy": np.where((y < 30)[..., None], np.nan, flow),
        "left.npy": np.where((x < 120)[..., None], flow, np.nan),
        "disparity.npy": -flow[..., 0],
        "points.txt": np.hstack([control, control - (20, 0)]),
        "flow.csv": "\n".join(["img1,img2,flow", *["a.png,b.png,left.npy"] * 9, f"{NAME}.png,b.png,holes.npy"]),
        "two.csv": "img1,img2,flow\nblack.png,b.png,flow.npy\na.png,b.png,flow.npy",
        "stereo.csv": "img1,img2,disparity\na.png,b.png,disparity.npy",
        "points.csv": "img1,img2,corres\na.png,b.png,points.txt",
        "labelled.csv": "img1,img2,flow,model_labelled_by\na.png,b.png,flow.npy,dis",
    }
    for name, content in files.items():
        save(folder / name, content)
    yield folder
    sys.modules.pop("page_models", None)


CAMERAS = "PosedFrames(['a.png', 'b.png'], None, [[0,0,0,0,0,0,1], [1,0,0,0,0,0,1]], (150, 150, 99.5, 74.5))"
RUNS = {
    "flow": ["PairList('flow.csv')", "--model", "page_models.flow", "--set", "pad=1"],
    "close": ["PairList('labelled.csv')", "--model", "page_models.close_flow"],
    "matches": ["PairList('two.csv')", "--model", "page_models.matches"],
    "pose": [CAMERAS, "--model", "page_models.off_the_rows", "-n", "1"],
    "stereo": ["PairList('stereo.csv')", "--model", "page_models.flow", "--set", "pad=1"],
    "control points": ["PairList('points.csv')", "--model", "page_models.matches"],
}


@pytest.fixture(scope="module")
def pages(folder):
    """The path of each run's page. Its JSON lies beside it."""
    with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        for name, arguments in RUNS.items():
            assert main(["eval", *arguments, "--out", f"{name}.html", "--json", f"{name}.json"]) == 0
    return {name: folder / f"{name}.html" for name in RUNS}


def colour_at(tab, panel, x, y):
    """Return the colour of a pixel on a map of image 1."""
    pixels = tab.pixels(f"#{panel} .picture")
    zoom = pixels.shape[1] / SIZE[0]
    return pixels[int((y + 0.5) * zoom), int((x + 0.5) * zoom), :3]


def error_by_the_bar(tab, colour):
    """Read a colour off the error's colour bar, as a user would, by the labels of the ticks around it."""
    gradient = tab.pixels("#error .bar canvas")[0, :, :3]
    boxes = tab.boxes("#error .bar canvas, #error .bar span")
    bar, ticks = boxes[0], boxes[1:]
    place = bar[0] + bar[2] * np.abs(gradient - colour).sum(axis=1).argmin() / (len(gradient) - 1)
    labels = [float(re.search(r"[\d.]+", text)[0]) for text in tab.texts("#error .bar span")]
    return np.exp(np.interp(place, ticks[:, 0] + ticks[:, 2] / 2, np.log(labels)))


def assert_one_row_in_the_first_screen(tab):
    pictures = tab.boxes("#row .picture")
    assert len(pictures) == 3
    assert np.ptp(pictures[:, 1:], axis=0).max() == 0
    assert pictures[0, 2] > 200
    figures = tab.boxes("#row figure")
    assert (figures[:, :2] + figures[:, 2:] <= (1280, 720)).all()


def test_a_flows_three_pictures_have_one_size_in_one_row_of_the_first_screen(tab, pages):
    tab.open(pages["flow"])
    assert_one_row_in_the_first_screen(tab)


def test_the_three_pictures_are_named(tab, pages):
    tab.open(pages["flow"])
    assert tab.texts("#row h3") == ["Ground truth", "Prediction of page_models.flow", "Error"]


def test_the_prediction_has_the_true_flows_colour_only_where_it_is_right(tab, pages):
    tab.open(pages["flow"])
    truth = colour_at(tab, "truth", 150, 75)
    assert tuple(truth) == (0, 255, 255)  # Cyan is to the left on the wheel.
    assert tuple(colour_at(tab, "prediction", 50, 75)) == tuple(truth)
    assert np.abs(colour_at(tab, "prediction", 150, 75) - truth).max() > 30


@pytest.mark.parametrize("panel", ["truth", "prediction", "error"])
def test_pointing_at_a_pixel_gives_all_three(tab, pages, panel):
    tab.open(pages["flow"])
    tab.point(f"#{panel} .stage", 150, 75, SIZE[0])
    expected = ["At (150, 75): flow (-20.00, 0.00) px", "flow (-17.00, 4.00) px", "error 5.00 px"]
    assert tab.texts("#row .reading") == expected


def test_a_pixel_with_no_ground_truth_has_no_error(tab, pages):
    tab.open(pages["flow"])
    tab.point("#error .stage", 150, 10, SIZE[0])
    expected = ["At (150, 10): no ground truth", "flow (-17.00, 4.00) px", "not judged: without ground truth"]
    assert tab.texts("#row .reading") == expected


def test_the_legend_has_the_colour_of_pixels_with_no_ground_truth(tab, pages):
    tab.open(pages["flow"])
    assert tab.texts("#error .key") == ["without ground truth: 20% of the pixels"]
    swatch = tab.page.evaluate("document.querySelector('#error .swatch').style.background")
    assert swatch == "rgb({}, {}, {})".format(*colour_at(tab, "error", 150, 10))


def test_the_page_says_that_it_shows_the_worst_pairs(tab, pages):
    tab.open(pages["flow"])
    assert tab.text("#selection") == "The 8 worst of 10 pairs"
    # The error is 5 px on half of the worst pair's judged pixels, and on a sixth of the others'.
    assert tab.texts("#strip button") == ["2.50 px"] + ["0.83 px"] * 7


def test_a_files_name_stays_text(tab, pages):
    tab.open(pages["flow"])
    assert NAME in tab.text("#title")


def test_each_score_has_its_unit_direction_and_meaning(tab, pages):
    tab.open(pages["flow"])
    rows = {text.split("\t")[0]: text.split("\t")[2:] for text in tab.texts("#scores tbody tr")}
    assert {name: cells[:2] for name, cells in rows.items()} == {
        "epe": ["px", "lower"],
        "fl": ["fraction", "lower"],
        "1px": ["fraction", "higher"],
        "3px": ["fraction", "higher"],
        "5px": ["fraction", "higher"],
    }
    assert "over 3 px" in rows["fl"][-1]
    assert "under N px" in rows["1px"][-1]


def test_the_command_scores_the_pair_again_with_its_model_and_protocol(tab, pages, tmp_path, monkeypatch):
    tab.open(pages["flow"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    assert main([*shlex.split(tab.text("#command"))[1:], "--json", str(tmp_path / "again.json")]) == 0
    first, again = (
        json.loads(path.read_text()) for path in (pages["flow"].with_suffix(".json"), tmp_path / "again.json")
    )
    assert (again["protocol"], again["rows"]) == (first["protocol"], first["rows"][-1:])


@pytest.mark.parametrize(("run", "error", "top"), [("flow", 5, "≥ 5 px"), ("close", 0.25, "≥ 0.5 px")])
def test_the_colour_bar_fits_the_errors(tab, pages, run, error, top):
    tab.open(pages[run])
    assert tab.texts("#error .bar span")[-1] == top
    assert error_by_the_bar(tab, colour_at(tab, "error", 150, 75)) == pytest.approx(error, rel=0.05)


def test_a_models_labels_are_not_called_ground_truth(tab, pages):
    tab.open(pages["close"])
    assert tab.text("#truth h3") == "Not ground truth: labels by dis"


def test_one_pair_is_not_called_pairs_and_has_no_interval(tab, pages):
    tab.open(pages["close"])
    assert re.findall(r"\b1 pairs?|\bnan\b|\d to 0\.\d", tab.text("body"), re.IGNORECASE) == ["1 pair"] * 2


def test_a_pair_with_no_match_is_said_to_have_failed(tab, pages):
    tab.open(pages["matches"], 1)
    assert tab.texts("#pair-error, #pair-summary") == [
        "This pair's median match error: failed.",
        "There are no matches.",
    ]


def test_the_three_pictures_of_matches_have_one_size_in_one_row_of_the_first_screen(tab, pages):
    tab.open(pages["matches"], 2)
    assert_one_row_in_the_first_screen(tab)


def test_wrong_matches_are_counted_as_wrong(tab, pages):
    tab.open(pages["matches"], 2)
    assert tab.text("#pair-summary").endswith("at most 3 px: 0 of 12.")


def lowest_dot(tab, panel, colour):
    """Return the row in image 2 of the lowest dot of a colour, in a panel whose images lie one above the other."""
    pixels = tab.pixels(f"#{panel} .picture")[..., :3]
    height, width, _ = pixels.shape
    last_row = np.flatnonzero((pixels == colour).all(axis=-1).any(axis=1))[-1]
    return SIZE[1] - (height - last_row) * SIZE[0] / width


def test_true_and_predicted_matches_are_drawn_in_their_own_panels(tab, pages):
    tab.open(pages["matches"], 2)
    assert lowest_dot(tab, "truth", GREEN) == pytest.approx(80, abs=2)
    assert lowest_dot(tab, "prediction", WHITE) == pytest.approx(110, abs=2)
    assert not (tab.pixels("#prediction .picture")[..., :3] == GREEN).all(axis=-1).any()


def test_pointing_near_a_match_gives_all_three(tab, pages):
    tab.open(pages["matches"], 2)
    tab.point("#prediction .stage", 84, 47, SIZE[0])
    expected = ["(80.0, 50.0) → (60.0, 50.0)", "(80.0, 50.0) → (60.0, 80.0)", "error 30.00 px"]
    assert tab.texts("#row .reading") == expected


# The cameras are side by side, so each epipolar line is a row.
def test_posed_matches_are_counted_by_their_epipolar_distance(tab, pages):
    tab.open(pages["pose"])
    assert tab.text("#pair-summary").endswith("epipolar distance of at most 3 px: 8 of 16.")


def test_posed_matches_are_coloured_by_their_epipolar_distance(tab, pages):
    tab.open(pages["pose"])
    assert error_by_the_bar(tab, colour_at(tab, "image1", 80, 100)) == pytest.approx(8, rel=0.05)
    assert error_by_the_bar(tab, colour_at(tab, "image1", 80, 50)) == pytest.approx(0.1, rel=0.05)  # The bar's end.


def test_pointing_at_a_posed_match_draws_its_true_epipolar_line(tab, pages):
    tab.open(pages["pose"])
    tab.point("#error .stage", 80, 100, SIZE[0])
    assert tab.text("#error .reading") == "epipolar distance 8.00 px"
    marks = tab.pixels("#image2 .marks")
    rows, _ = np.nonzero((marks == (*GREEN, 255)).all(axis=-1))
    assert (rows + 0.5) * SIZE[0] / marks.shape[1] - 0.5 == pytest.approx(100, abs=1)


def test_a_disparity_is_given_and_judged_along_the_row(tab, pages):
    tab.open(pages["stereo"])
    tab.point("#truth .stage", 150, 75, SIZE[0])
    assert tab.texts("#row .reading") == ["At (150, 75): disparity 20.00 px", "disparity 17.00 px", "error 3.00 px"]


def test_control_points_are_compared_with_the_fitted_transform(tab, pages):
    tab.open(pages["control points"])
    tab.point("#truth .stage", 100, 70, SIZE[0])
    expected = ["(100.0, 70.0) → (80.0, 70.0)", "(100.0, 70.0) → (80.0, 100.0)", "error 30.00 px"]
    assert tab.texts("#row .reading") == expected


def test_a_score_with_nothing_to_judge_is_not_nan(tab, pages):
    tab.open(pages["control points"])
    assert tab.texts(".card strong")[0] == "not judged"
