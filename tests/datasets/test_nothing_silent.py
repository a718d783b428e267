"""A reader accounts for all that it meets. In these scenes, a wall moves by 6 px from each frame to the next."""

import json
import os
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tifffile
from helpers import Pairs, save
from wall import CAMERA, WALL, colmap, conventions, nerf, npz_scene, opengl_pose, quietly, step, table

import pairdata as p
from pairdata.cli.commands import main
from pairdata.io.storage import access


def test_scenes_are_found_at_any_depth_and_in_either_layout(tmp_path):
    nerf(tmp_path / "a")
    nerf(tmp_path / "more/b", file="transforms_train.json")
    nerf(tmp_path / "more/yet/c")
    summary = quietly(p.NerfStudio, tmp_path).summary()
    assert (summary.scenes, summary.frames, summary.pairs) == (3, 9, 18)


def test_one_warning_names_all_that_is_lost(tmp_path):
    nerf(tmp_path / "good", from_na=True)
    nerf(tmp_path / "in_metres", depth=2)
    save(tmp_path / "of_colmap/sparse/cameras.txt", "")
    save(tmp_path / "good/sky/0.png", WALL)
    with pytest.warns(
        UserWarning, match="scenes that .*in_metres.*'from_na'.*'of_colmap', 'sky'.*pairdata info"
    ) as warned:
        summary = p.NerfStudio(tmp_path).summary()
    assert len(warned) == 1
    assert [(each["kind"], each["count"]) for each in summary.left_out] == [("scene", 1)]
    assert {each["name"] for each in summary.unused if each["warned"]} == {"from_na", "of_colmap", "sky"}


def test_a_folder_that_may_not_be_read_is_reported(tmp_path, monkeypatch):
    nerf(tmp_path / "a")
    locked, scandir = nerf(tmp_path / "locked"), os.scandir

    def refusing(path):
        if os.fspath(path).startswith(str(locked)):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    (locked / "transforms.json").unlink()
    monkeypatch.setattr(os, "scandir", refusing)
    with pytest.warns(UserWarning, match="folders that may not be read.*locked"):
        assert len(p.NerfStudio(tmp_path)) == 6


@pytest.mark.parametrize("key", ["depth_unit_scale_factor", "integer_depth_scale"])
def test_a_stated_depth_unit_is_read_unless_one_is_passed(tmp_path, key):
    nerf(tmp_path, depth=8000, **{key: 0.00025})
    stated, passed = p.NerfStudio(tmp_path), p.NerfStudio(tmp_path, depth_scale=2000)
    assert step(stated) == pytest.approx(-6, abs=0.01)
    assert step(passed) == pytest.approx(-3, abs=0.01)
    assert conventions(stated)["depth unit"] == ("4000 for each unit of the poses", "read from the files")
    assert conventions(passed)["depth unit"] == ("2000 for each unit of the poses", "passed")
    assert conventions(stated)["camera axes"] == ("opengl", "assumed")


@pytest.mark.parametrize(
    ("signs", "keys", "options"),
    [((-1, 1, -1, 1), {"normal_mts_args": []}, {}), ((1, -1, -1, 1), {}, {"axes": "opencv"})],
    ids=["Mitsuba", "OpenCV"],
)
def test_other_camera_axes(tmp_path, signs, keys, options):
    nerf(tmp_path, pose=lambda k: opengl_pose(k) * signs, **keys)
    assert step(quietly(p.NerfStudio, tmp_path, **options)) == pytest.approx(-6, abs=0.01)


def test_a_uniformly_scaled_pose_keeps_its_place(tmp_path):
    nerf(tmp_path, pose=lambda k: opengl_pose(k) * (0.5, 0.5, 0.5, 1))
    with pytest.warns(UserWarning, match="a scale was taken out"):
        assert step(p.NerfStudio(tmp_path)) == pytest.approx(-6, abs=0.01)
    nerf(tmp_path, pose=lambda k: opengl_pose(k) * (0.5, 1, 1, 1))
    with pytest.raises(p.DataError, match="must be a rotation"):
        p.NerfStudio(tmp_path)


