"""The Python API. Keywords are the commands' flags, and a result is what `--json` prints.

Each function imports its own machinery, so that `import bcnoise` is quick and needs no torch.
"""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from bcnoise.api import keywords
from bcnoise.api.keywords import showing
from bcnoise.config import settings
from bcnoise.core.objects import holding_objects, label_for

if TYPE_CHECKING:
    from bcnoise.api.results import ResultDict
    from bcnoise.core.policy import Policy
    from bcnoise.datasets.store import Dataset
    from bcnoise.imitator.files import Network


def _run(command: str, flags: dict[str, Any], **objects: Any) -> ResultDict:
    from bcnoise.api.objects import as_settings
    from bcnoise.api.results import ResultDict
    from bcnoise.workflows import COMMANDS

    with holding_objects():
        return ResultDict.of(COMMANDS[command].run(as_settings(command, flags), **objects))


@showing(keywords.Train, settings.TrainSettings)
def train(**flags: Unpack[keywords.Train]) -> ResultDict:
    """Collect demonstrations, fit an imitator and evaluate it."""
    callbacks = flags.pop("callbacks", None) or []
    return _run("train", dict(flags), callbacks=callbacks if isinstance(callbacks, list | tuple) else [callbacks])


@showing(keywords.Evaluate, settings.EvalSettings)
def evaluate(*runs: keywords.AnyPolicy | ResultDict, **flags: Unpack[keywords.Evaluate]) -> ResultDict:
    """Evaluate a policy, or compare several. Keywords that you leave out are the run's.

    Each is a run, a policy file, an ONNX or C file, an SB3 agent, a `module:name` or any callable.
    """
    return _run("eval", {**flags, "runs": runs} if runs else dict(flags))


@showing(keywords.Collect, settings.CollectSettings)
def collect(**flags: Unpack[keywords.Collect]) -> ResultDict:
    """Write a dataset of the expert's episodes."""
    return _run("collect", dict(flags))


@showing(keywords.Sweep, settings.SweepSettings)
def sweep(**flags: Unpack[keywords.Sweep]) -> ResultDict:
    """Measure the expert's return against the noise."""
    return _run("sweep", dict(flags))


@showing(keywords.Study, settings.StudySettings)
def study(**flags: Unpack[keywords.Study]) -> ResultDict:
    """Train and evaluate a grid of methods, noise levels, dataset sizes and seeds."""
    return _run("study", dict(flags))


@showing(keywords.Export, settings.ExportSettings)
def export(run: keywords.Location | ResultDict | None = None, **flags: Unpack[keywords.Export]) -> ResultDict:
    """Write the imitator of a run or policy file for ONNX, Stable-Baselines3 or C."""
    return _run("export", {**flags, "run": run})


@showing(keywords.Trials, settings.TrialsSettings)
def trials(*files: keywords.Location, **flags: Unpack[keywords.Trials]) -> ResultDict:
    """Each policy's guarantee, and which is better, from sheets of trials that were run elsewhere."""
    return _run("trials", {**flags, "files": files} if files else dict(flags))


def load_expert(
    spec: keywords.AnyPolicy | None = None,
    *,
    env: keywords.Env,
    statistics: keywords.Location | None = None,
    **env_kwargs: Any,
) -> Policy:
    """The expert that `--expert spec --env env` names. Further keywords go to the environment."""
    from bcnoise.api.objects import as_settings
    from bcnoise.experts.loading import open_expert
    from bcnoise.sim.environment import open_environment
    from bcnoise.sim.instances import keeping_one_instance

    with holding_objects(), keeping_one_instance():
        named = as_settings("collect", {"env": env, "expert": spec})
        spec, statistics = (None if value is None else str(value) for value in (named["expert"], statistics))
        return open_expert(spec, open_environment(named["env"], env_kwargs), statistics).policy


def load_policy(run_or_file: str | PathLike[str], *, model: keywords.Model | None = None) -> Network:
    """A run's imitator. Call it on one observation or on a batch.

    A run with a model of your own needs `model`: its class, or the `module:Class` that you allow to be imported.
    """
    from bcnoise.core.errors import InputError, UnconfirmedCodeError
    from bcnoise.core.runs import policy_file
    from bcnoise.imitator.files import read_policy

    with holding_objects():
        models = [] if model is None else [model if isinstance(model, str) else label_for(model, "given")]
        try:
            return read_policy(policy_file(Path(run_or_file).expanduser()), models)
        except UnconfirmedCodeError as error:
            raise InputError(f"{error} In Python, give model={error.flags[-1]!r}.") from None


def load_dataset(path: str | PathLike[str]) -> Dataset:
    """A stored dataset, as a sequence of episodes that are read as they are needed."""
    from bcnoise.datasets.store import open_dataset

    return open_dataset(Path(path).expanduser())
