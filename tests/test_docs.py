"""Every code block in the README and docs/ runs, and every link leads somewhere."""

import doctest
import importlib
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import save
from layouts import colmap, nerfstudio, traced, whole
from scipy.spatial.transform import Rotation

import pairdata
from pairdata.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]

pytestmark = pytest.mark.filterwarnings("ignore:.*(DataLoader will create|does not have many workers)")


@pytest.fixture
def example_files(tmp_path, photos, monkeypatch):
    """The files that the pages take for granted."""
    shutil.copytree(photos, tmp_path / "photos")
    scene = np.asarray(pairdata.DemoImages(1).get_image(0))
    save(tmp_path / "a.png", scene[:300, :300])
    save(tmp_path / "b.png", scene[:300, 8:308])
    pairdata.write_flow(tmp_path / "a.flo", np.full((300, 300, 2), (-8, 0)))
    save(tmp_path / "pairs.csv", "img1,img2,flow\na.png,b.png,a.flo\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda url: None)


@pytest.fixture
def scenes_and_video(tmp_path):
    """What the readers of the how-tos have."""
    nerfstudio(tmp_path / "nerf_scene", traced(3))
    save(tmp_path / "disparity.npy", np.full((300, 300), 8, np.float32))
    save(tmp_path / "stereo.csv", "img1,img2,disparity\na.png,b.png,disparity.npy\n")
    poses = []
    for k, (image, depth, to_world, _) in enumerate(traced(3)):
        save(tmp_path / f"rgbd/rgb/{k}.png", image)
        save(tmp_path / f"rgbd/depth/{k}.png", whole(depth, 1000))
        poses.append([*to_world[:3, 3], *Rotation.from_matrix(to_world[:3, :3]).as_quat()])
    np.savetxt(tmp_path / "rgbd/poses.txt", poses)
    colmap(tmp_path / "colmap_scene", traced(3))
    scene = np.asarray(pairdata.DemoImages(1).get_image(0))
    video = cv2.VideoWriter(str(tmp_path / "walk.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (240, 176))
    for k in range(6):
        video.write(scene[:176, 3 * k : 3 * k + 240].copy())
    video.release()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page, example_files, request):
    if page.stem == "howto":
        request.getfixturevalue("scenes_and_video")
    if page.stem == "tutorial":  # It makes its own, which unlike these have something to learn from.
        shutil.rmtree("photos")
    names = {"__name__": "__main__"}
    for language, code in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        assert language in ("python", "sh")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines() if language == "sh"):
            if program == "make":  # It would start this very suite; what `make demo` runs is tested with the viewer.
                subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
            else:
                assert program == "pairdata"
                assert main(arguments) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", page.read_text()):
        assert (target := page.parent / name).exists()
        assert not anchor or anchor in [
            title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        ]


@pytest.mark.parametrize("module", ["geometry.matrices", "core.arrays", "r2d2", "chain"])
def test_examples_in_docstrings(module):
    failed, tried = doctest.testmod(importlib.import_module(f"pairdata.transforms.{module}"))
    assert tried
    assert not failed


def test_each_name_that_the_architecture_points_to_is_in_that_file():
    top = Path(__file__).parents[1]
    places = re.findall(r"`([\w/]+\.py)`: ((?:`\w+`(?:, )?)+)", (top / "docs/architecture.md").read_text())
    assert len(places) > 15
    for file, names in places:
        source = (top / "pairdata" / file).read_text()
        for name in re.findall(r"\w+", names):
            assert re.search(rf"(def|class) {name}\b", source), f"{file} has no {name}"