def test_fractional_sizes(tmp_path):
    nerf(tmp_path, w=128.6, h=96.45, cx=64.3, cy=48.225)
    assert step(quietly(p.NerfStudio, tmp_path)) == pytest.approx(-6 * 128 / 128.6, abs=0.01)


@pytest.mark.parametrize("above", ["/home/someone/capture/", "C:\\Users\\someone\\capture\\", "./data/capture/"])
def test_paths_from_another_machine_or_folder(tmp_path, above):
    nerf(tmp_path, frame=lambda k: {"file_path": f"{above}images/{k}.png", "depth_file_path": f"{above}depths/{k}.png"})
    pairs = quietly(p.NerfStudio, tmp_path)
    assert step(pairs) == pytest.approx(-6, abs=0.01)
    assert conventions(pairs)["image folder"][0].startswith("images/, in place of")


def test_only_reduced_images_are_there(tmp_path):
    nerf(tmp_path, **{key: 4 * value for key, value in CAMERA.items()})
    (tmp_path / "images").rename(tmp_path / "images_4")
    assert step(quietly(p.NerfStudio, tmp_path)) == pytest.approx(-6, abs=0.01)


def test_absent_depth_is_not_taken_from_another_folder(tmp_path):
    (nerf(tmp_path) / "depths").rename(tmp_path / "masks")
    with pytest.raises(p.DataError, match=r"none of the 3 frames has all its files.*depth=None"):
        p.NerfStudio(tmp_path)


def test_a_lens_with_a_fourth_radial_term(tmp_path):
    terms = {"k1": -0.1, "k2": 0.08, "k3": -0.05, "k4": 0.3}
    pairs = p.NerfStudio(nerf(tmp_path, **terms), pairs_per_frame=1, overlap=(0, 1))
    sample = p.PairLoader(pairs, what="aflow name")[0]
    frames = [int(name[-5]) for name in sample["name"].split(" -> ")]

    def through_lens(u, v):
        factor = 1 + sum(term * (u * u + v * v) ** power for power, term in enumerate(terms.values(), 1))
        return 120 * u * factor + 63.5, 120 * v * factor + 47.5

    u, v = np.meshgrid(np.linspace(-0.4, 0.5, 7), np.linspace(-0.37, 0.37, 7))
    x, y = (axis.astype(np.float32) for axis in through_lens(u, v))
    landed = [cv2.remap(plane, x, y, cv2.INTER_LINEAR) for plane in sample["aflow"]]
    np.testing.assert_allclose(landed, through_lens(u - 0.05 * (frames[1] - frames[0]), v), atol=0.05)


def test_intrinsics_are_checked_although_the_file_states_a_size(tmp_path):
    with pytest.raises(p.DataError, match="not in pixels"):
        p.NerfStudio(nerf(tmp_path, fl_x=1.0, fl_y=1.3, cx=0.5, cy=0.5))
    with pytest.warns(UserWarning, match="principal point .* 64 x 48"):
        p.NerfStudio(nerf(tmp_path, cx=32, cy=24))


@pytest.mark.parametrize("known", [np.random.default_rng(0).random((96, 128)) < 0.01, np.arange(96)[:, None] % 8 == 0])
def test_sparse_depth_finds_its_pairs(tmp_path, known):
    pairs = quietly(p.NerfStudio, nerf(tmp_path, depth=2000 * known))
    assert len(pairs) == 6
    assert step(pairs) == pytest.approx(-6, abs=0.01)
    assert p.PairLoader(pairs, 64, on_empty="raise", seed=0)[0]["mask"].any()


def test_frames_with_times_are_said_to_move(tmp_path):
    with pytest.warns(UserWarning, match="things move"):
        p.NerfStudio(nerf(tmp_path, frame=lambda k: {"time": k}))


