"""MVSNet's text files: a view's camera, and the list of each view's partners."""

import re

import numpy as np

from ...extend import DataError, read_lines

Lines = list[tuple[int, list[str]]]


def read_camera(path: str) -> tuple[np.ndarray, np.ndarray]:
    """Return K and the world-to-camera pose. The depth range that follows them is unreliable, and is ignored."""
    words = [(number, word) for number, row in _rows(path) for word in row]
    titles = [word.lower().rstrip(":") for _, word in words]
    if titles[:1] != ["extrinsic"] or titles[17:18] != ["intrinsic"] or not 27 <= len(words) <= 31:
        raise DataError(
            f"{path}: expected 'extrinsic' and 16 numbers, then 'intrinsic' and 9 numbers, and at most 4 more numbers."
        )
    values = np.array([_number(path, number, word) for number, word in words[1:17] + words[18:27]])
    if values[22:].tolist() != [0, 0, 1]:  # If a number is missing, the minimum depth is read as K's last entry.
        raise DataError(f"{path}, line {words[26][0]}: the intrinsics must end in 0 0 1, got {values[22:].tolist()}")
    return values[16:].reshape(3, 3), values[:16].reshape(4, 4)


def read_partners(path: str) -> dict[int, list[int]]:
    """Read pair.txt. Return each view's partners that have a positive score, best first."""
    rows = _rows(path)
    first_line, header = rows[0] if rows else (0, [])
    if len(header) != 1 or len(rows) != 1 + 2 * _whole(path, first_line, header[0]):
        raise DataError(
            f"{path}: expected the number of views, and then two lines for each view, but it has {len(rows)} lines."
        )
    partners = {}
    for (view_line, view_words), (number, words) in zip(rows[1::2], rows[2::2], strict=True):
        view = _whole(path, view_line, " ".join(view_words))
        count, *cells = words
        if len(cells) != 2 * _whole(path, number, count):
            raise DataError(
                f"{path}, line {number}: expected {count} views with a score each, got {len(cells)} numbers"
            )
        scored = zip(cells[::2], cells[1::2], strict=True)
        others = [_whole(path, number, other) for other, score in scored if _number(path, number, score) > 0]
        partners[view] = [other for other in dict.fromkeys(others) if other != view]
    return partners


def _rows(path: str) -> Lines:
    return [(number, line.partition("#")[0].split()) for number, line in read_lines(path)]


def _number(path: str, line: int, word: str) -> float:
    try:
        return float(word)
    except ValueError as error:
        raise DataError(f"{path}, line {line}: {word[:40]!r} is not a number with a decimal point") from error


def _whole(path: str, line: int, word: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}(\.0*)?", word):
        raise DataError(f"{path}, line {line}: expected a whole number, got {word[:40]!r}")
    return int(float(word))
