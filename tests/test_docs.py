"""Every code block in the README and docs/ runs, and every link leads somewhere."""

import inspect
import re
import shlex
import subprocess
from operator import attrgetter
from pathlib import Path

import example_downloads  # noqa: F401  It registers its makers.
import pytest
from example_files import make_what_is_named
from test_public_api import public

import pairdata
from pairdata.cli import main

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
LEFT_OFF_THE_API_PAGE = "extend.Tones", "PairLoader.plan()"  # An old name, and a class whose contents are internal.

pytestmark = pytest.mark.filterwarnings("ignore:.*(DataLoader will create|does not have many workers)")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    """A `text` block is not run: it shows folders, output, or a command that needs more than this machine."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    if page.stem != "tutorial":  # It makes its own photographs, which have something to learn from.
        make_what_is_named("".join(code for language, code in blocks if language != "text"), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    names = {"__name__": "__main__"}
    for language, code in blocks:
        assert language in ("python", "sh", "text")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            for line in code.splitlines():
                run_command(*shlex.split(line, comments=True))


def run_command(program, *arguments):
    if program == "make":  # It would start this very suite; what `make demo` runs is tested with the viewer.
        subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
    else:
        assert program == "pairdata"
        assert main(list(arguments)) == 0


def anchors_of(page):
    """Return the anchors of a page's headings, and those of the names that the site describes there."""
    text = page.read_text()
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return slugs + re.findall(r"^::: (.*)", text, re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w.-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            owner, _, _ = anchor.rpartition(".")  # The site's build checks the name of a method.
            assert {anchor, owner} & set(anchors_of(target)), f"{name}#{anchor}"


def test_the_api_page_has_every_public_name():
    page = ROOT / "docs/api.md"
    described = [attrgetter(anchor.removeprefix("pairdata."))(pairdata) for anchor in anchors_of(page) if "." in anchor]
    for name, value in public().items():
        is_described = any(value is other for other in described)
        is_mentioned = re.search(rf"\b{re.escape(name.rpartition('.')[2])}\b", page.read_text())
        is_type_or_value = not (inspect.isfunction(value) or inspect.isclass(value))
        assert is_described or (is_type_or_value and is_mentioned) or name in LEFT_OFF_THE_API_PAGE, name


def test_each_name_that_the_architecture_points_to_is_in_that_file():
    top = Path(__file__).parents[1]
    places = re.findall(r"`([\w/]+\.py)`: ((?:`\w+`(?:, )?)+)", (top / "docs/architecture.md").read_text())
    assert len(places) > 15
    for file, names in places:
        source = (top / "pairdata" / file).read_text()
        for name in re.findall(r"\w+", names):
            assert re.search(rf"(def|class) {name}\b", source), f"{file} has no {name}"
