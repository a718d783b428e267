"""The error for a dataset that has lost all its frames."""

from collections.abc import Mapping

from ...errors import DataError, MissingError
from ...io.notes import Notes, unused_clauses
from ..scenes.frame_table import FrameTable
from .checking import LACK_A_FILE, NO_POSE


def check_some_frame_is_left(frames: FrameTable, notes: Notes, remedies: Mapping[str, str]) -> None:
    """Raise if every frame lacks a pose or a file. `remedies` has advice for a lack of 'pose', 'image' or 'depth'."""
    lost = {note.text: tally for note, tally in notes.of("left out") if note.text in (NO_POSE, LACK_A_FILE)}
    if not lost or sum(tally.times for tally in lost.values()) != len(frames):
        return
    if LACK_A_FILE in lost:
        missing = lost[LACK_A_FILE].example
        remedy = remedies.get(_kind_of_file(missing, frames), "")
        raise MissingError(f"none of the {len(frames)} frames has all its files, such as {missing}. {remedy}".strip())
    sentences = [f"none of the {len(frames)} frames has a pose, such as {lost[NO_POSE].example}."]
    sentences += [f"Note that {clause}." for clause in unused_clauses(notes)]
    if "pose" in remedies:
        sentences.append(remedies["pose"])
    raise DataError(" ".join(sentences))


def _kind_of_file(name: str, frames: FrameTable) -> str:
    if name in frames.images:
        return "image"
    return "depth" if name in frames.depths else "mask"