def test_several_colmap_scenes_keep_their_own_points(tmp_path):
    colmap(tmp_path / "a", ["my photo (0).png", "my photo (1).png"])
    colmap(tmp_path / "b", scale=5, model="colmap/sparse/0")
    colmap(tmp_path / "more/c", count=0)
    pairs = quietly(p.Colmap, tmp_path)
    assert pairs.summary().scenes == 3
    assert pairs.summary().ground_truth == {"shared points": 4, "cameras only": 6}
    np.testing.assert_allclose([step(pairs, i) for i in range(4)], -6, atol=0.01)
    assert p.PairLoader(pairs, what="T_1to2")[4]["T_1to2"][0, 3] == pytest.approx(-0.1)


@pytest.mark.parametrize("stale", ["frames", "images"])
def test_of_poses_that_are_stored_twice_those_that_fit_the_points_are_used(tmp_path, stale):
    pycolmap = pytest.importorskip("pycolmap")
    for name, scale in (("old", 1 / 3), ("new", 1)):
        model = colmap(tmp_path / name, scale=scale) / "sparse/0"
        pycolmap.Reconstruction(model).write_text(model)
    (tmp_path / f"old/sparse/0/{stale}.txt").replace(tmp_path / f"new/sparse/0/{stale}.txt")
    with pytest.warns(UserWarning, match="different poses"):
        assert step(p.Colmap(tmp_path / "new")) == pytest.approx(-6, abs=0.01)


def test_sky_and_outlier_masks_take_the_depth_away_also_from_the_cache(tmp_path):
    top = npz_scene(tmp_path / "data/scene")
    np.savez(tmp_path / "data/sets.npz", sets=[[0, 1]])
    for k in range(2):
        save(top / f"sky_mask/{k}.png", np.uint8(127 * (np.indices((96, 128))[0] < 10)))
        save(top / f"outlier_mask/{k}.png", np.uint8(255 * (np.indices((96, 128))[1] < 20)))
    for _ in range(2):
        mask = p.PairLoader(quietly(p.NpzFrames, tmp_path / "data", cache=tmp_path / "cache"), what="mask")[0]["mask"]
        assert mask[10:, 20:].all()
        assert mask.sum() == 86 * 108


@pytest.fixture
def requests(monkeypatch):
    """The paths that the local filesystem is asked about."""
    asked, local = [], type(access.storage_of("."))
    for name in ("open", "kind", "entries", "stamp"):
        real = getattr(local, name)
        monkeypatch.setattr(local, name, lambda self, path, real=real: asked.append(path) or real(self, path))
    return asked


def test_a_second_start_asks_nothing_about_frames(tmp_path, requests):
    counts = []
    for frames in (3, 9):
        root = nerf(tmp_path / f"{frames}/scene", frames).parent
        first = p.NerfStudio(root, cache=tmp_path / "cache")
        requests.clear()
        second = p.NerfStudio(root, cache=tmp_path / "cache")
        counts.append(len([path for path in requests if not path.endswith(".png")]))
        assert not [path for path in requests if "depths/" in path]
        assert second.summary() == first.summary()
        assert step(second, len(second) - 1) == pytest.approx(-6, abs=0.01)
    assert counts[0] == counts[1]


@pytest.mark.filterwarnings("ignore:.*pairdata info")
@pytest.mark.parametrize(
    ("change", "count"),
    [
        (lambda top: (top / "depths/2.png").unlink(), 2),
        (lambda top: nerf(top, 4), 12),
        (lambda top: nerf(top.parent / "other"), 12),
    ],
    ids=["a file is gone", "the description", "a new scene"],
)
def test_the_cache_of_scenes_notices_changes(tmp_path, change, count):
    top = nerf(tmp_path / "data/scene")
    assert len(p.NerfStudio(top.parent, cache=tmp_path / "cache")) == 6
    change(top)
    assert len(p.NerfStudio(top.parent, cache=tmp_path / "cache")) == count


