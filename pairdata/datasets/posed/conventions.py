"""The conventions by which posed frames are read, as the summary shows them."""

from collections.abc import Collection, Iterable

import numpy as np

from ...io.notes import Note, Notes, Source
from ..scenes.checks import uniform_scale
from ..scenes.frame import PosedFrame

# For each convention, these are the arguments of a dataset that set it.
_ARGUMENTS = {
    "pose direction": {"pose"},
    "camera axes": {"axes"},
    "pixel origin": {"corner_origin"},
    "lens": {"distortion", "lens"},
    "depth unit": {"depth_scale"},
    "depth": {"depth"},
}
_NO_LENS = "none"


def note_conventions(frames: Iterable[PosedFrame], notes: Notes, passed: Collection[str], reads_lenses: bool) -> None:
    """Note how the frames say that they are to be read, where the adapter has not said so itself."""
    conventions: dict[tuple[str, str], None] = {}  # Each name with its value. Unlike a set, a dict keeps the order.
    for frame in frames:
        if frame.pose is None:
            continue
        conventions.update(dict.fromkeys(_conventions_of(frame)))
        if frame.depth is not None and frame.has_pose and uniform_scale(np.asarray(frame.pose, np.float64)) != 1:
            notes.caution("a scale was taken out of the poses, and depth is taken in the world's unit", frame.image)

    stated = {name for name, _ in conventions if notes.has_convention(name)}
    for name, value in conventions:
        if name in stated:
            continue
        source: Source = "assumed"
        if not _ARGUMENTS[name].isdisjoint(passed):
            source = "passed"
        elif name == "lens" and value != _NO_LENS and reads_lenses:
            source = "read from the files"
        notes.convention(name, value, source)


def add_notes_of_scenes(notes: Notes, of_scenes: Notes) -> None:
    """Add the scenes' notes to the dataset's, except for conventions that the adapter has stated for all scenes."""
    stated = {note.subject for note, _ in notes.of("convention")}

    def is_new(note: Note) -> bool:
        return note.section != "convention" or note.subject not in stated

    notes.add_rows([(note, tally) for note, tally in of_scenes.rows() if is_new(note)])


def _conventions_of(frame: PosedFrame) -> list[tuple[str, str]]:
    centre = "(0.5, 0.5)" if frame.corner_origin else "(0, 0)"
    conventions = [
        ("pose direction", "camera to world" if frame.to_world else "world to camera"),
        ("camera axes", str(frame.axes)),
        ("pixel origin", f"the first pixel's centre is at {centre}"),
        ("lens", _lens_name(frame)),
    ]
    if frame.depth is not None:
        conventions.append(("depth unit", f"{frame.depth_scale:.6g} for each unit of the poses"))
        conventions.append(("depth", "distance along the ray" if frame.is_distance else "z"))
    return conventions


def _lens_name(frame: PosedFrame) -> str:
    """Return COLMAP's name for the lens. Adapters pad k1 k2 p1 p2 with zeros, which does not make it the full model."""
    if frame.lens is None:
        return _NO_LENS
    model = str(frame.lens[0])
    if model == "FULL_OPENCV" and len(frame.lens) == 2 and not any(frame.lens[1][4:]):
        return "OPENCV"
    return model
