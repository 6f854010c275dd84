"""The Python API takes the commands' flags as keywords, and returns what `--json` prints.

Each function imports its own machinery, so that `import bcnoise` is quick and needs no torch.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack

from bcnoise.config import keywords, settings
from bcnoise.config.validation import validate
from bcnoise.core.errors import InputError, UnconfirmedCodeError
from bcnoise.core.objects import holding_objects, name_of_code

if TYPE_CHECKING:
    from bcnoise.core.policy import Policy
    from bcnoise.datasets.store import Dataset
    from bcnoise.imitator.policy import Imitator
    from bcnoise.reporting.result_dict import ResultDict


F = TypeVar("F", bound=Callable[..., Any])

_IN_PYTHON = {
    "env": "; or a function that makes an environment, or one that is made",
    "expert": "; or any callable, class, object with get_action, loaded policy or SB3 agent",
    "model": "; or the class itself",
    "head": "; or the class itself",
    "data": "; or a list with a dict of arrays for each episode",
    "config": "a YAML file of these settings; keywords override it",
    "callbacks": "Lightning callbacks, which see the metrics train_loss and val_loss",
}


def showing(typed: type, model: type[settings.Settings]) -> Callable[[F], F]:
    """List the keywords in the function's signature and docstring, which Python does not do for `**flags`."""

    def decorate(function: F) -> F:
        *leading, rest = inspect.signature(function).parameters.values()
        named = []
        lines = []
        for name in sorted(typed.__annotations__):
            field = model.model_fields.get(name)
            is_open = field is None or field.is_required() or name in model.decided_by_recipes()
            default = None if is_open or field is None else field.default
            named.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
            lines.append(f"    {name}: {field.description if field else ''}{_IN_PYTHON.get(name, '')}")
        function.__dict__["__signature__"] = inspect.Signature([*leading, *named, rest.replace(annotation=rest.empty)])
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Keywords:", *lines])
        return function

    return decorate


@showing(keywords.TrainSettings, settings.TrainSettings)
def train(**flags: Unpack[keywords.TrainSettings]) -> ResultDict:
    """Collect demonstrations, fit an imitator and evaluate it."""
    callbacks = flags.pop("callbacks", None) or []
    return _run("train", dict(flags), callbacks=callbacks if isinstance(callbacks, list | tuple) else [callbacks])


@showing(keywords.EvalSettings, settings.EvalSettings)
def evaluate(*runs: keywords.AnyPolicy | ResultDict, **flags: Unpack[keywords.EvalSettings]) -> ResultDict:
    """Evaluate a policy, or compare several. Keywords that you leave out are the run's.

    Each is a run, a policy file, an ONNX, TorchScript or C file, an agent, a `module:name` or any callable.
    """
    return _run("eval", {**flags, "runs": runs} if runs else dict(flags))


@showing(keywords.CollectSettings, settings.CollectSettings)
def collect(**flags: Unpack[keywords.CollectSettings]) -> ResultDict:
    """Write a dataset of the expert's episodes."""
    return _run("collect", dict(flags))


@showing(keywords.SweepSettings, settings.SweepSettings)
def sweep(**flags: Unpack[keywords.SweepSettings]) -> ResultDict:
    """Measure the expert's return against the noise."""
    return _run("sweep", dict(flags))


@showing(keywords.StudySettings, settings.StudySettings)
def study(**flags: Unpack[keywords.StudySettings]) -> ResultDict:
    """Train and evaluate a grid of methods, noise levels, dataset sizes and seeds."""
    return _run("study", dict(flags))


@showing(keywords.ExportSettings, settings.ExportSettings)
def export(run: keywords.Location | ResultDict | None = None, **flags: Unpack[keywords.ExportSettings]) -> ResultDict:
    """Write the imitator of a run or policy file for ONNX, Stable-Baselines3, C or LeRobot."""
    return _run("export", {**flags, "run": run})


@showing(keywords.TrialsSettings, settings.TrialsSettings)
def trials(*files: keywords.Location, **flags: Unpack[keywords.TrialsSettings]) -> ResultDict:
    """Find each policy's guarantee, and which is better, from sheets of trials that were run elsewhere."""
    return _run("trials", {**flags, "files": files} if files else dict(flags))


