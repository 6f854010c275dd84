"""bcnoise does behavioural cloning with noise injection. Only the names below are public."""

import importlib

from bcnoise.api import collect, evaluate, load_dataset, load_expert, load_policy, study, sweep, train, trials
from bcnoise.core.errors import InputError, RunError
from bcnoise.imitator.heads.base import Batch, Head

# `export` is both a part of the package and a function. Python binds the part's name only when it is first
# imported, so that is done here, and the function then keeps the name.
importlib.import_module("bcnoise.export")
from bcnoise.api import export  # noqa: E402

__all__ = [
    "Batch",
    "Head",
    "InputError",
    "RunError",
    "collect",
    "evaluate",
    "export",
    "load_dataset",
    "load_expert",
    "load_policy",
    "study",
    "sweep",
    "train",
    "trials",
]
