"""The Python API. Keywords are the command's flags, and the result is what `--json` prints.

Each function imports its own machinery, so that `import bcnoise` is instant.
"""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bcnoise.datasets.store import Dataset
    from bcnoise.policy import MLP, Policy


def _run(command: str, flags: dict[str, Any]) -> dict[str, Any]:
    from bcnoise.workflows import COMMANDS

    return COMMANDS[command].run(flags)


def train(**flags: Any) -> dict[str, Any]:
    """Collect demonstrations, fit an imitator and evaluate it."""
    return _run("train", flags)


def evaluate(*runs: str | PathLike[str], **flags: Any) -> dict[str, Any]:
    """Evaluate one run or policy file, or compare several."""
    return _run("eval", flags | {"runs": runs} if runs else flags)


def collect(**flags: Any) -> dict[str, Any]:
    """Write a dataset of the expert's episodes."""
    return _run("collect", flags)


def sweep(**flags: Any) -> dict[str, Any]:
    """Measure the expert's return against the noise."""
    return _run("sweep", flags)


def study(**flags: Any) -> dict[str, Any]:
    """Train and evaluate a grid of methods, noise levels, dataset sizes and seeds."""
    return _run("study", flags)


def load_expert(
    spec: str | PathLike[str] | None = None,
    *,
    env: str,
    statistics: str | PathLike[str] | None = None,
    **env_kwargs: Any,
) -> Policy:
    """The expert that `--expert spec --env env` names. Further keywords go to the environment."""
    from bcnoise.envs import open_environment
    from bcnoise.experts.loading import open_expert

    spec, statistics = (None if value is None else str(value) for value in (spec, statistics))
    return open_expert(spec, open_environment(env, env_kwargs), statistics).policy


def load_policy(run_or_file: str | PathLike[str]) -> MLP:
    """A run's imitator. Call it on one observation or on a batch."""
    from bcnoise.policy import read_policy
    from bcnoise.runs import policy_file

    return read_policy(policy_file(Path(run_or_file).expanduser()))


def load_dataset(path: str | PathLike[str]) -> Dataset:
    """A stored dataset, as a sequence of episodes that are read as they are needed."""
    from bcnoise.datasets.store import open_dataset

    return open_dataset(Path(path).expanduser())
