"""Importing torch and Lightning makes a million objects and no garbage, so collecting meanwhile is wasted time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_has_frozen = ContextVar("has frozen", default=False)


def is_own_process() -> bool:
    """Say whether an earlier import has been kept frozen, which only a process of bcnoise's own does."""
    return _has_frozen.get()


@contextmanager
def without_garbage_collection(keep_frozen: bool = False) -> Iterator[None]:
    """Pause the garbage collector while the modules inside are imported.

    `keep_frozen` hides all that exists by then from the collector for good, which also speeds up the exit. That is only
    for a process of bcnoise's own, before it has loaded any code of the user's, whose finalisers might never run.
    """
    was_enabled = gc.isenabled()
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if keep_frozen:
            gc.freeze()
            _has_frozen.set(True)
        elif len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # which makes all of it old, so that the next collections pass over it
        if was_enabled:
            gc.enable()
