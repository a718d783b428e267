"""Scenes lie beneath pairs: their frames, order and overlaps are kept, and any number of views can be rendered."""

import pickle
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from helpers import TUM, label_errors, save, waves
from scene import frames

from pairdata import PairList, PairLoader, PosedFrames, RandomTilting, TartanAir, extend
from pairdata.datasets.base import Request
from pairdata.datasets.scenes.frame import standardised
from pairdata.datasets.scenes.frame_table import FrameTable
from pairdata.samples.labels import true_maps
from pairdata.samples.sample import render_images
from pairdata.truth.labels import Link


def rendered(dataset, numbers):
    """Jitter some frames, render them from one plan, and yield both images and the labels of each ordered pair."""
    rng = np.random.default_rng(0)
    views = dataset.describe_frames(numbers, Request(rng))
    views = views.with_views(*(RandomTilting(0.2).apply(view, rng) for view in views.views))
    plan = replace(PairLoader(dataset, norm=None).plan(0), views=views)
    links = [Link(*link) for link in permutations(range(len(numbers)), 2)]
    images = list(render_images(pickle.loads(pickle.dumps(plan))))
    maps = true_maps(plan.views, [link.label(kind) for link in links for kind in ("aflow", "visible")])
    for link in links:
        yield images[link.view], images[link.other], maps[link.label("aflow")], maps[link.label("visible")]


def test_all_twelve_flows_among_four_traced_views_are_exact(tmp_path):
    errors = [label_errors(*link) for link in rendered(PosedFrames(*frames(tmp_path, 4), depth_scale=1), range(4))]
    assert len(errors) == 12
    assert max(map(np.median, errors)) < 0.02


def grey_correlation(image1, image2, aflow, visible):
    column, row = np.rint(aflow[:, visible]).astype(int).clip(0, np.array(image2.shape[:0:-1])[:, None] - 1)
    return np.corrcoef(image1.float().mean(0).numpy()[visible], image2.float().mean(0).numpy()[row, column])[0, 1]


def test_all_twelve_flows_among_four_real_views_align_their_images(data):
    tum = PosedFrames.from_tum(data / TUM[0], TUM[1])
    links = list(rendered(tum, range(4)))
    assert len(links) == 12
    for image1, image2, aflow, visible in links:
        aligned = grey_correlation(image1, image2, aflow, visible)
        assert aligned > 0.8
        assert aligned > grey_correlation(image1, image2, aflow + 12, visible) + 0.03


def test_a_frame_comes_out_of_the_table_as_it_went_in():
    def read(path):
        raise AssertionError("nothing is read")

    camera = np.array([[50.0, 1, 32], [0, 60, 24], [0, 0, 1]])
    options = {"depth_scale": 1000, "size": (64, 48), "is_distance": True, "max_depth": 9.5, "is_depth_resized": False}
    given = [
        extend.PosedFrame("a.png", None, camera, np.eye(4), "one"),
        extend.PosedFrame("lost.png", None, None, None),
        extend.PosedFrame("b.png", ("b.npy", read), camera, np.eye(4), "two", mask="m.png", **options),
        extend.PosedFrame("c.png", "c.npy", camera, np.eye(4), "one", lens=("OPENCV", [0.1, 0, 0, 0.01])),
        extend.PosedFrame("d.png", "d.npy", camera, np.eye(4), depth_intrinsics=camera, intrinsics_size=(128, 96)),
    ]
    parts = [list(map(standardised, part)) for part in (given[:2], [], given[2:])]
    table = FrameTable.joined(list(map(FrameTable.of, parts)))
    np.testing.assert_equal([vars(frame) for frame in table], [vars(frame) for frame in given])


def test_overlaps_that_were_measured_are_kept(tmp_path):
    table = PosedFrames(*frames(tmp_path, 4), depth_scale=1, overlap=(0.5, 0.95)).scene_table
    assert table.overlaps.shape == (table.npairs,)
    assert 0.5 <= table.overlaps.min() < table.overlaps.max() <= 0.95


def test_an_adapters_overlaps_stay_with_their_pairs_when_frames_are_left_out(tmp_path):
    save(tmp_path / "a.png", waves((64, 48)))

    class Listed(extend.PosedPairs):
        def list_scenes(self, folder):
            posed = extend.PosedFrame("a.png", None, [[50, 0, 32], [0, 50, 24], [0, 0, 1]], np.eye(4))
            yield [posed, posed], [(0, 1)]
            yield extend.Scene([posed, replace(posed, pose=None), posed], [(0, 1), (2, 0)], [0.25, 0.75], True)

    with pytest.warns(UserWarning, match="frames that have no pose"):
        table = Listed(tmp_path).scene_table
    assert table.edges.tolist() == [[0, 1], [4, 2]]
    np.testing.assert_equal(table.overlaps, [np.nan, 0.75])
    assert table.is_ordered.tolist() == [False, True]


def test_a_subclass_can_still_unpack_an_adapters_scenes(data):
    class Backwards(TartanAir):
        def list_scenes(self, folder):
            for listed, pairs in super().list_scenes(folder):
                yield listed, [(second, first) for first, second in pairs]

    root = data / "depth_pose/tartanair_v2"
    assert Backwards(root).get_key(0) == TartanAir(root).get_key(1)


def test_listed_pairs_that_share_images_form_ordered_scenes(tmp_path):
    rows = ["f10,f11", "x,y", "f9,f10", "x,z", "x,w", "f11,f10"]
    for name in {name for row in rows for name in row.split(",")}:
        save(tmp_path / f"{name}.png", waves((8, 8)))
    (tmp_path / "pairs.csv").write_text("img1,img2\n" + "".join(f"{row.replace(',', '.png,')}.png\n" for row in rows))
    table = PairList(tmp_path / "pairs.csv").scene_table
    assert [name[:-4] for name in table.frames.images] == ["f9", "f10", "f11", "x", "y", "z", "w"]
    assert table.edges.tolist() == [[1, 2], [3, 4], [0, 1], [3, 5], [3, 6], [2, 1]]
    assert table.is_ordered.tolist() == [True, False]


def test_a_corner_origin_with_a_normalised_k_is_refused(tmp_path):
    class Normalised(extend.PosedPairs):
        def list_scenes(self, folder):
            intrinsics = [[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]]
            yield [extend.PosedFrame("a.png", None, intrinsics, np.eye(4), corner_origin=True)] * 2, [(0, 1)]

        def calibrated_size(self, intrinsics, size):
            return 1, 1

    save(tmp_path / "a.png", waves((32, 24)))
    with pytest.raises(extend.DataError, match="corner_origin"):
        PairLoader(Normalised(tmp_path), what="K1")[0]