def load_expert(
    spec: keywords.AnyPolicy | None = None,
    *,
    env: keywords.Env,
    statistics: keywords.Location | None = None,
    expert_reads: str | Sequence[str] | None = None,
    expert_output: str | None = None,
    **env_kwargs: Any,
) -> Policy:
    """Load the expert that `--expert spec --env env` names. Further keywords go to the environment."""
    from bcnoise.experts.loading import open_expert
    from bcnoise.experts.wiring import Wiring
    from bcnoise.sim.environment import open_environment
    from bcnoise.sim.instances import keeping_one_instance

    with holding_objects(), keeping_one_instance():
        named = _as_settings("collect", {"env": env, "expert": spec})
        spec = None if named["expert"] is None else str(named["expert"])
        statistics = None if statistics is None else str(statistics)
        keys = (expert_reads,) if isinstance(expert_reads, str) else tuple(expert_reads or ())
        wiring = Wiring(keys, None if expert_output is None else str(expert_output))
        return open_expert(spec, open_environment(named["env"], env_kwargs), statistics, wiring=wiring).policy


def load_policy(
    run_or_file: keywords.Location,
    *,
    model: keywords.Code | None = None,
    head: keywords.Code | None = None,
    model_kwargs: Mapping[str, Any] | None = None,
) -> Imitator:
    """Load a run's imitator. Call it on one observation or on a batch.

    A run with a model or a head of your own needs `model` or `head`: its class, or the `module:Class` that you allow
    to be imported. Arguments of the model that name a path must likewise be repeated in `model_kwargs`.
    """
    from bcnoise.config.runs import policy_file
    from bcnoise.imitator.files import read_policy
    from bcnoise.imitator.own_code import Confirmed

    def named(code: keywords.Code | None) -> list[str]:
        return [] if code is None else [name_of_code(code)]

    with holding_objects():
        confirmed = Confirmed(named(model), named(head), model_kwargs or {})
        try:
            return read_policy(policy_file(Path(run_or_file).expanduser()), confirmed)
        except UnconfirmedCodeError as error:
            raise InputError(f"{error} In Python, give {error.keywords}.") from None


def load_dataset(path: str | PathLike[str]) -> Dataset:
    """Open a stored dataset, as a sequence of episodes that are read as they are needed."""
    from bcnoise.datasets.store import open_dataset

    return open_dataset(Path(path).expanduser())


def _run(command: str, flags: dict[str, Any], **objects: Any) -> ResultDict:
    from bcnoise.reporting.result_dict import ResultDict
    from bcnoise.workflows import COMMANDS

    with holding_objects():
        return ResultDict.of(COMMANDS[command].run(_as_settings(command, flags), **objects))


def _as_settings(command: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the objects among the keywords into the text that settings hold. Call it inside `holding_objects`."""
    from bcnoise.experts.specs import spec_of
    from bcnoise.sim.ids import id_of

    converters: dict[str, Callable[[Any], Any]] = {
        "env": id_of,
        "expert": spec_of,
        "runs": spec_of,
        "run": spec_of,
        "init": spec_of,
        "model": name_of_code,
        "head": name_of_code,
    }
    converted = dict(flags)
    for name in converters.keys() & flags.keys():
        value = flags[name]
        convert = converters[name]
        converted[name] = [convert(one) for one in value] if isinstance(value, list | tuple) else convert(value)
    if isinstance(flags.get("vary"), Mapping):
        converted["vary"] = [f"{name}={_listed(values)}" for name, values in flags["vary"].items()]
    if command in ("train", "eval", "study") and "data" in flags:
        converted["data"] = _data_as_a_path(command, flags)
    return converted


def _listed(values: Any) -> str:
    import numpy as np

    return ", ".join(json.dumps(np.asarray(value).tolist()) for value in values)


def _data_as_a_path(command: str, flags: Mapping[str, Any]) -> Any:
    from bcnoise.config.yaml_files import CONFIG, read_config
    from bcnoise.datasets.importers.in_memory import store_episodes
    from bcnoise.datasets.store import Dataset

    def folder_of(data: Any) -> Any:
        if isinstance(data, dict) and "path" in data:  # the result of `collect`
            return data["path"]
        if isinstance(data, Dataset):
            return data.folder
        return data if isinstance(data, str | PathLike) else None

    data = flags["data"]
    if data is None or folder_of(data):
        return folder_of(data)
    if isinstance(data, list | tuple) and data and all(map(folder_of, data)):
        return list(map(folder_of, data))
    stored = read_config(Path(flags["resume"]).expanduser() / CONFIG) if flags.get("resume") else {}
    named = {name: flags.get(name) or stored.get(name) for name in ("sigma", "sigma_scale")}
    declared = validate(settings.ImportSettings, {"source": "data"} | {name: x for name, x in named.items() if x})
    episodes = list(data) if isinstance(data, list | tuple) else [data]
    keyed = command == "train" and flags.get("env") is None and stored.get("env") is None
    return store_episodes(episodes, declared.noise_at(declared.sigma or 0), keyed)
