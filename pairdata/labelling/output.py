"""The folder that labelling writes.

The state in `label.json` is saved after a pair's files, and the table `pairs.csv` is derived from that state alone.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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

VERSION = 1  # Raise the version also when the labels would change, so that no folder holds two kinds of label.

_STATE_FILE = "label.json"
_LOCK_FILE = ".label.lock"
_PARTIAL_FILES = ".*." + "[0-9a-f]" * 12 + ".partial"  # This pattern matches the temporary files of `replacing`.
_HEADER = "img1", "img2", "flow", "scene", "shot_id", "model_labelled_by"
_FLOW_STEPS_PER_PIXEL = 64

# The state is written whole, so a long run writes it ever more rarely: on average, up to this many bytes per frame.
_STATE_BYTES_PER_FRAME = 1000


class Settings(NamedTuple):
    """What must stay the same for a run to be continued: the model's name, the gap, and the input's fingerprint."""

    model: str
    gap: int
    input: str


def frame_bytes(frame: Array) -> bytes:
    """Encode an RGB frame as a PNG. It is lossless, so the file holds the very pixels that the model saw."""
    _, encoded = cv2.imencode(".png", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    return encoded.tobytes()


def flow_bytes(flow: Array) -> bytes:
    """Encode a flow as an .npz file. It is rounded to 1/64 px, which compresses well."""
    rounded = np.rint(flow * _FLOW_STEPS_PER_PIXEL) / _FLOW_STEPS_PER_PIXEL
    buffer = io.BytesIO()
    np.savez_compressed(buffer, flow=rounded)
    return buffer.getvalue()


class LabelFolder:
    """The output folder, and the state of the run that fills it.

    Args:
        folder: The output folder, which may hold the state of an earlier run.
        settings: The settings, which must equal those of any earlier run.
        names: The name of each clip of the input.

    Attributes:
        clips: A dict for each clip that was begun. Its 'outcomes' have a letter for each frame but the first. 'is_done'
            says whether the clip was read to its end, and 'problem' says why it could not be.
        kept: The number of pairs that were kept.
        table: The path of the table of pairs.
    """

    def __init__(self, folder: Path, settings: Settings, names: Sequence[str]) -> None:
        self._folder = folder
        self._settings = settings
        self._names = names
        self.table = folder / "pairs.csv"
        self.clips: list[dict[str, Any]] = self._stored_clips() if (folder / _STATE_FILE).exists() else []
        self.kept = self.counts()[Outcome.KEPT]
        self._has_outcomes = any(clip["outcomes"] for clip in self.clips)
        self._unsaved_changes = 0
        self._state_bytes = 0  # This is the size of the state when it was last written.

    def _stored_clips(self) -> list[dict[str, Any]]:
        """Read the clips' progress. Refuse a state that has another version, or was made with other settings."""
        path = self._folder / _STATE_FILE
        with reading(path, also=(AttributeError, KeyError, TypeError)):
            state = json.loads(path.read_bytes())
            if state.get("labels") != "model-labelled" or state.get("version") != VERSION:
                raise DataError(f"{path}: not version {VERSION} of what `pairdata label` writes. Name a new folder.")
            for key, value in self._settings._asdict().items():
                if state[key] != value:
                    other = "other input, or its files have changed" if key == "input" else f"--{key} {state[key]}"
                    raise DataError(f"{self._folder}: holds a run with {other}. Name a new folder.")
            return list(state["clips"])

    def check_table(self) -> None:
        """Raise an error if the table was edited. An unedited table may lag behind the state, but cannot differ."""
        if not self.table.exists():
            return
        expected_lines = self._table_lines()
        with open(self.table, "rb") as file:
            for line in file:
                if line != next(expected_lines, None):
                    raise DataError(f"{self.table}: it was edited, and would be overwritten. Rename it to resume.")

    def check_files(self) -> None:
        """Raise an error if any file of a kept pair is missing."""
        for clip, progress in enumerate(self.clips):
            for last_frame, outcome in enumerate(progress["outcomes"], 1):
                if outcome != Outcome.KEPT:
                    continue
                for name in self._pair_files(clip, last_frame):
                    if not (self._folder / name).exists():
                        raise DataError(f"{self._folder / name}: is missing. Put it back, or name a new folder.")

    def counts(self) -> Counter[str]:
        """Count the outcomes of all pairs. No pair ends at a clip's first frames, so a cut there is not counted."""
        counts: Counter[str] = Counter()
        for clip in self.clips:
            counts.update(clip["outcomes"][self._settings.gap - 1 :])
        return counts

    def problems(self) -> list[str]:
        """Return a message for each clip that could not be read to its end."""
        return [clip["problem"] for clip in self.clips if clip["problem"]]

    def progress(self, clip: int) -> dict[str, Any]:
        """Return a clip's entry in `clips`. If the clip is the next to begin, add its entry first."""
        if clip == len(self.clips):
            self.clips.append({"outcomes": "", "is_done": False, "problem": None})
        return self.clips[clip]

    def record(self, clip: int, outcome: Outcome, contents: Sequence[bytes]) -> None:
        """Record the outcome of the clip's next frame. For a kept pair, write the `contents` of its three files."""
        is_kept = outcome is Outcome.KEPT
        if is_kept:
            self._write_pair(clip, contents)
        self.clips[clip]["outcomes"] += outcome
        if is_kept:
            self.kept += 1
        self._has_outcomes = True
        self._note_change()
        # The table is written whole, so it is written only when the number of pairs reaches a power of two.
        if is_kept and self.kept.bit_count() == 1:
            self.flush()  # The table must never be ahead of the state.
            self.write_table()

    def _write_pair(self, clip: int, contents: Sequence[bytes]) -> None:
        """Write both frames and the flow of the pair that ends at the clip's next frame."""
        if not self.kept:  # The state marks the folder as a run's own, so it must be the first file there.
            self._save()
        last_frame = len(self.clips[clip]["outcomes"]) + 1
        paths = [self._folder / name for name in self._pair_files(clip, last_frame)]
        # A killed run may have left this flow, and a model on a GPU need not give exactly the same flow again.
        flow_path = paths[-1]
        flow_path.unlink(missing_ok=True)
        for path, content in zip(paths, contents, strict=True):
            _write_once(path, content)

    def end(self, clip: int, problem: str | None) -> None:
        """Record that a clip has ended. If it ended with a problem, the next run tries it again."""
        self.clips[clip].update(is_done=problem is None, problem=problem)
        if self._has_outcomes:  # Otherwise nothing is saved, so that the folder stays free for another try.
            self._note_change()

    def flush(self) -> None:
        """Save the state if it has changed."""
        if self._unsaved_changes:
            self._save()

    def write_table(self) -> None:
        """Write the table if any pair was kept. Refuse to overwrite a table that was edited."""
        if self.kept:
            self.check_table()
            with replacing(self.table) as file:
                file.writelines(self._table_lines())

    def _note_change(self) -> None:
        self._unsaved_changes += 1
        if self._unsaved_changes * _STATE_BYTES_PER_FRAME >= self._state_bytes:
            self._save()

    def _save(self) -> None:
        state = {"version": VERSION, "labels": "model-labelled", **self._settings._asdict(), "clips": self.clips}
        content = json.dumps(state, indent=1).encode()
        self._unsaved_changes = 0
        self._state_bytes = len(content)
        with replacing(self._folder / _STATE_FILE) as file:
            file.write(content)

    def _subfolder(self, clip: int) -> str:
        """Return the name of a clip's folders: its number, and the end of its name in safe characters."""
        safe_name = re.sub("[^A-Za-z0-9]+", "_", self._names[clip])
        return f"{clip:04}-{safe_name[-60:]}"

    def _pair_files(self, clip: int, last_frame: int) -> list[str]:
        """Return the relative paths of both frames and the flow, for the pair that ends at `last_frame`."""
        subfolder = self._subfolder(clip)
        first_frame = last_frame - self._settings.gap
        return [
            f"frames/{subfolder}/{first_frame:06}.png",
            f"frames/{subfolder}/{last_frame:06}.png",
            f"flow/{subfolder}/{first_frame:06}.npz",
        ]

    def _table_lines(self) -> Iterator[bytes]:
        """Yield the table's header, and a line for each kept pair."""
        yield _csv_line(_HEADER)
        model = _as_text(self._settings.model)
        for clip, progress in enumerate(self.clips):
            # The scene is the whole clip and not one shot, because a flash or a jolt passes for a cut, and a film
            # returns to earlier shots.
            scene = _as_text(self._names[clip])
            shot = 0
            for last_frame, outcome in enumerate(progress["outcomes"], 1):
                if outcome == Outcome.CUT:
                    shot += 1
                elif outcome == Outcome.KEPT:
                    shot_id = f"{self._subfolder(clip)}-{shot}"
                    yield _csv_line([*self._pair_files(clip, last_frame), scene, shot_id, model])


