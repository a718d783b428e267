"""Small files of numbers that every sample needs, and that are slow to parse."""

from collections.abc import Callable

from ...errors import reading
from ...transforms.core.arrays import Array
from ..storage.access import storage_of
from ..storage.paths import absolute
from ..store import Reader, Store
from .reader_names import reader_name

_MOST_BYTES = 100_000_000  # In each process. Nothing is evicted: in a shuffled order, the newest is no likelier.
_OVERHEAD = 500

_kept: dict[tuple[object, ...], Array] = {}
_kept_bytes = 0


def parsed_once(path: str, reader: Reader, checked: Callable[[Array], Array], store: Store) -> Array:
    """`checked(reader(path))` as one row of numbers: from memory or the cache, unless the file has changed."""
    global _kept_bytes

    def read() -> Array:
        return checked(reader(path)).reshape(1, -1)

    with reading(path):
        if (name := reader_name(reader)) is None:
            return read()
        if type(store) is not Store:
            return store.map_plane(path, f"numbers {name}", read)[:]
        key = absolute(path), name, *storage_of(path).stamp(path)
        if (values := _kept.get(key)) is None:
            values = read()
            if _kept_bytes + values.nbytes + _OVERHEAD <= _MOST_BYTES:
                _kept[key], _kept_bytes = values, _kept_bytes + values.nbytes + _OVERHEAD
        return values.copy()
