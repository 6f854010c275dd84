"""The columns of Parquet files are described as keys, and are read as arrays a few rows at a time."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_DATA_BYTES, MIB, check_size
from bcnoise.core.images import Pixels
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.keys import Key
from bcnoise.datasets.importers.pictures import declared_shape, decoded
from bcnoise.datasets.importers.sizes import row_groups
from bcnoise.datasets.importers.source_files import check_downloaded

_BATCH_ROWS = 256
_MEASURED_ROWS = 2**16
_BATCH_BYTES = 64 * MIB

T = TypeVar("T")


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "recordings")
    with reading(path, "Parquet"):
        check_downloaded(path)
        with parquet.ParquetFile(path, buffer_size=MIB, pre_buffer=False) as file:
            check_size(path, file.metadata.num_rows, MAX_DATA_BYTES // 8)
            yield file


def keys_of(path: Path) -> list[Key]:
    """Describe the columns by their first row. The fields of a struct are keys of their own, such as `obs.speed`."""
    with open_parquet(path) as file:
        for group in itertools.islice(row_groups(file, file.schema_arrow.names), 1):
            check_size(f"A row of {path}", group.row_size, MAX_DATA_BYTES)
        first = next(file.iter_batches(1), None)
        if first is None:
            raise InputError(f"{path} has no rows.")
        columns = list(_leaves(first))
        names = [name for name, _ in columns]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"{path}: the column {repeated[0]} appears more than once.")
        return [_key(name, column) for name, column in columns]


def _key(name: str, first: Any) -> Key:
    try:
        if _holds_pictures(first.type):
            return Key(name, next(_pictures(name, first, declared_shape)), "uint8", image=True)
        values = as_array(name, first)
    except InputError:
        return Key(name, fault="has no usable value in its first row")
    return Key.of_array(name, values.shape, values.dtype)


def whole_columns(path: Path, names: Sequence[str]) -> tuple[int, dict[str, Array]]:
    """Return the number of rows, and a few narrow columns, such as those that mark the episodes."""
    with open_parquet(path) as file:
        rows = file.metadata.num_rows
        size = sum(group.size for group in row_groups(file, names, as_floats=True))
        check_size(f"{path}, in its columns {', '.join(names)},", size, MAX_DATA_BYTES)
    if not names or not rows:
        return rows, {}
    (table,) = tables_of([path], names, [rows], batch_rows=2**16)
    return rows, {name: as_array(f"{path}: {name}", table[name]) for name in names}


def tables_of(
    paths: Sequence[Path], names: Sequence[str], lengths: Sequence[int], batch_rows: int = _BATCH_ROWS
) -> Iterator[dict[str, Any]]:
    """Yield the named columns of the files, end to end, cut into pieces of these lengths."""
    arrow = require("pyarrow", "recordings")
    names = list(dict.fromkeys(names))
    check_pieces(f"An episode of {paths[0]}", paths, names, lengths)
    tables = (_named(path, batch, names) for path in paths for batch in _batches(path, names, batch_rows))
    for parts in _pieces(tables, lengths):
        table = arrow.concat_tables(list(parts), promote_options="permissive")
        yield {name: table[name] for name in names}


def check_pieces(what: str, paths: Sequence[Path], names: Sequence[str], lengths: Sequence[int]) -> None:
    """Refuse the files if the named columns of a piece of one of these lengths unpack to more than the limit."""
    groups = []
    for path in paths:
        with open_parquet(path) as file:
            groups += list(row_groups(file, names))
    if not groups:
        return
    rows, sizes, _, widest = np.array(groups, float).T
    edges = np.cumsum([0, *lengths])
    bytes_before = np.interp(edges, np.cumsum([0, *rows]), np.cumsum([0, *sizes]))
    check_size(what, int(np.diff(bytes_before).max()), MAX_DATA_BYTES)
    if max(lengths) * widest.max() <= MAX_DATA_BYTES:
        return
    # The footer does not say how often a picture repeats, so the rows are measured without being kept.
    batches = (batch for path in paths for batch in _batches(path, names, _MEASURED_ROWS))
    for parts in _pieces(batches, lengths):
        for size in itertools.accumulate(part.nbytes for part in parts):
            check_size(f"{what}, as far as it was measured,", size, MAX_DATA_BYTES)


def _pieces(batches: Iterator[Any], lengths: Sequence[int]) -> Iterator[Iterator[Any]]:
    """Yield the slices of the batches that make up each piece. Use up one piece's before asking for the next."""
    rest: Any = ()

    def slices(length: int) -> Iterator[Any]:
        nonlocal rest
        while length:
            if not len(rest):
                rest = next(batches)
            part = rest.slice(0, length)
            rest = rest.slice(len(part))
            length -= len(part)
            yield part

    return map(slices, lengths)


