"""What the batches of an Arrow file unpack to, found without unpacking them.

pyarrow tells the size of a compressed batch only after it has unpacked it, so the few fields that declare it are
read here. Their numbers are those of Arrow's Message.fbs.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bcnoise.core.errors import require

_FILE_MAGIC = b"ARROW1\0\0"  # a stream follows it
_HEADER = 2  # of a Message
_DATA = 1  # of a DictionaryBatch
_LENGTH = 0  # of a RecordBatch, as are the next two
_BUFFERS = 2
_COMPRESSION = 3


class Batch(NamedTuple):
    rows: int
    size: int


def declared_batches(path: Path) -> Iterator[Batch]:
    """The file is mapped, so only the pages that declare sizes are read."""
    arrow = require("pyarrow", "recordings")
    with arrow.memory_map(str(path)) as file:
        if file.read(len(_FILE_MAGIC)) != _FILE_MAGIC:
            file.seek(0)
        for message in arrow.ipc.MessageReader.open_stream(file):
            if message.type != "schema":
                yield _declared(message)


def _declared(message: Any) -> Batch:
    metadata = message.metadata.to_pybytes()
    batch = _follow(metadata, _field(metadata, _follow(metadata, 0), _HEADER))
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
    """The position of a table's field, or 0 if it is absent."""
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
