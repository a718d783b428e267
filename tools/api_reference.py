"""A griffe extension that makes the site's API reference show what `help()` shows.

griffe reads the source and runs none of it. So it sees neither the computed lists of public names, nor the shared
arguments that are filled in on import, and it cannot tell a promised method from an internal one.
"""

import importlib
import inspect
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any

import griffe

import pairdata._api  # noqa: F401  Importing it fills in the shared arguments.
from pairdata.docstrings import REFERENCE

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from test_public_api import INTERNAL  # type: ignore[import-not-found]


class AsImported(griffe.Extension):
    """Take public names and shared arguments from the imported package, and leave out internal methods."""

    def on_module_members(self, *, mod: griffe.Module, **_: Any) -> None:
        if "_public" in mod.members:
            mod.exports = list(importlib.import_module(mod.path).__all__)

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        for name in set(INTERNAL.split()) & set(cls.members):
            cls.del_member(name)

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is None:
            return
        if REFERENCE.search(obj.docstring.value):
            module = importlib.import_module(obj.module.path)
            imported = attrgetter(obj.path.removeprefix(f"{obj.module.path}."))(module)
            obj.docstring.value = inspect.getdoc(imported) or ""
        # griffe shows a doctest as code only under this heading.
        obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
