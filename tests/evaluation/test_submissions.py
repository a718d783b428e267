"""Submissions, read back as the benchmarks describe their files."""

import shlex
import subprocess
import sys
import zipfile

import cv2
import h5py
import numpy as np
import pytest
import torch
from benchmarks import SINTEL_SCENES, colours_as_flow, kitti_test_set, sintel_test_set, spring_test_set
from PIL import Image

from pairdata import DataError, KittiFlow, KittiStereo, PairLoader, Sintel, Spring, evaluate, predict

pytestmark = pytest.mark.filterwarnings("ignore:Not a")

YEARS = {2015: (200, ("image_2", "image_3")), 2012: (195, ("colored_0", "colored_1"))}


def expected_flow(path1, path2):
    """What `colours_as_flow` gives for two files, (H, W, 2)."""
    red, green = np.asarray(Image.open(path1))[..., 0] / 255, np.asarray(Image.open(path2))[..., 1] / 255
    return np.dstack([-1 - 100 * red, 50 * green - 20])


def stored_png(path):
    """The 16-bit values of a PNG. A colour file comes in the order of its own channels: u, v and validity."""
    stored = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    assert stored.dtype == np.uint16
    return (stored[..., ::-1] if stored.ndim == 3 else stored).astype(float)


def stored_flo(path):
    content = path.read_bytes()
    assert np.frombuffer(content, "<f4", 1)[0] == 202021.25
    width, height = np.frombuffer(content, "<i4", 2, offset=4)
    return np.frombuffer(content, "<f4", offset=12).reshape(height, width, 2)


def constant(u, v):
    return lambda image1, image2: torch.tensor([u, v]).view(2, 1, 1).expand(2, *image1.shape[1:])


def test_kitti_flow_reads_back_within_half_a_step(tmp_path):
    predict(KittiFlow(kitti_test_set(tmp_path, 3), split="test"), colours_as_flow, tmp_path / "out")
    for k in range(3):
        stored = stored_png(tmp_path / f"out/flow/00000{k}_10.png")
        expected = expected_flow(*(tmp_path / f"testing/image_2/00000{k}_{frame}.png" for frame in (10, 11)))
        np.testing.assert_allclose((stored[..., :2] - 2**15) / 64, expected, rtol=0, atol=1 / 128 + 1e-4)
        assert (stored[..., 2] == 1).all()


def test_kitti_disparity_reads_back_within_half_a_step(tmp_path):
    predict(KittiStereo(kitti_test_set(tmp_path, 3), split="test"), colours_as_flow, tmp_path / "out")
    for k in range(3):
        expected = -expected_flow(*(tmp_path / f"testing/image_{camera}/00000{k}_10.png" for camera in (2, 3)))[..., 0]
        stored = stored_png(tmp_path / f"out/disp_0/00000{k}_10.png")
        np.testing.assert_allclose(stored / 256, expected, rtol=0, atol=1 / 512 + 1e-4)


def test_a_whole_sintel_submission_reads_back(tmp_path):
    frames = dict.fromkeys(SINTEL_SCENES.split(), 50) | {"ambush_1": 23, "ambush_3": 41}
    written = predict(
        Sintel(sintel_test_set(tmp_path, frames), "both", split="test"), colours_as_flow, tmp_path / "out"
    )
    assert written.is_complete
    assert f"bundler {tmp_path}/out/clean {tmp_path}/out/final sintel.lzma" in str(written)
    for folder in tmp_path.glob("test/*/*"):
        images = sorted(folder.iterdir())
        files = sorted((tmp_path / "out" / folder.parent.name / folder.name).iterdir())
        assert [file.name for file in files] == [f"frame{k:04}.flo" for k in range(1, len(images))]
        for k, file in enumerate(files):
            np.testing.assert_allclose(stored_flo(file), expected_flow(images[k], images[k + 1]), rtol=0, atol=1e-4)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("direction", "frames"), [("FW", (1, 2)), ("BW", (2, 1))])
def test_spring_reads_back(tmp_path, side, direction, frames):
    predict(Spring(spring_test_set(tmp_path, 2), "both", "both", split="test"), colours_as_flow, tmp_path / "out")
    expected = expected_flow(*(tmp_path / f"test/0003/frame_{side}/frame_{side}_000{k}.png" for k in frames))
    name = f"flow_{direction}_{side}"
    with h5py.File(tmp_path / f"out/0003/{name}/{name}_000{frames[0]}.flo5") as file:
        np.testing.assert_allclose(file["flow"][()], expected, rtol=0, atol=1e-4)


def test_a_submission_has_the_size_and_the_pixels_of_its_images_after_a_resize(tmp_path):
    pairs = Sintel(sintel_test_set(tmp_path, {"wall": 2}), split="test")
    written = predict(pairs, constant(4.0, 6.0), tmp_path / "out", resize="26x30")
    np.testing.assert_allclose(stored_flo(written.files[0]), np.full((10, 13, 2), 2), atol=1e-5)


