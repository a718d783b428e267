"""What to tell a user about archives that pairdata does not read, and how such archives are named."""

import re

from ...transforms.core.messages import QUERY

# Joining the parts with `zip -s 0` is not advised: Info-ZIP 3.0 can lose data in doing so.
_UNPACK_PARTS = "Unpack it with 7-Zip (`7z x NAME.zip`), and use the folder or pack it again with `zip -r -0`."

SPLIT_ZIP = f"the last part of a split zip file, which is not read. {_UNPACK_PARTS}"
WRAPPED_ZIP = (
    "a zip file of over 4 GB without zip64, as the macOS Finder writes them, so its offsets wrap around. "
    "Unpack it with the Finder or `ditto -x -k`, and use the folder or pack it again with `zip -r -0`."
)

_TAR = "a tar file, which is not read. Unpack it with `tar -xf`, and use the folder or pack it with `zip -r -0`."
_ZIP_PART = f"a part of a split zip file, which is not read. {_UNPACK_PARTS}"
_ZIP_PIECE = "a part of a split zip file, which is not read. Join the parts with `cat NAME.zip.0* > NAME.zip`."
_ENDINGS = (
    (re.compile(r"\.(tar|tar\.(gz|bz2|xz|zst)|tgz|tbz2|txz)$", re.IGNORECASE), _TAR),
    (re.compile(r"\.z\d{2,3}$", re.IGNORECASE), _ZIP_PART),
    (re.compile(r"\.zip\.\d{3}$", re.IGNORECASE), _ZIP_PIECE),
)

TAR_URL_ADVICE = f"A tar:// URL leads into {_TAR}"


def is_tar_url(path: str) -> bool:
    return path.lower().startswith("tar://")


def file_name(path: str) -> str:
    """Return the last part of a path or URL, without a query."""
    return re.split(r"[/\\]", re.sub(QUERY, "", path))[-1]


def advice_by_name(path: str) -> str:
    """Return the cause and the remedy if a file is named like a tar file or a part of a split zip file, or else ''."""
    name = file_name(path)
    for ending, description in _ENDINGS:
        if ending.search(name):
            return f"{name!r} is {description}"
    return ""


def prefixes(path: str) -> list[str]:
    """Return the paths on the way to `path`, from the outermost to `path` itself.

    >>> from pairdata.io.storage.advice import prefixes
    >>> prefixes("data/a.tar/b.png")
    ['data', 'data/a.tar', 'data/a.tar/b.png']
    """
    return [path[: part.end()] for part in re.finditer(r"[^/\\]+", path)]
