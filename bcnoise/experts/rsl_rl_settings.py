"""An rsl_rl checkpoint has only weights. The program that trained it may have saved the runner's settings beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_CONFIG_BYTES, check_file_size

# Isaac Lab writes the first of these. They are read before any other file, and must be readable.
USUAL_FILES = ("params/agent.yaml", "agent.yaml")
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class SavedSettings:
    """Saved settings hold what a run's file says of one network, and its weights do not."""

    activation: str
    groups: tuple[str, ...]  # of the observation, which it takes side by side
    distribution: str | None  # the name of its class
    path: Path = field(compare=False)


def settings_beside(checkpoint: Path, network: str, hidden: Sequence[int]) -> SavedSettings | None:
    """Find the settings of the "actor", "student" or "teacher", whose hidden layers have these widths."""
    folder = checkpoint.parent
    for path in (folder / name for name in USUAL_FILES):
        if path.is_file() and (usual := _settings_in(path, network, hidden)):
            return usual
    found = []
    for path in sorted([*folder.glob("*"), *folder.glob("params/*")]):
        if path.suffix in _SUFFIXES and path.is_file():
            try:
                found.append(_settings_in(path, network, hidden))
            except InputError:  # it belongs to something else
                continue
    fitting = [settings for settings in found if settings]
    if other := next((settings for settings in fitting if settings != fitting[0]), None):
        raise InputError(
            f"Both {fitting[0].path} and {other.path} could describe {checkpoint}, and they differ. Copy the right one "
            f"to {folder / USUAL_FILES[0]}."
        )
    return fitting[0] if fitting else None


def _settings_in(path: Path, network: str, hidden: Sequence[int]) -> SavedSettings | None:
    with reading(path, "rsl_rl's settings"):
        check_file_size(path, MAX_CONFIG_BYTES)
        content = _mapping(yaml.load(path.read_bytes(), yaml.BaseLoader))  # which builds only text and containers
        for runner in (content, *map(_mapping, content.values())):
            # Since version 4 each network has a section of its own. Before that, they shared one.
            sections = [_mapping(runner.get(name)) for name in (network, "policy")]
            section = next((one for one in sections if isinstance(one.get("activation"), str)), None)
            if section is not None:
                _check_widths(path, section.get("hidden_dims") or section.get(f"{network}_hidden_dims"), hidden)
                sets = _mapping(runner.get("obs_groups"))
                groups = sets.get(network) or (sets.get("policy") if network != "teacher" else None)
                keys = tuple(map(_text, groups)) if isinstance(groups, list) else ()
                return SavedSettings(section["activation"].lower(), keys, _distribution(section), path)
    return None


def _check_widths(path: Path, saved: Any, hidden: Sequence[int]) -> None:
    if not isinstance(saved, list):
        return
    widths = [int(_text(width)) for width in saved]
    if -1 not in widths and widths != list(hidden):  # -1 stands for the width of the input
        raise InputError(
            f"{path} describes hidden layers of {widths}, and the checkpoint beside it has {list(hidden)}. It belongs "
            "to another run."
        )


def _distribution(section: dict[str, Any]) -> str | None:
    if str(section.get("state_dependent_std")).lower() == "true":
        return "HeteroscedasticGaussianDistribution"
    name = _mapping(section.get("distribution_cfg")).get("class_name")
    return name.replace(":", ".").rpartition(".")[2] if isinstance(name, str) else None


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("a list has something other than names or numbers")
    return value