@pytest.mark.parametrize(
    ("adapter", "year", "prefix"), [(KittiFlow, 2015, "flow/"), (KittiStereo, 2015, "disp_0/"), (KittiFlow, 2012, "")]
)
def test_the_printed_step_makes_the_zip_file_that_kitti_takes(tmp_path, adapter, year, prefix):
    pairs = adapter(kitti_test_set(tmp_path, *YEARS[year]), split="test")
    written = predict(pairs, colours_as_flow, tmp_path / "my results")
    assert written.is_complete
    arguments = written.notes[-1].partition(": python ")[2]
    subprocess.run(f"{shlex.quote(sys.executable)} {arguments}", shell=True, cwd=tmp_path, check=True)
    files = [name for name in zipfile.ZipFile(tmp_path / "kitti.zip").namelist() if not name.endswith("/")]
    assert sorted(files) == [f"{prefix}{k:06}_10.png" for k in range(YEARS[year][0])]


@pytest.mark.parametrize(
    ("make", "lack"),
    [
        (lambda root: KittiFlow(kitti_test_set(root, 2), split="test"), "takes 200 files.* 2, without flow/000002_10"),
        (lambda root: Sintel(sintel_test_set(root, {"ambush_1": 2}), split="test"), "1,104.*Sintel.root, 'both'"),
        (lambda root: Spring(spring_test_set(root, 2), split="test"), "3,960.*without ./flow_FW_right"),
        (lambda root: 2 * KittiFlow(kitti_test_set(root, 1), split="test"), "Not a submission"),
        (lambda root: PairLoader(KittiFlow(kitti_test_set(root, 1), split="test"), crop=8), "Not a submission"),
    ],
)
def test_what_is_no_whole_submission_is_said_before_and_after(tmp_path, make, lack):
    with pytest.warns(UserWarning, match=lack) as warned:
        written = predict(make(tmp_path), colours_as_flow, tmp_path / "out")
    assert (written.is_complete, written.notes) == (False, [str(warned[0].message)])


@pytest.mark.parametrize(
    ("adapter", "u", "stored", "is_clipped"),
    [
        (KittiFlow, 600.0, [65535, 32768, 1], True),
        (KittiFlow, -600.0, [0, 32768, 1], True),
        (KittiStereo, -300.0, 65535, True),
        (KittiStereo, 2.0, 1, True),
        (KittiStereo, 0.0, 1, False),  # A stored 0 would mean that there is no estimate.
    ],
)
def test_values_beyond_kittis_range_are_clipped_and_counted(tmp_path, adapter, u, stored, is_clipped):
    written = predict(adapter(kitti_test_set(tmp_path, 1), split="test"), constant(u, 0.0), tmp_path / "out")
    assert (stored_png(written.files[0]) == stored).all()
    assert ("130 pixels in 1 pair" in str(written)) == is_clipped


@pytest.fixture
def kitti_training(tmp_path):
    """One pair whose true flow is (3, -2)."""
    (kitti_test_set(tmp_path, 1) / "testing").rename(tmp_path / "training")
    (tmp_path / "training/flow_occ").mkdir()
    truth = np.full((10, 13, 3), (1, 32768 - 2 * 64, 32768 + 3 * 64), np.uint16)
    cv2.imwrite(str(tmp_path / "training/flow_occ/000000_10.png"), truth)
    return KittiFlow(tmp_path)


def test_a_training_set_is_scored_from_its_submission_files(kitti_training, tmp_path):
    written = predict(kitti_training, constant(6.0, 2.0), tmp_path / "out")
    assert (written.files, written.notes) == ([tmp_path / "out/flow/000000_10.png"], [])
    assert evaluate(kitti_training, written)["epe"] == 5


def test_a_score_from_clipped_files_says_so(kitti_training, tmp_path):
    result = evaluate(kitti_training, predict(kitti_training, constant(900.0, 0.0), tmp_path / "out"))
    assert "clipped" in result.notes[0]


def test_a_resized_submission_is_not_scored_in_the_pixels_that_it_lost(kitti_training, tmp_path):
    written = predict(kitti_training, colours_as_flow, tmp_path / "out", resize="8x8")
    with pytest.raises(DataError, match="size that the model had"):
        evaluate(kitti_training, written, pixels="resized")


@pytest.mark.parametrize(
    ("adapter", "folder", "step"), [(Sintel, "flow/sintel", 0), (KittiFlow, "flow/kitti2015", 1 / 64)]
)
def test_real_pairs_score_from_their_files_as_the_model_does(data, tmp_path, adapter, folder, step):
    pairs = adapter(data / folder)
    from_files = evaluate(pairs, predict(pairs, "dis", tmp_path))
    assert from_files["epe"] == pytest.approx(evaluate(pairs, "dis")["epe"], abs=step / 2)
