"""Paths that may be URLs, and writing a file so that no reader, and no crash, ever sees half of it."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ...errors import MissingError, StrPath
from ...transforms.core.messages import without_credentials as without_credentials

_SCHEME = re.compile(r"[a-zA-Z][\w+.:-]+://")


def is_url(path: StrPath) -> bool:
    return bool(_SCHEME.match(os.fspath(path)))


def absolute(path: StrPath) -> str:
    """Make a path absolute. Unlike `os.path.abspath`, this expands `~` and leaves a URL a URL.

    Args:
        path: A path or a URL.

    Returns:
        The normalised path, which does not depend on the current folder.

    Example:
        >>> from pairdata.extend import absolute
        >>> absolute("s3://bucket/scans/../images/0.png")
        's3://bucket/images/0.png'
    """
    path = os.fspath(path)
    scheme = _SCHEME.match(path)
    if scheme:
        rest = os.path.normpath(path[scheme.end() :])
        return scheme[0] + rest.replace(os.sep, "/")
    return os.path.abspath(os.path.expanduser(path))


def under_one_root(paths: Iterable[StrPath]) -> tuple[str, list[str]]:
    """Return the deepest folder that holds all the files, or '' if there is none, and their names within it."""
    whole = [absolute(path) for path in paths]
    shared = os.path.commonprefix(whole)  # noqa: RUF071 (commonpath would spoil the two slashes of a URL)
    start = max(shared.rfind("/"), shared.rfind(os.sep)) + 1
    root = shared[:start]
    if not root or root.endswith("://"):
        return "", whole
    return absolute(root), [path[start:] for path in whole]


def joined(root: str, name: StrPath) -> str:
    """Join paths as `os.path.join` does, but treat a URL as an absolute path."""
    name = os.fspath(name)
    return name if "://" in name and is_url(name) else os.path.join(root, name)


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """Open a temporary file for writing, which takes the place of `path` if the block ends without an error."""
    target = Path(path)
    if not target.parent.is_dir():
        raise MissingError(f"{target}: there is no folder {str(target.parent)!r} to write it in")
    partial = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:12]}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
