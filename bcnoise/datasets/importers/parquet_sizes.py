"""What the footer of a Parquet file declares about the size of its rows, once they are unpacked."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "INT64": 8, "INT96": 12, "FLOAT": 4, "DOUBLE": 8, "BYTE_ARRAY": 4}
_NARROW_WIDTHS = {"INT_8": 1, "UINT_8": 1, "INT_16": 2, "UINT_16": 2}  # these are stored as INT32
_REPEATING = {"PLAIN_DICTIONARY", "RLE_DICTIONARY", "DELTA_BYTE_ARRAY"}  # one stored text can fill many cells


class RowGroup(NamedTuple):
    rows: int
    size: int  # in which a text or a picture that repeats may count only once
    row: int  # likewise. If its lists differ in length, one row may hold all of their values.
    widest: int  # a row in which a repeated text or picture is as large as all that are stored


def row_groups(file: Any, names: Sequence[str], as_floats: bool = False) -> Iterator[RowGroup]:
    """The sizes are those of the named columns, with whatever is nested in them."""
    columns = {at: file.schema.column(at) for at in range(file.metadata.num_columns)}
    widths = {at: _width(column, as_floats) for at, column in columns.items() if _is_named(column.path, names)}
    for number in range(file.metadata.num_row_groups):
        group = file.metadata.row_group(number)
        if group.num_rows:
            parts = [_of_column(group.column(at), group.num_rows, width) for at, width in widths.items()]
            yield RowGroup(
                group.num_rows,
                sum(part.size for part in parts),
                sum(part.row for part in parts),
                sum(part.widest for part in parts),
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
