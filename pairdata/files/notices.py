"""Warnings about files, each given once however many workers and epochs come upon the file."""

import warnings
import zlib

from ..recovery import Notices

FILE_NOTICES = Notices(warnings.warn)


def warn_once(message: str) -> None:
    FILE_NOTICES.record(zlib.crc32(message.encode(errors="replace")), message)
