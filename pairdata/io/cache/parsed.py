"""Small files of numbers that every sample needs, and that are slow to parse."""

from collections.abc import Callable

from ...errors import reading
from ...transforms.core.arrays import Array
from ..storage.access import storage_of
from ..storage.paths import absolute
from ..storage.recent import Recent
from ..store import Reader, Store
from .reader_names import reader_name

_OVERHEAD = 500  # Bytes for each entry's key and array object.
_PARSED = Recent[Array](100_000_000, lambda values: values.nbytes + _OVERHEAD)


def parsed_once(path: str, reader: Reader, checked: Callable[[Array], Array], store: Store) -> Array:
    """Return `checked(reader(path))` as one row of numbers, from memory or the cache unless the file has changed."""

    def read() -> Array:
        return checked(reader(path)).reshape(1, -1)

    with reading(path):
        name = reader_name(reader)
        if name is None:
            return read()
        if type(store) is not Store:
            return store.map_plane(path, f"numbers {name}", read)[:]
        key = absolute(path), name, *storage_of(path).stamp(path)
        return _PARSED.get(key, read).copy()
