"""`occlusion_known` is true only where `visible` is a fact."""

import numpy as np
import pytest
from helpers import Pairs, save, waves

import pairdata as p

IMAGE = waves((32, 16))
RIGHT = np.full((16, 32, 2), (4, 0), np.float32)  # The last four columns leave the view.
WHAT = "aflow visible occlusion_known aflow21 visible21 occlusion_known21"


def drawn(row):
    return "".join(".#"[int(value)] for value in row)


def sample_of(**meta):
    return p.PairLoader(Pairs((IMAGE, IMAGE, meta)), what=WHAT)[0]


def test_of_a_bare_flow_only_what_leaves_the_view_is_known():
    sample = sample_of(flow=RIGHT)
    assert drawn(sample["occlusion_known"][8]) == 28 * "." + 4 * "#"
    assert not sample["occlusion_known21"].any()


def test_an_occlusion_mask_is_a_fact_wherever_the_flow_is_known():
    columns = np.indices((16, 32))[1]
    sample = sample_of(flow=RIGHT, occluded=columns == 9, mask=columns > 1, mask2=columns != 20)
    assert drawn(sample["occlusion_known"][8]) == ".." + 14 * "#" + "." + 15 * "#"


def test_under_a_homography_all_is_known():
    sample = sample_of(homography=[[1, 0, 4], [0, 1, 0], [0, 0, 1]])
    assert sample["occlusion_known"].all()
    assert sample["occlusion_known21"].all()


@pytest.mark.parametrize("what", ["visible", WHAT])
def test_both_flows_show_what_a_moving_box_hides(what):
    class OnRequest(Pairs):
        def get_pair(self, i, output=()):
            forward, backward = np.zeros((2, 16, 32, 2), np.float32)
            forward[:, 10:15, 0], backward[:, 13:18, 0], backward[:, 30] = 3, -3, np.nan
            meta = {"flow": forward, "flow21": backward}
            return IMAGE, IMAGE, {key: value for key, value in meta.items() if key in output}

    sample = p.PairLoader(OnRequest(None), what=what)[0]
    assert drawn(sample["visible"][8]) == 15 * "#" + "..." + 14 * "#"
    if what == WHAT:
        assert drawn(sample["visible21"][8]) == 10 * "#" + "..." + 17 * "#" + ".#"
        assert drawn(sample["occlusion_known"][8]) == 30 * "#" + ".#"


def test_with_depth_it_takes_both_maps_and_roma_agrees(tmp_path):
    depths = np.full((2, 16, 32), 2.0)
    depths[0, :, :2], depths[1, :, 10:14] = 0, 0
    poses = [[0, 0, 0, 0, 0, 0, 1], [-0.2, 0, 0, 0, 0, 0, 1]]  # The wall moves 4 px to the right.
    files = [
        [save(tmp_path / f"{k}{ending}", each) for k, each in enumerate(both)]
        for ending, both in ((".png", [IMAGE] * 2), (".npy", depths))
    ]
    pairs = p.PosedFrames(*files, poses, (40, 40, 15.5, 7.5), depth_scale=1, pairs=[(0, 1)])
    sample = p.PairLoader(pairs, what=f"{WHAT} K1 K2 T_1to2 depth1 depth2")[0]
    assert drawn(sample["visible"][8]) == ".." + 26 * "#" + "...."
    assert drawn(sample["occlusion_known"][8]) == "..####...." + 22 * "#"
    assert drawn(p.to_roma(p.collate([sample]))["prob"][0, 8]) == "..####...." + 18 * "#" + "...."


def test_an_occluder_is_a_fact_even_before_a_bare_flow():
    grey = np.full((64, 64, 3), 128, np.uint8)
    pairs = Pairs((grey, grey, {"flow": np.zeros((64, 64, 2))}))
    sample = p.PairLoader(pairs, distort="RandomOccluders()", what=WHAT, norm=None, seed=0)[0]
    is_covered = ((sample["img1"] != 128).any(0) | (sample["img2"] != 128).any(0)).numpy()
    assert is_covered.mean() > 0.05
    assert (sample["occlusion_known"] == is_covered).mean() > 0.995
