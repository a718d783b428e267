"""A check, on the real crop, of a user's promise that a step moves no pixel. The check objects only with proof."""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Array

_RUN = 16  # This many pixels of one row are compared before whole images are compared.


def check_still(name: str, before: Array, after: Array) -> None:
    """Refuse `after` if it has another size than `before`, or is `before` exactly mirrored, rotated or shifted.

    Both images are (H, W, 3) uint8.
    """
    if after.shape != before.shape:
        change = f"changed the shape {before.shape} to {after.shape}"
    elif _has_moved(before, after):
        change = "mirrored, turned or shifted the image"
    else:
        return
    raise TypeError(
        f"{name} must move no pixel, but {change}, which would corrupt the labels. Use a geometric transform such "
        "as RandomFlip(), or a function that reports its matrix with update_img_and_labels."
    )


def orientations(image: Array) -> Iterator[Array]:
    """Yield the image itself, and then each mirror image and rotation of it that has the same shape."""
    bases = [image]
    if image.shape[0] == image.shape[1]:
        bases.append(image.swapaxes(0, 1))
    for base in bases:
        yield from (base, base[::-1], base[:, ::-1], base[::-1, ::-1])


def _has_moved(before: Array, after: Array) -> bool:
    """Return whether a move explains `after` exactly, and no change of colours explains it."""
    candidates = _moves(before, after)
    return any(np.array_equal(moved, new) and not _is_recoloured(old, new) for moved, old, new in candidates)


def _moves(before: Array, after: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Yield a candidate for each move that explains a short run of pixels in the middle of `after`.

    A candidate is the moved image, `before` and `after`, all cut to the region where they overlap.
    """
    height, width = before.shape[:2]
    y = height // 2
    x = max(0, (width - _RUN) // 2)
    run = after[y, x : x + _RUN].tobytes()
    if run == before[y, x : x + _RUN].tobytes():
        return
    for moved in orientations(before):
        if run == moved[y, x : x + _RUN].tobytes():
            yield moved, before, after
    found = before.tobytes().find(run)
    if found >= 0:
        found_y, found_x = divmod(found // 3, width)
        dy, dx = y - found_y, x - found_x
        source = np.s_[max(-dy, 0) : height - max(dy, 0), max(-dx, 0) : width - max(dx, 0)]
        target = np.s_[max(dy, 0) : height - max(-dy, 0), max(dx, 0) : width - max(-dx, 0)]
        yield before[source], before[target], after[target]


def _is_recoloured(before: Array, after: Array) -> bool:
    """Return whether a table of colours also explains most of the change.

    For example, the negative of a ramp is also its mirror image.
    """
    table = np.zeros((256, 3), np.uint8)
    channel = np.arange(3)
    table[before, channel] = after
    is_explained = table[before, channel] == after
    return bool(is_explained.mean() > 0.75)
