"""Arrays, Parquet files and Arrow files declare their sizes, so one past the limit is refused before it is read."""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bcnoise.core.errors import require
from bcnoise.core.files import MAX_DATA_BYTES, check_size

# Parquet's types and encodings.
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "INT64": 8, "INT96": 12, "FLOAT": 4, "DOUBLE": 8, "BYTE_ARRAY": 4}
_NARROW_WIDTHS = {"INT_8": 1, "UINT_8": 1, "INT_16": 2, "UINT_16": 2}  # these are stored as INT32
_REPEATING = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}  # one stored text can fill many cells

_ARROW_MAGIC = b"ARROW1\0\0"  # a stream follows it
# The numbers of fields in Arrow's Message.fbs.
_HEADER = 2  # of a Message
_DATA = 1  # of a DictionaryBatch
_LENGTH = 0  # of a RecordBatch, as are the next two
_BUFFERS = 2
_COMPRESSION = 3


class Declared(NamedTuple):
    """This describes an array that has not been read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def declared_bytes(array: Any) -> int:
    return int(math.prod(array.shape or ()) * array.dtype.itemsize)


def bytes_as_floats(array: Any) -> int:
    """Return an array's size once it is read, when every type but float32 is widened to float64."""
    width = 4 if array.dtype == np.float32 else max(8, array.dtype.itemsize)
    return int(math.prod(array.shape or ()) * width)


def check_as_floats(what: object, arrays: Iterable[Any]) -> None:
    """Refuse arrays that are past the limit when held together. Only their shapes and types are looked at."""
    check_size(f"{what}, read as floats,", sum(map(bytes_as_floats, arrays)), MAX_DATA_BYTES)


class RowGroup(NamedTuple):
    """This is what a Parquet file's footer declares of a group of rows, in bytes once they are unpacked."""

    rows: int
    size: int  # in which a text or a picture that repeats may count only once
    row_size: int  # likewise. If its lists differ in length, one row may hold all of their values.
    widest_row: int  # a row in which a repeated text or picture is as large as all that are stored


def row_groups(file: Any, names: Sequence[str], as_floats: bool = False) -> Iterator[RowGroup]:
    """Yield the sizes of a Parquet file's groups in the named columns, with whatever is nested in them."""
    columns = {at: file.schema.column(at) for at in range(file.metadata.num_columns)}
    widths = {at: _width(column, as_floats) for at, column in columns.items() if _is_named(column.path, names)}
    for number in range(file.metadata.num_row_groups):
        group = file.metadata.row_group(number)
        if group.num_rows:
            parts = [_of_column(group.column(at), group.num_rows, width) for at, width in widths.items()]
            yield RowGroup(
                group.num_rows,
                sum(part.size for part in parts),
                sum(part.row_size for part in parts),
                sum(part.widest_row for part in parts),
            )


def _is_named(path: str, names: Sequence[str]) -> bool:
    return f"{path}.".startswith(tuple(f"{name}." for name in names))


def _width(column: Any, as_floats: bool) -> int:
    width: int = _NARROW_WIDTHS.get(column.converted_type) or _WIDTHS.get(column.physical_type) or column.length
    return max(width, 8) if as_floats and column.physical_type != "FLOAT" else width


def _of_column(chunk: Any, rows: int, width: int) -> RowGroup:
    is_ragged = chunk.num_values % rows != 0
    values_in_a_row = chunk.num_values if is_ragged else chunk.num_values // rows
    stored = chunk.total_uncompressed_size if chunk.physical_type == "BYTE_ARRAY" else 0
    row = values_in_a_row * width + stored // rows
    widest = values_in_a_row * (width + stored) if _REPEATING & set(chunk.encodings) else row
    return RowGroup(rows, chunk.num_values * width + stored, row, widest)


class Batch(NamedTuple):
    """This is what an Arrow file declares of a batch: its rows, and its bytes once it is unpacked."""

    rows: int
    size: int


def declared_batches(path: Path) -> Iterator[Batch]:
    """Yield the sizes of an Arrow file's batches, without unpacking them.

    pyarrow tells the size of a compressed batch only after it has unpacked it, so the few fields that declare it are
    read here. The file is mapped, so only the pages with those fields are read.
    """
    arrow = require("pyarrow", "recordings")
    with arrow.memory_map(str(path)) as file:
        if file.read(len(_ARROW_MAGIC)) != _ARROW_MAGIC:
            file.seek(0)
        for message in arrow.ipc.MessageReader.open_stream(file):
            if message.type != "schema":
                yield _batch_of(message)


def _batch_of(message: Any) -> Batch:
    metadata = message.metadata.to_pybytes()
    root = _follow(metadata, 0)
    batch = _follow(metadata, _field(metadata, root, _HEADER))
    if message.type == "dictionary":
        batch = _follow(metadata, _field(metadata, batch, _DATA))
    length = _field(metadata, batch, _LENGTH)
    rows = _number("<q", metadata, length) if length else 0
    if not _field(metadata, batch, _COMPRESSION):
        return Batch(rows, len(message.body or b""))
    buffers = _follow(metadata, _field(metadata, batch, _BUFFERS))
    size = 0
    for number in range(_number("<I", metadata, buffers)):
        offset, stored = struct.unpack_from("<qq", metadata, buffers + 4 + 16 * number)
        if stored:  # it begins with its unpacked size, or with -1 if it was left as it is
            unpacked = _number("<q", message.body, offset)
            size += stored if unpacked < 0 else unpacked
    return Batch(rows, size)


def _field(flatbuffer: bytes, table: int, number: int) -> int:
    """Return the position of a table's field, or 0 if it is absent."""
    layout = table - _number("<i", flatbuffer, table)
    entry = 4 + 2 * number
    if entry >= _number("<H", flatbuffer, layout):
        return 0
    offset = _number("<H", flatbuffer, layout + entry)
    return table + offset if offset else 0


def _follow(flatbuffer: bytes, position: int) -> int:
    return position + _number("<I", flatbuffer, position)


def _number(kind: str, buffer: Any, position: int) -> int:
    return int(struct.unpack_from(kind, buffer, position)[0])
