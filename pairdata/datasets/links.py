"""Pairs as indices into a table of frames: there can be millions of pairs among far fewer frames."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..errors import DataError
from ..io.storage.paths import without_credentials
from ..transforms.core.arrays import Array
from .listed.rows import Row, Rows
from .posed.frame import PosedFrame, frame_row
from .splitting import Ties

Scene = tuple[Sequence[PosedFrame], Any]  # Its frames, and (M, 2) indices into them or None.


def _checked_links(indices: Any, count: int) -> Array:
    pairs = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
    is_whole = pairs.dtype.kind in "iu" or (pairs.dtype.kind == "f" and not (pairs % 1).any())
    if pairs.size and (not is_whole or pairs.shape[-1] != 2):
        raise TypeError(f"a scene's pairs must be (M, 2) whole numbers, got {pairs.dtype} {pairs.shape}")
    if pairs.size and not 0 <= pairs.min() <= pairs.max() < count:
        raise IndexError(f"a scene of {count} frames has pairs with indices {pairs.min()} to {pairs.max()}")
    return pairs.astype(np.int32).reshape(-1, 2)


class Links:
    """Gives a row for each pair, made on demand."""

    def __init__(
        self, scenes: Iterable[Scene], missing_file: Callable[[Row], str | None], pair_up: Callable[[list[Row]], Array]
    ) -> None:
        """`missing_file` names what a frame lacks, and `pair_up` finds the pairs of a scene that lists none."""
        links, lost, absent = bytearray(), list[str](), list[str]()  # A bytearray grows without a second copy.

        def is_usable(row: Row) -> bool:
            if "pose" not in row:
                lost.append(row["image"])
            elif (name := missing_file(row)) is not None:
                absent.append(name)
            else:
                return True
            return False

        def rows() -> Iterable[Row]:
            count = 0
            for frames, indices in scenes:
                own = list(map(frame_row, frames))
                kept = np.array(list(map(is_usable, own)), bool)
                if indices is None:
                    numbers = np.flatnonzero(kept)
                    indices = numbers[pair_up([own[k] for k in numbers])] if len(numbers) > 1 else []
                pairs = _checked_links(indices, len(own))
                pairs = pairs if kept.all() else pairs[kept[pairs].all(axis=1)]
                pairs += count
                links.extend(np.ascontiguousarray(pairs).ravel().view(np.uint8).data)
                count += len(own)
                yield from own

        self._frames = Rows(rows())
        self._pairs = np.frombuffer(links, np.int32).reshape(-1, 2)
        if (lost or absent) and len(lost) + len(absent) == len(self._frames):
            lack = f"all its files, such as {absent[0]}" if absent else f"a pose, such as {lost[0]}"
            raise DataError(f"none of the {len(self._frames)} frames has {lack}")
        for names, cause in ((lost, "have no pose"), (absent, "are listed, but lack a file,")):
            if names:
                shown = without_credentials(names[0])
                warnings.warn(f"{len(names)} frames {cause} and are left out, such as {shown}", stacklevel=2)

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, i: int) -> Row:
        numbers = self._pairs[i].tolist()
        first, second = frames = [self._frames[number] for number in numbers]
        row = {"img1": first["image"], "img2": second["image"], "scene": first["scene"]}
        return row | {"frames": frames, "numbers": numbers}

    def beside(self, number: int, step: int) -> Row | None:
        """The frame that is `step` further on in the same scene, if there is one and it has a pose."""
        if not 0 <= number + step < len(self._frames):
            return None
        row = self._frames[number + step]
        return row if "pose" in row and row["scene"] == self._frames[number]["scene"] else None

    def ties(self, indices: Array, identify: Callable[[str], str]) -> Ties:
        """For `split`, with work for each frame and not for each pair. A pair belongs to its first frame's scene."""
        first, second = (self._pairs[:, side][indices] for side in (0, 1))
        is_used = np.zeros(len(self._frames), bool)
        is_used[first] = is_used[second] = True
        names = {k: self._frames.texts(k, "scene", "image") for k in np.flatnonzero(is_used).tolist()}
        scenes, scene_of = dict[str, int](), np.zeros(len(is_used), np.int32)
        scene_of[list(names)] = [scenes.setdefault(scene or image, len(scenes)) for scene, image in names.values()]

        own, is_used[:] = scene_of[first], False
        crosses = own != scene_of[second]
        is_used[first] = is_used[second[~crosses]] = True
        images: list[list[str]] = [[] for _ in scenes]
        within = np.flatnonzero(is_used)
        crossing = np.divmod(np.unique(own[crosses].astype(np.int64) * len(is_used) + second[crosses]), len(is_used))
        for numbers, frames in ((scene_of[within], within), crossing):
            for scene, frame in zip(numbers.tolist(), frames.tolist(), strict=True):
                images[scene].append(identify(names[frame][1]))
        return Ties(own, list(zip(scenes, images, strict=True)))
