"""The viewer's page, in a real browser."""

import base64
import io
import shlex
import shutil

import numpy as np
import pytest
from helpers import WARP, Pairs, apply, grid, save, warped_scene, waves
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from pairdata import CatPairDataset, DemoImages, PairLoader, PosedFrames, TransformedPairs, auto_pairs
from pairdata.cli import main
from pairdata.viz.command import collect, write

PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
NAME = "</script><img src=x onerror=alert(1)>{{js}}<!--é"


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    if (program := next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)) is None:
        pytest.skip(f"needs {request.param}")
    with sync_playwright() as playwright:
        channel = "moz-firefox" if request.param == "firefox" else None  # The system's own, and not Playwright's build.
        yield getattr(playwright, request.param).launch(executable_path=program, channel=channel)


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since Firefox takes seconds to open one; and what it has logged or fetched."""
    page, noise = browser.new_page(), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or noise.append(request.url))
    return page, noise


@pytest.fixture
def visit(tab, tmp_path):
    page, noise = tab
    noise.clear()
    page.set_viewport_size({"width": 1300, "height": 950})
    page.mouse.move(0, 0)

    def open_page(pairs, heading=""):
        """Of a list of pairs, or of a page that a command has written."""
        page.goto((write(str(tmp_path / "page.html"), pairs, heading) if isinstance(pairs, list) else pairs).as_uri())
        expect(page.locator("#position")).to_contain_text("1 / ")
        return page

    yield open_page
    assert noise == []


def drawn(page, name):
    """A canvas's pixels, (H, W, 4)."""
    address = page.locator(name).evaluate("canvas => canvas.toDataURL()")
    return np.array(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGBA"))


def shifted(size=(400, 300), **meta):
    scene = waves((size[0] + 20, size[1]))
    return Pairs((scene[:, :-20], scene[:, 20:], {"flow": np.full((*size[::-1], 2), (-20.0, 0)), **meta}))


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


def test_image_2_has_its_match_or_the_true_reason(visit):
    x, y = grid((400, 300))
    square = (abs(x - 200) < 40) & (abs(y - 150) < 40)  # It stands still, while the rest moves left by 20.
    flow, covered = np.where(square[..., None], 0, (-20.0, 0)), (abs(x - 250) <= 10) & (abs(y - 150) < 40) & ~square
    pairs = shifted(flow=flow, occluded=covered, mask=y > 30, mask2=y < 280)
    page = visit(collect(TransformedPairs(pairs, "RandomOccluders(1, (0.01, 0.01))"), [(0, 0)], 0, ["spec"]))
    assert np.allclose(
        [point(page, 2, *place, (400, 400)) for place in ((100, 100), (230, 150))], [(120, 100), (230, 150)], atol=0.3
    )
    for place, reason in (
        ((145, 150), "occluded"),
        ((392, 100), "out of view"),
        ((100, 9), "unknown"),
        ((50, 290), "masked"),
    ):
        point(page, 2, *place, (400, 400))
        expect(page.locator("#verdict")).to_contain_text(reason)


def test_numbers_are_in_the_files_pixels_though_they_are_shown_smaller(visit):
    page = visit(collect(shifted((1280, 400)), [(0, 0)], 0, ["spec"]))
    point(page, 1, 300, 100, (640, 640))
    for selector, text in (
        ("#at1", "600.5, 200.5"),
        ("#at2", "580.5, 200.5"),
        ("#reach", "20"),
        ("#caption1", "1280 × 400"),
    ):
        expect(page.locator(selector)).to_contain_text(f"{text} file px")


def test_sparse_labels_are_drawn_and_snapped_to(visit):
    x, y = grid((400, 300))
    page = visit(collect(shifted(mask=(x % 50 == 25) & (y % 50 == 25)), [(0, 0)], 0, ["spec"]))
    assert np.allclose(
        [point(page, 1, 133, 68, (400, 400)), point(page, 2, 97, 84, (400, 400))], [(105, 75), (125, 75)], atol=1.1
    )
    assert drawn(page, "#dots")[..., 3].astype(bool).sum() > 48 * 2 * 25
    page.locator("#show-dots").uncheck()
    assert not drawn(page, "#dots").any()


def test_depth_and_the_epipolar_line(visit, tmp_path):
    images, poses = (
        [save(tmp_path / "a.png", waves((400, 300)))] * 2,
        [[0, 0, 0, 0, 0, 0, 1], [0.2, 0.1, 0, 0, 0, 0, 1]],
    )
    depths = [save(tmp_path / "d.npy", np.full((300, 400), 2.0))] * 2
    for given in (depths, None):
        pairs = PosedFrames(images, given, poses, (300, 300, 199.5, 149.5), depth_scale=1)
        page = visit(collect(pairs, [(0, 0)], 0, ["spec"]))
        expect(page.locator("#depths img")).to_have_count(2 if given else 0)
        point(page, 1, 200, 100, (400, 400))
        expect(page.locator("#verdict")).to_contain_text("epipolar")
        frame, box = (page.locator(name).bounding_box() for name in ("#crops", "#image2"))
        y, x = np.nonzero(drawn(page, "#epipolar")[..., 3] > 128)
        x, y = ((at + 0.5 + frame[k] - box[k]) * 400 / box["width"] - 0.5 for at, k in ((x, "x"), (y, "y")))
        assert np.ptp(x) > 390
        assert np.abs(y - (100 + (x - 200) / 2)).max() < 2.5
        page.goto("about:blank")


def test_the_address_title_strip_and_keys_follow_the_pair(visit):
    page = visit(
        collect(PairLoader(auto_pairs(DemoImages(1)), 16), [(epoch, 0) for epoch in range(40)], 0, ["spec"]), "mine"
    )
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#position")).to_have_text("40 / 40")
    page.reload()
    expect(page.locator("#position")).to_have_text("40 / 40")
    assert page.title() == "pair 0: DemoImages demo-0-0000 · mine · pairdata"
    strip, last = (page.locator(name).bounding_box() for name in ("#strip", "#strip [aria-current=true]"))
    assert last["x"] + last["width"] <= strip["x"] + strip["width"] + 1 < 40 * last["width"]
    page.locator("#blend").focus()
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#blend")).to_have_value("49")
    expect(page.locator("#position")).to_have_text("40 / 40")


@pytest.mark.parametrize("size", [(300, 400), (640, 200)])
def test_the_panels_fit_a_small_screen_and_grow_on_a_large_one(visit, size):
    page, widths = visit(collect(shifted(size), [(0, 0)], 0, ["spec"])), []
    for width, height in ((1280, 720), (2560, 1440)):
        page.set_viewport_size({"width": width, "height": height})
        page.wait_for_function(f"innerHeight === {height}")
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        boxes = [
            page.locator(f"#{name}").bounding_box() for name in ("image1", "image2", "compare", "flow", "blend", "copy")
        ]
        assert all(box["x"] + box["width"] <= width and box["y"] + box["height"] <= height for box in boxes)
        widths.append(boxes[0]["width"])
    assert widths[1] > 1.9 * widths[0] > 500


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 216, 77), (255, 255, 255)])
def test_the_crosshair_shows_on_any_picture(visit, colour):
    image = np.full((60, 80, 3), colour, np.uint8)
    page = visit(collect(Pairs((image, image, {"homography": np.eye(3)})), [(0, 0)], 0, ["spec"]))
    point(page, 1, 40, 30, (80, 80))
    assert (np.abs(drawn(page, "#lens2")[..., :3].astype(int) - colour).max(axis=2) > 200).sum() > 50


