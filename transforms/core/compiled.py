"""Loops over pixels, which numba compiles at their first call and keeps on disk. numba is imported only at that call.

These rules for a kernel keep compiling short and the result right:
- Its annotations are its only signature. Arrays are C-contiguous, and only arrays named `out...` may be written to.
- It allocates nothing, returns nothing or numbers, and starts no thread. It runs without the GIL.
- Its helpers and constants are in its own file, because numba's disk cache does not notice a change in another file.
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

# These aliases name an array's dtype and its number of axes. Scalars are annotated as int, bool, float or np.float32.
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
# fastmath stays off, since NaN means unknown. Dividing by zero gives inf or NaN, as in NumPy.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_kernels: list["_Kernel"] = []
_new_helpers: list[Callable[..., Any]] = []
_lock = threading.RLock()


class _Kernel:
    """A function that is compiled at its first call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._compiled: Any = None
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        compiled = self._compiled or self.compiled()
        return compiled(*arguments)

    def compiled(self) -> Any:
        """Return the compiled function. The first call compiles it, or loads it from disk."""
        if self._compiled is None:
            with _lock, _no_garbage_collection():
                if self._compiled is None:  # Another thread may have compiled it while this thread waited.
                    self._compiled = _compile(self._function)
        return self._compiled


def kernel(function: _F) -> _F:
    """Declare a loop to be compiled. The result must be called with positional arguments."""
    declared = _Kernel(function)
    _kernels.append(declared)
    return typing.cast(_F, declared)


def helper(function: _F) -> _F:
    """Declare a function that kernels of the same file call."""
    _new_helpers.append(function)
    return function


def compile_all() -> None:
    """Compile every kernel, or load it from disk. This runs before workers start, so that they need not compile."""
    for declared in _kernels:
        declared.compiled()


@functools.cache
def compile_before_forks() -> None:
    """Compile all kernels before any later fork of this process. Otherwise each worker would compile in each epoch."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=compile_all)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector.

    numba creates so many objects that Python would search all of torch's objects for cycles, again and again.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile(function: Callable[..., Any]) -> Any:
    """Return the compiled function, and keep it on disk if any cache folder can be written to."""
    import numba
    from numba.extending import register_jitable

    if numba.config.DISABLE_JIT:
        return function
    register_helper = register_jitable(forceinline=True, **_OPTIONS)
    while _new_helpers:
        register_helper(_new_helpers.pop())
    build = functools.partial(numba.njit, _argument_types(function), nogil=True, **_OPTIONS)
    configured_folder = numba.config.CACHE_DIR
    # numba tries its NUMBA_CACHE_DIR, the package's own folder and the home folder, and raises if it can write to none.
    # The second attempt then uses a private temporary folder.
    for use_private_folder in (False, True):
        try:
            if use_private_folder:
                numba.config.CACHE_DIR = _private_folder()
            with numba.core.event.install_listener("numba:compile", _wait_explainer()):
                return build(cache=True)(function)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            failure = error
        finally:
            numba.config.CACHE_DIR = configured_folder
    _warn_of_no_cache(type(failure).__name__)
    return build()(function)


def _argument_types(function: Callable[..., Any]) -> tuple[Any, ...]:
    """Return the numba type of each argument of a kernel, from its annotations."""
    import numba

    types = []
    for name, hint in typing.get_type_hints(function, include_extras=True).items():
        if name == "return":
            continue
        if hint in _SCALARS:
            types.append(getattr(numba.types, _SCALARS[hint]))
        else:
            dtype, axes = hint.__metadata__
            is_read_only = not name.startswith("out")
            types.append(numba.types.Array(getattr(numba.types, dtype), axes, "C", is_read_only))
    return tuple(types)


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
    """Return a temporary folder that no other user can write to, since numba runs the code that it loads from there."""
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
