"""The viewer's page, in real browsers."""

import contextlib
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import WARP, Pairs, apply, grid, save, warped_scene, waves
from playwright.sync_api import expect

from pairdata import CatPairDataset, DemoImages, PairLoader, PosedFrames, TransformedPairs, auto_pairs
from pairdata.cli import main
from pairdata.viz.command import collect, write

NAME = "</script><img src=x onerror=alert(1)>{{js}}<!--é"
SIZE = 200, 150
CROP = 80, 96


def shifted(size=SIZE, **meta):
    """Return a pair in which everything moves 20 px to the left."""
    scene = waves((size[0] + 20, size[1]))
    return Pairs((scene[:, :-20], scene[:, 20:], {"flow": np.full((*size[::-1], 2), (-20.0, 0)), **meta}))


def still_square():
    """Return a pair in which a square stands still, while the rest moves 20 px to the left."""
    x, y = grid(SIZE)
    square = (abs(x - 100) < 20) & (abs(y - 75) < 20)
    covered = (x >= 120) & (x < 140) & (abs(y - 75) < 20)
    img1, img2, meta = shifted().pairs[0]
    img1, img2 = (np.where(square[..., None], 255, image).astype(np.uint8) for image in (img1, img2))
    flow = np.where(square[..., None], 0, meta["flow"])
    return Pairs((img1, img2, {"flow": flow, "occluded": covered, "mask": y > 15, "mask2": y < 140}))


def posed(folder, has_depth):
    """Return two cameras in front of a plane whose depth grows from 2 to 4 across the image."""
    images = [save(folder / "a.png", waves(SIZE))] * 2
    depths = [save(folder / "d.npy", 2 + grid(SIZE)[0] / 100)] * 2 if has_depth else None
    poses = [[0, 0, 0, 0, 0, 0, 1], [0.2, 0.1, 0, 0, 0, 0, 1]]
    return PosedFrames(images, depths, poses, (150, 150, 99.5, 74.5), depth_scale=1)


def cropping_loader():
    img1, img2, aflow = warped_scene()
    pairs = CatPairDataset(auto_pairs(DemoImages(1)), Pairs((img1, img2, {"aflow": aflow})))
    return PairLoader(pairs, CROP, distort="RandomRotation(40)", what="aflow visible", seed=0)


