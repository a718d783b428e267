"""Flow, disparity, depth and masks in the many ways that they are stored."""

import json

import cv2
import numpy as np
import pytest
import tifffile
from helpers import Pairs, grid, png, save, waves
from PIL import Image
from stored import read_nearness
from torchvision.datasets import InStereo2k

from pairdata import DataError, FromTorchvision, PairList, PairLoader, read_flow, write_flow

NAN = np.nan
X, Y = grid((64, 48))
DISC = np.hypot(X - 30, Y - 22) < 15


def rgb16(path, *channels, size=(5, 3)):
    path.write_bytes(png(size[0], 16, 2, [np.array(channels, ">u2").tobytes() * size[0]] * size[1]))
    return path


@pytest.mark.parametrize(
    ("encoding", "stored", "flow", "is_refused"),
    [
        ("dsec", (32768 + 192, 32768 - 256, 1), (1.5, -2), False),
        ("dsec", (32768 + 192, 32768 - 256, 0), (1.5, -2), True),
        ("vkitti", (65535, 0, 65535), (4, -2), True),
        ("kitti", (32768 + 96, 32768 - 128, 255), (1.5, -2), True),
        ("tartanair", (1, 32768, 32768), (NAN, NAN), True),
        ("kubric", (0, 65535, 0), (6, -2), True),
    ],
)
def test_sixteen_bit_encodings(tmp_path, encoding, stored, flow, is_refused):
    path = rgb16(tmp_path / "forward_flow_00000.png", *stored)
    save(tmp_path / "data_ranges.json", json.dumps({"forward_flow": {"min": -2, "max": 6}}))
    np.testing.assert_allclose(read_flow(path, encoding)[1, 1], flow, atol=1e-5)
    if is_refused:
        with pytest.raises(DataError, match=r"00000\.png: .*name its encoding"):
            read_flow(path)


def test_kubric_backward_flow_leads_to_the_frame_before(tmp_path):
    path = rgb16(tmp_path / "backward_flow_00001.png", 0, 65535, 0)
    with pytest.raises(DataError, match=r"data_ranges\.json.*no such file"):
        read_flow(path, "kubric")
    save(tmp_path / "data_ranges.json", json.dumps({"backward_flow": {"min": -2, "max": 6}}))
    np.testing.assert_allclose(read_flow(path, "kubric")[0, 0], (-6, 2), atol=1e-5)


def test_sparse_flow_of_dsecs_size_gets_one_warning(tmp_path, recwarn):
    for name in "ab":
        write_flow(tmp_path / f"{name}.png", np.ones((480, 640, 2)), mask=np.eye(480, 640))
    assert read_flow(tmp_path / "a.png", "kitti")[0, 0, 0] == 1
    assert not recwarn
    assert read_flow(tmp_path / "a.png")[0, 0, 0] == read_flow(tmp_path / "b.png")[0, 0, 0] == 1
    assert ["'dsec'" in str(warning.message) for warning in recwarn] == [True]


def test_rgba_flow_is_told_from_pictures(tmp_path):
    flow = np.dstack([np.rint((X - 40) * 37) / 16, np.full_like(X, -2)])
    save(tmp_path / "f.png", (flow * 16).astype("<i2").view(np.uint8))
    np.testing.assert_array_equal(read_flow(tmp_path / "f.png"), flow)
    pale = 255 - waves((2000, 40), 300) // 8
    for picture in (pale, np.full((40, 2000, 3), (0, 209, 255), np.uint8)):
        save(tmp_path / "f.png", np.dstack([picture, np.full((40, 2000), 255, np.uint8)]))
        with pytest.raises(DataError, match="picture"):
            read_flow(tmp_path / "f.png")
    save(tmp_path / "f.png", np.full((48, 64, 2), (65535, 0), "<u2").view(np.uint8))
    np.testing.assert_allclose(read_flow(tmp_path / "f.png", "parallel-domain")[0, 0], (64, -48), atol=1e-4)


def test_other_files_that_are_no_plain_flow(tmp_path):
    cv2.imwrite(str(tmp_path / "picture.png"), waves((64, 48)).astype(np.uint16) * 257)
    save(tmp_path / "raw.npy", np.full((4, 5, 2), 32800, np.uint16))
    (tmp_path / "f.pfm").write_bytes(b"PF\n2 1\n-1\n" + np.float32([3, 4, 1, 0, 0, 0]).tobytes())
    for name, message in (("picture.png", "picture"), ("raw.npy", "not pixels"), ("f.pfm", "third channel")):
        with pytest.raises(DataError, match=message):
            read_flow(tmp_path / name)
    assert read_flow(tmp_path / "f.pfm", "pfm").tolist() == [[[3, 4], [0, 0]]]
    with pytest.raises(DataError, match="'dsec' is not that of a pfm"):
        read_flow(tmp_path / "f.pfm", "dsec")


