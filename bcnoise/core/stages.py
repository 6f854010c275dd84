"""A stage puts several files into a folder that may hold others: all of them or none, and over nothing.

The files are written in a hidden stage and then moved. No file system moves two at once, so the moves are listed
first. After a kill, that list tells the files that had been moved from the user's own, and they are taken back.
"""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bcnoise.core.errors import InputError
from bcnoise.core.locks import locked

_MOVES = ".moves.json"


@contextmanager
def staged(folder: Path, name: str, last: str) -> Iterator[Path]:
    """Give an empty folder to write in, and move its files into `folder` afterwards.

    The file `last` is moved last, so its presence shows that all are there. Commands that could write the same file
    must give the same `name`.
    """
    stage = folder / f".{name}.partial"
    with locked(_lock_of(stage)):
        _clear(stage)
        stage.mkdir()
        try:
            yield stage
            _move_out(stage, last)
        finally:
            _clear(stage)


def left_by_a_kill(folder: Path) -> list[Path]:
    """List the files in `folder` that are only a part of what a killed command was moving there."""
    return [file for stage in _stages_with_moves(folder) for file in _moved_before_a_kill(stage)]


def clear_after_a_kill(folder: Path) -> None:
    """Remove the files that `left_by_a_kill` lists, and the stages that they came from."""
    for stage in _stages_with_moves(folder):
        with locked(_lock_of(stage)):
            _clear(stage)


def _move_out(stage: Path, last: str) -> None:
    files = sorted(stage.iterdir(), key=lambda file: file.name == last)
    for file in files:
        target = stage.parent / file.name
        if os.path.lexists(target):
            raise InputError(f"{target} already holds something, and nothing is overwritten. Choose another --out.")
    draft = stage / f"{_MOVES}.partial"
    stamps = {file.name: _size_and_time(file) for file in files}
    draft.write_text(json.dumps({"last": last, "files": stamps}))
    draft.rename(stage / _MOVES)
    for file in files:
        file.rename(stage.parent / file.name)


def _moved_before_a_kill(stage: Path) -> list[Path]:
    """List what an unfinished move put in place. A file that has been edited or replaced since is the user's."""
    try:
        moves = json.loads((stage / _MOVES).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return []
    if not (stage / moves["last"]).exists():
        return []
    moved = {name: stamp for name, stamp in moves["files"].items() if not (stage / name).exists()}
    return [file for file in stage.parent.iterdir() if file.name in moved and _size_and_time(file) == moved[file.name]]


def _clear(stage: Path) -> None:
    for file in _moved_before_a_kill(stage):
        file.unlink()
    if stage.is_dir():
        shutil.rmtree(stage, ignore_errors=True)
    else:
        stage.unlink(missing_ok=True)  # a single file that was being written has the same kind of name


def _stages_with_moves(folder: Path) -> list[Path]:
    return [moves.parent for moves in folder.glob(f".*.partial/{_MOVES}")]


def _lock_of(stage: Path) -> Path:
    return stage.with_suffix(".lock.partial")


def _size_and_time(file: Path) -> list[int]:
    status = file.lstat()
    return [status.st_size, status.st_mtime_ns]
