"""Behavioural cloning with noise injection. The names below are public; the rest of the package is not."""

from bcnoise.api import collect, evaluate, load_dataset, load_expert, load_policy, study, sweep, train
from bcnoise.errors import InputError, RunError

__all__ = [
    "InputError",
    "RunError",
    "collect",
    "evaluate",
    "load_dataset",
    "load_expert",
    "load_policy",
    "study",
    "sweep",
    "train",
]
