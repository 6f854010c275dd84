"""An HDF5 file may have a numbered group for each episode, as robomimic's data/demo_N and ManiSkill's traj_N are."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.column_names import matching
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.datasets.importers.chosen_keys import ChosenKeys
from bcnoise.datasets.importers.keys import (
    FIELDS,
    OBSERVATIONS,
    Key,
    choose_keys,
    listing,
    usual_actions,
    usual_observations,
)
from bcnoise.datasets.importers.pictures import EncodedFrames
from bcnoise.datasets.importers.recordings import Recordings
from bcnoise.datasets.importers.remarks import find_remarks
from bcnoise.datasets.importers.sizes import check_as_floats
from bcnoise.datasets.importers.source_files import arrays_in, open_hdf5

_NUMBERED = re.compile(r"(\D*)(\d+)")
_ROBOMIMIC = "data/demo_"
# Not `dones`, which robomimic also sets at every step on which the task is solved.
_FURTHER = {"rewards": FIELDS["rewards"], "success": FIELDS["success"], "terminated": ("terminated", "terminations")}


def episode_groups(file: Any, settings: ImportSettings) -> list[str]:
    """Return the paths of the episodes' groups, in the order of their numbers. Other layouts have none."""
    if any(name.lower() in FIELDS["labels"] for name in file):
        return []
    inner = [f"data/{name}" for name in file["data"]] if _is_group(file.get("data")) else []
    families: dict[str, list[tuple[int, str]]] = {}
    for name in (*inner, *file):
        if (found := _NUMBERED.fullmatch(name)) and _is_group(file.get(name)):
            families.setdefault(found[1], []).append((int(found[2]), name))
    for stem, members in families.items():
        groups = [name for _, name in sorted(members)]
        wanted = _inside(groups, settings.action_columns) or FIELDS["labels"]
        names = list(arrays_in(file[groups[0]]))
        if stem == _ROBOMIMIC or any(matching(names, pattern) for pattern in wanted):
            return groups
    return []


def _is_group(item: Any) -> bool:
    return hasattr(item, "keys")


def _inside(groups: Sequence[str], patterns: Sequence[str]) -> tuple[str, ...]:
    """Take off each pattern a beginning that stands for all of the groups, as in traj_*/obs."""
    depth = groups[0].count("/") + 1
    own = []
    for pattern in patterns:
        *start, rest = pattern.split("/", depth)
        names_all = len(start) == depth and all(fnmatchcase(group, "/".join(start)) for group in groups)
        own.append(rest if names_all else pattern)
    return tuple(own)


def read_groups(path: Path, file: Any, groups: Sequence[str], settings: ImportSettings) -> Recordings:
    """Read an episode from each group. Its flags never cut it, since they often stay set once the task is solved."""
    named = {name: _inside(groups, getattr(settings, name)) for name in ("observation_columns", "action_columns")}
    settings = settings.model_copy(update=named)
    arrays = arrays_in(file[groups[0]])
    keys = [_key(name, array) for name, array in arrays.items() if not name.startswith("next_obs/")]
    is_robomimic = groups[0].startswith(_ROBOMIMIC)
    usual = usual_observations([key for key in keys if not (is_robomimic and key.name == "states")])  # a simulator's
    if is_robomimic and not (usual or settings.observation_columns):
        raise InputError(
            f"{path} has robomimic's layout, and {groups[0]} has no observations under obs. Extract them with "
            f"robomimic's dataset_states_to_obs.py, or choose keys with --observation-columns. {listing(keys)}"
        )
    observations, actions = choose_keys(path, keys, settings, usual, usual_actions(keys))
    unkeyed = not is_robomimic and len(observations) == 1 and observations[0].name.lower() in OBSERVATIONS
    chosen = ChosenKeys(observations, actions, settings.image_size, unkeyed)
    further = {role: name for role, names in _FURTHER.items() for name in names if name in arrays and arrays[name].ndim}
    if settings.reward_column:
        further["rewards"] = settings.reward_column
    numbers = [*(key.name for key in (*chosen.vectors, *chosen.actions)), *further.values()]
    for group in groups:
        declared = [_array(f"{path}, {group}", file[group], name) for name in numbers]
        check_as_floats(f"{path}, {group}", declared)

    def episodes() -> Iterator[Episode]:
        with open_hdf5(path) as file:
            for name in groups:
                yield _episode(f"{path}, {name}", file[name], chosen, further)

    fields = {role: [name] for role, name in further.items()}
    fields |= {role: [name] for role, name in _remarks(file[groups[0]], chosen).items()}
    if "success" not in further and "success" in file[groups[0]].attrs:
        fields["success"] = ["the attribute success"]
    stem = groups[0].rstrip("0123456789")
    ends = f"robomimic's groups {stem}N" if is_robomimic else f"the groups {stem}N"
    recordings = chosen.recordings(episodes(), len(groups), keys, ends, fields)
    if len(keys) < len(arrays):
        recordings.taken.unused.append("next_obs")
    if "mask" in file:
        recordings.taken.unused.append("mask")
    return recordings


def _key(name: str, array: Any) -> Key:
    array = EncodedFrames.in_place_of(array)
    key = Key.of_array(name, array.shape or (), array.dtype, float_images=True)
    return replace(key, renamed=tuple(name.split("/")[1:])) if name.startswith("obs/") else key


def _episode(where: str, group: Any, chosen: ChosenKeys, further: Mapping[str, str]) -> Episode:
    def read(key: Key) -> Any:
        array = _array(where, group, key.name)
        return EncodedFrames.in_place_of(array) if key.image else array

    others = {role: _array(where, group, name)[()] for role, name in further.items()}
    terminated = bool(np.any(others.pop("terminated")[-1:])) if "terminated" in others else None
    others.setdefault("success", group.attrs.get("success"))
    for role, name in _remarks(group, chosen).items():
        others[role] = group.attrs[name] if name in group.attrs else group[name][()]
    return chosen.episode(where, read, others, terminated)


def _remarks(group: Any, chosen: ChosenKeys) -> dict[str, str]:
    """Find a group's own remarks, since only some episodes may have them. The task may be an attribute."""
    steps = len(group[chosen.actions[0].name])
    taken = [key.name for key in chosen.keys]
    arrays = find_remarks(name for name in group if name not in taken and not _is_group(group[name]))
    attributes = {role: name for role, name in find_remarks(group.attrs).items() if role == "task"}
    return {role: name for role, name in arrays.items() if 0 < (group[name].size or 0) <= steps + 1} | attributes


def _array(where: str, group: Any, name: str) -> Any:
    if name not in group:
        raise InputError(f"{where} has no array {name}.")
    return group[name]
