import ast
import inspect
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from helpers import save

import pairdata

ROOT = Path(__file__).parent.parent


def test_public_names_pickle():
    for name in pairdata.__all__:
        value = getattr(pairdata, name)
        assert not inspect.ismodule(value)
        assert type(pickle.loads(pickle.dumps(value))) is type(value)


SCRIPT = """
import random, sys, cv2, numpy, torch
from PIL import Image, ImageFile

def settings():
    return (cv2.getNumThreads(), torch.get_num_threads(), Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES,
            random.getstate(), numpy.random.get_state()[1].tolist(), torch.get_rng_state().tolist())

before = settings()
from pairdata import *
assert settings() == before and not torch.cuda.is_initialized()
assert sys.modules["pairdata.transforms"].__file__.startswith(sys.argv[1])
batch = next(iter(threaded_loader(PairLoader(auto_pairs(DemoImages()), 64), device="cpu")))
net = torch.nn.Conv2d(3, 4, 1)
masked_mean((net(batch["img1"]) - warp(net(batch["img2"]), batch["aflow"])).abs(), batch["mask"]).backward()
from pairdata.cli import main
print(main(["viz", "-n", "1", "--out", "page.html"]), net.weight.grad.isfinite().all().item())
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder in which the wheel is installed."""
    source, site = tmp_path_factory.mktemp("source") / "pairdata", tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build"))
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    return site


def test_the_wheel_works_beside_a_users_own_modules(site, tmp_path):
    project = tmp_path / "project"
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"pairdata"}
    for folder, installed in (
        (ROOT / "pairdata", site / "pairdata"),
        (ROOT / "transforms", site / "pairdata/transforms"),
    ):
        files = [path for path in folder.rglob("*.*") if "__pycache__" not in path.parts]
        assert [path for path in files if not (installed / path.relative_to(folder)).exists()] == []

    for name in ("transforms.py", "tools/__init__.py", "datasets/__init__.py"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("raise SystemExit('the user module was imported')")
    (project / "train.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "train.py", site], cwd=project, env={"PYTHONPATH": str(site)}, capture_output=True, text=True
    )
    assert done.stdout.endswith("page.html\n0 True\n"), done.stderr


RIGHT_SCRIPT = """
from typing import Any, assert_type

from pairdata import (
    DemoImages, Mix, MultiViewLoader, PairLoader, RandomTilting, Sintel, WholeView, auto_pairs, collate, metrics,
    pair_of_link, profile, recipes, sample_matches, threaded_loader, to_device, to_raft, to_vggt,
)
from pairdata.types import Batch, MultiViewBatch, MultiViewSample, Sample


class OwnPairs:
    npairs = 1

    def get_pair(self, i: int, output: Any = ()) -> Any: ...


pairs = Mix([Sintel("MPI-Sintel"), auto_pairs(DemoImages()), OwnPairs()], weights=[1, 2, 3])
loader = PairLoader(pairs, crop=(96, 128), valid="visible", search=WholeView("cover"), carry={"seg1": "nearest"})
loader.distort = "RandomTilting(0.5)"
assert_type(loader[0], Sample)
assert_type(loader[1, 0]["name"], str)
assert_type(collate([loader[0]]), Batch)
assert_type(loader.finish(collate([loader.compact()[0]])), Batch)
for batch in profile(threaded_loader(loader, workers=2, backend="thread", pin_memory=True)):
    assert_type(to_device(batch, "cpu"), Batch)
    metrics.end_point_error(to_raft(batch, pad="kitti")[2], batch)

mixed = Mix([loader, recipes.raft("photos", seed=0)])
threaded_loader(Mix([loader, mixed]))
assert_type(mixed[0], Sample)
assert_type(next(iter(threaded_loader(mixed))), Batch)

views = MultiViewLoader(DemoImages(), views=(2, 4), crop=64, links="all")
assert_type(views[0], MultiViewSample)
for clips in threaded_loader(Mix([views]), images_per_batch=8):
    assert_type(clips, MultiViewBatch)
    to_vggt(clips)
    sample_matches(pair_of_link(clips, 0), 10)
"""

# Reading the large libraries would take most of the time. So they are skipped, and a few lines stand for torch.
TORCH_STUB = """
from typing import Any, Generic, TypeVar
T = TypeVar("T", covariant=True)
class Tensor: ...
class device: ...
class Dataset(Generic[T]): ...
class DataLoader(Generic[T]): ...
def __getattr__(name: str) -> Any: ...
"""
MYPY_FILES = {
    "mypy.ini": """
[mypy]
cache_dir = /dev/null
[mypy-torch.*,torchvision.*,numba.*,cv2.*,PIL.*,tifffile.*,imagecodecs.*,pycolmap.*,poselib.*,fsspec.*]
follow_imports = skip
follow_imports_for_stubs = True
[mypy-torch,torch.utils,torch.utils.data]
follow_imports = silent
""",
    "torch/__init__.pyi": f"from . import utils as utils{TORCH_STUB}",
    "torch/utils/__init__.pyi": "from . import data as data",
    "torch/utils/data/__init__.pyi": TORCH_STUB,
}

# Each mistake is one line, with a part of the message that it must give.
MISTAKES = {
    'loader[0]["aflwo"]': 'has no key "aflwo"',
    'batch["visble"]': 'has no key "visble"',
    'clips["img1"]': 'has no key "img1"',
    'PairLoader(pairs, valid="visble")': 'Argument "valid"',
    "PairLoader(pairs, corp=64)": 'Unexpected keyword argument "corp"',
    "recipes.raft(corp=64)": 'Unexpected keyword argument "corp"',
    'threaded_loader(loader, backend="threads")': "threaded_loader",
    "threaded_loader(loader, wokers=2)": "threaded_loader",
    "RandomTilting(magnitud=0.5)": 'Unexpected keyword argument "magnitud"',
    "PairLoader(DemoImages())": 'expected "PairSource"',
    'PairLoader("MPI-Sintel")': 'expected "PairSource"',
}


def test_mypy_accepts_a_right_script_and_finds_each_mistake(site, tmp_path):
    (tmp_path / "train.py").write_text(RIGHT_SCRIPT + "\n".join(MISTAKES))
    for name, text in MYPY_FILES.items():
        save(tmp_path / name, text)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "train.py"],
        cwd=tmp_path,
        env={"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )
    errors = re.findall(r"^(.+?):(\d+): error: (.*)", done.stdout, re.MULTILINE)
    first_mistake = RIGHT_SCRIPT.count("\n") + 1
    expected = dict(enumerate(MISTAKES.values(), first_mistake))
    assert {(file, int(line)) for file, line, _ in errors} == {("train.py", line) for line in expected}, done.stdout
    for _, line, message in errors:
        assert expected[int(line)] in message


def source_trees():
    for folder in ("pairdata", "transforms"):
        for path in (Path(__file__).parents[1] / folder).rglob("*.py"):
            yield path, ast.parse(path.read_text())


def test_no_class_name_means_two_things():
    names = Counter(node.name for _, tree in source_trees() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
