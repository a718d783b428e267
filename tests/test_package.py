import ast
import inspect
import pickle
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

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


def test_the_wheel_works_beside_a_users_own_modules(tmp_path):
    source, site, project = tmp_path / "source", tmp_path / "site", tmp_path / "project"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build"))
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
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


def source_trees():
    for folder in ("pairdata", "transforms"):
        for path in (Path(__file__).parents[1] / folder).rglob("*.py"):
            yield path, ast.parse(path.read_text())


def test_no_class_name_means_two_things():
    names = Counter(node.name for _, tree in source_trees() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
