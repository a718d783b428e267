"""Make the pictures in docs/, from scikit-image's CC0 photographs. The viewer's needs Chromium.

python tools/pictures.py
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright
from skimage import data

import pairdata
from pairdata.viz.command import collect, write
from pairdata.viz.sheet import sheet

DOCS = Path(__file__).parent.parent / "docs"
TRANSFORMS = {
    "geometric": [
        *("Scale(90)", "RandomScale(0.5, 1.0, ar=1.5)", "RandomCrop(90)", "CenterCrop(90)", "RandomRotation(30)"),
        *("RandomTilting(0.5)", "Tilt(1, 0.3, -20, 0, 1, 0, 0, 0.002)", "RandomHomography()", "RandomAffine()"),
        *("RandomFlip(1)", "QuarterTurn()", "RandomElastic(0.04)", "RandomOccluders()"),
    ],
    "photometric": [
        *("PixelNoise(80)", "GaussianNoise(20)", "ColorJitter(0.4, 0.4, 0.4, 0.2)", "RandomGamma((2, 2))"),
        *("RandomBlur((2, 2), 0)", "RandomBlur(0, (12, 12))", "RandomShade(0.9)", "RandomGrayscale(1)"),
        *("RandomErasing(1)", "RandomJPEG(8)"),
    ],
}


def transforms() -> None:
    photo = Image.fromarray(data.chelsea()).resize((210, 140), Image.Resampling.LANCZOS)
    for family, specs in TRANSFORMS.items():
        results = (pairdata.instanciate_transformation(spec)(photo, rng=np.random.default_rng(4)) for spec in specs)
        tiles = [("input", np.asarray(photo)), *zip(specs, map(np.asarray, results), strict=True)]
        picture = sheet([("", tiles[start : start + 4]) for start in range(0, len(tiles), 4)])
        picture.save(DOCS / f"{family}.jpg", quality=90)


def viewer() -> None:
    distort = "RandomRotation(25), RandomTilting(0.3), RandomOccluders(6, (0.08, 0.14)), ColorJitter(0.2,0.2,0.2,0.03)"
    spec = f"PairLoader(SyntheticPairDataset(ImgFolder('photos'), distort={distort!r}), crop=(224, 288))"
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        for name in ("coffee", "chelsea"):
            Image.fromarray(getattr(data, name)()).save(Path(scratch, f"{name}.png"))
        pairs = pairdata.SyntheticPairDataset(pairdata.ImgFolder(scratch), distort=distort)
        shown = collect(pairdata.PairLoader(pairs, (224, 288)), [(k // 2, 1 - k % 2) for k in range(8)], 3, [spec])
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 740})
        page.goto(write(f"{scratch}/page.html", shown, spec).as_uri())
        page.wait_for_selector("#shares span")
        page.mouse.move(250, 330)
        page.add_style_tag(content="#crops:hover #lines { opacity: 0.8 }")
        page.screenshot(path=DOCS / "viewer.jpg", quality=88)


def batch() -> None:
    jitter = "RandomRotation(20), RandomTilting(0.3), ColorJitter(0.4, 0.4, 0.4, 0.3), GaussianNoise(6)"
    pairs = pairdata.SyntheticPairDataset(pairdata.DemoImages(2), "Scale(256)", jitter)
    loader = pairdata.PairLoader(pairs, 160, what="aflow visible", seed=0)
    pairdata.show(pairdata.collate([loader[0], loader[1]])).save(DOCS / "batch.jpg", quality=90)


if __name__ == "__main__":
    batch()
    transforms()
    viewer()
