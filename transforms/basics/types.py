"""Names for the types that are used everywhere."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Size = tuple[int, int]  # Width and height.
