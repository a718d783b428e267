"""Telling a bug in a user's transform from a bad file, when both raise a `ValueError` or an `OSError`."""

from types import TracebackType

_MARK = "_from_users_transform"


class users_bugs:
    """A `with` block around a user's transform, effect or norm. What it raises is marked, and goes on unchanged."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None:
            vars(error)[_MARK] = True


def is_users_bug(error: BaseException) -> bool:
    """Whether `error` came out of a `users_bugs` block, however many datasets lie in between."""
    return _MARK in vars(error)
