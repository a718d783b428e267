"""Cameras that do not fit their images, and frames that have no pose."""

import shutil

import cv2
import numpy as np
import pytest
from helpers import grid, save, waves

import pairdata
from pairdata import Colmap, DataError, PairFolders, PosedFrames, ScanNet, TartanAir

K = 100, 100, 79.5, 59.5


def moved(x):
    return np.array([[1, 0, 0, x], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1.0]])


@pytest.fixture
def wall(tmp_path):
    """A wall 2 m away. With f = 100, a step of 0.2 m to the right moves it 10 px to the left."""
    image, depth = save(tmp_path / "a.png", waves((160, 120))), save(tmp_path / "d.npy", np.full((120, 160), 2.0))

    def make(intrinsics=K, poses=(moved(0), moved(0.2)), **options):  # noqa: B008
        return PosedFrames([image] * len(poses), [depth] * len(poses), poses, intrinsics, depth_scale=1, **options)

    return make


def flow(pairs):
    return pairs.get_pair(0, "flow")[2]["flow"]


def principal_point(pairs):
    return pairdata.PairLoader(pairs, what="K1")[0]["K1"][:2, 2].tolist()


@pytest.mark.parametrize(
    ("intrinsics", "size", "cause"),
    [
        ((200, 200, 159.5, 119.5), (320, 240), "about 320 x 240"),
        ((50, 50, 39.5, 29.5), (80, 60), "about 80 x 60"),
        ((400, 300, 319.5, 179.5), (640, 360), "about 640 x 360"),
        ((100 / 160, 100 / 120, 0.5, 0.5), (1, 1), "not in pixels"),
        (np.diag([0.5, 0.5, 0.5]) @ [[200, 0, 159.5], [0, 200, 119.5], [0, 0, 1]], (320, 240), "about 320 x 240"),
    ],
)
def test_intrinsics_for_another_size(wall, intrinsics, size, cause):
    with pytest.raises(DataError, match=rf"a\.png: its intrinsics .*{cause}.*intrinsics_size="):
        wall(intrinsics)
    pairs = wall(intrinsics, intrinsics_size=size)
    np.testing.assert_allclose(flow(pairs)[60, 80], (-10, 0), atol=1e-4)
    assert principal_point(pairs) == [79.5, 59.5]


def test_an_off_centre_crop_can_be_vouched_for(wall):
    assert principal_point(wall((100, 100, 79.5, 20))) == [79.5, 20]
    assert principal_point(wall((100, 100, 30, 20), intrinsics_size=(160, 120))) == [30, 20]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"intrinsics": (4.2, 4.2, 79.5, 59.5)}, "not in pixels"),
        ({"intrinsics": (100, 100, 59.5, 79.5)}, "turned by 90"),
        ({"intrinsics": (100, -100, 79.5, 59.5)}, "focal length that is not positive"),
        ({"distortion": (-0.01, 0.05, -0.04, 0.01)}, "lens='fisheye'"),
        ({"poses": [(1, 0, 0, 0, 0, 0, 0), (1, 0, 0, 0, 0.2, 0, 0)]}, "begin with their quaternion"),
    ],
)
def test_cameras_that_cannot_be(wall, options, message):
    with pytest.raises(ValueError, match=message):
        wall(**options)


def test_a_fisheye_lens(wall):
    """With no coefficients, a ray at an angle of t to the axis is seen f t from the centre."""
    found = flow(wall((40, 40, 80, 60), lens="fisheye", overlap=(0, 1)))[60]
    np.testing.assert_allclose(found[120], (40 * np.arctan(np.tan(1) - 0.1) - 40, 0), atol=1e-3)
    assert np.isnan(found[80 + 64 :]).all()  # Past 90 degrees.


def test_depth_and_second_images_that_are_turned(wall, tmp_path):
    save(tmp_path / "d.npy", np.full((80, 60), 2.0))
    with pytest.raises(DataError, match=r"d\.npy is 60 x 80, .* 160 x 120.*exif"):
        wall()
    save(tmp_path / "d.npy", np.full((64, 64), 2.0))
    np.testing.assert_allclose(flow(wall())[60, 80], (-10, 0), atol=1e-4)
    save(tmp_path / "day/0.png", waves((160, 120)))
    save(tmp_path / "night/0.png", waves((60, 80)))
    images = pairdata.ImgFolder(tmp_path, ["day/0.png", "night/0.png"])
    for pairs in (PairFolders(tmp_path / "day", tmp_path / "night"), pairdata.StillPairDataset(images, [(0, 1)])):
        with pytest.raises(DataError, match=r"night/0\.png is 60 x 80.*turned by 90"):
            flow(pairs)


@pytest.mark.parametrize(
    "lost", [None, *(np.full((4, 4), marker) for marker in (np.nan, -np.inf, 0, -1)), moved(-9999)]
)
def test_a_frame_with_no_pose_is_left_out(wall, lost):
    with pytest.warns(match="frames that have no pose") as caught:
        pairs = wall(poses=[moved(0), lost, moved(0.2)])
    assert len(caught) == 1
    assert len(pairs) == 2
    np.testing.assert_allclose(flow(pairs)[60, 80], (-10, 0), atol=1e-4)