def test_the_audits_page_and_its_command(visit, tmp_path, monkeypatch):
    img1, img2, meta = shifted().pairs[0]
    save(tmp_path / "a.png", img1), save(tmp_path / "b.png", img2), save(tmp_path / "bad.png", "no picture")
    (
        save(tmp_path / "good.npy", meta["flow"]),
        save(tmp_path / "wrong.npy", -meta["flow"]),
        save(tmp_path / "small.npy", meta["flow"][:99]),
    )
    rows = ["a.png,b.png,good.npy", "a.png,b.png,wrong.npy", "a.png,bad.png,good.npy", "a.png,b.png,small.npy"]
    save(tmp_path / "t.csv", "\n".join(["img1,img2,flow", *rows]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    assert main(["check", "PairLoader(Mix([auto_pairs(DemoImages(1)), PairList('t.csv')], [9, 1]), 32)", "-j0"]) == 1
    page, before = visit(tmp_path / "pairdata-check.html"), (tmp_path / "pairdata-check.html").read_bytes()
    expect(page.locator("#outcome")).to_contain_text("5 of 5 pairs: 3 with a fault")
    expect(page.locator("#note")).to_contain_text("flow negated")
    assert np.allclose(point(page, 1, 200, 100, (400, 400)), (220, 100), atol=0.2)
    page.locator("#show-fix").check()
    expect(page.locator("#note")).to_contain_text("With the fix")
    assert np.allclose(point(page, 1, 200, 100, (400, 400)), (180, 100), atol=0.2)
    page.locator("#show-fix").uncheck()
    title, command = (page.locator(name).text_content() for name in ("#title", "#command"))
    page.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text; }; 0")
    page.locator("#copy").click()
    assert page.evaluate("window.copied") == command
    for cause in ("unreadable", "size mismatch"):
        page.locator("#next").click()
        expect(page.locator("#note")).to_contain_text(cause)

    monkeypatch.chdir(tmp_path.parent)
    assert main(shlex.split(command)[1:]) == 0
    assert (tmp_path / "pairdata-check.html").read_bytes() == before
    expect(visit(next(tmp_path.glob("pairdata-pair-*.html"))).locator("#title")).to_have_text(title)
    monkeypatch.chdir(tmp_path)
    assert main(["check", "PairList('t.csv').subset([2])", "-j0"]) == 1
    expect(visit(tmp_path / "pairdata-check.html").locator("#position")).to_have_text("1 / 1")
