"""Arguments that many docstrings share are described once.

An entry of an `Args:` section that reads "exif: As in `ImgFolder`." is a reference. It is replaced by the entry for
`exif` in the docstring of `ImgFolder`, so that `help()` and the site show the description itself. Any sentences after
the reference are kept.
"""

import inspect
import re
from collections.abc import Iterator, Mapping
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

REFERENCE = re.compile(r"^( +)(\w+): As in `([\w.]+)`\.", re.MULTILINE)


def fill_shared_arguments(public: Mapping[str, Any]) -> None:
    """Replace the references in the docstrings of these public names, and in those of their methods.

    Args:
        public: Classes and functions by name. A reference may name any of them, or one of their methods.
    """
    names = SimpleNamespace(**public)

    def description(reference: re.Match[str]) -> str:
        indent, argument, owner = reference.groups()
        lines = _entry(attrgetter(owner)(names), argument)
        return "\n".join(indent + line for line in lines)

    for documented in _with_methods(public):
        if documented.__doc__ and REFERENCE.search(documented.__doc__):
            documented.__doc__ = REFERENCE.sub(description, documented.__doc__)


def _with_methods(public: Mapping[str, Any]) -> Iterator[Any]:
    """Yield pairdata's own classes and functions, with the methods that the classes have or inherit."""
    for value in public.values():
        candidates = [value]
        if inspect.isclass(value):
            for base in value.__mro__:
                candidates += [inspect.unwrap(member) for member in vars(base).values()]
        for candidate in candidates:
            is_documentable = inspect.isclass(candidate) or inspect.isfunction(candidate)
            if is_documentable and candidate.__module__.startswith("pairdata"):
                yield candidate


def _entry(owner: Any, argument: str) -> list[str]:
    """Return the lines that describe an argument in the docstring of `owner`, without the section's indentation."""
    entry = re.search(rf"^    {argument}: .*(\n        .*)*", inspect.getdoc(owner) or "", re.MULTILINE)
    if entry is None or REFERENCE.match(entry[0]):
        raise LookupError(f"a docstring refers to {owner.__qualname__} for `{argument}`, which is not described there")
    return [line.removeprefix("    ") for line in entry[0].splitlines()]
