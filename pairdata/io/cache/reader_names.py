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
    """Text that changes with a function's code and with all that is bound to it; None if that is not plain values."""
    try:
        return _name(reader, 0)
    except _Unnameable:  # An object may change without a trace, so what such a reader gives is not cached.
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
    # Sets of strings come in another order in each process.
    constants = [
        _code_name(each) if isinstance(each, CodeType) else sorted(map(repr, each)) if type(each) is frozenset else each
        for each in code.co_consts
    ]
    return hashlib.blake2b(code.co_code + ascii((constants, code.co_names)).encode(), digest_size=16).hexdigest()
