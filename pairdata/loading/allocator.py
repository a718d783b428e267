"""Let each sample reuse the memory of the one before."""

from functools import cache

import numpy as np

_LARGEST_RECYCLED_BYTES = 31 << 20  # glibc does not raise its thresholds for a block of 32 MB or more.


@cache
def keep_freed_memory() -> None:
    """Make glibc keep about 60 MB of freed memory, in place of returning it to the system after each sample.

    Otherwise each sample's temporary arrays land on fresh pages, whose faults can take a third of the time. glibc
    keeps twice the size of the largest block that has been freed, so it is enough to allocate one and free it. The
    block is never touched, and so takes no memory. Other allocators, and a user's `MALLOC_` variables, are unaffected.
    """
    np.empty(_LARGEST_RECYCLED_BYTES, np.uint8)
