"""The example in each docstring runs as it is written, with no name but those that it imports."""

import doctest
import importlib
import pkgutil

import example_downloads  # noqa: F401  It registers its makers.
import pytest
from example_files import make_what_is_named

import pairdata
from pairdata.docstrings import fill_shared_arguments

pytestmark = pytest.mark.filterwarnings("ignore:.*DataLoader will create")


def docstrings_with_examples():
    for found in pkgutil.walk_packages(pairdata.__path__, "pairdata."):
        if not found.name.endswith("__main__"):
            module = importlib.import_module(found.name)
            yield from (test for test in doctest.DocTestFinder().find(module, globs={}) if test.examples)


@pytest.mark.parametrize("test", list(docstrings_with_examples()), ids=lambda test: test.name.removeprefix("pairdata."))
def test_an_example_runs(test, tmp_path, monkeypatch):
    make_what_is_named("".join(example.source for example in test.examples), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda url: None)
    test.globs["__name__"] = "__main__"
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)


def documented(docstring):
    def function():
        pass

    function.__doc__, function.__module__ = docstring, "pairdata"
    return function


def test_a_shared_argument_is_copied_with_all_its_lines():
    owner = documented("Own.\n\n    Args:\n        a: One.\n            Two.\n        b: Three.\n    ")
    user = documented("Use.\n\n        Args:\n            a: As in `owner`. More.\n        ")
    fill_shared_arguments({"owner": owner, "user": user})
    assert user.__doc__ == "Use.\n\n        Args:\n            a: One.\n                Two. More.\n        "


def test_a_reference_to_nothing_is_an_error():
    user = documented("Use.\n\n    Args:\n        c: As in `owner`.\n    ")
    with pytest.raises(LookupError, match="`c`"):
        fill_shared_arguments({"owner": documented("Own."), "user": user})
