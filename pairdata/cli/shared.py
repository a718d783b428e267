"""What several commands do."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, TextIO


def users_module(name: str) -> ModuleType:
    """A module by its name, which may be in the current folder, or by its path."""
    folder, module = os.path.split(name.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    found = importlib.import_module(module)
    file = getattr(found, "__file__", None) or "Python itself"
    if folder and not Path(os.path.abspath(file)).is_relative_to(os.path.abspath(folder)):
        raise ValueError(f"{name}: a module called {module} is loaded already, from {file}. Rename one of them.")
    return found


def published(report: Any, json_path: str | None) -> TextIO:
    """Print a report, and write its JSON to a file or, for '-', to stdout. Returns where further words belong."""
    from ..io.storage.paths import replacing

    said = sys.stderr if json_path == "-" else sys.stdout
    print(report, file=said)
    if json_path == "-":
        print(report.to_json())
    elif json_path:
        with replacing(json_path) as file:
            file.write(report.to_json().encode())
    return said
