"""The files that lie among those of a scene's frames, and that the scene does not use."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from ...extend import IMAGE_ENDINGS, Folder, PosedFrame
from .names import file_of, parts

# Cameras and photo editors put these beside an image. Normal maps are not used as ground truth.
_HARMLESS_FILES = "*.xmp", "*.XMP", "*.aae", "*.AAE", "*.dng", "*.DNG", "*.CR[23]", "*.NEF", "*.ARW", "*normal*"
_BEFORE_A_WORD = re.compile(r"[._-](?=[a-zA-Z])")


def note_other_files(
    folder: Folder,
    top: str,
    frames: Sequence[PosedFrame],
    *,
    needs_camera_files: bool = False,
    stems: Iterable[str] | None = None,
    also_used: Iterable[str] = (),
    also_within: Iterable[str] = (),
    harmless: Iterable[str] = (),
) -> None:
    """Note the unused files in the folders of a scene's images, depth maps and masks.

    A file that is named after a frame, such as <frame>_mask.png, could bear on the frame's labels and gives a warning.
    Any other image is counted as left out, and the remaining files are only in the summary.

    Args:
        folder: The dataset's folder.
        top: The scene's own folder, with a closing slash, or empty.
        frames: The scene's frames.
        needs_camera_files: Whether each image ought to have a camera, so that an image without one gives a warning.
        stems: The frames' names. By default they are those of their images, without the extension.
        also_used: Further files that are read, or that are reported in another way.
        also_within: Further folders to look in, each with a closing slash.
        harmless: Glob patterns for files that are known not to bear on a label, such as '*_masked.jpg'.
    """
    images = {frame.image for frame in frames}
    maps = {file_of(cell) for frame in frames for cell in (frame.depth, frame.mask) if cell is not None}
    used = {*images, *maps, *also_used}
    image_folders = {_folder_of(name) for name in images}
    unused_by_folder = {}
    for place in sorted({*image_folders, *map(_folder_of, maps), *also_within}):
        if folder.kind(place or ".") == "folder":
            unused_by_folder[place] = [file for file in folder.files(place) if place + file not in used]
    if not any(unused_by_folder.values()):
        return

    image_names = {posixpath.basename(name) for name in images}
    map_names = {posixpath.basename(name) for name in maps}
    frame_names = {posixpath.splitext(name)[0] for name in image_names} if stems is None else set(stems)
    patterns = [*harmless, *_HARMLESS_FILES]
    for place, files in unused_by_folder.items():
        shown_place = place.removeprefix(top)
        # The cameras of a rig have a folder each. A file with the name of a used file is another camera's frame.
        used_names = image_names if place in image_folders else map_names
        suffixes = {file: _suffix(file, frame_names) for file in files if file not in used_names}
        # A suffix with a word, such as '_mask.png', shows that a file is a map, even if its frame is unknown.
        all_suffixes = {*suffixes.values(), *(_suffix(name, frame_names) for name in map_names)}
        suffixes_of_maps = tuple(suffix for suffix in all_suffixes if suffix.startswith(("_", "-")))
        for file in files:
            if suffixes.get(file):
                folder.notes.unused("file", [f"{shown_place}<frame>{suffixes[file]}"], patterns, place + file)
            elif place not in image_folders or not _is_image(file, suffixes_of_maps):
                folder.notes.unused("file", [f"{shown_place}*{posixpath.splitext(file)[1]}"], ["*"], place + file)
            elif needs_camera_files:
                folder.notes.leave_out("frame", place + file, "have no camera file")
            else:
                folder.notes.leave_out("image", place + file, "are not listed", is_expected=True)


def _folder_of(name: str) -> str:
    return parts(name, 1)[0]


def _suffix(file: str, frame_names: Collection[str]) -> str:
    """Return what follows a frame's name in a file's name, such as '_mask.png', or '' if it begins with none."""
    for separator in reversed(list(_BEFORE_A_WORD.finditer(file))):
        if file[: separator.start()] in frame_names:
            return file[separator.start() :]
    return ""


def _is_image(file: str, suffixes_of_maps: tuple[str, ...]) -> bool:
    return file.lower().endswith(IMAGE_ENDINGS) and not file.endswith(suffixes_of_maps)
