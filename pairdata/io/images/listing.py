"""Finding the images in a folder, and reporting the pictures that cannot be read."""

import os

from ...errors import warn
from ..storage.folder import Folder
from ..storage.names import Names as Names
from .decoding import IMAGE_ENDINGS, NEWER_ENDINGS, OTHER_ENDINGS, UNREAD_ENDINGS, has_decoder


def image_files(folder: Folder, recursive: bool = False) -> list[str]:
    """The usual kinds of image, with a warning if pictures of other kinds are left out."""
    found = folder.files("", IMAGE_ENDINGS + OTHER_ENDINGS + UNREAD_ENDINGS, recursive)
    usual = tuple(ending for ending in IMAGE_ENDINGS if ending not in NEWER_ENDINGS)
    names = [name for name in found if name.lower().endswith(usual)]
    if len(names) < len(found):
        stems = {os.path.splitext(name)[0] for name in names}  # A camera's raw file or HEIC beside its JPEG is no loss.
        newer = tuple(filter(has_decoder, NEWER_ENDINGS))
        names += [name for name in found if name.lower().endswith(newer) and os.path.splitext(name)[0] not in stems]
        names, stems = sorted(names), {os.path.splitext(name)[0] for name in names}
        if others := [name for name in found if os.path.splitext(name)[0] not in stems]:
            endings = sorted({os.path.splitext(name)[1].lower() for name in others})
            readable = [ending for ending in endings if ending in OTHER_ENDINGS]
            remedy = f"ImgFolder reads {' '.join(readable)} if `exts` names it." if readable else "Convert them."
            if set(endings) & set(NEWER_ENDINGS):
                remedy = "HEIC needs pairdata's 'heif' extra (`pip install pillow-heif`), and AVIF needs Pillow 11.3."
            warn(
                f"{folder.root}: {len(others)} pictures ({' '.join(endings)}) are left out, "
                f"such as {others[0]}. {remedy}",
                stacklevel=3,
            )
    return names
