"""Numbers that name effect classes in a compact batch, from the worker that packs it to the process that finishes it.

Names will not do: a factory, or a notebook cell that is run twice, gives several classes one name.
"""

import os
import secrets
import zlib
from typing import Any, NamedTuple

from torch.utils.data import get_worker_info

_COUNT = 1 << 23  # Codes are 1 to this, so float32 holds them exactly.
_CLASSES: dict[int, Any] = {}


class Code(NamedTuple):
    number: int
    given_by: int  # The id of the process.


def new_code(cls: type) -> Code:
    """A code that no other class has in this process: from the class's name, unless that is taken or is a factory's."""
    name = f"{cls.__module__.replace('__mp_main__', '__main__')}.{cls.__qualname__}"
    number = secrets.randbelow(_COUNT) if "<locals>" in name else zlib.crc32(name.encode()) % _COUNT
    while not claim(code := Code(number + 1, os.getpid()), cls):
        number = secrets.randbelow(_COUNT)
    return code


def claim(code: Code, cls: type) -> bool:
    """Let `code` name `cls` in this process, unless it names another class already."""
    return _CLASSES.setdefault(code.number, cls) is cls


def can_travel(code: Code, cls: type) -> bool:
    """Whether the process that finishes the batch knows the code. It cannot know one that its worker gave out."""
    return _CLASSES.get(code.number) is cls and (get_worker_info() is None or code.given_by != os.getpid())


def class_of(number: int) -> Any:
    if number not in _CLASSES:
        raise ValueError(
            "the batch names an Effect class that this process does not have. Build the loader in the process that "
            "calls finish, and hand it to the workers from there."
        )
    return _CLASSES[number]
