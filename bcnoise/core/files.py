"""Files are written so that nothing is overwritten or left half-written, and are read only up to a size limit."""

import itertools
import json
import os
import re
import tempfile
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from bcnoise.core.errors import InputError, reading
from bcnoise.core.formats import Format
from bcnoise.core.locks import locked
from bcnoise.core.stages import clear_after_a_kill, left_by_a_kill

Json = dict[str, Any]

MIB = 2**20
MAX_CONFIG_BYTES = MIB
MAX_JSON_BYTES = 64 * MIB
MAX_MODEL_BYTES = 1024 * MIB
MAX_DATA_BYTES = 8192 * MIB


def check_size(what: object, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{what} holds {size / MIB:,.0f} MiB, past the limit of {limit // MIB:,} MiB.")


def check_file_size(path: Path, limit: int) -> None:
    check_size(path, path.stat().st_size, limit)


def check_unpacked_size(what: object, archive: zipfile.ZipFile, limit: int) -> None:
    check_size(what, sum(member.file_size for member in archive.infolist()), limit)


def read_json(path: Path, kind: Format) -> Json:
    """Read a JSON file that bcnoise wrote, and check its format version."""
    with reading(path, kind.what):
        check_file_size(path, MAX_JSON_BYTES)
        record: Json = json.loads(path.read_bytes())
        kind.check(path, record["format"])
        return record


def write_file(path: Path, content: str | bytes) -> None:
    """Make `path` appear whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, record: Json) -> None:
    write_file(path, json.dumps(record, indent=2, allow_nan=False) + "\n")


def check_unused(out: Path | None) -> None:
    """Refuse an `out` that already holds something."""
    if out is None or not out.exists():
        return
    if not out.is_dir() or _holds_something(out):
        raise InputError(f"{out} already holds something, and nothing is overwritten. Choose another --out.")


def _holds_something(folder: Path) -> bool:
    """Say whether the folder holds anything but what a killed command has left."""
    entries = set(folder.iterdir()).difference(left_by_a_kill(folder))
    return any(not re.fullmatch(r"\.lock|\..+\.partial", entry.name) for entry in entries)


def check_writable(path: Path, remedy: str = "Choose another --out.") -> None:
    """Refuse, before any long work and without making it, a folder that could not be made or written in."""
    try:
        nearest = next(folder for folder in (path, *path.absolute().parents) if os.path.lexists(folder))
        with tempfile.TemporaryDirectory(dir=nearest, prefix=".", suffix=".partial") as scratch:
            Path(scratch, path.resolve().name).write_bytes(b"probe")
    except OSError as error:
        raise InputError(f"Cannot write in {path}: {error.strerror}. {remedy}") from error


def relative_path(path: Path, start: Path) -> str:
    """Return `path` as seen from `start`, or absolute if they are on different Windows drives."""
    try:
        return Path(os.path.relpath(path.resolve(), start.resolve())).as_posix()
    except ValueError:
        return str(path.resolve())


def new_folder(out: Path | None, parent: str, name: str) -> Path:
    """Make and return `out`, which must be unused, or without it the next numbered folder, as in `parent/name-001`."""
    try:
        if out is not None:
            check_unused(out)
            out.mkdir(parents=True, exist_ok=True)
            clear_after_a_kill(out)
            return out
        Path(parent).mkdir(exist_ok=True)
        stem = re.sub(r"[^\w.-]+", "-", name)[:100]
        for number in itertools.count(1):
            folder = Path(parent, f"{stem}-{number:03}")
            try:
                folder.mkdir()  # atomic, so that two commands never get the same folder
            except FileExistsError:
                continue
            break
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise InputError(f"Cannot make {out or parent}: {error.strerror}. Choose another --out.") from error
    return folder


def working_in(folder: Path) -> AbstractContextManager[None]:
    """Keep other commands out of `folder`. The lock dies with the process."""
    return locked(folder / ".lock")
