"""The folder that is written. `label.json` is saved after a pair's files, and the table follows from it alone."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from filelock import FileLock, Timeout

from ..errors import DataError, reading
from ..io.storage.paths import replacing
from ..io.text.lines import printable
from ..transforms.core.arrays import Array
from .pairs import Outcome

VERSION = 1  # Raise it also when the labels would change, so that no folder holds two kinds.

_STATE, _LOCK, _PARTIAL = "label.json", ".label.lock", ".*." + "[0-9a-f]" * 12 + ".partial"
_STATE_BYTES_PER_FRAME = 1000  # The state is written whole, so a long run writes it ever more rarely.
_HEADER = "img1", "img2", "flow", "scene", "shot_id", "model_labelled_by"


class Settings(NamedTuple):
    model: str
    gap: int
    input: str  # Its fingerprint.


def frame_bytes(frame: Array) -> bytes:
    """Without loss, so that these are the pixels that the model saw."""
    return cv2.imencode(".png", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))[1].tobytes()


def flow_bytes(flow: Array) -> bytes:
    """In steps of 1/64 px, which compress well."""
    np.savez_compressed(buffer := io.BytesIO(), flow=np.rint(flow * 64) / 64)
    return buffer.getvalue()


class LabelFolder:
    """For each clip that was begun, `clips` has its `outcomes` (a letter for each frame but the first) and its end."""

    def __init__(self, folder: Path, settings: Settings, names: Sequence[str]) -> None:
        self._folder, self._settings, self._names, self.table = folder, settings, names, folder / "pairs.csv"
        self.clips: list[dict[str, Any]] = self._stored() if (folder / _STATE).exists() else []
        self.kept = self.counts()[Outcome.KEPT]
        self._has_outcomes = any(clip["outcomes"] for clip in self.clips)
        self._unsaved = self._state_bytes = 0  # The changes since the state was last written, and its size then.

    def _stored(self) -> list[dict[str, Any]]:
        with reading(path := self._folder / _STATE, also=(AttributeError, KeyError, TypeError)):
            state = json.loads(path.read_bytes())
            if state.get("labels") != "model-labelled" or state.get("version") != VERSION:
                raise DataError(f"{path}: not version {VERSION} of what `pairdata label` writes. Name a new folder.")
            for key, value in self._settings._asdict().items():
                if state[key] != value:
                    other = "other input, or its files have changed" if key == "input" else f"--{key} {state[key]}"
                    raise DataError(f"{self._folder}: holds a run with {other}. Name a new folder.")
            return list(state["clips"])

    def check_table(self) -> None:
        """A table of ours may lag behind, but differs in no other way."""
        if self.table.exists():
            with open(self.table, "rb") as file:
                own = self._lines()
                if any(line != next(own, None) for line in file):
                    raise DataError(f"{self.table}: it was edited, and would be overwritten. Rename it to go on.")

    def check_files(self) -> None:
        for clip, progress in enumerate(self.clips):
            for last in (k for k, outcome in enumerate(progress["outcomes"], 1) if outcome == Outcome.KEPT):
                if lost := [name for name in self._files(clip, last) if not (self._folder / name).exists()]:
                    raise DataError(f"{self._folder / lost[0]}: is missing. Put it back, or name a new folder.")

    def counts(self) -> Counter[str]:
        """The outcomes of pairs: a cut among a clip's first frames ends none."""
        return Counter(chain.from_iterable(clip["outcomes"][self._settings.gap - 1 :] for clip in self.clips))

    def problems(self) -> list[str]:
        return [clip["problem"] for clip in self.clips if clip["problem"]]

    def progress(self, clip: int) -> dict[str, Any]:
        if clip == len(self.clips):
            self.clips.append({"outcomes": "", "is_done": False, "problem": None})
        return self.clips[clip]

    def record(self, clip: int, outcome: Outcome, contents: Sequence[bytes]) -> None:
        """Take the clip's next frame. A pair that is kept has the `contents` of its three files."""
        if outcome is Outcome.KEPT:
            if not self.kept:  # The folder must be known as ours before it holds anything else.
                self._save()
            names = self._files(clip, len(self.clips[clip]["outcomes"]) + 1)
            # A killed run may have left this flow, and a model on a GPU need not give the very same one again.
            (self._folder / names[-1]).unlink(missing_ok=True)
            for path, content in zip((self._folder / name for name in names), contents, strict=True):
                _add(path, content)
        self.clips[clip]["outcomes"] += outcome
        self.kept += outcome is Outcome.KEPT
        self._has_outcomes = True
        self._note_change()
        if outcome is Outcome.KEPT and self.kept.bit_count() == 1:  # Ever more rarely, since it is written whole.
            self.flush()  # The table must never be ahead of the state.
            self.write_table()

    def end(self, clip: int, problem: str | None) -> None:
        """A clip with a problem is tried again by the next run."""
        self.clips[clip].update(is_done=problem is None, problem=problem)
        if self._has_outcomes:  # Otherwise the folder stays free for another try.
            self._note_change()

    def flush(self) -> None:
        if self._unsaved:
            self._save()

    def write_table(self) -> None:
        if self.kept:
            self.check_table()
            with replacing(self.table) as file:
                file.writelines(self._lines())

    def _note_change(self) -> None:
        self._unsaved += 1
        if self._unsaved * _STATE_BYTES_PER_FRAME >= self._state_bytes:
            self._save()

    def _save(self) -> None:
        state = {"version": VERSION, "labels": "model-labelled", **self._settings._asdict(), "clips": self.clips}
        content = json.dumps(state, indent=1).encode()
        self._unsaved, self._state_bytes = 0, len(content)
        with replacing(self._folder / _STATE) as file:
            file.write(content)

    def _stem(self, clip: int) -> str:
        return f"{clip:04}-{re.sub('[^A-Za-z0-9]+', '_', self._names[clip])[-60:]}"

    def _files(self, clip: int, last: int) -> list[str]:
        stem, first = self._stem(clip), last - self._settings.gap
        return [f"frames/{stem}/{first:06}.png", f"frames/{stem}/{last:06}.png", f"flow/{stem}/{first:06}.npz"]

    def _lines(self) -> Iterator[bytes]:
        yield _line(_HEADER)
        for clip, progress in enumerate(self.clips):
            # The scene is the whole clip: a flash or a jolt passes for a cut, and a film returns to earlier shots.
            scene, model, shot = _as_text(self._names[clip]), _as_text(self._settings.model), 0
            for last, outcome in enumerate(progress["outcomes"], 1):
                shot += outcome == Outcome.CUT
                if outcome == Outcome.KEPT:
                    yield _line([*self._files(clip, last), scene, f"{self._stem(clip)}-{shot}", model])


