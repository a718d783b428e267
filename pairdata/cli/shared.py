"""Helpers that several commands share."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO


def users_module(name: str) -> ModuleType:
    """Import a user's module by its path, or by its name. The current folder is searched first."""
    folder, module = os.path.split(name.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    found = importlib.import_module(module)
    file = getattr(found, "__file__", None) or "Python itself"
    if folder and not Path(os.path.abspath(file)).is_relative_to(os.path.abspath(folder)):
        raise ValueError(f"{name}: a module called {module} is loaded already, from {file}. Rename one of them.")
    return found


def published(report: Any, json_path: str | None) -> TextIO:
    """Print a report, and write its JSON to `json_path` if that is given. Return the stream for any further text.

    The path '-' sends the JSON to stdout. All text then goes to stderr, so that stdout holds only JSON.
    """
    from ..io.storage.paths import replacing

    text_stream = sys.stderr if json_path == "-" else sys.stdout
    print(report, file=text_stream)
    if json_path == "-":
        print(report.to_json())
    elif json_path:
        with replacing(json_path) as file:
            file.write(report.to_json().encode())
    return text_stream
