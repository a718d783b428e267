"""The folders and archives that lie beside a dataset's files, and are not read."""

import os
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase

from ...io.notes import Notes
from ...io.storage.access import kind_of
from ...io.storage.folder import THREADS
from ...io.storage.listed_folder import ListedFolder

# Systems and training programs leave these folders in any layout.
_NEVER_DATA = (
    *("__*", "*cache*", "lost+found"),
    *("output", "outputs", "export", "exports", "renders", "logs", "checkpoints", "wandb"),
)
_ARCHIVE_ENDING = re.compile(r"\.(zip(\.\d{3})?|tar(\.(gz|bz2|xz|zst))?|tgz|tbz2|txz|7z|rar)$", re.IGNORECASE)


def note_unused_folders(
    folder: ListedFolder, notes: Notes, used: Iterable[str], descriptions: Sequence[str], harmless: Iterable[str]
) -> None:
    """Note each folder and archive that lies beside a used folder, or beside a folder above one.

    Args:
        folder: The dataset's folder.
        notes: The notes to add to.
        used: The paths of the folders that files are taken from.
        descriptions: For each scene, the name of the file that describes it, such as 'garden/transforms.json'.
        harmless: Glob patterns for the folders that are known not to affect the labels.
    """
    patterns = [*harmless, *_NEVER_DATA]
    tops = [os.path.dirname(folder.path(name)) for name in descriptions]
    folders, files = folder.unused_neighbours([*used, *tops], tops)
    passed_over = [name for name in folders if _matches(os.path.basename(name), patterns)]
    nested_scenes = _nested_scenes(folder, passed_over, descriptions)
    for name in folders:
        if name in nested_scenes:
            notes.leave_out("scene", folder.path(name), "lie within another scene")
        else:
            notes.unused("folder", [os.path.basename(name)], patterns, example=name)

    for name in files:
        unpacked = _ARCHIVE_ENDING.sub("", name)
        if unpacked == name:
            continue
        is_harmless = folder.kind(unpacked) == "folder" or _matches(os.path.basename(unpacked), patterns)
        notes.unused("archive", [os.path.basename(name)], ["*"] if is_harmless else [], example=name)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _nested_scenes(folder: ListedFolder, subfolders: Iterable[str], descriptions: Sequence[str]) -> set[str]:
    """Return those subfolders of scenes that have a description of their own, named as that of the outer scene."""
    description_in = dict(os.path.split(name) for name in descriptions)
    candidates = [name for name in subfolders if os.path.dirname(name) in description_in]
    paths = [folder.path(f"{name}/{description_in[os.path.dirname(name)]}") for name in candidates]
    # The storage is asked directly, since `folder` would list each subfolder, with perhaps thousands of images.
    with ThreadPoolExecutor(THREADS, "pairdata") as pool:
        return {name for name, kind in zip(candidates, pool.map(kind_of, paths), strict=True) if kind}
