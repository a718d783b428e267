""".npz, EXR, HEIC, AVIF and old pickles."""

import codecs
import os
import pickle
import struct
import sys
import zipfile

import numpy as np
import pillow_heif
import pytest
from helpers import MEASURED, is_exact, loader_errors, save, waves
from layouts import exr, npz
from PIL import Image, features
from scene import frames
from stored import npy

from pairdata import DataError, ImgFolder, PairList, PairLoader, PosedFrames, read_flow
from pairdata.extend import read_index
from pairdata.io.maps.depth import read_depth

U, V = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[-1, 0, 1], [7, 8, 9]])
FLOW = np.dstack([U, V])


def test_flow_from_npz_and_exr(tmp_path):
    for path in (
        npz(tmp_path / "a.npz", arr_0=FLOW),
        npz(tmp_path / "b.npz", depth=U, flow=np.asfortranarray(FLOW)),
        exr(tmp_path / "a.exr", v=V, u=U),
        exr(tmp_path / "b.exr", R=U, G=V, B=0 * U, A=0 * U + 1),
    ):
        np.testing.assert_array_equal(read_flow(path), FLOW)
    for stored in (FLOW, np.array([np.tile(U, 2), np.tile(V, 2)])):
        valid = np.tile(U > 2, stored.size // 12)
        flow = read_flow(npz(tmp_path / "c.npz", flow=stored, valid=valid))
        np.testing.assert_array_equal(np.isfinite(flow[..., 1]), valid)
    save(tmp_path / "a.png", waves((3, 2)))
    table = save(tmp_path / "pairs.csv", "img1,img2,flow\na.png,a.png,a.npz\na.png,a.png,a.exr\n")
    assert [sample["flow"][:, 1, 0].tolist() for sample in PairLoader(PairList(table), what="flow")] == [[4, 7]] * 2


def test_depth_channels_are_chosen_by_name(tmp_path):
    colours = {"R": V, "G": V, "B": V}
    for channels in (
        {"any": U},
        {"Z": U, **colours},
        {"Layer.Depth.Z": U, "Layer.Normal.Z": V},
        dict.fromkeys("RGB", U),
    ):
        np.testing.assert_array_equal(read_depth(str(exr(tmp_path / "a.exr", **channels))), U)
    for channels in ({"X": V, "Y": V, "Z": U}, {"a": U, "b": V}):
        with pytest.raises(DataError, match=r"a\.exr: it is not clear which"):
            read_depth(str(exr(tmp_path / "a.exr", **channels)))


def test_posed_frames_read_npz_and_exr(tmp_path):
    images, depths, poses, intrinsics = frames(tmp_path)
    depths = [npz(tmp_path / "0.npz", depth=np.load(depths[0])), exr(tmp_path / "1.exr", Z=np.load(depths[1]))]
    assert is_exact(
        loader_errors(PairLoader(PosedFrames(images, depths, poses, intrinsics, depth_scale=1), **MEASURED), 2)
    )


def test_unclear_damaged_and_huge_files_are_refused(tmp_path):
    whole = exr(tmp_path / "huge.exr", u=U, v=V).read_bytes()
    (tmp_path / "huge.exr").write_bytes(
        whole.replace(struct.pack("<4i", 0, 0, 2, 1), struct.pack("<4i", 0, 0, 19999, 19999))
    )
    (tmp_path / "short.exr").write_bytes(whole[:-9])
    (tmp_path / "shifted.exr").write_bytes(
        whole.replace(struct.pack("<4i", 0, 0, 2, 1), struct.pack("<4i", 1, 0, 3, 1), 1)
    )
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr(
            "flow.npy", npy(b"{'descr': '<f4', 'fortran_order': False, 'shape': (20000, 20000, 2)}\n", b"")
        )
    os.truncate(npz(tmp_path / "short.npz", flow=FLOW), 60)
    npz(tmp_path / "two.npz", flow_fwd=FLOW, flow_bwd=-FLOW)
    npz(tmp_path / "masked.npz", flow=FLOW, mask=U > 2)
    npz(tmp_path / "objects.npz", flow=np.array([{}]))
    exr(tmp_path / "reversed.exr", B=U, G=V, R=0 * U)
    causes = {
        "huge.exr": "over the limit",
        "huge.npz": "over the limit",
        "short.exr": "truncated",
        "short.npz": "not a zip",
        "shifted.exr": "data window",
        "two.npz": "flow_fwd",
        "masked.npz": "not clear what",
        "objects.npz": "array of numbers",
        "reversed.exr": "reversed order",
    }
    for name, cause in causes.items():
        with pytest.raises(DataError, match=f"{name}: .*{cause}"):
            read_flow(tmp_path / name)


@pytest.mark.parametrize("ending", ["heic", "avif"])
@pytest.mark.parametrize(("orientation", "upright"), [(1, np.copy), (2, np.fliplr), (6, lambda a: np.rot90(a, -1))])
def test_heic_and_avif_are_listed_and_turned_once(tmp_path, ending, orientation, upright):
    pixels, tags, path = waves((96, 64)), Image.Exif(), tmp_path / f"a.{ending}"
    tags[0x0112] = orientation
    if ending == "avif" and "avif" not in features.modules:
        pytest.skip("needs a Pillow that reads AVIF")
    image = pillow_heif.from_pillow(Image.fromarray(pixels)) if ending == "heic" else Image.fromarray(pixels)
    image.save(path, quality=95, exif=tags.tobytes())
    assert np.abs(np.asarray(ImgFolder(tmp_path).get_image(0), float) - upright(pixels)).mean() < 4
    assert "HEIF" not in Image.OPEN
    os.truncate(path, path.stat().st_size - 300)
    with pytest.raises(DataError, match=f"a.{ending}: "):
        ImgFolder(tmp_path).get_image(0)


def test_a_phone_photograph(data, monkeypatch):
    assert ImgFolder(data / "awkward/heic").get_image(0).size == (3024, 4032)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(ImportError, match=r"arrow\.heic needs .*'heif' extra"):
        ImgFolder(data / "awkward/heic", ["arrow.heic"]).get_image(0)


def test_protocol_2_opens_and_runs_nothing(tmp_path):
    class Call:
        def __init__(self, *call):
            self.call = call

        def __reduce__(self):
            return self.call

    path = tmp_path / "index.npz"
    path.write_bytes(pickle.dumps({"a": FLOW, "b": np.float32(-1.5), "c": np.zeros(0)}, 2))
    np.testing.assert_equal(read_index(str(path), "abc"), {"a": FLOW, "b": -1.5, "c": np.zeros(0)})
    for call in (Call(os.mkdir, (str(tmp_path / "made"),)), Call(codecs.encode, ("a", "rot13"))):
        path.write_bytes(pickle.dumps({"a": call}, 2))
        with pytest.raises(DataError, match="refused to unpickle"):
            read_index(str(path), "a")
    assert not (tmp_path / "made").exists()
