import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from helpers import reference, save, warped_scene
from PIL import Image

import pairdata
from pairdata.cli import main

OWN = """
from os import system
import numpy as np
from pairdata import DemoImages

class Shifted:
    npairs = 1
    def __init__(self, sign):
        self.sign = sign
    def get_pair(self, i, output=()):
        image = np.asarray(DemoImages(1).get_image(0))
        return image[:200, 9:209], image[:200, :200], {"flow": np.full((200, 200, 2), (9 * self.sign, 0))}
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("webbrowser.open", lambda url: print("opened", url))
    monkeypatch.delenv("DISPLAY", raising=False)
    save(tmp_path / "own_pairs.py", OWN)


def page_data(path):
    return json.loads(path.read_text().split('id="data">')[1].split("</script>")[0])


def test_the_default_page_is_small_and_opens_only_on_a_display(tmp_path, capsys, monkeypatch):
    assert main(["viz"]) == 0
    assert capsys.readouterr().out.splitlines()[0] == str(page := tmp_path / "pairdata-viz.html")
    assert len(page_data(page)["pairs"]) == 16
    assert page.stat().st_size < 10e6
    monkeypatch.setenv("DISPLAY", ":0")
    main(["viz", "-n", "1"])
    assert f"opened {page.as_uri()}" in capsys.readouterr().out


def test_sixteen_whole_real_pairs_take_under_ten_megabytes(data, tmp_path):
    assert main(["viz", f"TartanAir({str(data / 'depth_pose/tartanair_v2')!r})", "-n", "16"]) == 0
    assert (tmp_path / "pairdata-viz.html").stat().st_size < 10e6


def test_the_command_on_the_page_reproduces_its_pair(tmp_path, photos):
    main(["viz", f"PairLoader(auto_pairs(ImgFolder({str(photos)!r})), crop=64)", "-n", "8", "--seed", "5"])
    shown = page_data(tmp_path / "pairdata-viz.html")["pairs"][7]
    main(shlex.split(shown["command"])[1:])
    (own_page,) = tmp_path.glob("pairdata-pair-*.html")
    assert page_data(own_page)["pairs"] == [shown]
    assert len(page_data(tmp_path / "pairdata-viz.html")["pairs"]) == 8


def test_pictures(tmp_path, photos):
    assert main(["viz", str(photos), "-n", "2", "--out", "sheet.png"]) == 0
    assert main(["viz", "--transform", "RandomTilting(0.5)", str(photos / "0.jpg"), "-n", "3"]) == 0
    assert Image.open("sheet.png").width > 5 * 192
    assert Image.open("pairdata-transform.png").width > 4 * 401


def test_check_reports_and_sets_the_status(tmp_path, capsys):
    assert main(["check", "Shifted(1)", "--import", "own_pairs", "--json", "report.json"]) == 0
    assert json.loads((tmp_path / "report.json").read_text())["ok"]
    assert "none with a fault" in capsys.readouterr().out
    assert main(["check", "Shifted(-1)", "--import", "own_pairs.py", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["faults"][0]["cause"] == "flow negated"
    assert "flow negated" in page_data(tmp_path / "pairdata-check.html")["pairs"][0]["note"]


@pytest.mark.parametrize("options", [[], ["--device", "cpu"]])
def test_bench_lists_every_stage(photos, capsys, options):
    assert main(["bench", str(photos), "-n", "4", "--batch-size", "2", "-j", "0", *options]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "pairs per second" in lines[0]
    assert lines[-1].startswith("Advice")
    assert [line[:18].strip() for line in lines[3:8]] == ["read and decode", "plan", "render", "transport", "finish"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["viz", "PairLoadr(DemoImages())"], "Did you mean 'PairLoader'"),
        (["viz", "PairLoader(DemoImages())"], "auto_pairs"),
        (["viz", "no/such/folder"], "no/such/folder: not a folder"),
        (["viz", "--index", "99"], "out of range"),
        (["viz", "Scale(3)"], "one loader or dataset"),
        (["viz", "write_flow('a.flo', [[[0, 0]]])"], "unknown name"),
        (["viz", "system('true')", "--import", "own_pairs"], "unknown name"),
        (["viz", "--import", "absent"], "absent"),
        (["check", "Sintel('.')"], "Expected training/flow"),
        (["bench", ".", "-j", "1"], "bad.png: not an image"),
    ],
)
def test_errors_are_one_line(tmp_path, capsys, arguments, message):
    save(tmp_path / "bad.png", "text")
    assert main(arguments) == 2
    error = capsys.readouterr().err
    assert message in error
    assert len(error.splitlines()) == 1


@pytest.mark.parametrize("module", [["pairdata"], ["pairdata", "check"], ["pairdata.viz"]])
def test_help_imports_nothing_heavy(module):
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", *module, "--help"], capture_output=True, text=True)
    assert done.stdout.startswith("usage: pairdata")
    assert "torch" not in done.stderr
    assert "numpy" not in done.stderr


def test_show_draws_image_2_pulled_back_onto_image_1():
    img1, img2, aflow = warped_scene()
    picture = np.asarray(
        pairdata.show_flow(img1, Image.fromarray(img2), aflow - np.indices((300, 400))[::-1].transpose(1, 2, 0)), int
    )
    first, pulled = (picture[8:308, 8 + 408 * column :][:, :400] for column in (0, 4))
    np.testing.assert_array_equal(first, img1)
    assert np.abs(pulled - first)[100:200, 100:250].mean() < 1


def test_show_takes_samples_and_batches():
    loader = reference(pairdata.DemoImages(3), seed=0)
    samples = [loader[i] for i in range(3)]
    assert pairdata.show(pairdata.collate(samples)) == pairdata.show(samples)
    assert pairdata.show(pairdata.collate(samples), n=1) == pairdata.show(samples[0])
    assert pairdata.show(samples[0])._repr_png_()
