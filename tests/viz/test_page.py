"""The viewer's page, in a real browser."""

import shutil

import numpy as np
import pytest
from helpers import WARP, Pairs, apply, warped_scene
from playwright.sync_api import expect, sync_playwright

from pairdata import CatPairDataset, DemoImages, PairLoader, auto_pairs
from pairdata.viz.command import collect, write

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
NAME = "</script><img src=x onerror=alert(1)>{{js}}<!--é"

pytestmark = pytest.mark.skipif(BROWSER is None, reason="needs Chromium")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def visit(browser, tmp_path):
    page, noise = browser.new_page(viewport={"width": 1300, "height": 950}), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", noise.append)
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or noise.append(request.url))

    def open_page(pairs, heading=""):
        page.goto(write(str(tmp_path / "page.html"), pairs, heading).as_uri())
        expect(page.locator("#position")).to_have_text(f"1 / {len(pairs)}")
        return page

    yield open_page
    page.close()
    assert noise == []


def point(page, side, x, y, widths):
    """Point at a pixel, and return where the other image's marker is on the screen, in that image's pixels."""
    here, there = (page.locator(f"#image{k}").bounding_box() for k in (side, 3 - side))
    zoom = here["width"] / widths[side - 1]
    page.mouse.move(here["x"] + (x + 0.5) * zoom, here["y"] + (y + 0.5) * zoom)
    if (marker := page.locator(f"#marker{3 - side}").bounding_box()) is None:
        return None
    return (
        np.array([marker[axis] + marker["width"] / 2 - there[axis] for axis in "xy"])
        * widths[2 - side]
        / there["width"]
        - 0.5
    )


def test_the_marker_follows_aflow_both_ways_on_every_pair(visit):
    img1, img2, aflow = warped_scene()
    pairs = CatPairDataset(auto_pairs(DemoImages(1)), Pairs((img1, img2, {"aflow": aflow})))
    loader = PairLoader(pairs, (160, 192), distort="RandomRotation(40)", what="aflow visible", seed=0)
    page = visit(collect(loader, [(0, 0), (0, 1)], None, ["spec"]))
    for index in (0, 1):
        sample = loader[index]
        for y, x in np.argwhere(sample["visible"])[500::4000]:
            assert np.hypot(*(point(page, 1, x, y, (192, 192)) - sample["aflow"][:, y, x])) < 0.2
        x, y = np.rint(point(page, 2, 90, 70, (192, 192))).astype(int)
        assert np.hypot(*(sample["aflow"][:, y, x] - (90, 70))) < 1
        page.keyboard.press("ArrowRight")
        expect(page.locator("#position")).to_have_text(f"{2 - index} / 2")


def test_the_reason_for_a_missing_match(visit):
    img1, img2, _ = warped_scene()
    columns = np.tile(np.arange(400), (300, 1))
    pairs = Pairs((img1, img2, {"homography": WARP, "mask": columns // 50 != 2, "occluded": columns // 50 == 3}))
    page = visit(collect(pairs, [(0, 0)], None, ["spec"]))
    for x, reason in ((250, "Visible"), (120, "unknown"), (170, "occluded"), (2, "out of view")):
        marker = point(page, 1, x, 100, (400, 400))
        expect(page.locator("#verdict")).to_contain_text(reason)
        assert marker is None if x in (120, 2) else np.allclose(marker, apply(WARP, x, 100), atol=0.2)


def test_names_stay_text_and_the_controls_work(visit):
    pairs = collect(DemoImages(1), [(0, 0)], None, [NAME])
    pairs[0].title = pairs[0].note = NAME
    page = visit(pairs, NAME)
    for selector in ("#title", "#note", "#heading", "#command"):
        expect(page.locator(selector)).to_contain_text(NAME)
    for control, canvas, change in (
        ("#blend", "#compare", lambda c: c.fill("100")),
        ("#show-lines", "#lines", lambda c: c.uncheck()),
    ):
        before = page.locator(canvas).evaluate("canvas => canvas.toDataURL()")
        change(page.locator(control))
        assert page.locator(canvas).evaluate("canvas => canvas.toDataURL()") != before
