"""Chromium and Firefox, with a window of 1280 x 720, for pages that are opened from their files."""

import base64
import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

PROGRAMS = {"chromium": ("chromium", "chromium-browser", "google-chrome"), "firefox": ("firefox-esr", "firefox")}
WINDOW = {"width": 1280, "height": 720}

# This resolves once the page has drawn the pair with a number, counted from 1. It steps there if it must.
SHOW = """async (number) => {
    const isIdle = () => !document.body.classList.contains("loading");
    const until = async (condition) => {
        for (let tries = 0; !condition(); tries++) {
            if (tries > 3000) throw new Error(document.getElementById("loading").textContent);
            await new Promise((resolve) => setTimeout(resolve, 10));
        }
    };
    await until(isIdle);
    const thumbnail = document.getElementById("strip").children[number - 1];
    if (thumbnail.ariaCurrent !== "true") thumbnail.click();
    await until(isIdle);
}"""


class Tab:
    """A browser's tab. Opening a page is slow, so a page stays open for the next test that asks for it."""

    def __init__(self, page):
        self.page = page
        self.noise = []  # This collects what the page logs, throws or fetches.
        self._path = None
        page.on("console", lambda message: self.noise.append(message.text))
        page.on("pageerror", lambda error: self.noise.append(error))
        page.on("request", self._note_request)

    def _note_request(self, request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            self.noise.append(request.url)

    def open(self, path, number=1):
        """Show one of the pairs of a page, counted from 1."""
        if path != self._path:
            self.page.goto(path.as_uri())
            self._path = path
        self.page.evaluate(SHOW, number)

    def text(self, selector):
        """Return the text of an element as the user sees it, which is empty if the element is not displayed."""
        return self.texts(selector)[0]

    def texts(self, selector):
        script = "(s) => [...document.querySelectorAll(s)].map((e) => (e.checkVisibility() ? e.innerText : ''))"
        return self.page.evaluate(script, selector)

    def boxes(self, selector):
        """Return each element's left, top, width and height in the window, as (N, 4)."""
        script = "(s) => [...document.querySelectorAll(s)].map((e) => e.getBoundingClientRect().toJSON())"
        found = self.page.evaluate(script, selector)
        return np.array([[box["x"], box["y"], box["width"], box["height"]] for box in found])

    def pixels(self, selector):
        """Return a canvas's pixels, (H, W, 4)."""
        address = self.page.evaluate("(s) => document.querySelector(s).toDataURL()", selector)
        png = base64.b64decode(address.partition(",")[2])
        return np.array(Image.open(io.BytesIO(png)).convert("RGBA")).astype(int)

    def point(self, selector, x, y, width):
        """Move the mouse to a pixel of an element that shows a picture `width` pixels wide."""
        left, top, shown_width, _ = self.boxes(selector)[0]
        zoom = shown_width / width
        self.page.mouse.move(round(left + (x + 0.5) * zoom), round(top + (y + 0.5) * zoom))

    def click(self, selector):
        left, top, width, height = self.boxes(selector)[0]
        self.page.mouse.click(left + width / 2, top + height / 2)


@pytest.fixture(scope="module", params=PROGRAMS)
def _shared_tab(request):
    program = next(filter(None, map(shutil.which, PROGRAMS[request.param])), None)
    if program is None:
        pytest.skip(f"needs {request.param}")
    with sync_playwright() as playwright:
        channel = "moz-firefox" if request.param == "firefox" else None  # The system's own, and not Playwright's build.
        browser = getattr(playwright, request.param).launch(executable_path=program, channel=channel)
        yield Tab(browser.new_page(viewport=WINDOW))


@pytest.fixture
def tab(_shared_tab):
    """A tab in each browser. The test fails if the page logs anything, throws an error or uses the network."""
    _shared_tab.noise.clear()
    yield _shared_tab
    assert _shared_tab.noise == []
