"""Images whose headers change what their values mean, pixels with no data, and what decoders say of files."""

import struct
import warnings
import zlib

import numpy as np
import pytest
import tifffile
from helpers import Images, Pairs, assert_same, save, waves
from PIL import Image, ImageOps, features

from pairdata import DataError, ImgFolder, PairFolders, PairLoader, SyntheticPairDataset, threaded_loader

PIXELS = waves((50, 34))
GREY = PIXELS[..., 0]


def assert_shows(folder, expected, tolerance=1, **options):
    assert (
        np.abs(np.asarray(ImgFolder(folder, **options).get_image(0), int) - np.atleast_3d(expected)).max() <= tolerance
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("i2", 32767), ("f2", 1), ("f4", 1), ("f8", 255)])
@pytest.mark.parametrize("layout", ["grey", "zero is white", "planes", "alpha", "big", "packed planes"])
def test_deep_tiffs(tmp_path, capfd, dtype, white, layout):
    values, options = {
        "grey": (GREY, {"byteorder": ">"}),
        "zero is white": (255 - GREY, {"photometric": "miniswhite"}),
        "planes": (PIXELS.transpose(2, 0, 1), {"planarconfig": "separate"}),
        "packed planes": (PIXELS.transpose(2, 0, 1), {"planarconfig": "separate", "compression": "lzw"}),
        "alpha": (np.dstack([PIXELS, GREY]), {"extrasamples": ["unassalpha"]}),
        "big": (PIXELS, {"bigtiff": True}),
    }[layout]
    options = {"photometric": "minisblack" if values.ndim == 2 else "rgb", **options}
    tifffile.imwrite(tmp_path / "a.tif", (values / 255 * white).astype(dtype), **options)
    assert_shows(tmp_path, GREY if values.ndim == 2 else PIXELS)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_tiffs_are_turned_like_others(tmp_path, dtype, orientation):
    tifffile.imwrite(tmp_path / "a.tif", GREY.astype(dtype), extratags=[(274, "H", 1, orientation)])
    stored = Image.fromarray(GREY)
    stored.getexif()[274] = orientation
    assert_shows(tmp_path, np.asarray(ImageOps.exif_transpose(stored)), 0)
    assert_shows(tmp_path, GREY, 0, exif=False)


@pytest.mark.parametrize("white", [100, 1023, 4095])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_pgm_says_what_white_is(tmp_path, white, as_text):
    values = np.rint(GREY / 255 * white).astype(">u2" if white > 255 else "u1")
    data = " ".join(map(str, values.ravel())).encode() + b"\n" if as_text else values.tobytes()
    (tmp_path / "a.pgm").write_bytes(b"P%d 50 34 %d\n" % (2 if as_text else 5, white) + data)
    assert_shows(tmp_path, GREY, 2)


@pytest.mark.parametrize(("marker", "tag"), [(np.nan, None), (-9999, None), (-3.4e38, None), (77, "77")])
def test_pixels_with_no_data_get_no_label_and_no_say_in_the_levels(tmp_path, marker, tag):
    values = np.float32(GREY) + 1000
    values[:, :10] = marker
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/a.tif", values, extratags=[(42113, "s", 0, tag)] if tag else [])
    pairs = SyntheticPairDataset(ImgFolder(tmp_path / "in", levels="auto"))
    plain, *cached = (
        PairLoader(pairs, what="mask real2", norm=None, cache=cache)[0] for cache in (None, tmp_path, tmp_path)
    )
    assert plain["mask"][5].tolist() == plain["real2"][5].tolist() == [False] * 10 + [True] * 40
    assert np.corrcoef(plain["img1"][0, :, 10:].ravel(), GREY[:, 10:].ravel())[0, 1] > 0.999
    assert_same([plain, plain], cached)


def test_no_data_in_a_users_images_joins_their_masks():
    holed = np.where(np.arange(50) < 10, np.nan, GREY / 255)
    meta = {"homography": np.eye(3), "mask2": np.tile(np.arange(50) < 45, (34, 1))}
    sample = PairLoader(Pairs((GREY, holed, meta)), what="mask visible")[0]
    assert sample["mask"].all()
    assert sample["visible"][5].tolist() == [False] * 10 + [True] * 35 + [False] * 5
    masked = np.ma.masked_array(GREY, np.isnan(holed))
    assert PairLoader(SyntheticPairDataset(Images(masked)))[0]["mask"].sum() == 34 * 40


def test_pictures_that_a_listing_leaves_out_are_named(tmp_path):
    for side in "ab":
        save(tmp_path / side / "1.jpg", PIXELS)
        (tmp_path / side / "1.CR2").touch()
    with warnings.catch_warnings(action="error"):
        assert len(ImgFolder(tmp_path / "a")) == 1
    (tmp_path / "a/2.JXL").write_bytes(b"\xff\x0a" + bytes(40))
    for listing in (lambda: ImgFolder(tmp_path / "a"), lambda: PairFolders(tmp_path / "a", tmp_path / "b")):
        with pytest.warns(match=r"pictures that are \.jxl files .* left out, which here is only 2\.JXL"):
            listing()
    with pytest.raises(DataError, match=r"2\.JXL: not an image"):
        ImgFolder(tmp_path / "a", exts="jxl").get_image(0)


@pytest.mark.skipif("avif" not in features.modules, reason="needs a Pillow that reads AVIF")
def test_avif_is_listed_and_read(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.avif", quality=100)
    assert_shows(tmp_path, GREY, 3)


def test_decoders_are_quiet_and_a_damaged_file_is_named_once(tmp_path, capfd, recwarn):
    picture = waves((200, 150), 9)
    jpeg, plain = (save(tmp_path / name, picture).read_bytes() for name in ("stray.jpg", "profile.png"))
    (tmp_path / "stray.jpg").write_bytes(jpeg[:-2] + b"stray bytes" * 3 + jpeg[-2:])
    (tmp_path / "holed.jpg").write_bytes(jpeg[: len(jpeg) // 2] + jpeg[-2:])
    chunk = b"iCCPname\0\0" + zlib.compress(b"no profile")
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    (tmp_path / "profile.png").write_bytes(plain[:33] + chunk + plain[33:])
    batches = threaded_loader(
        PairLoader(SyntheticPairDataset(ImgFolder(tmp_path)), norm=None), threads=1, shuffle=False
    )
    for _ in range(2):
        images = [batch["img1"][0].permute(1, 2, 0).numpy() for batch in batches]
    assert np.array_equal(images[1], picture)
    assert capfd.readouterr().err == ""
    assert ["holed.jpg is damaged" in str(each.message) for each in recwarn if each.category is UserWarning] == [True]
