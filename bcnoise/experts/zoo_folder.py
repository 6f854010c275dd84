"""This module finds an SB3 agent's archive, and the settings and statistics that were saved beside it."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import MAX_CONFIG_BYTES, check_file_size

_CHECKPOINT = re.compile(r"(.+)_(\d+_steps)")
UNSET = (None, "", "null", "~", "None")
STATISTICS_NAMES = ("vecnormalize.pkl", "vec_normalize.pkl")  # the zoo's name, and the hub's


@dataclass(frozen=True)
class SavedAgent:
    """A saved agent is an SB3 archive, with what is known of its statistics and its training."""

    archive: Path
    statistics: Path | None  # a file whose name or place ties it to this agent
    config: dict[str, Any] | None  # the zoo's config.yml, with every scalar as text
    arguments: dict[str, Any]  # its args.yml, likewise
    spec: str | None = None  # of a Python object, whose archive is a temporary file
    normalised: bool | None = None  # whether its observations are, if that object's environment shows it

    @property
    def name(self) -> str:
        return self.spec or str(self.archive)

    @property
    def env_id(self) -> str | None:
        name = self.arguments.get("env")
        return name if isinstance(name, str) else None


def find_agent(path: Path) -> SavedAgent:
    archive = _choose_archive(path) if path.is_dir() else path
    folder = archive.parent
    checkpoint = _CHECKPOINT.fullmatch(archive.stem)
    homes = [folder / archive.stem, folder]
    if checkpoint or archive.stem == "best_model":
        homes += [config.parent for config in folder.glob("*/config.yml")]
    candidates = [folder / f"{archive.stem}_{name}" for name in STATISTICS_NAMES]
    if checkpoint:  # the final statistics are not those that an earlier checkpoint was trained with
        candidates.append(folder / "{}_vecnormalize_{}.pkl".format(*checkpoint.groups()))
    own_homes = [home for home in homes if home != folder or (home / "config.yml").exists()]
    candidates += [home / name for home in own_homes for name in STATISTICS_NAMES]
    statistics = next((file for file in candidates if file.exists()), None)
    home = next((home for home in homes if (home / "config.yml").exists()), None)
    if home is None:
        return SavedAgent(archive, statistics, None, {})
    arguments = _read_zoo_yaml(home / "args.yml") if (home / "args.yml").exists() else {}
    return SavedAgent(archive, statistics, _read_zoo_yaml(home / "config.yml"), arguments)


def _choose_archive(folder: Path) -> Path:
    archives = sorted(path for path in folder.glob("*.zip") if path.name != "train_eval_metrics.zip")
    final = [path for path in archives if path.stem != "best_model" and not _CHECKPOINT.fullmatch(path.stem)]
    candidates = final or archives
    if not candidates:
        raise InputError(f"{folder} holds no expert: it has neither a policy.safetensors nor an SB3 .zip.")
    if len(candidates) > 1:
        raise InputError(f"{folder} holds several agents: name one, such as {candidates[0]}.")
    return candidates[0]


def _read_zoo_yaml(path: Path) -> dict[str, Any]:
    """Read a file that the zoo tags as Python objects. BaseLoader ignores tags, and builds only text and lists."""
    with reading(path, "the zoo's YAML"):
        check_file_size(path, MAX_CONFIG_BYTES)
        content = yaml.load(path.read_bytes(), yaml.BaseLoader)
        if isinstance(content, list):
            return dict(content[0])
        return dict(content or {})
