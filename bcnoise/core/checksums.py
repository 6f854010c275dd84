"""A safetensors file carries a checksum in its header, so that a damaged copy is refused."""

import hashlib
import json
from pathlib import Path

from bcnoise.core.errors import InputError
from bcnoise.core.files import Json

_LENGTH_BYTES = 8  # before the header, which is padded to a multiple of as many
_METADATA = "__metadata__"
_KEY = "sha256"


def with_checksum(content: bytes) -> bytes:
    """Return the file with a checksum of its header and its tensors added to its metadata."""
    end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    header = json.loads(content[_LENGTH_BYTES:end])
    tensors = memoryview(content)[end:]
    digest = hashlib.sha256(_encoded(header))
    digest.update(tensors)
    header[_METADATA][_KEY] = digest.hexdigest()
    text = _encoded(header)
    text += b" " * (-len(text) % _LENGTH_BYTES)
    return b"".join([len(text).to_bytes(_LENGTH_BYTES, "little"), text, tensors])


def verify_checksum(path: Path) -> bool:
    """Refuse a file that does not match its checksum, and say whether it has one.

    Call it once safetensors has opened the file, which checks the header's length.
    """
    with path.open("rb") as file:
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        header = json.loads(file.read(length))
        expected = header.get(_METADATA, {}).pop(_KEY, None)
        if expected is None:
            return False
        found = hashlib.file_digest(file, lambda: hashlib.sha256(_encoded(header))).hexdigest()
    if found != expected:
        raise InputError(f"{path} is damaged: it does not match its checksum. Copy it again from its source.")
    return True


def _encoded(header: Json) -> bytes:
    return json.dumps(header, sort_keys=True, separators=(",", ":")).encode()
