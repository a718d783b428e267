"""Listing the test sets of benchmarks, which have images and no ground truth."""

import os
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from ...extend import Folder, absolute, one_of
from .names import Split, numbered, parts


def is_test_split(split: Split) -> bool:
    """Check the argument `split`, and return whether it names the test set."""
    return one_of("split", split, get_args(Split)) == "test"


def images_under(folder: Folder, split_folder: str, *patterns: str) -> list[str]:
    """Return the matches of glob patterns within any folder that is called `split_folder`, such as "test".

    The images of a training set have the same names, so only that folder tells the two sets apart. All patterns must
    have the same number of parts.
    """
    depth = patterns[0].count("/") + 1

    def is_in_split(name: str) -> bool:
        top = parts(name, depth)[0]
        return os.path.basename(absolute(folder.path(top))) == split_folder

    return folder.find_all(*patterns, accept=is_in_split)


def unlabelled_row(img1: str, img2: str, scene: str) -> dict[str, Any]:
    """Return the row of a pair whose ground truth is unknown."""
    return {"img1": img1, "img2": img2, "truth": "unknown", "scene": scene}


def successive_frames(folder: Folder, frames: Sequence[str], step: int) -> Iterator[tuple[str, str]]:
    """Yield each of the sorted frames with the frame `step` later. Note the pairs that lack their second frame."""
    existing = set(frames)
    in_direction = frames if step > 0 else frames[::-1]
    last_of_sequence = {os.path.dirname(frame): frame for frame in in_direction}
    for frame in frames:
        partner = numbered(frame, step)
        if partner in existing:
            yield frame, partner
        elif frame != last_of_sequence[os.path.dirname(frame)]:
            folder.notes.leave_out("pair", folder.path(partner), "lack an image")
