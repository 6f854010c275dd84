"""Refuse a Minari dataset with an episode past the limit. Minari's reader unpacks the whole of an episode at once."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bcnoise.core.files import MAX_DATA_BYTES, check_size
from bcnoise.datasets.importers.arrow_sizes import declared_batches
from bcnoise.datasets.importers.hdf5_files import arrays_in, open_hdf5
from bcnoise.datasets.importers.keys import Key
from bcnoise.datasets.importers.parquet_columns import check_pieces, open_parquet
from bcnoise.datasets.importers.parquet_sizes import row_groups
from bcnoise.datasets.importers.sizes import Declared, bytes_as_floats, declared_bytes

# An episode's number, its rows, and the bytes that its stored arrays unpack to.
_Extent = tuple[int, int, int]


def check_episodes(folder: Path, data_format: str, count: int, keys: Sequence[Key]) -> None:
    """`keys` are those of the spaces, which say what a row takes once JPEGs are decoded and numbers are floats."""
    row = sum(key.size if key.image else bytes_as_floats(Declared(key.shape, np.dtype(key.dtype))) for key in keys)
    extents = _in_hdf5(folder, count) if data_format == "hdf5" else _in_folders(folder, data_format, count)
    for number, rows, stored in extents:
        check_size(f"{folder}, episode {number},", max(stored, rows * row), MAX_DATA_BYTES)


def _in_hdf5(folder: Path, count: int) -> Iterator[_Extent]:
    with open_hdf5(folder / "main_data.hdf5") as file:
        for number in range(count):
            arrays = arrays_in(file[f"episode_{number}"])
            of_spaces = [array for name, array in arrays.items() if name.startswith(("observations", "actions"))]
            yield number, max(map(len, of_spaces), default=0), sum(map(declared_bytes, arrays.values()))


def _in_folders(folder: Path, data_format: str, count: int) -> Iterator[_Extent]:
    for number in range(count):
        paths = [path for path in (folder / str(number)).rglob("*") if path.is_file()]
        tables = [path for path in paths if not path.name.startswith(("_", ".", "metadata.json"))]
        read = _in_parquet if data_format == "parquet" else _in_arrow
        parts = [part for path in tables for part in read(path)]
        yield number, sum(rows for rows, _ in parts), sum(size for _, size in parts)


def _in_arrow(path: Path) -> list[tuple[int, int]]:
    return list(declared_batches(path))


def _in_parquet(path: Path) -> list[tuple[int, int]]:
    with open_parquet(path) as file:
        names = file.schema_arrow.names
        groups = list(row_groups(file, names))
    check_pieces(f"The episode in {path}", [path], names, [sum(group.rows for group in groups)])
    return [(group.rows, group.size) for group in groups]
