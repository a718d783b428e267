"""The page of a multi-view loader, in real browsers."""

import numpy as np
import pytest
from helpers import grid, save, waves
from PIL import Image

from pairdata import DemoImages, MultiViewLoader, PosedFrames
from pairdata.cli import main
from pairdata.viz.command import collect, write

SIZE = 200, 150


def wall_and_post(folder):
    """Return four cameras that step to the right, before a wall at depth 4 and a post at depth 2.

    From one view to the next, the wall moves 10 px to the left and the post 20 px. In view 0, the post is at
    120 <= x < 140, and the depth is unknown above y = 20.
    """
    x, y = grid(SIZE)
    images, depths = [], []
    for view in range(4):
        depth = np.where((x >= 120 - 20 * view) & (x < 140 - 20 * view), 2.0, 4.0)
        depths.append(save(folder / f"{view}.npy", np.where((y < 20) & (view == 0), 0, depth)))
        images.append(save(folder / f"<b>{view}.png", waves(SIZE, seed=view)))
    poses = [[0.4 * view, 0, 0, 0, 0, 0, 1] for view in range(4)]
    return PosedFrames(images, depths, poses, (100, 100, 99.5, 74.5), depth_scale=1)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    posed = MultiViewLoader(wall_and_post(folder), 4, SIZE[::-1], order="sequence")
    many = MultiViewLoader(DemoImages(1), 32, (96, 128))
    samples = [*collect(posed, [(0, 0)], 0, ["posed"]), *collect(many, [(0, 0)], 0, ["many"])]
    return write(str(folder / "views.html"), samples, "several views")


def verdicts(tab, view, x, y):
    tab.point(f"figure:nth-child({view + 1}) .stage", x, y, SIZE[0])
    return tab.texts(".verdict")


def test_a_point_on_the_wall_is_followed_behind_the_post(tab, page):
    tab.open(page)
    expected = ["pointed at: 101.0, 75.0", "visible: 91.0, 75.0", "occluded: 81.0, 75.0", "occluded: 71.0, 75.0"]
    assert verdicts(tab, 0, 101, 75) == expected


def test_each_ring_is_on_its_match(tab, page):
    tab.open(page)
    verdicts(tab, 2, 91, 41)  # This is on the post.
    rings, stages = tab.boxes(".marker"), tab.boxes(".stage")
    centres = (rings[:, :2] + rings[:, 2:] / 2 - stages[:, :2]) * SIZE[0] / stages[:, 2:3] - 0.5
    np.testing.assert_allclose(centres, [(131, 41), (111, 41), (91, 41), (71, 41)], atol=0.3)


def test_a_point_with_no_match_gets_the_reason_and_no_ring(tab, page):
    tab.open(page)
    assert verdicts(tab, 0, 15, 75)[1:] == ["visible: 5.0, 75.0", "out of view", "out of view"]
    assert (tab.boxes(".marker")[:, 2] > 0).tolist() == [True, True, False, False]
    assert set(verdicts(tab, 0, 51, 5)[1:]) == {"unknown: no ground truth"}


def test_a_match_on_a_hole_in_the_depth_is_not_called_visible(tab, page):
    tab.open(page)
    assert verdicts(tab, 1, 41, 5)[0] == "in view, perhaps occluded: 51.0, 5.0"


def test_names_stay_text(tab, page):
    tab.open(page)
    assert "<b>3.png" in tab.texts("figcaption")[3]


def test_thirty_two_views_fit_the_window(tab, page):
    tab.open(page, 2)
    figures = tab.boxes("figure")
    assert len(figures) == 32
    assert (figures[:, 0] + figures[:, 2]).max() <= 1280
    assert (figures[:, 1] + figures[:, 3]).max() <= tab.boxes("footer")[0, 1]
    assert figures[:, 2].min() > 100


def test_the_command_writes_a_sheet_with_every_view(tmp_path):
    sizes = []
    for views in (4, 8):
        path = tmp_path / f"{views}.png"
        assert main(["viz", f"MultiViewLoader(DemoImages(1), {views}, (48, 64))", "-n", "1", "--out", str(path)]) == 0
        sizes.append(Image.open(path).size)
    assert sizes[1][1] > sizes[0][1] + 48
