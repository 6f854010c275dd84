"""Turn the objects among the API's keywords into the text that settings hold."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium

from bcnoise.config.yaml_files import CONFIG, read_config
from bcnoise.core.fingerprints import fingerprint_of
from bcnoise.core.objects import importable_name, is_label, label_for
from bcnoise.core.policy import Policy
from bcnoise.datasets.importers.in_memory import store_episodes
from bcnoise.datasets.store import Dataset
from bcnoise.experts.loading import is_sb3_object
from bcnoise.policies.controller import Controller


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
        value, convert = flags[name], converters[name]
        several = isinstance(value, list | tuple)
        converted[name] = [convert(one) for one in value] if several else convert(value)
    if command in ("train", "eval") and "data" in flags:
        converted["data"] = _data(command, flags)
    return converted


def _environment(value: Any) -> Any:
    if isinstance(value, gymnasium.Env):  # its attributes are its state, so only its classes tell what it is
        return label_for(value, fingerprint_of([str(value.spec), type(value), type(value.unwrapped)]))
    return label_for(value, fingerprint_of(value)) if callable(value) else value


def _policy(value: Any) -> Any:
    if isinstance(value, dict) and "path" in value:  # the result of `train`
        return value["path"]
    if isinstance(value, Controller):
        return _code(value.target) if is_label(value.spec) else value.spec
    if isinstance(value, Policy):
        return label_for(value, value.fingerprint)
    if is_sb3_object(value):
        return label_for(value, fingerprint_of(list(value.policy.state_dict().values())))
    return _code(value)


def _code(value: Any) -> Any:
    """By its name where it has one, since a stored run can then rebuild it."""
    if not callable(value):
        return value
    return importable_name(value) or label_for(value, fingerprint_of(value))


def _data(command: str, flags: Mapping[str, Any]) -> Any:
    data = flags["data"]
    if isinstance(data, Dataset):
        return data.folder
    if data is None or isinstance(data, str | PathLike):
        return data
    stored = read_config(Path(flags["resume"]).expanduser() / CONFIG) if flags.get("resume") else {}
    sigma, env = (flags.get(name) or stored.get(name) for name in ("sigma", "env"))
    episodes = list(data) if isinstance(data, list | tuple) else [data]
    return store_episodes(episodes, sigma and float(sigma), keyed=command == "train" and env is None)
