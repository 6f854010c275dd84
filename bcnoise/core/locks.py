"""A lock keeps two commands from writing the same thing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bcnoise.core.errors import InputError


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Hold a lock on `file`, or refuse if another command does. The lock dies with the process."""
    from filelock import FileLock, Timeout

    lock = FileLock(file)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another bcnoise command is working in {file.parent}. Wait for it to end.") from error
    try:
        yield
    finally:
        lock.release()
        file.unlink(missing_ok=True)