def listed(root, names, cells, **options):
    save(root / "a.png", waves((64, 48)))
    return PairList(save(root / "pairs.csv", f"img1,img2,{names}\na.png,a.png,{cells}"), **options)


@pytest.mark.parametrize(
    ("name", "stored", "options", "disparities"),
    [
        ("d.npy", np.int16([-16, 0, 128, 136]), {"disparity_scale": 16}, [NAN, 0, 8, 8.5]),
        ("d.npy", np.int16([-80, -64, -8, 32]), {"disparity_scale": 16}, [NAN, -4, -0.5, 2]),
        ("d.npy", np.int16([240, 256, 264, 0]), {"disparity_scale": 16, "no_data": 240}, [NAN, 16, 16.5, 0]),
        ("d.png", np.uint16([65520, 128, 136, 0]), {"disparity_scale": 16}, [NAN, 8, 8.5, NAN]),
        ("d.png", np.uint16([65535, 512, 640, 0]), {}, [NAN, 2, 2.5, NAN]),
        ("d.npy", np.float32([-1, 0, 8, -9999]), {}, [NAN, 0, 8, NAN]),
        ("d.npy", np.float32([0, 7, 8, 9]), {"no_data": 0}, [NAN, 7, 8, 9]),
        ("d.npy", np.float32([0, 7, 8, 9]), {"no_data": ()}, [0, 7, 8, 9]),
        ("d.npy", np.float32([0, 0.25, 8, np.inf]), {}, [0, 0.25, 8, NAN]),
        ("d.npy", np.float32([-3, -2.5, 1, 2]), {}, [-3, -2.5, 1, 2]),
        ("d.npy", np.float32([96, 104, 96, 96]), {"disparity_scale": 16}, [6, 6.5, 6, 6]),
        ("d.npy", np.float32([-6, -7, -8, -9]), {"disparity_scale": -1}, [6, 7, 8, 9]),
        ("d.png", np.uint8([[8] * 3, [10] * 3, [0] * 3, [4] * 3]), {"disparity_scale": 4}, [2, 2.5, NAN, 1]),
    ],
)
def test_disparities(tmp_path, name, stored, options, disparities):
    save(tmp_path / name, np.repeat(np.repeat(stored[None], 16, 1), 48, 0))
    flow = listed(tmp_path, "disparity", name, **options).get_pair(0, "flow")[2]["flow"]
    np.testing.assert_array_equal(-flow[5, 8::16, 0], disparities)


@pytest.mark.parametrize(
    ("name", "stored", "message"),
    [
        ("d.npy", DISC * 6.0, "may be holes.*no_data=0"),
        ("d.npy", np.where(DISC, -3, 8 + X / 8), "no_data=-3"),
        ("d.npy", -1 - X / 8, "negative.*disparity_scale=-1"),
        ("d.png", np.where(DISC, 65520, 128).astype(np.uint16), "disparity_scale=16"),
        ("d.png", waves((64, 48)), "coloured picture"),
    ],
)
def test_disparities_that_could_mean_two_things(tmp_path, name, stored, message):
    save(tmp_path / name, stored)
    with pytest.raises(DataError, match=f"{name}: .*{message}"):
        listed(tmp_path, "disparity", name).get_pair(0, "flow")


def test_a_scale_for_whole_numbers_leaves_the_floats_of_the_same_table(tmp_path):
    save(tmp_path / "d.png", np.full((48, 64), 24, np.uint8))
    save(tmp_path / "d.npy", np.full((48, 64), 6.0))
    with pytest.warns(match="whole numbers only"):
        pairs = listed(tmp_path, "disparity", "d.png\na.png,a.png,d.npy", disparity_scale=4)
    assert [pairs.get_pair(i, "flow")[2]["flow"][0, 0, 0] for i in (0, 1)] == [-6, -6]


def test_in_stereo_2k_has_a_hundred_units_a_pixel(tmp_path):
    for side in ("left", "right"):
        save(tmp_path / f"InStereo2k/train/0/{side}.png", waves((64, 48)))
        save(tmp_path / f"InStereo2k/train/0/{side}_disp.png", np.uint16(DISC * 1250))
    flow = FromTorchvision(InStereo2k(tmp_path)).get_pair(0, "flow")[2]["flow"]
    np.testing.assert_allclose(flow[..., 0], np.where(DISC, -12.5, NAN), rtol=1e-6)


@pytest.mark.parametrize(
    "stored", [np.uint16(65535), np.float16(65504), np.float32(65535), np.float32(65.535), np.float32(1e10), -9999.0]
)
def test_markers_in_depth(tmp_path, stored):
    path = save(tmp_path / "d.npy", np.array([[stored, 4, 7]], np.asarray(stored).dtype))
    np.testing.assert_array_equal(read_nearness(str(path), [7]), [[NAN, 0.25, NAN]])