def _batches(path: Path, names: Sequence[str], most_rows: int) -> Iterator[Any]:
    """Wide rows, such as those with pictures, come fewer at a time."""
    with open_parquet(path) as file:
        groups = list(row_groups(file, names))
        check_size(f"A row of {path}", max((group.row_size for group in groups), default=0), MAX_DATA_BYTES)
        widest = max([1, *(group.widest_row for group in groups)])
        rows = min(most_rows, max(_BATCH_BYTES // widest, 1))
        yield from file.iter_batches(rows, columns=names, use_threads=False)


def _named(path: Path, batch: Any, names: Sequence[str]) -> Any:
    """Return a table of the batch's named columns, or refuse a file that lacks one."""
    columns = dict(_leaves(batch))
    if missing := [name for name in names if name not in columns]:
        with open_parquet(path) as file:
            raise InputError(f"{path} has no column {missing[0]}. Its columns are {file.schema_arrow.names}.")
    return require("pyarrow", "recordings").table({name: columns[name] for name in names})


def _leaves(batch: Any) -> Iterator[tuple[str, Any]]:
    types = require("pyarrow", "recordings").types

    def under(name: str, column: Any) -> Iterator[tuple[str, Any]]:
        if types.is_struct(column.type) and not _holds_pictures(column.type):
            for field, inner in zip(column.type, column.flatten(), strict=True):
                yield from under(f"{name}.{field.name}", inner)
        else:
            yield name, column

    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        yield from under(name, column)


def values_of(what: str, column: Any) -> Array | Iterator[Pixels]:
    """Return a column of `tables_of` as an array, or as the frames that it encodes."""
    return _pictures(what, column, decoded) if _holds_pictures(column.type) else as_array(what, column)


def _holds_pictures(kind: Any) -> bool:
    """Hugging Face stores a picture as a struct of its file's `bytes` and `path`."""
    types = require("pyarrow", "recordings").types
    if types.is_struct(kind):
        return "bytes" in [field.name for field in kind]
    return bool(types.is_binary(kind) or types.is_large_binary(kind))


def _pictures(what: str, column: Any, read: Callable[[bytes], T]) -> Iterator[T]:
    for row, cell in enumerate(column):
        content = cell.as_py()
        content = content["bytes"] if isinstance(content, dict) else content
        if not content:
            raise InputError(f"{what} has no picture in row {row}. Pictures must be stored in the Parquet file itself.")
        try:
            yield read(content)
        except (OSError, ValueError, SyntaxError) as error:
            raise InputError(f"{what} has no readable PNG or JPEG picture in row {row} ({error}).") from error


def as_array(what: str, column: Any) -> Array:
    """Turn an Arrow column into an array, in which lists, and lists of lists, become further axes."""
    arrow = require("pyarrow", "recordings")
    values = column.combine_chunks() if isinstance(column, arrow.ChunkedArray) else column
    shape = [len(values)]
    while True:
        per_row = len(values) // shape[0]
        if isinstance(values, arrow.ExtensionArray):
            values = values.storage
        if values.null_count:
            raise InputError(f"{what} has no value in row {values.is_null().index(True).as_py() // per_row}.")
        if not isinstance(values, arrow.ListArray | arrow.LargeListArray | arrow.FixedSizeListArray):
            break
        lengths = np.asarray(values.value_lengths())
        if (other := np.flatnonzero(lengths != lengths[0])).size:
            raise InputError(
                f"{what} has {lengths[other[0]]} values in row {other[0] // per_row}, and {lengths[0]} in row 0."
            )
        shape.append(int(lengths[0]))
        values = values.flatten()
        if not len(values):
            break
    if arrow.types.is_decimal(values.type):
        values = values.cast(arrow.float64())
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(shape)
