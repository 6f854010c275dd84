"""A warning is shown when it arises, and is kept for the command's result."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass
class _Collection:
    shown: bool
    texts: list[str] = field(default_factory=list)
    told: set[str] = field(default_factory=set)


_current: ContextVar[_Collection | None] = ContextVar("warnings", default=None)


def warn(text: str) -> None:
    """Report something that may make a result wrong, or changes what it means. A command says each thing once."""
    collection = _current.get() or _Collection(shown=True)
    if text in collection.texts:
        return
    collection.texts.append(text)
    if collection.shown:
        log.warning("Warning: %s", text)


def warn_of_all(texts: Iterable[str]) -> None:
    for text in texts:
        warn(text)


def tell(text: str) -> None:
    """Report a choice that casts no doubt on a result. It is logged at the level that Python shows by default."""
    collection = _current.get() or _Collection(shown=True)
    if collection.shown and text not in collection.told:
        collection.told.add(text)
        log.warning("%s", text)


def warnings_so_far() -> list[str]:
    collection = _current.get()
    return list(collection.texts) if collection else []


@contextmanager
def collecting_warnings(shown: bool = True) -> Iterator[list[str]]:
    """Give a list that receives the warnings that arise inside. Unless `shown`, none of them is logged."""
    collection = _Collection(shown)
    token = _current.set(collection)
    try:
        yield collection.texts
    finally:
        _current.reset(token)


def with_its_warnings(job: Callable[[], T]) -> tuple[T, list[str]]:
    """Run a job whose warnings are for another process to show."""
    with collecting_warnings(shown=False) as texts:
        return job(), texts
