"""Loops over pixels, compiled by numba at their first call and kept on disk. Importing this does not import numba.

Rules for a kernel, which keep compiling short and the result right:
- Its annotations are its one signature. Arrays are C-contiguous, and only those named `out...` may be written to.
- It allocates nothing, returns nothing or numbers, and starts no thread. It runs without the GIL.
- Its helpers and constants are in its own file, because numba's disk cache notices a change in no other.
- Indices are not checked. An inner loop vectorises if it counts from 0 over 1-D slices and has no lookups by index.
"""

import functools
import gc
import getpass
import os
import pickle
import sys
import tempfile
import threading
import typing
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Annotated, Any, TypeVar

import numpy as np

from .arrays import Array
from .messages import warn

# Arrays by their type and their number of axes. Scalars are int, bool, float or np.float32.
Bools1 = Annotated[Array, "bool_", 1]
Bytes1 = Annotated[Array, "uint8", 1]
Bytes2 = Annotated[Array, "uint8", 2]
Shorts1 = Annotated[Array, "int16", 1]
Shorts2 = Annotated[Array, "int16", 2]
Ints1 = Annotated[Array, "int32", 1]
Ints2 = Annotated[Array, "int32", 2]
Longs1 = Annotated[Array, "int64", 1]
Words1 = Annotated[Array, "uint64", 1]
Floats1 = Annotated[Array, "float32", 1]
Floats2 = Annotated[Array, "float32", 2]
Floats3 = Annotated[Array, "float32", 3]
Doubles1 = Annotated[Array, "float64", 1]
Doubles2 = Annotated[Array, "float64", 2]
Doubles3 = Annotated[Array, "float64", 3]

_F = TypeVar("_F", bound=Callable[..., Any])
_SCALARS = {int: "int64", bool: "bool_", float: "float64", np.float32: "float32"}
# No fastmath, since NaN means unknown. Dividing by zero gives inf or NaN, as in NumPy.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_kernels: list["_Kernel"] = []
_new_helpers: list[Callable[..., Any]] = []
_lock = threading.RLock()


class _Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._compiled = function, None
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self.compiled())(*arguments)

    def compiled(self) -> Any:
        if self._compiled is None:
            with _lock, _no_garbage_collection():
                self._compiled = self._compiled or _compile(self._function)
        return self._compiled


def kernel(function: _F) -> _F:
    """Declare a loop to be compiled. It is called with positional arguments."""
    declared = _Kernel(function)
    _kernels.append(declared)
    return typing.cast(_F, declared)


def helper(function: _F) -> _F:
    """Declare a function that kernels of the same file call."""
    _new_helpers.append(function)
    return function


def compile_all() -> None:
    """Compile every kernel, or load it from disk. This runs before workers start, so that they need not."""
    for each in _kernels:
        each.compiled()


@functools.cache
def compile_before_forks() -> None:
    """From now on, compile before this process forks. Otherwise each worker would do it again, in each epoch."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=compile_all)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """numba makes so many objects that Python would search all of torch's for cycles, again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile(function: Callable[..., Any]) -> Any:
    import numba
    from numba.extending import register_jitable

    if numba.config.DISABLE_JIT:
        return function
    while _new_helpers:
        register_jitable(forceinline=True, **_OPTIONS)(_new_helpers.pop())
    types = []
    for name, hint in typing.get_type_hints(function, include_extras=True).items():
        if name != "return" and hint in _SCALARS:
            types.append(getattr(numba.types, _SCALARS[hint]))
        elif name != "return":
            dtype, axes = hint.__metadata__
            types.append(numba.types.Array(getattr(numba.types, dtype), axes, "C", not name.startswith("out")))
    build = functools.partial(numba.njit, tuple(types), nogil=True, **_OPTIONS)
    usual = numba.config.CACHE_DIR
    # numba tries its NUMBA_CACHE_DIR, the package's own folder and the home folder, and raises if it can write to none.
    for folder in (lambda: usual, _private_folder):
        try:
            numba.config.CACHE_DIR = folder()
            with numba.core.event.install_listener("numba:compile", _wait_explainer()):
                return build(cache=True)(function)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            failure = error
        finally:
            numba.config.CACHE_DIR = usual
    _warn_of_no_cache(type(failure).__name__)
    return build()(function)


def _wait_explainer() -> Any:
    """Return a listener that numba calls when it really compiles, and not when it loads a kernel from disk."""
    from numba.core.event import Listener

    class Explainer(Listener):
        def on_start(self, event: Any) -> None:
            _explain_the_wait()

        def on_end(self, event: Any) -> None:
            pass

    return Explainer()


@functools.cache
def _explain_the_wait() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("pairdata is compiling its pixel loops. This takes up to 25 s, once on each machine.", file=sys.stderr)


def _private_folder() -> str:
    """A temporary folder that no other user can write to: what numba loads from it is run."""
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = os.path.join(tempfile.gettempdir(), f"pairdata-kernels-{user}")
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    status = os.lstat(folder)
    if hasattr(os, "getuid") and (status.st_uid != user or status.st_mode & 0o077):
        raise PermissionError(f"{folder} is open to other users")
    return folder


@functools.cache
def _warn_of_no_cache(cause: str) -> None:
    warn(
        f"pairdata cannot keep its compiled loops on disk ({cause}), so each process compiles them anew. "
        "Set NUMBA_CACHE_DIR to a folder that can be written to."
    )