@contextmanager
def claimed(folder: Path, settings: Settings, names: Sequence[str]) -> Iterator[LabelFolder]:
    """Lock the output folder for this run. On leaving, save the state and write the table.

    The folder must be empty or hold a run with the same settings, and no other process may be writing to it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _STATE_FILE).exists():
        _check_empty(folder)
    try:
        lock = FileLock(folder / _LOCK_FILE).acquire(blocking=False)
    except Timeout as error:
        raise DataError(
            f"{folder}: another `pairdata label` is writing to it. Wait, or name another folder."
        ) from error
    with lock:
        output = LabelFolder(folder, settings, names)
        output.check_table()
        output.check_files()
        for path in folder.rglob(_PARTIAL_FILES):  # A killed run was writing these files.
            path.unlink()
        try:
            yield output
        finally:
            output.flush()
            # The table is made from the saved state. If an interruption came while the state was being written,
            # `output` is ahead of that state.
            LabelFolder(folder, settings, names).write_table()


def _check_empty(folder: Path) -> None:
    """Raise an error if the folder holds anything but the lock and a partly written state."""
    for path in folder.iterdir():
        if path.name != _LOCK_FILE and not path.match(f".{_STATE_FILE}.*.partial"):
            raise DataError(f"{folder}: holds other files, such as {path.name}. Name a new or empty folder.")


def _write_once(path: Path, content: bytes) -> None:
    """Write a file, or check that the existing file has the same content.

    The file may exist because pairs share frames, or because a run was killed before it recorded the pair.
    """
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            file.write(content)
    elif path.read_bytes() != content:
        raise DataError(f"{path}: already exists, with other content. Remove it to resume.")


def _as_text(name: str) -> str:
    """Return a name on one line, with a start that no spreadsheet would take for a formula or a number."""
    name = printable(name)
    return name if name[:1].isalpha() else f"./{name}"


def _csv_line(cells: Sequence[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()
