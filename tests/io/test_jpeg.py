"""A JPEG that is decoded only down to a crop gives the pixels of a whole decode."""

import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image

from pairdata import DataError, ImgFolder
from pairdata.io.images.file import ImageFile, ImageOptions
from pairdata.io.images.jpeg import shortened

NOISE = np.random.default_rng(0).integers(256, size=(203, 77, 3), dtype=np.uint8)
REDUCED = cv2.IMREAD_COLOR, cv2.IMREAD_REDUCED_COLOR_2, cv2.IMREAD_REDUCED_COLOR_4, cv2.IMREAD_REDUCED_COLOR_8


def top(path, rows, level=0):
    file = ImageFile(str(path), ImageOptions())
    return file.read(level, (0, 0, -(-file.size[0] >> level), rows))


def whole(path, level=0):
    return cv2.imdecode(np.fromfile(path, np.uint8), REDUCED[level] | cv2.IMREAD_IGNORE_ORIENTATION)[..., ::-1]


@pytest.mark.parametrize("restart", [0, 1, 5, 7])
@pytest.mark.parametrize("sampling", ["grey", "411", "420", "422", "440", "444"])
def test_every_number_of_rows_is_exact_and_quiet(tmp_path, capfd, sampling, restart):
    path, factor = tmp_path / "a.jpg", getattr(cv2, f"IMWRITE_JPEG_SAMPLING_FACTOR_{sampling.replace('grey', '420')}")
    options = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, factor, cv2.IMWRITE_JPEG_RST_INTERVAL, restart]
    cv2.imwrite(str(path), NOISE[..., 0] if sampling == "grey" else NOISE, options)
    for level in range(4):
        expected = whole(path, level)
        for rows in range(1, len(expected) + 1, 1 if level else 3):
            assert np.array_equal(top(path, rows, level), expected[:rows]), (level, rows)
    short = cv2.imdecode(np.frombuffer(shortened(path.read_bytes(), 100), np.uint8), cv2.IMREAD_COLOR)
    assert short.shape == (100, 77, 3)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["progressive", "thumbnail", "second image", "trailer", "padded marker"])
def test_unusual_files(tmp_path, capfd, kind):
    path, other = tmp_path / "a.jpg", cv2.imencode(".jpg", NOISE[:40, :30])[1].tobytes()
    Image.fromarray(NOISE).save(path, progressive=kind == "progressive", comment=other * (kind == "thumbnail"))
    data = path.read_bytes()
    data += {"second image": other, "trailer": b"more\0"}.get(kind, b"")
    path.write_bytes(data[:-2] + b"\xff\xff\xd9" if kind == "padded marker" else data)
    np.testing.assert_array_equal(top(path, 60), whole(path)[:60])
    assert capfd.readouterr().err == ""


def test_real_files(data, capfd):
    images = ImgFolder(data, recursive=True, exts=[".jpg", ".jpeg"])
    paths = [path for path in map(images.get_filename, range(len(images))) if Image.open(path).mode != "CMYK"]
    assert len(paths) > 20
    for path in paths:
        expected = whole(path, 1)
        rows = len(expected) // 2 + 1
        assert np.array_equal(top(path, rows, 1), expected[:rows]), path
    assert capfd.readouterr().err == ""


def test_rows_further_down_can_be_read_later(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.jpg")
    file, expected = ImageFile(str(tmp_path / "a.jpg"), ImageOptions()), whole(tmp_path / "a.jpg")
    for first, end in ((10, 30), (20, 31), (150, 203), (0, 5)):
        np.testing.assert_array_equal(file.read(0, (0, first, 77, end)), expected[first:end])


@pytest.mark.parametrize("restart", [0, 3])
def test_a_file_truncated_below_the_crop_is_still_refused(tmp_path, restart):
    data = cv2.imencode(".jpg", NOISE, [cv2.IMWRITE_JPEG_RST_INTERVAL, restart])[1].tobytes()
    (tmp_path / "cut.jpg").write_bytes(data[: len(data) * 9 // 10])
    with pytest.raises(DataError, match=r"cut\.jpg.*truncated"):
        top(tmp_path / "cut.jpg", 20)


def test_rows_below_the_crop_are_not_decoded(tmp_path):
    Image.new("RGB", (1000, 2000), "red").save(tmp_path / "a.jpg")
    top(tmp_path / "a.jpg", 1)
    tracemalloc.start()
    top(tmp_path / "a.jpg", 200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 200 * 3000 < peak < 400 * 3000
