"""Any input to a parser gives a result or a clear error, in bounded memory."""

import pickle
import tracemalloc
from contextlib import contextmanager, suppress

import cv2
import numpy as np
import pytest
from helpers import save, waves
from hypothesis import example, given, settings
from hypothesis import strategies as st
from stored import FLOWS, containers, read_nearness

from pairdata import Cache, DataError, ImgFolder, PairList, instanciate_transformation, read_flow
from pairdata.io.arrays.pickles import read_index
from pairdata.io.images.file import ImageOptions
from pairdata.io.images.jpeg import shortened
from pairdata.io.text.lines import read_text
from pairdata.io.text.matches import read_matches
from pairdata.io.text.numbers import read_homography
from pairdata.transforms.spec import REGISTERED

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
MANY = settings(max_examples=400)


@st.composite
def mutations(draw, seeds):
    data = bytearray(draw(st.sampled_from(seeds)))
    pieces = st.binary(max_size=4) | st.sampled_from(
        [b"\xff" * 4, b"\x7f\xff", b"99999999", b"-", b'"', b"\n", b"\0", b"[" * 3000]
    )
    for _ in range(draw(st.integers(1, 4))):
        start, piece = draw(st.integers(0, len(data))), draw(pieces)
        data[start : start + draw(st.sampled_from([0, len(piece), len(piece), 9, len(data)]))] = piece
    return bytes(data)


@contextmanager
def bounded(*errors, naming="", limit=20e6):
    tracemalloc.start()
    try:
        yield
    except errors as error:
        assert naming in str(error)
        assert 0 < len(str(error)) < 5000
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < limit


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    save(folder / "a.png", waves((9, 7)))
    return folder / "input"


atoms = st.sampled_from(
    ["0", "1", "-1", "0.5", "1e999", "10**18", "True", "None", "'a'", "''", "'left'", "BICUBIC", "()"]
)
calls = st.builds("{}({})".format, st.sampled_from(sorted(REGISTERED)), st.just("{}"))
specs = st.recursive(
    atoms,
    lambda inner: (
        st.builds(
            str.format, calls | st.sampled_from(["({},)", "[{}]", "-{}"]), st.lists(inner, max_size=4).map(", ".join)
        )
        | st.builds("{}{}{}".format, inner, st.sampled_from(["**", "/", "*", ".", " if 1 else "]), inner)
    ),
    max_leaves=8,
)


@settings(max_examples=1500)
@given(specs | st.text(max_size=30))
@example("-" * 50_000 + "1")
@example("1+" * 20_000 + "1")
@example("RandomApply(" * 150 + ")" * 150)
@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_specs(spec):
    transform = None
    with bounded(ValueError, TypeError, limit=100e6):
        transform = instanciate_transformation(spec)
    if transform is not None:
        assert repr(instanciate_transformation(repr(transform))) == repr(transform)
        with bounded(ValueError):
            assert min(transform({"imsize": (40, 30)}, rng=np.random.default_rng(0))["imsize"]) >= 1


@MANY
@given(mutations([*FLOWS.values(), b"2&1&1&" + bytes(8), b"Pf\n2 1\n-1\n" + bytes(8)]))
def test_flow_and_depth_files(path, data):
    path.write_bytes(data)
    for reader, shape in ((read_flow, (2,)), (read_nearness, ())):
        with bounded(DataError, naming=path.name):
            values = reader(str(path))
            assert values.dtype == np.float32
            assert values.shape[2:] == shape
            assert not np.isinf(values).any()


@MANY
@given(
    mutations(
        [
            b"img1;img2;flow\r\na.png;a.png;f.flo\r\n",
            "img1,img2\na.png,a.png".encode("utf-16"),
            b'{"img1": "a.png", "img2": "a.png"}\n',
        ]
    )
)
def test_tables(path, data):
    path.write_bytes(data)
    with bounded(DataError, naming=path.name):
        assert len(PairList(path)) >= 1


@MANY
@given(mutations([b"1;0;2,5\n0;1;0\n0;0;1\n", b"[[1. 0. 2e1]\n [0 1 0]\n [0 0 1]]", b"x1,y1,x2,y2\n1,2,3,4\n"]))
def test_matrices_and_matches(path, data):
    path.write_bytes(data)
    for reader in (read_homography, read_matches):
        with bounded(DataError, naming=path.name):
            assert np.isfinite(reader(str(path))).all()


@MANY
@given(mutations([*containers({"a": np.arange(3)})[:1], pickle.dumps({"a": [1, (2.5, "x")]}, 4)]))
def test_scene_indexes(path, data):
    path.write_bytes(data)
    with suppress(DataError):
        assert read_index(str(path), ["a"]).keys() <= {"a"}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "ppm"])
@settings(max_examples=100)
@given(st.data())
def test_images(path, suffix, source):
    path.write_bytes(source.draw(mutations([save(path.with_name(f"seed.{suffix}"), waves((9, 7))).read_bytes()])))
    with suppress(DataError):
        assert ImgFolder(path.parent, [path.name]).get_image(0).mode == "RGB"


@MANY
@given(mutations([cv2.imencode(".jpg", waves((20, 70)), [cv2.IMWRITE_JPEG_RST_INTERVAL, n])[1] for n in (0, 2)]))
def test_cutting_a_jpeg_short(data):
    with bounded():
        top = shortened(data, 20)
    assert top is None or len(top) < len(data) + 16


@MANY
@given(st.integers(0, 400) | st.integers(0, 70_000), st.binary(max_size=8), st.booleans())
def test_cache_entries(path, start, piece, inserted):
    def read():
        return Cache(path.parent).image_source(str(path.with_name("a.png")), ImageOptions()).read(0, (0, 0, 9, 7))

    read()
    (entry,) = path.parent.rglob("*.entry")
    data = entry.read_bytes()
    entry.write_bytes(data[:start] + piece + data[start + len(piece) * (not inserted) :])
    with bounded():
        np.testing.assert_array_equal(read(), waves((9, 7)))


@MANY
@given(
    st.text("0123456789 ,;.-e\n", min_size=5, max_size=60),
    st.sampled_from(["", "é", "Größe/ü.png", "#"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]),
)
def test_text_in_every_usual_encoding(path, numbers, word, encoding):
    path.write_bytes(f"1 {numbers}{word}\n".encode(encoding))
    assert read_text(str(path)) == f"1 {numbers}{word}\n"
