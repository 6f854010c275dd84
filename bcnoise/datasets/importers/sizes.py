"""What declared arrays will take in memory, so that a source past the limit is refused before it is read."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from bcnoise.core.files import MAX_DATA_BYTES, check_size


class Declared(NamedTuple):
    """An array that has not been read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def declared_bytes(array: Any) -> int:
    return int(math.prod(array.shape or ()) * array.dtype.itemsize)


def bytes_as_floats(array: Any) -> int:
    """Every type but float32 is widened to float64 as it is read."""
    width = 4 if array.dtype == np.float32 else max(8, array.dtype.itemsize)
    return int(math.prod(array.shape or ()) * width)


def check_as_floats(what: object, arrays: Iterable[Any]) -> None:
    """The arrays are held together. Only their shapes and types are looked at."""
    check_size(f"{what}, read as floats,", sum(map(bytes_as_floats, arrays)), MAX_DATA_BYTES)