def test_a_warning_is_given_again_from_the_cache(tmp_path):
    nerf(tmp_path / "data", from_na=True)
    for _ in range(2):
        with pytest.warns(UserWarning, match="from_na"):
            p.NerfStudio(tmp_path / "data", cache=tmp_path / "cache")


def test_under_torchrun_each_scene_is_measured_once(tmp_path):
    for name in "abc":
        nerf(tmp_path / "data" / name)
    script = """
import sys, pairdata
class Counting(pairdata.NerfStudio):
    def read_scene(self, folder, name):
        open(sys.argv[1] + "/log", "a").write(name + "\\n")
        return super().read_scene(folder, name)
assert len(Counting(sys.argv[1] + "/data")) == 18
"""
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*command, save(tmp_path / "run.py", script), tmp_path], check=True, capture_output=True)
    assert sorted((tmp_path / "log").read_text().split()) == [f"{name}/transforms.json" for name in "abc"]


def test_one_stray_value_does_not_turn_a_files_holes_into_labels(tmp_path):
    disparity = np.full((12, 16), 48, np.int16)
    disparity[:4] = 0
    save(tmp_path / "usual.npy", disparity)
    disparity[5, 5] = -16
    save(tmp_path / "stray.npy", disparity)
    pairs = table(tmp_path, "disparity", *["usual.npy"] * 29, "stray.npy", disparity_scale=16)
    assert p.PairLoader(pairs)[29]["mask"].sum() == 8 * 16 - 1
    assert conventions(pairs)["disparity holes (.npy)"] == ("0.0", "read from the files")


def test_an_opaque_mask_in_a_column_of_alpha_masks_is_all_set(tmp_path):
    p.write_flow(tmp_path / "f.flo", np.zeros((12, 16, 2)))
    mask = np.zeros((12, 16, 4), np.uint8)
    mask[:6, :, 3] = 255
    save(tmp_path / "half.png", mask)
    mask[..., 3] = 255
    save(tmp_path / "whole.png", mask)
    loader = p.PairLoader(table(tmp_path, "flow,mask", "f.flo,half.png", "f.flo,whole.png"))
    assert [sample["mask"].mean() for sample in loader] == [0.5, 1]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("layout", ["contig", "separate", "pages"])