def with_occluders(pairs):
    return PairLoader(TransformedPairs(pairs, "RandomOccluders(1, (0.3, 0.3), 0.2)"), what="aflow aflow21", seed=0)


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    """One page with every kind of pair, and the number of each pair on it."""
    folder = tmp_path_factory.mktemp("gallery")
    x, y = grid(SIZE)
    img1, img2, _ = warped_scene(size=SIZE)
    lidar = np.random.default_rng(0).random((120, 400)) < 0.3
    sources = {
        "synthetic crop": cropping_loader(),
        "reasons": Pairs((img1, img2, {"homography": WARP, "mask": x // 25 != 3, "occluded": x // 25 == 4})),
        "square": still_square(),
        "occluder": with_occluders(shifted(occluded=x < 0)),
        "large": shifted((1280, 200)),
        "tall": shifted((150, 200)),
        "sparse": shifted(mask=(x % 50 == 25) & (y % 50 == 25)),
        "lidar": shifted((400, 120), mask=lidar),
        "depth": posed(folder, True),
        "depth and occluder": with_occluders(posed(folder, True)),
        "no depth": posed(folder, False),
    }
    for colour in (0, 0, 0), (255, 216, 77), (255, 255, 255):
        image = np.full((60, 80, 3), colour, np.uint8)
        sources[colour] = Pairs((image, image, {"homography": np.eye(3)}))
    pairs = {name: collect(source, [(0, 0)], 0, [NAME])[0] for name, source in sources.items()}
    (pairs["flow crop"],) = collect(cropping_loader(), [(0, 1)], 0, [NAME])
    pairs["tall"].title = pairs["tall"].note = NAME
    path = write(str(folder / "page.html"), list(pairs.values()), NAME)
    return path, {name: number for number, name in enumerate(pairs, 1)}


@pytest.fixture
def show(tab, gallery):
    path, numbers = gallery
    return lambda name: tab.open(path, numbers[name])


def ring_for(tab, side, x, y, width=SIZE[0]):
    """Point at a pixel, and return where the other image's ring is on the screen, in that image's pixels."""
    tab.point(f"#image{side}", x, y, width)
    image, ring = tab.boxes(f"#image{3 - side}, #marker{3 - side}")
    if not ring[2]:
        return None
    return (ring[:2] + ring[2:] / 2 - image[:2]) * width / image[2] - 0.5


def verdict_for(tab, side, x, y):
    tab.point(f"#image{side}", x, y, SIZE[0])
    return tab.text("#verdict")


def middle_of(mask):
    y, x = np.median(np.argwhere(mask), axis=0).astype(int)
    assert mask[y, x]
    return x, y


@pytest.mark.parametrize(("index", "name"), [(0, "synthetic crop"), (1, "flow crop")])
def test_the_ring_follows_aflow_both_ways(tab, show, index, name):
    show(name)
    sample = cropping_loader()[index]
    for y, x in np.argwhere(sample["visible"])[500::2500]:
        assert np.hypot(*(ring_for(tab, 1, x, y, CROP[1]) - sample["aflow"][:, y, x])) < 0.2
    x, y = np.rint(ring_for(tab, 2, 45, 35, CROP[1])).astype(int)
    assert np.hypot(*(sample["aflow"][:, y, x] - (45, 35))) < 1


def test_the_reason_for_a_missing_match(tab, show):
    show("reasons")
    for x, reason in (150, "Visible"), (85, "unknown"), (110, "occluded"), (2, "out of view"):
        assert reason in verdict_for(tab, 1, x, 50)


def test_the_ring_of_an_occluded_pixel_is_where_the_pixel_would_be(tab, show):
    show("reasons")
    assert ring_for(tab, 1, 110, 50) == pytest.approx(apply(WARP, 110, 50), abs=0.2)


def test_the_page_has_one_word_for_occluded(tab, show):
    show("reasons")
    verdict_for(tab, 1, 110, 50)
    assert set(re.findall("occluded|hidden|covered", tab.text("main"))) == {"occluded"}


def test_image_2_has_the_match_of_each_surface(tab, show):
    show("square")
    assert ring_for(tab, 2, 40, 50) == pytest.approx((60, 50), abs=0.2)
    assert ring_for(tab, 2, 115, 75) == pytest.approx((115, 75), abs=0.2)


def test_an_estimate_says_so_and_has_no_ring(tab, show):
    show("square")
    for place, reason in ((70, 75), "Probably occluded"), ((195, 50), "Probably out of view"):
        assert ring_for(tab, 2, *place) is None
        assert re.match(f"{reason} in image 1. This is an estimate", tab.text("#verdict"))


def test_image_2_says_where_it_has_no_label(tab, show):
    show("square")
    assert "unknown" in verdict_for(tab, 2, 50, 5)
    assert "masked" in verdict_for(tab, 2, 25, 145)


def test_image_2_has_a_mask(tab, show):
    show("square")
    mask = tab.pixels("#mask2")[..., :3]
    script = "[...document.querySelectorAll('#shares p')[1].querySelectorAll('.key')]"
    keys = tab.page.evaluate(f"{script}.map((key) => [key.innerText, key.firstChild.style.background])")
    names = {colour: re.sub(r" \d+%", "", text) for text, colour in keys}
    found = [names["rgb({}, {}, {})".format(*mask[y, x])] for x, y in ((40, 50), (70, 75), (195, 50), (50, 5))]
    assert found == ["visible", "probably occluded", "probably out of view", "unknown"]


def test_the_overlay_does_not_move_occluded_pixels(tab, show):
    show("square")
    # Their matches are on the white square, which would brighten them.
    occluded = np.s_[58:92, 122:138, :3]
    assert np.abs(tab.pixels("#compare")[occluded] - 0.4 * waves((220, 150))[occluded]).max() < 2


def test_the_overlay_of_right_labels_shows_image_1_once(tab, show):
    show("square")
    visible = np.s_[20:50, 25:195, :3]
    assert np.abs(tab.pixels("#compare")[visible] - waves((220, 150))[visible]).max() < 2


def test_the_scene_beside_an_occluder_has_its_exact_ring_and_reason(tab, show):
    show("occluder")
    sample = with_occluders(shifted(occluded=grid(SIZE)[0] < 0))[0]
    on_occluder1 = np.abs(sample["aflow"][0] - grid(SIZE)[0] + 20) > 0.01
    was_behind_occluder = np.roll(on_occluder1, -20, axis=1) & np.isnan(sample["aflow21"][0])
    x, y = middle_of(was_behind_occluder)
    assert ring_for(tab, 2, x, y) == pytest.approx((x + 20, y), abs=0.2)
    assert tab.text("#verdict").startswith("No match: occluded in image 1")


def test_labels_with_no_occlusion_mask_do_not_claim_visibility(tab, show):
    show("tall")
    tab.point("#image1", 80, 80, 150)
    assert "do not say whether it is occluded" in tab.text("#verdict")


def test_names_stay_text(tab, show):
    show("tall")
    assert [NAME in text for text in tab.texts("#title, #note, #heading, #command")] == [True] * 4


def test_the_lines_can_be_switched_off(tab, show):
    show("tall")
    assert tab.pixels("#lines").any()
    tab.click("#show-lines")
    assert not tab.pixels("#lines").any()
    tab.click("#show-lines")


def test_numbers_are_in_the_files_pixels_though_they_are_shown_smaller(tab, show):
    show("large")
    tab.point("#image1", 300, 50, 640)
    caption, at1, at2, reach = tab.texts("#caption1, #at1, #at2, #reach")
    assert "1280 × 200 file px" in caption
    assert "600.5, 100.5 file px" in at1
    assert "580.5, 100.5 file px" in at2
    assert "20 file px" in reach


def test_the_pointer_jumps_to_a_sparse_label(tab, show):
    show("sparse")
    assert ring_for(tab, 1, 130, 70) == pytest.approx((105, 75), abs=0.2)
    assert ring_for(tab, 2, 100, 80) == pytest.approx((125, 75), abs=0.2)


def test_each_of_a_few_labels_gets_a_dot_in_both_images(tab, show):
    show("sparse")
    assert (tab.pixels("#dots")[..., 3] / 255).sum() == pytest.approx(12 * 2 * 6**2, rel=0.15)


def test_the_dots_of_many_labels_leave_the_picture_in_sight(tab, show):
    show("lidar")
    area = tab.boxes("#image1, #image2")[:, 2:].prod(axis=1).sum()
    assert 0.02 < (tab.pixels("#dots")[..., 3] / 255).sum() / area < 0.1


def test_the_epipolar_line_has_the_baselines_direction(tab, show):
    show("depth")
    assert "epipolar" in verdict_for(tab, 1, 100, 60)
    frame, image = tab.boxes("#crops, #image2")
    on_overlay = np.argwhere(tab.pixels("#epipolar")[..., 3] > 128)[:, ::-1]
    x, y = ((on_overlay + 0.5 + frame[:2] - image[:2]) * SIZE[0] / image[2] - 0.5).T
    assert np.ptp(x) > 195
    assert np.abs(y - (60 + (x - 100) / 2)).max() < 1.5


@pytest.mark.parametrize("picture", ["#image1", "#depth1"])
def test_the_depth_is_given_under_the_pointer(tab, show, picture):
    show("depth")
    tab.point(picture, 150, 60, SIZE[0])
    assert float(tab.text("#at1").partition("depth")[2]) == pytest.approx(3.5, abs=0.015)


def test_an_occluder_gets_no_epipolar_line(tab, show, tmp_path):
    show("depth and occluder")
    loader = with_occluders(posed(tmp_path, True))
    on_occluder = np.abs(loader[0]["aflow"] - PairLoader(posed(tmp_path, True))[0]["aflow"]).max(axis=0) > 0.01
    assert "epipolar" not in verdict_for(tab, 1, *middle_of(on_occluder))
    assert not tab.pixels("#epipolar").any()


def test_a_scene_with_no_depth_says_so_and_has_no_empty_maps(tab, show):
    show("no depth")
    assert "cameras but no depth" in tab.text("#notice")
    assert not any(tab.texts("#maps figure, #comparison"))


def test_a_scene_with_no_depth_has_epipolar_lines(tab, show):
    show("no depth")
    assert "epipolar" in verdict_for(tab, 1, 100, 60)


@pytest.mark.parametrize("colour", [(0, 0, 0), (255, 216, 77), (255, 255, 255)])
def test_the_crosshair_shows_on_any_picture(tab, show, colour):
    show(colour)
    tab.point("#image1", 40, 30, 80)
    assert (np.abs(tab.pixels("#lens2")[..., :3] - colour).max(axis=2) > 200).sum() > 50


@pytest.mark.parametrize("name", ["tall", "large", "depth and occluder"])
def test_the_panels_fit_the_window(tab, show, name):
    show(name)
    boxes = tab.boxes("#image1, #image2, #compare, #maps canvas, #shares, #blend, #copy")
    assert (boxes[:, :2] + boxes[:, 2:] <= (1280, 720)).all()


def test_the_images_grow_with_the_window(tab, show):
    show("tall")
    small = tab.boxes("#image1")[0, 2]
    tab.page.set_viewport_size({"width": 2560, "height": 1440})
    tab.page.wait_for_function("() => innerHeight === 1440")
    large = tab.boxes("#image1")[0, 2]
    tab.page.set_viewport_size({"width": 1280, "height": 720})
    tab.page.wait_for_function("() => innerHeight === 720")
    assert large > 1.9 * small > 500


def test_a_sign_shows_while_a_pair_loads(tab, show):
    show("tall")
    # Decoding is held up, as it is by a large crop, until the test lets it go on.
    tab.page.evaluate(
        """() => {
            const decode = Image.prototype.decode;
            const released = new Promise((resolve) => (window.release = resolve));
            Image.prototype.decode = function () { return released.then(() => decode.call(this)); };
        }"""
    )
    tab.click("#next")
    while_loading = tab.text("#loading")
    tab.page.evaluate("window.release()")
    show("sparse")
    assert (while_loading, tab.text("#loading")) == ("Loading 7 of 15…", "")


@pytest.fixture(scope="module")
def sixty_pairs(tmp_path_factory):
    pairs = collect(PairLoader(shifted((40, 30)), 16), [(0, 0)], 0, ["spec"]) * 60
    return write(str(tmp_path_factory.mktemp("sixty") / "page.html"), pairs, "mine")


def test_the_wheel_scrolls_a_long_strip_to_its_end(tab, sixty_pairs):
    tab.open(sixty_pairs)
    strip, last = tab.boxes("#strip, #strip button:last-child")
    assert last[0] > strip[0] + strip[2]
    tab.page.mouse.move(*(strip[:2] + 20))
    tab.page.mouse.wheel(0, 3000)
    expect(tab.page.locator("#strip button:last-child")).to_be_in_viewport()


def test_the_address_title_and_strip_follow_the_arrow_keys(tab, sixty_pairs):
    tab.open(sixty_pairs)
    tab.page.keyboard.press("ArrowLeft")
    expect(tab.page.locator("#position")).to_have_text("60 / 60")
    tab.page.reload()
    expect(tab.page.locator("#position")).to_have_text("60 / 60")
    assert re.fullmatch("pair 0: Pairs .* · mine · pairdata", tab.page.title())
    strip, current = tab.boxes("#strip, #strip [aria-current=true]")
    assert current[0] + current[2] <= strip[0] + strip[2] + 1


def test_the_arrow_keys_move_the_blend_while_it_has_the_focus(tab, sixty_pairs):
    tab.open(sixty_pairs)
    tab.page.evaluate("document.getElementById('blend').focus()")
    tab.page.keyboard.press("ArrowLeft")
    assert tab.page.evaluate("document.getElementById('blend').value") == "49"
    assert tab.text("#position") == "1 / 60"


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    """The audit's page of a table in which nine negated flows align worse than one flow that is too short."""
    folder = tmp_path_factory.mktemp("audit")
    img1, img2, meta = shifted().pairs[0]
    flow = meta["flow"]
    files = {"a.png": img1, "b.png": img2, "bad.png": "no picture", "good.npy": flow, "small.npy": flow[:99]}
    files |= {"negated.npy": -flow, "short.npy": flow * 0.85}
    rows = ["a.png,b.png,good.npy"] * 12 + ["a.png,b.png,negated.npy"] * 9
    rows += ["a.png,b.png,short.npy", "a.png,bad.png,good.npy", "a.png,b.png,small.npy"]
    files["t.csv"] = "\n".join(["img1,img2,flow", *rows])
    for name, content in files.items():
        save(folder / name, content)
    with contextlib.chdir(folder):
        assert main(["check", "PairList('t.csv')", "-j0", "--json", "report.json"]) == 1
    return folder / "pairdata-check.html"


def test_the_audit_shows_a_pair_for_each_cause(tab, audit):
    tab.open(audit)
    causes = {fault["cause"] for fault in json.loads(audit.with_name("report.json").read_text())["faults"]}
    tooltips = tab.page.evaluate("[...document.getElementById('strip').children].map((button) => button.title)")
    assert len(causes) == 4
    assert {tooltip.split("\n")[0] for tooltip in tooltips} == causes


def test_the_audits_fix_moves_the_ring(tab, audit):
    tab.open(audit)
    assert "flow negated" in tab.text("#note")
    assert ring_for(tab, 1, 100, 50) == pytest.approx((120, 50), abs=0.2)
    tab.click("#show-fix")
    tab.open(audit)
    assert ring_for(tab, 1, 100, 50) == pytest.approx((80, 50), abs=0.2)
    tab.click("#show-fix")


def test_the_copied_command_shows_its_pair_from_any_folder(tab, audit, tmp_path, monkeypatch, capsys):
    tab.open(audit)
    tab.page.evaluate("navigator.clipboard.writeText = async (text) => { window.copied = text; }; 0")
    tab.click("#copy")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    assert main(shlex.split(tab.page.evaluate("window.copied"))[1:]) == 0
    written = Path(capsys.readouterr().out.splitlines()[-1])
    assert written != audit
    assert json.dumps(tab.text("#title")) in written.read_text()


@pytest.fixture(scope="module")
def small_audit(audit):
    """The audit's page of a good pair and an unreadable pair, in a mix that a loader wraps."""
    spec = "PairLoader(Mix([PairList('t.csv').subset([0]), PairList('t.csv').subset([22])], [9, 1]), 32)"
    with contextlib.chdir(audit.parent):
        assert main(["check", spec, "-j0", "--out", "small.html"]) == 1
    return audit.with_name("small.html")


def test_only_faulty_thumbnails_are_marked(tab, small_audit):
    tab.open(small_audit)
    assert "unreadable" in tab.text("#note")
    assert tab.texts("#strip button") == ["fault", ""]
