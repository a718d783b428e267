"""Paths that may be URLs, which `os.path` would take for folders in the current one."""

import os
import re
from collections.abc import Iterable

from ..errors import StrPath
from ..transforms.basics.credentials import without_credentials as without_credentials

_SCHEME = re.compile(r"[a-zA-Z][\w+.:-]+://")


def is_url(path: StrPath) -> bool:
    return bool(_SCHEME.match(os.fspath(path)))


def absolute(path: StrPath) -> str:
    """Return a name for a file that does not depend on the current folder."""
    path = os.fspath(path)
    if found := _SCHEME.match(path):
        return found[0] + os.path.normpath(path[found.end() :]).replace(os.sep, "/")
    return os.path.abspath(os.path.expanduser(path))


def under_one_root(paths: Iterable[StrPath]) -> tuple[str, list[str]]:
    """The deepest folder that holds all the files, and their names within it. With no such folder, it is empty."""
    whole = [absolute(path) for path in paths]
    shared = os.path.commonprefix(whole)  # noqa: RUF071 (commonpath would spoil the two slashes of a URL)
    start = max(shared.rfind("/"), shared.rfind(os.sep)) + 1
    if shared[:start].endswith("://"):
        return "", whole
    return absolute(shared[:start]) if start else "", [path[start:] for path in whole]


def joined(root: str, name: StrPath) -> str:
    """`os.path.join`, to which a URL is as absolute as a path from the top."""
    name = os.fspath(name)
    return name if "://" in name and is_url(name) else os.path.join(root, name)
