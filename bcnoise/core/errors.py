"""These errors reach a user as one message instead of a traceback."""

import importlib
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

_OPENERS = {"--env-kwargs": "the environment", "--model-kwargs": "the model"}


class InputError(ValueError):
    """Something that the user supplied cannot be used. Commands exit with status 2."""


class RunError(RuntimeError):
    """The work could not be finished. Commands exit with status 1."""


class UnconfirmedCodeError(InputError):
    """A stored file names code to import or a path to open, and the user has not repeated the name."""

    def __init__(self, source: Path | str, flags: list[str]) -> None:
        named = [] if flags[0] in _OPENERS else ["code to run"]
        named += [f"a path for {opener} to open" for option, opener in _OPENERS.items() if option in flags]
        super().__init__(
            f"{source} names {' and '.join(named)}, which is done only when you name it yourself. "
            f"If you trust it, add: {shlex.join(flags)}"
        )
        self.flags = flags

    @property
    def keywords(self) -> str:
        """Return the flags to add, written as the keywords of a Python call."""
        last_values = {}
        for word in self.flags:
            if word.startswith("--"):
                name = word.removeprefix("--").replace("-", "_")
            else:
                last_values[name] = word if name.endswith("kwargs") else repr(word)
        return ", ".join(f"{name}={value}" for name, value in last_values.items())


def describe(error: BaseException) -> str:
    """Return the type and text of someone else's exception, or the text of bcnoise's own, to quote in a message."""
    if isinstance(error, InputError | RunError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Name the file in whatever a parser raises: on damaged input they raise nearly anything."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"Cannot read {what}: {error.filename or path} does not exist.") from error
    except Exception as error:
        raise InputError(f"Cannot read {path} as {what} ({describe(error)}).") from error


@contextmanager
def explaining_out_of_memory() -> Iterator[None]:
    """Turn torch's lack of memory into a RunError that says which flags to lower.

    torch reports a full GPU with a class of its own, and full main memory with a plain RuntimeError.
    """
    try:
        yield
    except RuntimeError as error:
        on_gpu = type(error).__name__ == "OutOfMemoryError"
        if isinstance(error, RunError) or not (on_gpu or "DefaultCPUAllocator" in str(error)):
            raise
        ending = ", free the GPU, or give --accelerator cpu." if on_gpu else "."
        explained = RunError(f"Training ran out of memory. Lower --batch-size, --hidden or --memory-budget{ending}")
        for note in getattr(error, "__notes__", ()):
            explained.add_note(note)
        raise explained from error


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs the {extra} extra ({error}). Where bcnoise is installed, run: pip install "bcnoise[{extra}]"'
        ) from error
