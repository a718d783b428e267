"""MVSNet's text files: a view's camera, and the list of each view's partners."""

import re

import numpy as np

from ...extend import DataError, read_lines

Lines = list[tuple[int, list[str]]]


def read_camera(path: str) -> tuple[np.ndarray, np.ndarray]:
    """K, and the camera from the world. The range of depths that follows them is not to be trusted."""
    words = [(number, word) for number, row in _rows(path) for word in row]
    titles = [word.lower().rstrip(":") for _, word in words]
    if titles[:1] != ["extrinsic"] or titles[17:18] != ["intrinsic"] or not 27 <= len(words) <= 31:
        raise DataError(f"{path}: expected 'extrinsic' and 16 numbers, 'intrinsic' and 9, and at most 4 more")
    values = np.array([_number(path, number, word) for number, word in words[1:17] + words[18:27]])
    if values[22:].tolist() != [0, 0, 1]:  # With a number missing, the least depth would take the last place.
        raise DataError(f"{path}, line {words[26][0]}: the intrinsics must end in 0 0 1, got {values[22:].tolist()}")
    return values[16:].reshape(3, 3), values[:16].reshape(4, 4)


def read_partners(path: str) -> dict[int, list[int]]:
    """For each view, the others that have a score, best first."""
    rows, partners = _rows(path), dict[int, list[int]]()
    if not rows or len(rows[0][1]) != 1 or len(rows) != 1 + 2 * _whole(path, rows[0][0], rows[0][1][0]):
        raise DataError(f"{path}: expected the number of views, and then two lines for each; it has {len(rows)} lines")
    for (above, own), (number, (count, *cells)) in zip(rows[1::2], rows[2::2], strict=True):
        view = _whole(path, above, " ".join(own))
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
