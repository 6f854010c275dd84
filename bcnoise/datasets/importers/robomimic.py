"""Import robomimic's HDF5 layout: a group data/demo_N for each episode, with its observations by key."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.errors import InputError
from bcnoise.datasets.column_names import matching
from bcnoise.datasets.importers.recordings import Recordings, Taken, as_floats, one_episode


def demonstrations(file: Any) -> list[str]:
    """The paths of the episodes' groups, in the order of their numbers. Other layouts have none."""
    names = (
        [name for name in file["data"] if re.fullmatch(r"demo_\d+", name)] if hasattr(file.get("data"), "keys") else []
    )
    return [f"data/{name}" for name in sorted(names, key=lambda name: int(name.removeprefix("demo_")))]


def read_robomimic(path: Path, file: Any, settings: ImportSettings) -> Recordings:
    """`dones` is not read, since robomimic also sets it at every step on which the task is solved."""
    groups = demonstrations(file)
    first = file[groups[0]]
    if not hasattr(first.get("obs"), "keys") or "actions" not in first:
        raise InputError(
            f"{path} has robomimic's layout, and {groups[0]} lacks actions or a group obs. "
            "Extract the observations with robomimic's dataset_states_to_obs.py."
        )
    keys = _chosen_keys(path, first["obs"], settings)
    episodes = []
    for name in groups:
        group, where = file[name], f"{path}, {name}"
        observations = np.hstack([as_floats(where, key, group["obs"][key][()]) for key in keys])
        rewards = group["rewards"][()] if "rewards" in group else None
        arrays = {"observations": observations, "labels": group["actions"][()], "rewards": rewards}
        episodes.append(one_episode(where, arrays, None))

    columns = [f"{key}[{at}]" for key in keys for at in range(int(np.prod(first["obs"][key].shape[1:])))]
    fields = {"observations": columns, "labels": ["actions"]} | ({"rewards": ["rewards"]} if "rewards" in first else {})
    unused = [name for name in first if name not in ("obs", "actions", "rewards")]
    unused += [f"obs/{key}" for key in first["obs"] if key not in keys]
    return Recordings(episodes, Taken(fields, "robomimic's groups data/demo_N", unused, by_column=True))


def _chosen_keys(path: Path, group: Any, settings: ImportSettings) -> list[str]:
    """Those that the user names, or else all but the images."""
    keys = list(group)
    chosen = [] if settings.observation_columns else [key for key in keys if group[key].ndim <= 2]
    for pattern in settings.observation_columns:
        if not (matches := matching(keys, pattern)):
            raise InputError(f"{path}: no observation key matches {pattern!r}; the keys are {', '.join(keys)}.")
        chosen += [keys[at] for at in matches]
    if not chosen:
        raise InputError(f"{path} has only images among its observations ({', '.join(keys)}), and vectors are needed.")
    return chosen
