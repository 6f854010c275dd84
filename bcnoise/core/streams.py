"""Standard output and error as a command needs them: the result alone on one, and any text printable on both."""

import codecs
import contextlib
import ctypes
import io
import os
import sys
import unicodedata
from collections.abc import Iterator

_SPELLINGS = {"−": "-", "–": "-", "≤": "<=", "≥": ">=", "→": "->", "×": "x", "…": "...", "─": "-", "━": "-", "µ": "u"}


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    character = error.object[error.start]
    name = unicodedata.name(character, "")
    if name.startswith("GREEK SMALL LETTER"):
        return name.split()[-1].lower(), error.start + 1
    return _SPELLINGS.get(character, ascii(character)[1:-1]), error.start + 1


# An error handler for `str.encode`, with which σ becomes "sigma" where the encoding has no Greek.
SPELLED_OUT = "bcnoise.spelled_out"
codecs.register_error(SPELLED_OUT, _spell_out)


def spell_out_what_cannot_be_printed() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=SPELLED_OUT)


def print_in_utf8() -> None:
    """Make both streams write UTF-8, since results have Greek letters and minus signs that other encodings lack."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # a file's name may not be valid text


@contextlib.contextmanager
def stdout_reserved() -> Iterator[None]:
    """What an environment or expert prints, from Python, C or a worker, goes to standard error."""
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
    """C keeps what `printf` wrote to a file or pipe in a buffer of its own."""
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush(None)


def silence_closed_pipes() -> None:
    """Python flushes both streams at exit, and would complain of one whose reader has left."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
