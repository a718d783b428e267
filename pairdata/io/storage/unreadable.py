"""Advice for errors about paths that involve a tar file, a split zip file or a zip file whose offsets wrap."""

import os
from contextlib import closing

from ...errors import OutageError
from .access import advice_on_the_way, kind_of, open_zip, storage_of
from .advice import advice_by_name, file_name, prefixes
from .paths import absolute
from .zip_directory import why_unreadable


def archive_advice(path: str) -> str:
    """Return the cause and the remedy if a path is, leads into or directly holds an unreadable archive, or else ''.

    The advice is meant to be appended to another error, so a path that cannot be looked at gives '' too.
    """
    path = absolute(path)
    try:
        return advice_on_the_way(path) or _advice_on_zip_files(prefixes(path)) or _advice_on_folder(path)
    except (OSError, OutageError):
        return ""


def _advice_on_zip_files(paths: list[str]) -> str:
    """Return the advice for the first unreadable zip file among the paths. Only the ends of the files are read."""
    for path in paths:
        name = file_name(path)
        if not name.lower().endswith(".zip"):
            continue
        source = open_zip(path)
        if source is None:
            continue
        with closing(source):
            description = why_unreadable(source)
        if description:
            return f"{name!r} is {description}"
    return ""


def _advice_on_folder(path: str) -> str:
    if kind_of(path) != "folder":
        return ""
    entries = storage_of(path).entries(path)
    names = sorted(entry.name for entry in entries if not entry.is_folder and not entry.name.startswith("."))
    for name in names:
        advice = advice_by_name(name)
        if advice:
            return advice
    return _advice_on_zip_files([os.path.join(path, name) for name in names])