@contextmanager
def claimed(folder: Path, settings: Settings, names: Sequence[str]) -> Iterator[LabelFolder]:
    """The folder, if it is empty or holds this very run, and no other process writes to it."""
    folder.mkdir(parents=True, exist_ok=True)
    others = (path for path in folder.iterdir() if path.name != _LOCK and not path.match(f".{_STATE}.*.partial"))
    if not (folder / _STATE).exists() and (other := next(others, None)):
        raise DataError(f"{folder}: holds other files, such as {other.name}. Name a new or empty folder.")
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise DataError(f"{folder}: another `pairdata label` is writing to it") from error
    with lock:
        output = LabelFolder(folder, settings, names)
        output.check_table()
        output.check_files()
        for path in folder.rglob(_PARTIAL):  # What a killed run was writing.
            path.unlink()
        try:
            yield output
        finally:
            output.flush()
            # From what was saved: if the interruption came as the state was written, `output` is ahead of it.
            LabelFolder(folder, settings, names).write_table()


def _add(path: Path, content: bytes) -> None:
    """The file may be there: pairs share frames, and a run can be killed before it records a pair."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    elif path.read_bytes() != content:
        raise DataError(f"{path}: is there already, with other content. Remove it to go on.")


def _as_text(name: str) -> str:
    """On one line, and with no start that a spreadsheet would take for a formula or a number."""
    name = printable(name)
    return name if name[:1].isalpha() else f"./{name}"


def _line(cells: Sequence[str]) -> bytes:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerow(cells)
    return text.getvalue().encode()
