"""The names of images and scenes as a pack holds them. They must not tell where the original was."""

import hashlib
import os
from collections.abc import Iterable

from ..datasets.packed.index import Record
from ..io.storage.paths import is_url, without_credentials


def identity_record(source: str, names: Iterable[str], scene: str, labelled_by: str) -> Record:
    record = {"names": list(map(portable_file, names)), "scene": portable_folder(scene), "source": source}
    return record | {"labelled_by": labelled_by} if labelled_by else record


def portable_folder(name: str) -> str:
    """Return a relative name unchanged. Of a whole path, keep the end, and a hash that tells it from other paths."""
    if not os.path.isabs(name) and not is_url(name):
        return name
    path = without_credentials(name).rstrip("/\\")
    digest = hashlib.sha256(path.encode(errors="surrogatepass")).hexdigest()
    return f"{os.path.basename(path)}-{digest[:8]}"


def portable_file(name: str) -> str:
    if not os.path.isabs(name) and not is_url(name):
        return name
    folder, file = os.path.split(without_credentials(name))
    return f"{portable_folder(folder)}/{file}"
