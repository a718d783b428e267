"""Messages that are each given once, however many workers and epochs come upon them."""

import warnings
import zlib
from collections.abc import Callable

from .transforms.basics.credentials import without_credentials


class Notices:
    """Messages that are each given once, however many workers come upon them."""

    def __init__(self, emit: Callable[[str], None]) -> None:
        self.causes: dict[int, str] = {}
        self.unsent: dict[int, str] | None = None  # In a worker that leaves the telling to its parent.
        self._emit = emit

    def record(self, subject: int, cause: str) -> None:
        if subject in self.causes:
            return
        cause = self.causes[subject] = without_credentials(cause)
        if self.unsent is None:
            self._emit(cause)
        else:
            self.unsent[subject] = cause


FILE_NOTICES = Notices(warnings.warn)


def warn_once(message: str) -> None:
    FILE_NOTICES.record(zlib.crc32(message.encode(errors="replace")), message)
