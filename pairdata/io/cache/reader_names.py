"""Names for readers, so that the cache never takes one reader's result for another's."""

import hashlib
import inspect
import os
from functools import lru_cache, partial
from types import CodeType, ModuleType
from typing import Any

import numpy as np

_DEEPEST = 6
_PLAIN = type(None), str, bytes, int, float, slice, np.generic, np.dtype, os.PathLike


class _Unnameable(Exception):
    pass


def reader_name(reader: Any) -> str | None:
    """Return text that changes with a function's code and its bound values, or None if those are not plain data."""
    try:
        return _name(reader, 0)
    except _Unnameable:  # An object can change unnoticed, so the results of a reader that holds one are not cached.
        return None


def _name(value: Any, depth: int) -> str:
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, type | ModuleType):
        return value.__name__
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return f"{value.dtype} {value.shape} {hashlib.blake2b(value.tobytes()).hexdigest()}"
    if isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif inspect.isfunction(value):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [
            value.__module__,
            value.__qualname__,
            _code_name(value.__code__),
            value.__defaults__,
            value.__kwdefaults__,
            captured,
        ]
    elif isinstance(value, list | tuple | dict):
        parts = list(value.items() if isinstance(value, dict) else value)
    else:
        raise _Unnameable
    if depth > _DEEPEST:
        raise _Unnameable
    return f"({' '.join(_name(part, depth + 1) for part in parts)})"


@lru_cache(maxsize=256)
def _code_name(code: CodeType) -> str:
    constants = []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constants.append(_code_name(constant))
        elif type(constant) is frozenset:  # A set of strings has a different order in each process.
            constants.append(sorted(map(repr, constant)))  # type: ignore[arg-type]
        else:
            constants.append(constant)
    return hashlib.blake2b(code.co_code + ascii((constants, code.co_names)).encode(), digest_size=16).hexdigest()
