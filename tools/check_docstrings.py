"""Check that `help()` is enough to use each public name. `make lint` runs this.

    python tools/check_docstrings.py

pydoclint checks that the sections of a docstring agree with its signature. It does not know which names are public,
so this checks the rest: that each has its sections, that each adapter shows its folders, and that half have an example.
"""

import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pairdata
from pairdata.docstrings import REFERENCE

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from test_public_api import RETURNED, methods, public  # type: ignore[import-not-found]


def described_arguments(docstring: str) -> set[str]:
    section = re.search(r"^Args:\n((?:    .*\n?|\n)+)", docstring, re.MULTILINE)
    if section is None:
        return set()
    return set(re.findall(r"^    \**(\w+): \S", section[1], re.MULTILINE))


def faults(name: str, value: Any) -> Iterator[str]:
    """Yield what the docstring of a class, function, method or property lacks."""
    if inspect.isclass(value):
        docstring = inspect.cleandoc(value.__doc__ or "")  # A class must not inherit its docstring.
    else:
        docstring = inspect.getdoc(value) or ""
    if not docstring or docstring.startswith(f"{name}("):  # The second is what `dataclass` writes.
        yield "has no docstring"
        return
    if REFERENCE.search(docstring):
        yield "has a reference to a shared argument that was not replaced"
    is_exception = inspect.isclass(value) and issubclass(value, Exception)
    if not callable(value) or is_exception or name in RETURNED:  # A user does not call these.
        return

    signature = inspect.signature(value.__init__ if value is pairdata.Mix else value)
    expected = set(signature.parameters) - {"self", "cls"}
    missing = expected - described_arguments(docstring)
    if missing:
        yield f"does not describe {', '.join(sorted(missing))}"
    returns_something = not inspect.isclass(value) and signature.return_annotation not in (None, "None")
    if returns_something and not re.search(r"^(Returns|Yields):$", docstring, re.MULTILINE):
        yield "does not say what it returns"
    if inspect.isclass(value) and ".adapters." in value.__module__ and "```text" not in docstring:
        yield "does not show its folder tree in a ```text block"


def main() -> int:
    callables: dict[Any, str] = {}
    for name, value in public().items():
        is_ours = getattr(value, "__module__", "").startswith("pairdata")
        if is_ours and (inspect.isclass(value) or inspect.isfunction(value)):
            callables.setdefault(value, name)

    found = []
    for value, name in callables.items():
        found += [f"{name} {fault}" for fault in faults(name, value)]
        if inspect.isclass(value):
            for method, member in methods(value).items():
                found += [f"{name}.{method} {fault}" for fault in faults(f"{name}.{method}", member)]
    with_example = sum(">>> " in (value.__doc__ or "") for value in callables)
    if 2 * with_example < len(callables):
        found.append("Fewer than half of the public classes and functions have an example")

    for fault in found:
        print(f"{fault}.")
    print(f"{with_example} of {len(callables)} public classes and functions have an example.")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
