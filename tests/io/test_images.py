import shutil
import tracemalloc
import zlib

import cv2
import numpy as np
import pytest
from helpers import Images, png, reference, waves
from PIL import Image, ImageOps

from pairdata import DataError, ImgFolder, PairLoader, SyntheticPairDataset, auto_pairs
from pairdata.extend import read_array

PIXELS = waves((50, 34))


def whole(images, index=0, scale=""):
    return PairLoader(SyntheticPairDataset(images, scale), norm=None)[index]["img1"].permute(1, 2, 0).numpy()


def test_every_awkward_file_looks_as_it_does_to_pillow(data):
    names = ImgFolder(data / "awkward", recursive=True).imgs
    images = ImgFolder(data / "awkward", [name for name in names if not name.endswith(".heic")])
    assert (len(names), len(images)) == (133, 132)
    loader = reference(images, what="index")
    for i in range(len(images)):
        expected = ImageOps.exif_transpose(Image.open(images.get_filename(i)))
        expected = (
            np.asarray(expected)[..., None] / 257
            if expected.mode.startswith("I")
            else np.asarray(expected.convert("RGBA"))[..., :3]
        )
        assert np.abs(np.asarray(images.get_image(i), float) - expected).max() <= 1, images.get_key(i)
        assert loader[i]["index"] == i


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("a.PNG", "PNG"),
        ("b.jpg", "PNG"),
        ("ç 写真.webp", "WEBP"),
        ("d.tif", "TIFF"),
        ("e.bmp", "BMP"),
        ("f.ppm", "PPM"),
    ],
)
def test_formats_are_told_by_content(tmp_path, name, format):
    Image.fromarray(PIXELS).save(tmp_path / name, format, lossless=True)
    np.testing.assert_array_equal(whole(ImgFolder(tmp_path)), PIXELS)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_or_ignored(tmp_path, suffix, orientation):
    stored = Image.fromarray(PIXELS)
    stored.getexif()[0x0112] = orientation
    stored.save(tmp_path / f"a.{suffix}", exif=stored.getexif(), lossless=True)
    for exif, expected in ((True, ImageOps.exif_transpose(stored)), (False, PIXELS)):
        np.testing.assert_array_equal(whole(ImgFolder(tmp_path, exif=exif)), expected)
        np.testing.assert_array_equal(ImgFolder(tmp_path, exif=exif).get_image(0), expected)


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm"])
def test_sixteen_bits_are_scaled_by_their_range(tmp_path, suffix):
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), PIXELS[..., ::-1].astype(np.uint16) * 257)
    np.testing.assert_array_equal(whole(ImgFolder(tmp_path)), PIXELS)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a.png", PIXELS.astype(np.uint16) * 16),
        ("a.tif", PIXELS[..., 0].astype(np.uint16) * 16),
        ("a.tif", PIXELS * np.float32(16)),
        ("a.tif", PIXELS[..., 0] * np.float32(16)),
    ],
)
def test_levels_stretch_deep_images(tmp_path, name, values):
    cv2.imwrite(
        str(tmp_path / name),
        values[..., ::-1] if values.ndim == 3 else values,
        [cv2.IMWRITE_TIFF_COMPRESSION, 1] * (name == "a.tif"),
    )
    np.testing.assert_array_equal(whole(ImgFolder(tmp_path, levels=(0, 4080)))[..., 0], PIXELS[..., 0])
    assert np.ptp(whole(ImgFolder(tmp_path, levels="auto"))) == 255
    with pytest.warns(match="levels=") if values.dtype == np.uint16 else pytest.raises(DataError, match="levels="):
        whole(ImgFolder(tmp_path))


@pytest.mark.parametrize(
    "image", [PIXELS / 255, PIXELS.astype("f"), np.dstack([PIXELS, PIXELS[..., :1]]), PIXELS.astype(int)]
)
def test_arrays_of_any_type_become_rgb(image):
    np.testing.assert_array_equal(whole(Images(image)), PIXELS)


def test_listing_is_sorted_and_skips_hidden_files(tmp_path):
    for name in ("b.JPG", "a.png", "._a.png", "notes.txt", "sub/c.jpeg", ".hidden/d.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    assert ImgFolder(tmp_path).imgs == ["a.png", "b.JPG"]
    assert ImgFolder(tmp_path, recursive=True).imgs == ["a.png", "b.JPG", "sub/c.jpeg"]
    assert ImgFolder(tmp_path, exts=["jpg"]).get_filename(0, "elsewhere") == "elsewhere/b.JPG"
    assert ImgFolder(tmp_path, ["b.JPG"]).get_key(0) == "b.JPG"


def test_missing_and_empty_folders_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere: no such folder"):
        ImgFolder(tmp_path / "nowhere")
    with pytest.raises(DataError, match=f"{tmp_path}.*no images"):
        ImgFolder(tmp_path)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "bmp", "ppm"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.6, 0.97])
@pytest.mark.filterwarnings("ignore:.*(EXIF|Truncated)")
def test_truncated_files_are_refused_by_name(tmp_path, suffix, kept):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(waves((400, 300))).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    for scale in ("", "Scale(40)"):
        with pytest.raises(DataError, match=rf"pair 0 .*cut\.{suffix}: \w"):
            whole(ImgFolder(tmp_path), scale=scale)


@pytest.mark.parametrize("side", [11_000, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    (tmp_path / "huge.png").write_bytes(png(side, 8, 2, [], height=side))
    with pytest.raises(DataError, match=r"huge\.png.*limit of 100,000,000 pixels"):
        PairLoader(auto_pairs(ImgFolder(tmp_path)), 64)[0]


def test_nothing_of_whole_image_size_is_made_but_the_decode(tmp_path):
    Image.fromarray(waves((600, 400))).resize((3000, 2000)).save(tmp_path / "a.jpg", progressive=True)  # Decoded whole.
    loader = PairLoader(
        SyntheticPairDataset(ImgFolder(tmp_path), distort="RandomTilting(0.2), PixelNoise()"), 192, seed=0
    )
    loader[1, 0]  # Compiles every kernel that this sample needs, so that the compiler's memory is not counted.
    tracemalloc.start()
    loader[1, 0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 18e6 < peak < 18e6 + 4e6


def test_a_file_that_vanishes_is_named(tmp_path, photos):
    shutil.copy(photos / "0.jpg", tmp_path)
    images = ImgFolder(tmp_path)
    (tmp_path / "0.jpg").unlink()
    with pytest.raises(FileNotFoundError, match=r"0\.jpg: no such file"):
        whole(images)


@pytest.mark.parametrize("is_transparent", [False, True])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("colour_type", "channels"), [(0, 1), (2, 3), (4, 2), (6, 4)])
def test_a_png_of_ground_truth_has_the_values_that_opencv_reads(tmp_path, colour_type, channels, bits, is_transparent):
    values = np.random.default_rng(0).integers(0, 2**bits, (5, 7, channels)).astype(f">u{bits // 8}")
    data = png(7, bits, colour_type, [row.tobytes() for row in values])
    if is_transparent and colour_type in (0, 2):
        chunk = b"tRNS" + values[0, 0].astype(">u2").tobytes()
        data = data[:33] + (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + data[33:]
    (tmp_path / "a.png").write_bytes(data)
    expected = cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(read_array(tmp_path / "a.png"), expected, strict=True)
