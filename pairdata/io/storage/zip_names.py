"""The names of a zip file's members, which older programs write in a code page that they do not record."""

import math
import re
import struct
import zipfile
import zlib
from collections.abc import Sequence

import charset_normalizer

from ...errors import warn_once

_UTF8_FLAG = 0x800
_EXTRA_HEADER = struct.Struct("<HH")  # The kind of an extra field, and its length.
_UNICODE_PATH = 0x7075

_WESTERN = "cp437"  # The zip format's default.
_DOUBLE_BYTE = ["cp932", "gbk", "cp949", "cp950"]  # Japanese, simplified Chinese, Korean and traditional Chinese.
_CYRILLIC = "cp866"

_SIGN = rb"[\x9b-\x9f\xa6-\xaf\xe0\xe2-\xff]"  # What is no Latin letter in cp437, such as ° and µ.
_NOT_WESTERN = re.compile(
    b"|".join(
        [
            rb"[\xb0-\xdf]",  # A character for drawing boxes.
            _SIGN + rb"[\x80-\xff]",
            rb"[\x80-\xff]" + _SIGN,
            rb"\x83.\x83",  # Two katakana, which cp437 shows as 'â.â.'.
            rb"(?<![a-zA-Z\x80-\xff])[\x80-\xff]+\\",  # A 0x5C after high bytes that end no word such as 'café'.
        ]
    )
)
_DOUBTFUL_BACKSLASH = re.compile(rb"[\x80-\xff]\\")


def member_names(infos: Sequence[zipfile.ZipInfo], zip_path: str) -> list[str]:
    """Return each member's name as text, in which every backslash is a separator. Warn if that takes a guess."""
    stated = [_stated_name(info) for info in infos]
    # Many programs write UTF-8 without saying so. Only the other names need a code page.
    legacy = [name for name in stated if isinstance(name, bytes) and not _can_decode(name, "utf-8")]
    code_page = _WESTERN
    if legacy:
        has_slashes = any("/" in info.orig_filename for info in infos)
        code_page = _guess_code_page(legacy, has_slashes)
        warn_once(
            f"{zip_path}: it does not say which encoding its members' names are in, so the code page {code_page} "
            f"was guessed, as in {legacy[0].decode(code_page)!r}. If that is wrong, pack it again with UTF-8 names."
        )

    # A short double-byte name can be valid UTF-8 by chance, which must not split a folder in two.
    legacy_folders = set()
    if code_page in _DOUBLE_BYTE:
        legacy_folders = {_first_non_ascii_part(name) for name in legacy}

    def decoded(name: str | bytes) -> str:
        if isinstance(name, str):
            return name
        is_in_legacy_folder = _first_non_ascii_part(name) in legacy_folders and _can_decode(name, code_page)
        if is_in_legacy_folder or not _can_decode(name, "utf-8"):
            return name.decode(code_page)
        return name.decode("utf-8")

    return [decoded(name) for name in stated]


def _stated_name(info: zipfile.ZipInfo) -> str | bytes:
    """Return a member's name as text if its encoding is known, and otherwise as bytes."""
    name = info.orig_filename.partition("\0")[0]  # On Windows, `filename` has lost every byte 0x5C.
    if info.flag_bits & _UTF8_FLAG:
        return name
    unicode_path = _unicode_path(info)
    if unicode_path:
        return unicode_path
    if name.isascii():
        return name
    return name.encode(_WESTERN)  # This undoes zipfile's decoding.


def _unicode_path(info: zipfile.ZipInfo) -> str:
    """Return the name in the extra field 0x7075, or '' if there is none that fits.

    The field holds a version, the checksum of the plain name, and the name in UTF-8. The checksum does not fit if a
    program has renamed the member without knowing of the field.
    """
    position = 0
    while position + _EXTRA_HEADER.size <= len(info.extra):
        kind, length = _EXTRA_HEADER.unpack_from(info.extra, position)
        start = position + _EXTRA_HEADER.size
        position = start + length
        if kind != _UNICODE_PATH:
            continue
        field = info.extra[start:position]
        expected_start = struct.pack("<BI", 1, zlib.crc32(info.orig_filename.encode(_WESTERN)))
        name = field[len(expected_start) :]
        if field.startswith(expected_start) and _can_decode(name, "utf-8"):
            return name.decode("utf-8").partition("\0")[0]
    return ""


def _guess_code_page(names: list[bytes], has_slashes: bool) -> str:
    """Return one code page that decodes all the names. `has_slashes` says whether any member's name has a slash."""
    # The names of folders are counted once, however many files they hold.
    parts = sorted({part for name in names for part in name.split(b"/") if not part.isascii()})
    text = b"\n".join(parts)
    # After a byte that is not ASCII, a 0x5C is either a separator or the second half of a double-byte character.
    if has_slashes and _DOUBTFUL_BACKSLASH.search(text):
        candidates = _DOUBLE_BYTE  # The separators are slashes, so it is no separator.
    elif _NOT_WESTERN.search(text):
        candidates = [*_DOUBLE_BYTE, _CYRILLIC, _WESTERN]
    else:
        return _WESTERN  # The library is not asked, since it takes short names such as 'über' for Korean.
    # File names look unlike prose in any encoding, so no candidate is rejected for that.
    best = charset_normalizer.from_bytes(text, cp_isolation=candidates, threshold=math.inf).best()
    if best is None or not _can_decode(text, best.encoding):
        return _WESTERN
    return best.encoding


def _first_non_ascii_part(name: bytes) -> bytes:
    return next(part for part in re.split(rb"[/\\]", name) if not part.isascii())


def _can_decode(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True
