"""Finding the images in a folder, and reporting the pictures that cannot be read."""

import os

from ..storage.folder import Folder
from ..storage.names import Names as Names
from .decoding import IMAGE_ENDINGS, NEWER_ENDINGS, OTHER_ENDINGS, UNREAD_ENDINGS, has_decoder


def image_files(folder: Folder, recursive: bool = False) -> list[str]:
    """Return the usual kinds of image. Pictures of other kinds are noted as left out."""
    found = folder.files("", IMAGE_ENDINGS + OTHER_ENDINGS + UNREAD_ENDINGS, recursive)
    usual = tuple(ending for ending in IMAGE_ENDINGS if ending not in NEWER_ENDINGS)
    names = [name for name in found if name.lower().endswith(usual)]
    if len(names) == len(found):
        return names
    stems = set(map(_stem, names))  # A camera's raw file or HEIC beside its JPEG is no loss.
    newer = tuple(filter(has_decoder, NEWER_ENDINGS))
    names += [name for name in found if name.lower().endswith(newer) and _stem(name) not in stems]
    stems = set(map(_stem, names))
    others = [name for name in found if _stem(name) not in stems]
    reason = _reason(sorted({os.path.splitext(name)[1].lower() for name in others}))
    for name in others:
        folder.notes.leave_out("picture", name, reason)
    return sorted(names)


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _reason(endings: list[str]) -> str:
    readable = [ending for ending in endings if ending in OTHER_ENDINGS]
    if set(endings) & set(NEWER_ENDINGS):
        remedy = "HEIC needs pairdata's 'heif' extra, `pip install pillow-heif`, and AVIF needs Pillow 11.3"
    elif readable:
        remedy = f"ImgFolder reads {' '.join(readable)} if `exts` names it"
    else:
        remedy = "convert them"
    return f"are {' '.join(endings)} files ({remedy})"
