"""The example plug-in gets all that the built-in datasets have, and a wrong plug-in gets a clear error."""

import ast
import dataclasses
import importlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
from helpers import MEASURED, assert_same, is_exact, loader_errors, save, waves

import pairdata
from pairdata import DataError, Mix, PairLoader, extend, threaded_loader
from pairdata.cli import main

PLUGIN = Path(__file__).parent.parent / "examples/plugin.py"


@pytest.fixture
def plugin(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(PLUGIN.parent)
    module = importlib.import_module("plugin")
    module.write_scene(tmp_path / "scene", waves((440, 320), 30))
    return module


def test_each_part_is_short_and_uses_no_private_name():
    for node in ast.walk(ast.parse(PLUGIN.read_text())):
        assert not isinstance(node, ast.ClassDef) or node.end_lineno - node.lineno < 40
        name = getattr(node, "attr", None) or getattr(node, "name", None) or ""
        assert not name.startswith("_") or name.endswith("__")


@pytest.mark.parametrize(("name", "shift"), [("Slides", -10), ("Rail", -10), ("Scans", 2)])
def test_labels_cache_viewer_and_audit(plugin, tmp_path, name, shift):
    pairs = getattr(plugin, name)(tmp_path)
    np.testing.assert_allclose(pairs.get_pair(0, "flow")[2]["flow"][100, 50], (shift, 0), atol=1e-3)
    loaders = [PairLoader(pairs, 128, distort="Lean(), Fog()", **MEASURED, cache=cache) for cache in (None, tmp_path)]
    assert is_exact(loader_errors(PairLoader(pairs, 128, distort="Lean()", **MEASURED), 3), 0.05)
    assert_same([loaders[0][0]] * 2, [loaders[1][0], loaders[1][0]])
    spec = [f"{name}({str(tmp_path)!r})", "--import", str(PLUGIN)]
    assert main(["check", *spec, "-j", "0", "--out", str(tmp_path / "check.html")]) == 0
    assert main(["viz", *spec, "--out", str(tmp_path / "sheet.png")]) == 0


def test_its_jpegs_are_decoded_coarsely_and_its_flow_only_once(plugin, tmp_path, monkeypatch):
    decode, widths = simplejpeg.decode_jpeg, []
    monkeypatch.setattr(simplejpeg, "decode_jpeg", lambda *a, **k: widths.append(k["min_width"]) or decode(*a, **k))
    PairLoader(plugin.Slides(tmp_path), 40, search=pairdata.WholeView())[0]
    assert len(widths) == 2
    assert max(widths) <= 100
    cached = PairLoader(plugin.Slides(tmp_path), 40, cache=tmp_path)
    cached[0]
    monkeypatch.setattr(extend, "open_file", None)
    assert cached[0]["mask"].all()


def test_its_truth_knows_the_way_back(plugin, tmp_path):
    assert PairLoader(plugin.Scans(tmp_path), what="aflow21")[0]["aflow21"][:, 100, 50].tolist() == [48, 100]


def listing(root, **cells):
    class Listed(extend.ListedPairs):
        def list_pairs(self, folder):
            yield {"img1": "scene/a.jpg", "img2": "scene/b.jpg", **cells}

    return Listed(root)


def test_readers_that_differ_have_their_own_cache_entries(plugin, tmp_path):
    def scaled(path, by):
        return plugin.read_sixteenths(path) * by

    def closure(by):
        return lambda path: scaled(path, by)

    class Scaler:
        def __init__(self, by):
            self.by = by

        def __repr__(self):
            return "the same for all"

        def __call__(self, path):
            return scaled(path, self.by)

    def with_array(by):  # The repr of a long array leaves out its middle.
        numbers = np.zeros(5000)
        numbers[2500] = by
        return lambda path: scaled(path, numbers[2500])

    readers = (
        partial(scaled, by=1),
        partial(scaled, by=2),
        closure(3),
        closure(4),
        lambda p: scaled(p, 5),
        lambda p: scaled(p, 6),
        *(Scaler(7), Scaler(8), Scaler(9).__call__, with_array(10), with_array(11)),
    )
    for by, reader in enumerate(readers, 1):
        loader = PairLoader(listing(tmp_path, flow=("scene/motion.i16", reader)), what="flow", cache=tmp_path)
        assert loader[0]["flow"][0, 0, 0] == -10 * by


@pytest.mark.parametrize(
    ("cells", "error", "message"),
    [
        ({"flwo": "scene/motion.i16"}, ValueError, "Did you mean 'flow'"),
        ({"truth": "scene/rows.txt"}, TypeError, "reader"),
        ({"flow21": "scene/motion.i16"}, ValueError, "needs a 'flow'"),
        ({"flow": None}, TypeError, "'flow' of the pair 'scene/a.jpg' must be a name"),
        ({"homography": None}, TypeError, "must be a name or an array"),
        ({"flow": np.zeros((320, 400, 2))}, TypeError, "must be a name"),
        ({"flow": (print, "scene/motion.i16")}, TypeError, r"\(name, reader\)"),
        ({"truth": ("scene/rows.txt", lambda path: extend.Truth())}, TypeError, "must define map"),
        ({"truth": ("scene/rows.txt", extend.read_numbers)}, TypeError, "expected a pairdata.extend.Truth"),
        ({"flow": ("scene/a.jpg", lambda path: np.zeros((2, 320, 400)))}, DataError, r"a\.jpg: a flow must have shape"),
        ({"flow": ("scene/a.jpg", lambda path: np.zeros((32, 40, 2)))}, DataError, r"a\.jpg: its size is 40 x 32"),
        ({"homography": np.zeros((3, 3))}, DataError, "singular"),
    ],
)
def test_wrong_rows(plugin, tmp_path, cells, error, message):
    with pytest.raises(error, match=message):
        PairLoader(listing(tmp_path, **cells))[0]


class Sway:
    def __init__(self, amount, is_honest=True):
        self.amount, self.is_honest = amount, is_honest

    def __call__(self, x, y):
        return x + self.amount * np.sin(y / 20), y

    def inverse(self):
        return Sway(-self.amount) if self.is_honest else self


class Stacking(Sway):
    def __call__(self, x, y):
        return np.stack([x, y], axis=-1)


def drawing(result):
    class Drawing(extend.GeometricTransform):
        def draw(self, size, rng):
            return result

    return Drawing()


def test_a_bend_of_ones_own_is_labelled_exactly_and_a_wrong_one_refused(plugin, tmp_path):
    def loader(*drawn):
        return PairLoader(plugin.Slides(tmp_path), 128, distort=drawing(drawn), on_error="resample", **MEASURED)

    assert is_exact(loader_errors(loader(Sway(5), (400, 320)), 3))
    for drawn, message in (
        ((Sway(5, False), (400, 320)), "does not undo"),
        ((np.eye(2), (9, 9)), "shape"),
        ((1,), "size"),
        ((Stacking(0), (400, 320)), "must return x and y"),
    ):
        with pytest.raises((ValueError, TypeError), match=message) as caught:
            loader(*drawn)[0]
        assert not isinstance(caught.value, DataError)


def test_plans_with_a_bend_of_ones_own_print_and_compare_by_content(plugin, tmp_path):
    plans = [
        PairLoader(plugin.Slides(tmp_path), 128, distort=drawing((Sway(amount), (400, 320))), seed=0).plan(0)
        for amount in (5, 5, 5.001)
    ]
    assert plans[0] == plans[1] != plans[2]
    assert "Sway(amount=5" in repr(plans[0])


def test_the_sign_of_a_drawn_matrix_does_not_matter(plugin, tmp_path):
    loaders = [PairLoader(plugin.Slides(tmp_path), distort=drawing((k * np.eye(3), (400, 320)))) for k in (1, -1)]
    assert_same([loaders[0][0]], [loaders[1][0]])


@pytest.mark.parametrize("wrap", [lambda loader: loader, lambda loader: Mix([loader])], ids=["alone", "in a mix"])
@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_sample_is_what_a_subclass_plans_and_renders(plugin, tmp_path, wrap, device):
    class Marked(PairLoader):
        def plan(self, key):
            return dataclasses.replace(super().plan(key), name="planned")

        def render(self, plan):
            return {**super().render(plan), "mark": 7}

    loader = wrap(Marked(plugin.Slides(tmp_path), 64, what="name"))
    batch = next(iter(threaded_loader(loader, device=device)))
    assert batch["name"] == ["planned"]
    assert batch["mark"].tolist() == [7]


def test_a_subclass_keeps_its_own_render(plugin, tmp_path):
    class Older(PairLoader):
        def render(self):
            return "a picture"

    assert "img1" in Older(plugin.Slides(tmp_path), 64)[0]
    with pytest.raises(TypeError, match="takes what"):
        PairLoader(plugin.Slides(tmp_path)).render(0)


@pytest.mark.parametrize(
    ("options", "pairs", "message"),
    [
        ({"depth_scale": 0}, [(0, 1)], "depth_scale"),
        ({"lens": ("OPENCV", [0.1])}, [(0, 1)], "takes 4"),
        ({}, [(0, 0.5)], "whole numbers"),
    ],
)
def test_wrong_scenes(plugin, tmp_path, options, pairs, message):
    class Posed(extend.PosedPairs):
        def list_scenes(self, folder):
            camera = [[400, 0, 200], [0, 400, 160], [0, 0, 1]], np.eye(4)
            yield [extend.PosedFrame(f"scene/{name}.jpg", None, *camera, **options) for name in "ab"], pairs

    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        PairLoader(Posed(tmp_path))[0]


def test_the_example_runs(tmp_path, plugin, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plugin.main(tmp_path / "made")
    assert "none with a fault" in capsys.readouterr().out
    assert (tmp_path / "pairdata-plugin.png").exists()


@pytest.mark.parametrize(
    ("intrinsics", "options"),
    [
        ((100, 100, 63.5, 47.5), {"intrinsics_size": (128, 96), "size": (64, 48)}),
        ((50 / 64, 50 / 48, 0.5, 0.5), {"intrinsics_size": (1, 1)}),
        ((50 / 64, 50 / 48, 0.5, 0.5), {"intrinsics_size": (1, 1), "corner_origin": True}),
    ],
)
def test_intrinsics_for_another_size(tmp_path, intrinsics, options):
    class Posed(extend.PosedPairs):
        def list_scenes(self, folder):
            fx, fy, cx, cy = intrinsics
            camera = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.eye(4)
            yield [extend.PosedFrame("a.png", None, *camera, **options)] * 2, [(0, 1)]

    save(tmp_path / "a.png", waves((64, 48)))
    found = PairLoader(Posed(tmp_path), what="K1")[0]["K1"]
    np.testing.assert_allclose(found, [[50, 0, 31.5], [0, 50, 23.5], [0, 0, 1]], atol=1e-4)


def test_scene_zero_stays_whole(tmp_path):
    class Listed(extend.ListedPairs):
        def list_pairs(self, folder):
            return ({"img1": f"{k}a.png", "img2": f"{k}b.png", "scene": k // 4} for k in range(8))

    class Posed(extend.PosedPairs):
        def list_scenes(self, folder):
            for k in range(8):
                yield (
                    [extend.PosedFrame(f"{k}{side}.png", None, np.eye(3), np.eye(4), k // 4) for side in "ab"],
                    [(0, 1)],
                )

    for k in range(16):
        save(tmp_path / f"{k // 2}{'ab'[k % 2]}.png", waves((4, 4)))
    for kind in (Listed, Posed):
        for seed in range(4):
            assert sorted(sorted(part.indices) for part in kind(tmp_path).split(0.4, seed)) == [
                [0, 1, 2, 3],
                [4, 5, 6, 7],
            ]
