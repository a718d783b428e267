"""Readers, on bytes written out by hand."""

import os
import pickle
import struct
import sys

import h5py
import numpy as np
import pytest
import torch
from helpers import png
from stored import FLO, FLOWS, NAN, containers, npy, read_nearness

from pairdata import DataError, read_flow, write_flow
from pairdata.datasets.adapters.tartanair import _read_packed_depth
from pairdata.io.arrays.pickles import read_index
from pairdata.io.maps.depth import read_disparity

COLUMN = [[[1.5, -2]], [[NAN, NAN]]]  # One pixel wide and two high; the lower is unknown.


@pytest.fixture
def file(tmp_path):
    def write(data):
        (tmp_path / "sample").write_bytes(data)
        return str(tmp_path / "sample")

    return write


@pytest.mark.parametrize("kind", FLOWS)
def test_flow_files(file, kind):
    flow = read_flow(file(FLOWS[kind]))
    assert flow.dtype == np.float32
    np.testing.assert_array_equal(flow, COLUMN)


@pytest.mark.parametrize("kind", FLOWS)
def test_truncated_flow_files_are_refused_by_name(file, kind):
    for length in (0, 3, 9, len(FLOWS[kind]) - 15):
        with pytest.raises(DataError, match="sample: "):
            read_flow(file(FLOWS[kind][:length]))


@pytest.mark.parametrize(
    "data",
    [
        b"PIEH" + struct.pack("<ii", 9000, 9000),
        b"PIEH" + struct.pack("<ii", -1, -1) + bytes(8),
        b"PF\n9000 9000\n-1\n",
        npy(b"{'descr': '<f4', 'fortran_order': False, 'shape': (99999, 99999, 2)}\n", b""),
        npy(b"{'descr': '|O', 'fortran_order': False, 'shape': ()}\n", pickle.dumps(0)),
        png(1, 8, 2, [b"\1\2\3"]),
    ],
)
def test_headers_that_lie_and_files_that_are_no_flow(file, data):
    with pytest.raises(DataError, match="sample: "):
        read_flow(file(data))


def test_pfm_data_that_looks_like_whitespace(file):
    assert read_disparity(file(b"Pf\n1 1\n-1\n" + b"\n \x80\x40"))[0, 0] == pytest.approx(-4.0039, abs=1e-4)


def test_no_data_names_the_unknown_disparities_and_markers_is_its_old_name(file):
    path = file(png(3, 16, 0, [struct.pack(">3H", 640, 0, 7)]))
    expected = [[-40, 0, NAN]]  # The given value replaces the guess that 0 is unknown.
    np.testing.assert_array_equal(read_disparity(path, 16, no_data=7), expected)
    np.testing.assert_array_equal(read_disparity(path, 16, no_data=[7]), expected)
    np.testing.assert_array_equal(read_disparity(path, 16, markers=[7]), expected)
    np.testing.assert_array_equal(read_disparity(path, 16, {7}, True), expected)
    np.testing.assert_array_equal(read_disparity(path, 16, no_data=0), [[-40, NAN, -7 / 16]])
    np.testing.assert_array_equal(read_disparity(path, 16, markers=()), [[-40, 0, -7 / 16]])
    with pytest.raises(TypeError, match="both no_data and markers"):
        read_disparity(path, 16, no_data=(), markers=())


def test_disparities_and_depths(file):
    np.testing.assert_array_equal(read_disparity(file(png(2, 16, 0, [struct.pack(">2H", 640, 0)]))), [[-2.5, NAN]])
    with pytest.raises(DataError, match="disparity_scale"):
        read_disparity(file(png(1, 8, 0, [b"\x10"])))
    colmap = b"2&2&1&" + struct.pack("<4f", 2, 0, -1, 4)
    np.testing.assert_array_equal(read_nearness(file(colmap)), [[0.5, NAN], [NAN, 0.25]])
    assert _read_packed_depth(file(png(1, 8, 6, [b"\x80\0\0\x40"])))[0, 0] == 4


def test_hdf5(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a.flo5", "w") as stored:
        stored["flow"] = np.float16(COLUMN)
    np.testing.assert_array_equal(read_flow(tmp_path / "a.flo5"), COLUMN)
    with pytest.raises(DataError, match="no dataset 'depth'"):
        read_nearness(str(tmp_path / "a.flo5"))
    os.truncate(tmp_path / "a.flo5", 900)
    with pytest.raises(DataError, match=r"a\.flo5: .*truncated"):
        read_flow(tmp_path / "a.flo5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="pip install h5py"):
        read_flow(tmp_path / "a.flo5")


@pytest.mark.parametrize("suffix", [".flo", ".pfm", ".PNG", ".flo5", ".npy"])
def test_written_flow_is_read_back(tmp_path, suffix):
    write_flow(tmp_path / f"a{suffix}", [[[1.5, -2]], [[7, 7]]], mask=[[1], [0]])
    np.testing.assert_array_equal(read_flow(tmp_path / f"a{suffix}"), COLUMN)
    assert suffix != ".flo" or (tmp_path / "a.flo").read_bytes() == FLO


def test_a_refused_write_loses_nothing(tmp_path):
    (tmp_path / "a.png").write_bytes(b"precious")
    for flow, message in (([[[600, 0]]], "512"), (np.zeros((3, 5, 5)), "must have shape")):
        with pytest.raises(ValueError, match=message):
            write_flow(tmp_path / "a.png", flow)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"precious"]


def test_indexes_are_told_by_content(file):
    for data in containers({"a": np.array([None, np.eye(2), np.float32(3)], object), "b": np.arange(3)}):
        index = read_index(file(data), ["a", "b", "c"])
        assert index["a"][0] is None
        assert index["a"][1][1, 1] == 1
        assert index["a"][2] == 3
        assert index["b"].tolist() == [0, 1, 2]
        assert "c" not in index


def test_an_index_cannot_run_code(file, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for data in containers({"a": np.array([Maker()])}):
        with pytest.raises(DataError, match=r"refused to unpickle \w+\.mkdir"):
            read_index(file(data), ["a"])
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_channels_first_tensor_is_written(tmp_path, dtype):
    flow = torch.tensor([[[1.5], [7]], [[-2], [7]]], dtype=dtype, requires_grad=True)
    write_flow(tmp_path / "a.flo", flow, mask=torch.tensor([[True], [False]]))
    assert (tmp_path / "a.flo").read_bytes() == FLO
