"""A check, on the real crop, of a user's promise that a step moves no pixel. It objects only when it has proof."""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Array

_RUN = 16  # Pixels of one row that are compared before whole images are.


def check_still(name: str, before: Array, after: Array) -> None:
    """Refuse (H, W, 3) uint8 `after` if it is `before` at another size, or exactly mirrored, turned or shifted."""
    if after.shape != before.shape:
        change = f"changed the shape {before.shape} to {after.shape}"
    elif any(np.array_equal(moved, new) and not _is_recoloured(old, new) for moved, old, new in _moves(before, after)):
        change = "mirrored, turned or shifted the image"
    else:
        return
    raise TypeError(
        f"{name} must move no pixel, but {change}, which would corrupt the labels. Use a geometric transform such "
        "as RandomFlip(), or a function that reports its matrix with update_img_and_labels."
    )


def orientations(image: Array) -> Iterator[Array]:
    """The image itself, and then each mirror image and turn of it that has the same shape."""
    for turned in (image, image.swapaxes(0, 1)) if image.shape[0] == image.shape[1] else (image,):
        yield from (turned, turned[::-1], turned[:, ::-1], turned[::-1, ::-1])


def _moves(before: Array, after: Array) -> Iterator[tuple[Array, Array, Array]]:
    """For each move that explains the middle of `after`: the moved image, `before` and `after`, where they overlap."""
    height, width = before.shape[:2]
    y, x = height // 2, max(0, (width - _RUN) // 2)
    run = after[y, x : x + _RUN].tobytes()
    if run == before[y, x : x + _RUN].tobytes():
        return
    for moved in orientations(before):
        if run == moved[y, x : x + _RUN].tobytes():
            yield moved, before, after
    if (found := before.tobytes().find(run)) >= 0:
        dy, dx = np.subtract((y, x), divmod(found // 3, width))
        source = np.s_[max(-dy, 0) : height - max(dy, 0), max(-dx, 0) : width - max(dx, 0)]
        target = np.s_[max(dy, 0) : height - max(-dy, 0), max(dx, 0) : width - max(-dx, 0)]
        yield before[source], before[target], after[target]


def _is_recoloured(before: Array, after: Array) -> bool:
    """Whether a table of colours explains most of the change too. The negative of a ramp is also its mirror image."""
    table, channel = np.zeros((256, 3), np.uint8), np.arange(3)
    table[before, channel] = after
    return bool((table[before, channel] == after).mean() > 0.75)