def test_bands_choose_the_channels_of_a_tiff(tmp_path, layout, dtype):
    bands = np.random.default_rng(0).integers(0, 256, (6, 12, 16))
    stored = (bands * (np.iinfo(dtype).max // 255)).astype(dtype)
    options = {} if layout == "pages" else {"planarconfig": layout}
    values = np.moveaxis(stored, 0, 2) if layout == "contig" else stored
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="minisblack", **options)
    np.testing.assert_array_equal(p.ImgFolder(tmp_path, bands=(5, 0, 2)).get_image(0), np.dstack(bands[[5, 0, 2]]))
    pairs = p.PairFolders(tmp_path, tmp_path, bands=([1], [4]))
    for _ in range(2):
        sample = p.PairLoader(pairs, norm=None, cache=tmp_path / "cache")[0]
        np.testing.assert_array_equal([sample["img1"][0], sample["img2"][2]], bands[[1, 4]])
    with pytest.raises(p.DataError, match="only 6"):
        p.ImgFolder(tmp_path, bands=6).get_image(0)
    with (
        pytest.warns(match="pages after") if layout == "pages" else pytest.raises(p.DataError, match=r"6 bands.*bands=")
    ):
        p.ImgFolder(tmp_path).get_image(0)


def test_a_dropped_band_is_reported_but_alpha_and_overviews_are_not(tmp_path):
    values = np.zeros((12, 16, 4), np.uint8)
    for name, extra in (("infrared", "unspecified"), ("alpha", "unassalpha")):
        (tmp_path / name).mkdir()
        with tifffile.TiffWriter(tmp_path / name / "a.tif") as file:
            file.write(values, photometric="rgb", extrasamples=[extra])
            file.write(values[::2, ::2], photometric="rgb", extrasamples=[extra], subfiletype=1)
    quietly(p.ImgFolder(tmp_path / "alpha").get_image, 0)
    with pytest.warns(match="band 3 of 4"):
        p.ImgFolder(tmp_path / "infrared").get_image(0)
    assert "band 3 of 4" in str(p.ImgFolder(tmp_path / "infrared").summary())


@pytest.mark.parametrize("levels", [(100, 1120), (None, (100, 1120))])
@pytest.mark.parametrize("kind", ["files", "cached", "get_pair"])
def test_levels_leave_the_ordinary_image_of_a_pair_alone(tmp_path, levels, kind):
    grey = WALL[..., 0]
    visible, thermal = WALL, 100 + 4 * grey.astype(np.uint16)
    if kind == "get_pair":
        pairs = Pairs((visible, thermal, {"homography": np.eye(3)}))
        pairs.levels = levels
    else:
        save(tmp_path / "visible/a.png", visible)
        save(tmp_path / "thermal/a.png", thermal)
        pairs = p.PairFolders(tmp_path / "visible", tmp_path / "thermal", levels=levels)
    sample = p.PairLoader(pairs, norm=None, cache=tmp_path / "cache" if kind == "cached" else None)[0]
    np.testing.assert_array_equal(sample["img1"].permute(1, 2, 0), visible)
    np.testing.assert_array_equal(sample["img2"][0], grey)


def test_relative_depth_grows_with_distance(tmp_path):
    save(tmp_path / "photos/a.png", WALL)
    save(tmp_path / "maps/a.npy", np.tile(np.linspace(0, 1, 200, dtype=np.float32), (96, 1)))
    pairs = p.ParallaxPairs(tmp_path / "photos", tmp_path / "maps", depth="relative")
    near, middle, far = p.PairLoader(pairs, what="depth1", seed=0)[0]["depth1"][48, [20, 100, 180]]
    assert 1 < near < far < 20
    assert middle == pytest.approx((near + far) / 2, rel=1e-3)


def test_info_prints_a_mix_and_writes_json(tmp_path, capsys):
    nerf(tmp_path / "data", from_na=True)
    spec = f"Mix([NerfStudio({str(tmp_path / 'data')!r}), auto_pairs(DemoImages(2))])"
    assert quietly(main, ["info", spec, "--json", str(tmp_path / "info.json")]) == 0
    assert "keys: from_na" in capsys.readouterr().out
    content = json.loads((tmp_path / "info.json").read_text())
    assert (content["version"], content["scenes"], content["pairs"]) == (1, 3, 8)
    assert content["members"][0]["ground_truth"] == {"depth and cameras": 6}


def test_megadepths_test_scenes_are_not_trained_on_in_silence(tmp_path):
    save(tmp_path / "a.jpg", WALL)
    save(tmp_path / "b.jpg", WALL)
    poses = [np.eye(4), np.eye(4) + np.eye(4, k=3)]
    frames = {"image_paths": ["a.jpg", "b.jpg"], "depth_paths": ["a.h5"] * 2, "intrinsics": [np.eye(3)] * 2}
    (tmp_path / "scene_info").mkdir()
    for scene in ("0001", "0015"):
        np.savez(tmp_path / f"scene_info/{scene}.npz", **frames, poses=poses, pairs=[[0, 1]], overlaps=[0.5])
    with pytest.warns(UserWarning, match="includes 0015"):
        p.MegaDepth(tmp_path)
    for choice in (
        {"exclude": ()},
        {"exclude": "0015"},
        {"scenes": ["0001", "0015"]},
        {"index": "scene_info/0015.npz"},
    ):
        quietly(p.MegaDepth, tmp_path, **choice)
