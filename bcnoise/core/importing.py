"""Importing torch and Lightning makes a million objects and no garbage, so collecting meanwhile is wasted time."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_keeps_frozen = ContextVar("keeps frozen", default=False)


@contextmanager
def without_garbage_collection(keep_frozen: bool = False) -> Iterator[None]:
    """Pause the garbage collector while the modules inside are imported.

    `keep_frozen` hides all that exists by then from the collector for good, which also speeds up the exit. That is only
    for a process of bcnoise's own, and holds for its later imports too.
    """
    if _keeps_frozen.get():
        gc.collect()  # which is quick, and keeps garbage from being frozen
    elif keep_frozen:
        _keeps_frozen.set(True)
    was_enabled = gc.isenabled()
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if _keeps_frozen.get():
            gc.freeze()
        elif len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # which makes all of it old, so that the next collections pass over it
        if was_enabled:
            gc.enable()