def test_depth_in_a_tiff_that_names_its_marker(tmp_path):
    tifffile.imwrite(tmp_path / "d.tif", np.float32([[4, 100]]), extratags=[(42113, "s", 0, "100")])
    np.testing.assert_array_equal(read_nearness(str(tmp_path / "d.tif")), [[0.25, NAN]])


@pytest.mark.parametrize(
    "meta",
    [
        {"flow": np.where(DISC[..., None], [1, 2], -9999)},
        {"flow": np.where(DISC[..., None], [1, 2], 1e9)},
        {"flow": np.where(DISC[..., None], [999, 2], -999)},
        {"flow": np.ma.masked_array(np.ones((48, 64, 2), int), np.dstack([~DISC] * 2))},
        {"aflow": np.where(DISC[..., None], np.dstack([X, Y]), -1)},
        {"homography": np.eye(3), "mask": np.where(DISC, 1, NAN)},
        {"homography": np.eye(3), "mask": np.where(DISC, 1, -1)},
    ],
)
def test_markers_in_a_users_arrays(meta):
    assert (PairLoader(Pairs((waves((64, 48)), waves((64, 48)), meta)))[0]["mask"] == DISC).all()


def palette(indices, colours, **info):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(colours)
    image.info.update(info)
    return image


def rgba(colour, alpha):
    return Image.fromarray(np.uint8(np.dstack([np.broadcast_to(colour, (48, 64, 3)), alpha])))


def mask_of(root, name, **options):
    return listed(root, "mask", name, **options).get_pair(0, "mask")[2]["mask"]


WHITE = np.uint8(DISC) * 255
RIPPLED = cv2.imdecode(cv2.imencode(".jpg", WHITE, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0)


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("m.png", palette(DISC, [68, 1, 84, 253, 231, 37])),
        ("m.png", palette(~DISC, [255, 255, 255, 0, 0, 0])),
        ("m.png", palette(DISC, [255, 255, 255, 255, 0, 0], transparency=0)),
        ("m.gif", palette(DISC * 2, [0, 0, 0, 9, 9, 9, 128, 0, 0])),
        ("m.png", rgba(255, WHITE)),
        ("m.png", rgba(0, WHITE)),
        ("m.png", rgba(waves((64, 48)), WHITE)),
        ("m.png", rgba(WHITE[..., None], WHITE * 0 + 255)),
        ("m.png", Image.fromarray(np.dstack([WHITE * 0 + 255, WHITE]))),
        ("m.jpg", Image.fromarray(WHITE)),
        ("m.webp", Image.fromarray(WHITE)),
        ("m.png", Image.fromarray(RIPPLED)),
        ("m.png", Image.fromarray(np.uint8(0.6 * WHITE + 0.4 * cv2.blur(WHITE, (3, 3))))),
        ("m.png", Image.fromarray(np.uint8(DISC * np.where(X < 40, X % 20 + 1, 255)))),
    ],
)
def test_masks_as_people_save_them(tmp_path, name, picture):
    picture.save(tmp_path / name)
    np.testing.assert_array_equal(mask_of(tmp_path, name), DISC)


@pytest.mark.parametrize(
    ("name", "picture", "encoding"),
    [
        ("m.png", palette(DISC, [253, 231, 37, 68, 1, 84]), "index"),
        ("m.png", rgba(np.where(DISC[..., None], (253, 231, 37), (68, 1, 84)), WHITE * 0 + 255), "bright"),
        ("m.png", rgba(255 - WHITE[..., None], WHITE), "alpha"),
        ("m.jpg", Image.fromarray(np.uint8(np.where(DISC, 255, (X > 50) * 100))), "bright"),
    ],
)
def test_masks_that_could_mean_two_things(tmp_path, name, picture, encoding):
    picture.save(tmp_path / name, quality=95)
    with pytest.raises(DataError, match=f"{name}: .*mask_encoding=.*{encoding}"):
        mask_of(tmp_path, name)
    np.testing.assert_array_equal(mask_of(tmp_path, name, mask_encoding=encoding), DISC)


def test_a_mask_that_shows_the_opposite_of_its_numbers(tmp_path):
    tifffile.imwrite(tmp_path / "m.tif", DISC, photometric="miniswhite")
    with pytest.raises(DataError, match="zero is white"):
        mask_of(tmp_path, "m.tif")
    np.testing.assert_array_equal(mask_of(tmp_path, "m.tif", mask_encoding="nonzero"), DISC)
    np.testing.assert_array_equal(mask_of(tmp_path, "m.tif", mask_encoding="bright"), ~DISC)


def test_a_marker_of_ones_own_in_flow(tmp_path):
    save(tmp_path / "f.npy", np.where(DISC[..., None], [-77, 2], -77))
    np.testing.assert_array_equal(listed(tmp_path, "flow", "f.npy", no_data=-77).get_pair(0, "mask")[2]["mask"], DISC)
