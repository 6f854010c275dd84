"""A command keeps standard output for its result, and can print any text on it and on standard error."""

import contextlib
import ctypes
import io
import os
import sys
from collections.abc import Iterator


def print_in_utf8() -> None:
    """Make both streams write UTF-8, since results have Greek letters and minus signs that other encodings lack."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # a file's name may not be valid text


@contextlib.contextmanager
def stdout_reserved() -> Iterator[None]:
    """Send to standard error whatever an environment or expert prints, from Python, C or a worker."""
    stdout = sys.stdout
    stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        with contextlib.suppress(OSError):
            stdout.flush()
        _flush_c_streams()
        os.dup2(original, 1)
        os.close(original)


def _flush_c_streams() -> None:
    """Empty the buffer in which C keeps what `printf` wrote to a file or pipe."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)


def silence_closed_pipes() -> None:
    """Point a stream whose reader has left at the null device, or Python would complain as it flushes it at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
