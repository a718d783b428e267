"""The site's search works when the site is opened from a folder, with no network."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A site of two short pages, built with the project's own settings."""
    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(ROOT / "docs/assets", folder / "docs/assets")
    settings, _, _ = (ROOT / "mkdocs.yml").read_text().partition("  - mkdocstrings:")
    (folder / "mkdocs.yml").write_text(settings)
    (folder / "docs/index.md").write_text("# Start\n")
    (folder / "docs/other.md").write_text("# Other\n\nCovisibility is explained here.\n")
    subprocess.run([sys.executable, "-m", "zensical", "build"], cwd=folder, check=True, capture_output=True)
    return folder / "site"


def test_the_search_finds_a_word_on_another_page(tab, site):
    tab.page.goto((site / "index.html").as_uri())
    tab.page.get_by_role("button", name="Search").first.click()
    tab.page.get_by_role("combobox").fill("covisibility")
    expect(tab.page.get_by_text("is explained here")).to_be_visible(timeout=20_000)
