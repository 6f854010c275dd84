"""In robomimic's HDF5 layout each episode is a group data/demo_N, with its observations by key."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from bcnoise.config.settings import ImportSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.datasets.importers.chosen_keys import ChosenKeys
from bcnoise.datasets.importers.keys import Key, choose_keys, listing, usual_actions, usual_observations
from bcnoise.datasets.importers.recordings import Recordings
from bcnoise.datasets.importers.sizes import check_as_floats
from bcnoise.datasets.importers.source_files import arrays_in, open_hdf5


def demonstrations(file: Any) -> list[str]:
    """Return the paths of the episodes' groups, in the order of their numbers. Other layouts have none."""
    is_group = hasattr(file.get("data"), "keys")
    if not is_group:
        return []
    names = [name for name in file["data"] if re.fullmatch(r"demo_\d+", name)]
    names.sort(key=lambda name: int(name.removeprefix("demo_")))
    return [f"data/{name}" for name in names]


def read_robomimic(path: Path, file: Any, settings: ImportSettings) -> Recordings:
    """Read the episodes without `dones`, which robomimic also sets at every step on which the task is solved."""
    groups = demonstrations(file)
    arrays = arrays_in(file[groups[0]])
    keys = [_key(name, array) for name, array in arrays.items() if not name.startswith("next_obs/")]
    usual = usual_observations([key for key in keys if key.name != "states"])  # those are the simulator's
    if not (usual or settings.observation_columns):
        raise InputError(
            f"{path} has robomimic's layout, and {groups[0]} has no observations under obs. Extract them with "
            f"robomimic's dataset_states_to_obs.py, or choose keys with --observation-columns. {listing(keys)}"
        )
    chosen = ChosenKeys(*choose_keys(path, keys, settings, usual, usual_actions(keys)), settings.image_size)
    rewards = settings.reward_column or ("rewards" if "rewards" in arrays else None)
    numbers = [key.name for key in (*chosen.vectors, *chosen.actions)] + ([rewards] if rewards else [])
    for group in groups:
        declared = [_array(f"{path}, {group}", file[group], name) for name in numbers]
        check_as_floats(f"{path}, {group}", declared)

    def episodes() -> Iterator[Episode]:
        with open_hdf5(path) as file:
            for name in groups:
                yield _episode(f"{path}, {name}", file[name], chosen, rewards)

    fields = {"rewards": [rewards]} if rewards else {}
    recordings = chosen.recordings(episodes(), len(groups), keys, "robomimic's groups data/demo_N", fields)
    if len(keys) < len(arrays):
        recordings.taken.unused.append("next_obs")
    if "mask" in file:
        recordings.taken.unused.append("mask")
    return recordings


def _key(name: str, array: Any) -> Key:
    key = Key.of_array(name, array.shape or (), array.dtype, float_images=True)
    return replace(key, renamed=tuple(name.split("/")[1:])) if name.startswith("obs/") else key


def _episode(where: str, group: Any, chosen: ChosenKeys, rewards: str | None) -> Episode:
    others = {"rewards": _array(where, group, rewards)[()]} if rewards else {}
    return chosen.episode(where, lambda key: _array(where, group, key.name), others)


def _array(where: str, group: Any, name: str) -> Any:
    if name not in group:
        raise InputError(f"{where} has no array {name}.")
    return group[name]