def test_markers_in_a_tum_folder(tmp_path):
    save(tmp_path / "a.png", waves((160, 120)))
    save(tmp_path / "d.png", np.full((120, 160), 10000, np.uint16))
    save(tmp_path / "rgb.txt", "1 a.png\nnan a.png\n2 a.png\n3 a.png\n")
    save(tmp_path / "depth.txt", "nan missing.png\n1 d.png\n2 d.png\n3 d.png\n")
    track = "nan 9 9 9 0 0 0 1\n1 0 0 0 0 0 0 1\n2 0 0 0 0 0 0 0\n3 nan nan nan 0 0 0 1\n3.01 0.2 0 0 0 0 0 1\n"
    save(tmp_path / "groundtruth.txt", track)
    with pytest.warns(match="2 frames have no pose"):
        pairs = PosedFrames.from_tum(tmp_path, K)
    assert len(pairs) == 2
    np.testing.assert_allclose(flow(pairs)[60, 80], (-10, 0), atol=1e-4)


@pytest.mark.parametrize(("colour", "depth"), [((324, 242), (640, 480)), ((1280, 960), (160, 120)), ((320, 240),) * 2])
def test_scannet_exported_at_any_size(tmp_path, colour, depth):
    """Depth grows to the right, so reading it at the wrong place gives another flow."""
    root = tmp_path / "scene0000_00"
    rays = ((grid(depth)[0] + 0.5) * 640 / depth[0] - 0.5 - 319.5) / 578
    for n in (0, 1):
        save(root / f"color/{n}.jpg", np.zeros(colour[::-1], np.uint8))
        save(root / f"depth/{n}.png", np.rint(3000 + 1000 * rays).astype(np.uint16))
        save(root / f"pose/{n}.txt", moved(0.2 * n))
    for name, (f, x, y) in {"color": (1170, 647.5, 483.5), "depth": (578, 319.5, 239.5)}.items():
        save(root / f"intrinsic/intrinsic_{name}.txt", [[f, 0, x, 0], [0, f, y, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    focal, x = 1170 * colour[0] / 1296, colour[0] * 3 // 4
    expected = -focal * 0.2 / (3 + (x + 0.5 - colour[0] / 2) / focal)
    np.testing.assert_allclose(flow(ScanNet(tmp_path))[50, x], (expected, 0), atol=0.02)
    with pytest.raises(ValueError, match="step would have no effect"):
        ScanNet(tmp_path, "index.npz", step=3)


def test_tartanair_cameras_that_are_not_its_pinhole(tmp_path):
    for n in (0, 1):
        save(tmp_path / f"image_left/00000{n}_left.png", waves((64, 64)))
        save(tmp_path / f"depth_left/00000{n}_left_depth.npy", np.ones((64, 64)))
    save(tmp_path / "pose_left.txt", "0 0 0 0 0 0 1\n" * 2)
    with pytest.raises(DataError, match="cropped or stretched"):
        flow(TartanAir(tmp_path))
    for truth in ("auto", "depth"):
        with pytest.raises(ValueError, match="not a pinhole camera"):
            TartanAir(tmp_path, truth, camera="rcam_equirect")


def colmap_model(root, folder, count, camera="PINHOLE 64 48 60 60 32 24"):
    images = "".join(f"{k + 1} 1 0 0 0 {-k / 10} 0 0 1 {k}.png\n32 24 1\n" for k in range(count))
    track = " ".join(f"{k + 1} 0" for k in range(count))
    for name, text in (("cameras", f"1 {camera}\n"), ("images", images), ("points3D", f"1 0 0 2 0 0 0 0 {track}\n")):
        save(root / folder / f"{name}.txt", text)
    for k in range(count):
        save(root / f"images/{k}.png", waves((64, 48)))


def test_the_largest_colmap_model_is_read(tmp_path):
    for number, count in ((0, 2), (1, 3), (10, 4)):
        colmap_model(tmp_path / "scene", f"sparse/{number}", count)
    with pytest.warns(match="smaller than sparse/10/.*model="):
        assert len(Colmap(tmp_path / "scene", 1)) == 6
    assert len(Colmap(tmp_path / "scene", 1, model="sparse/1")) == 3
    shutil.rmtree(tmp_path / "scene/sparse/0")
    with pytest.warns(match="scene/sparse/10/"):
        assert len(Colmap(tmp_path, 1)) == 6


def test_a_colmap_panorama_is_refused(tmp_path):
    colmap_model(tmp_path, "sparse", 2, "EQUIRECTANGULAR 64 48 64 48")
    with pytest.raises(DataError, match=r"panorama|EQUIRECTANGULAR"):
        Colmap(tmp_path, 1)


def test_middlebury_vertical_disparity_lowers_the_error_both_ways(data):
    pairs = pairdata.MiddleburyStereo(data / "stereo/middlebury2014")
    sample = pairdata.PairLoader(pairs, what="aflow visible aflow21 visible21", norm=None)[0]
    first, second = (sample[key].float().mean(0).numpy() for key in ("img1", "img2"))
    for way, own, other in (("", first, second), ("21", second, first)):
        x, y = np.nan_to_num(sample[f"aflow{way}"])
        rows = (y, np.float32(grid(own.shape[::-1])[1]))
        errors = [
            np.abs(own - cv2.remap(other, x, row, cv2.INTER_LINEAR))[sample[f"visible{way}"]].mean() for row in rows
        ]
        assert errors[0] < errors[1] - 0.3
