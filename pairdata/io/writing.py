"""Writing a file so that no reader, and no crash, ever sees half of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..errors import MissingError, StrPath


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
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
