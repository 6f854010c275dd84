"""Turn the objects among the API's keywords into the text that settings hold."""

import json
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.config.validation import validate
from bcnoise.config.yaml_files import CONFIG, read_config
from bcnoise.core.fingerprints import fingerprint_of, settled_attributes
from bcnoise.core.objects import importable_name, is_label, label_for
from bcnoise.core.policy import Policy
from bcnoise.datasets.importers.in_memory import store_episodes
from bcnoise.datasets.store import Dataset
from bcnoise.experts.controller import Controller
from bcnoise.experts.sb3_objects import BarePolicy, sb3_object, weights_fingerprint


def as_settings(command: str, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Call it inside `holding_objects`. What is of no known kind is left for the settings to refuse."""
    converters: dict[str, Callable[[Any], Any]] = {
        "env": _environment,
        "expert": _policy,
        "runs": _policy,
        "run": _policy,
        "model": _code,
    }
    converted = dict(flags)
    for name in converters.keys() & flags.keys():
        value = flags[name]
        convert = converters[name]
        several = isinstance(value, list | tuple)
        converted[name] = [convert(one) for one in value] if several else convert(value)
    if isinstance(flags.get("vary"), Mapping):
        converted["vary"] = [f"{name}={_listed(values)}" for name, values in flags["vary"].items()]
    if command in ("train", "eval") and "data" in flags:
        converted["data"] = _data(command, flags)
    return converted


def _listed(values: Any) -> str:
    return ", ".join(json.dumps(np.asarray(value).tolist()) for value in values)


def _environment(value: Any) -> Any:
    if isinstance(value, gymnasium.Env):  # its other attributes are its state
        parameters = [one for one in settled_attributes(value.unwrapped) if isinstance(one, int | float | str)]
        return label_for(value, fingerprint_of([str(value.spec), type(value), type(value.unwrapped), parameters]))
    return label_for(value, fingerprint_of(value)) if callable(value) else value


def _policy(value: Any) -> Any:
    if isinstance(value, dict) and "path" in value:  # the result of `train`
        return value["path"]
    if isinstance(value, Controller) and not isinstance(value, BarePolicy):  # that one holds its statistics
        return _code(value.target) if is_label(value.spec) else value.spec
    if isinstance(value, Policy):
        return label_for(value, value.fingerprint)
    if (owner := sb3_object(value)) is not None:
        return label_for(owner, weights_fingerprint(owner))
    return _code(value)


def _code(value: Any) -> Any:
    """By its name where it has one, since a stored run can then rebuild it."""
    if not callable(value):
        return value
    return importable_name(value) or label_for(value, fingerprint_of(value))


def _data(command: str, flags: Mapping[str, Any]) -> Any:
    data = flags["data"]
    if isinstance(data, dict) and "path" in data:  # the result of `collect`
        return data["path"]
    if isinstance(data, Dataset):
        return data.folder
    if data is None or isinstance(data, str | PathLike):
        return data
    stored = read_config(Path(flags["resume"]).expanduser() / CONFIG) if flags.get("resume") else {}
    named = {name: flags.get(name) or stored.get(name) for name in ("sigma", "sigma_scale")}
    declared = validate(ImportSettings, {"source": "data"} | {name: x for name, x in named.items() if x})
    episodes = list(data) if isinstance(data, list | tuple) else [data]
    keyed = command == "train" and flags.get("env") is None and stored.get("env") is None
    return store_episodes(episodes, declared.noise_at(declared.sigma or 0), keyed)
