"""Import D4RL-style flat arrays, from NPZ or HDF5, and the imitation library's trajectories."""

import json
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_DATA_BYTES, MAX_JSON_BYTES, check_file_size, check_size, check_unpacked_size
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.episode_ends import NO_ENDS, Ends, as_rows, ends_from_marks, is_by_episode, with_jumps
from bcnoise.datasets.importers.recordings import (
    OUTCOMES,
    Recordings,
    Taken,
    as_floats,
    cut_episodes,
    one_episode,
    terminations,
    usable_outcome,
)
from bcnoise.datasets.importers.robomimic import demonstrations, read_robomimic

FIELDS = {
    "observations": ("observations", "observation", "obs", "states"),
    "labels": ("actions", "action", "acts"),
    "executed": ("executed", "executed_actions"),
    "noise": ("noise",),
    "rewards": ("rewards", "reward", "rews"),
    "final_observation": ("next_observations", "next_observation", "next_obs", "next_states"),
    "success": ("success", "is_success", "successes"),
    "cost": ("costs", "cost"),
}
# With a value for each step.
_MARKS = {
    "terminals": ("terminals", "terminations", "terminated", "terminal", "is_terminal"),
    "dones": ("dones", "done"),
    "timeouts": ("timeouts", "timeout", "truncations", "truncated"),
    "lasts": ("episode_terminals", "is_last"),
    "starts": ("episode_starts", "is_first"),
    "episode": ("episode", "episodes", "episode_ids", "episode_id", "episode_index"),
}
# With a value for each episode.
_EXTENTS = {
    "indices": ("indices", "episode_ends"),
    "lengths": ("lengths", "episode_lengths", "traj_lengths", "ep_lens"),
}
_MASKS = ("mask", "masks", "attention_mask", "valid")  # of the steps that are not padding
_NAMES = FIELDS | _MARKS | _EXTENTS


def read_npz(path: Path, settings: ImportSettings) -> Recordings:
    with reading(path, "NumPy arrays"):
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, archive, MAX_DATA_BYTES)
            check_size(path, sum(_declared_bytes(archive, name) for name in archive.namelist()), MAX_DATA_BYTES)
        with np.load(path, allow_pickle=False) as file:
            return _from_arrays(path, list(file), lambda key: file[key], settings.max_episode_steps)


def _declared_bytes(archive: zipfile.ZipFile, name: str) -> int:
    """NumPy allocates what a header declares before it reads the data."""
    with archive.open(name) as member:
        old = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    return math.prod(shape) * dtype.itemsize


def read_hdf5(path: Path, settings: ImportSettings) -> Recordings:
    h5py = require("h5py", "minari")
    with reading(path, "HDF5 arrays"), h5py.File(path, "r") as file:
        if "episode_0" in file:
            raise InputError(f"{path} is part of a Minari dataset: give the dataset's folder.")
        check_hdf5(path, file)
        if demonstrations(file):
            return read_robomimic(path, file, settings)
        return _from_arrays(path, list(file), lambda key: file[key][()], settings.max_episode_steps)


def check_hdf5(path: Path, file: Any) -> None:
    """An HDF5 file can declare any size, and can point into other files on the reader's disk."""
    h5py, sizes = require("h5py", "minari"), []

    def visit(name: str, link: Any) -> str | None:
        if isinstance(link, h5py.ExternalLink):
            return name
        item = file[name]
        if isinstance(item, h5py.Dataset):
            sizes.append(math.prod(item.shape or ()) * item.dtype.itemsize)
            return name if item.external or item.is_virtual else None
        return None

    if outside := file.visititems_links(visit):
        raise InputError(f"{path}: {outside} refers to another file. Save the arrays in the file itself.")
    check_size(path, sum(sizes), MAX_DATA_BYTES)


def _find(path: Path, keys: list[str]) -> dict[str, str]:
    by_case = {key.lower(): key for key in keys}
    found = {name: by_case[alias] for name, aliases in _NAMES.items() for alias in aliases[::-1] if alias in by_case}
    if not {"observations", "labels"} <= found.keys():
        raise InputError(f"{path} needs arrays named observations and actions, and has {sorted(keys)[:20]}.")
    return found


def _from_arrays(path: Path, keys: list[str], read: Callable[[str], Any], time_limit: int | None) -> Recordings:
    names = _find(path, keys)
    arrays = {role: np.asarray(read(key)) for role, key in names.items()}
    for role in [role for role in (*_MARKS, *_EXTENTS) if role in arrays and arrays[role].ndim == 0]:
        del names[role], arrays[role]  # a setting, such as timeout=200
    for role in (role for role in OUTCOMES if role in arrays):
        if arrays[role].size != _steps_in(arrays) or usable_outcome(role, arrays[role]) is None:
            del names[role], arrays[role]
    if is_by_episode(arrays):
        if mask := next((key for key in keys if key.lower() in _MASKS), None):
            names["mask"], arrays["mask"] = mask, np.asarray(read(mask))
        arrays, ends = as_rows(path, arrays, time_limit)
    else:
        _check_rows(path, arrays)
        ends = _ends_from_extents(path, arrays, names)
    tables = {role: as_floats(path, names.get(role, role), arrays[role]) for role in FIELDS if role in arrays}
    marks = {role: as_floats(path, names[role], arrays[role]).ravel() for role in _MARKS if role in arrays}
    if "indices" in arrays and len(marks.get("terminals", ())) == ends.last_steps.sum():
        # The imitation library's older form has one `terminal` for each episode.
        per_episode, marks["terminals"] = marks["terminals"], np.zeros(len(ends.last_steps))
        marks["terminals"][ends.last_steps] = per_episode

    marked = ends_from_marks(path, marks, names, len(tables["labels"]))
    ends = Ends(ends.last_steps | marked.last_steps, ends.found_by + marked.found_by)
    if "final_observation" in names and not {"episode", *_EXTENTS} & names.keys():  # or else the file has said
        ends = with_jumps(path, ends, tables["observations"], tables["final_observation"], names["final_observation"])
    terminals = terminations(marks)
    fields = {role: [names[role]] for role in FIELDS if role in names}
    fields |= {} if terminals is None else {"terminated": [names.get("terminals") or names["dones"]]}
    taken = Taken(fields, ", ".join(ends.found_by) or NO_ENDS, [key for key in keys if key not in names.values()])
    return Recordings(cut_episodes(path, tables, ends.last_steps, terminals), taken)


def _steps_in(arrays: dict[str, Array]) -> int:
    return math.prod(arrays["labels"].shape[: 2 if is_by_episode(arrays) else 1])


def _check_rows(path: Path, arrays: dict[str, Array]) -> None:
    observations, labels = arrays["observations"], arrays["labels"]
    if labels.ndim > 2:
        raise InputError(
            f"{path}: actions has the shape {labels.shape}, and the rewards or flags are not of episodes × steps. "
            "Give them all that shape, or all a row for each step."
        )
    like_a_grid = labels.ndim == 2 and observations.ndim == 3 and observations.shape[1] - labels.shape[1] in (0, 1)
    if like_a_grid and labels.shape[1] > 1 and arrays.keys() == {"observations", "labels"}:
        warn(
            f"{path} is read as {len(labels):,} steps of {labels.shape[1]:,} actions each. If it holds episodes × "
            "steps, give actions a third axis."
        )


def _ends_from_extents(path: Path, arrays: dict[str, Array], names: dict[str, str]) -> Ends:
    steps = len(as_floats(path, names["labels"], arrays["labels"]))
    ends, found_by = np.zeros(steps, bool), []
    for role in (role for role in _EXTENTS if role in arrays):
        stops = np.asarray(np.cumsum(arrays[role]) if role == "lengths" else arrays[role], int).ravel()
        if len(stops) == steps and set(stops.tolist()) <= {0, 1}:  # a flag for each step after all
            stops = np.flatnonzero(stops) + 1
        elif role == "lengths" and len(stops) == steps and stops[-1] != steps:  # each step has its episode's length
            del names[role]
            continue
        elif names[role].lower() == "episode_ends" and stops[-1] == steps - 1:  # last rows, not the rows after them
            stops = stops + 1
        if ((stops < 1) | (stops > steps)).any():
            raise InputError(f"{path}: {names[role]} does not divide {steps} steps into episodes.")
        ends[[*(stops - 1), -1]] = True
        found_by.append(names[role])
    return Ends(ends, found_by)


def read_imitation(folder: Path) -> Recordings:
    """A Hugging Face dataset folder with a row for each trajectory. Its pickled `infos` are not read."""
    arrow = require("pyarrow", "minari")
    episodes: list[Episode] = []
    with reading(folder, "the imitation library's trajectories"):
        check_file_size(folder / "state.json", MAX_JSON_BYTES)
        names = [entry["filename"] for entry in json.loads((folder / "state.json").read_bytes())["_data_files"]]
        size, columns = 0, []
        for name in names:
            for batch in arrow.ipc.open_stream(folder / Path(name).name):
                size += batch.nbytes
                check_size(folder, size, MAX_DATA_BYTES)
                columns = batch.schema.names
                wanted = [key for key in ("obs", "acts", "rews", "terminal") if key in columns]
                for at in range(len(batch)):
                    (row,) = batch.select(wanted).slice(at, 1).to_pylist()
                    arrays = {
                        "observations": _exact(row["obs"]),
                        "labels": _exact(row["acts"]),
                        "rewards": row.get("rews"),
                    }
                    episodes.append(one_episode(f"{folder}, trajectory {len(episodes)}", arrays, row.get("terminal")))
    roles = {"observations": "obs", "labels": "acts", "rewards": "rews", "terminated": "terminal"}
    fields = {role: [name] for role, name in roles.items() if name in columns}
    unused = [name for name in columns if name not in roles.values()]
    return Recordings(episodes, Taken(fields, "a row for each trajectory", unused))


def _exact(rows: list[Any]) -> Any:
    """Python's floats, as float32 where that is what they were."""
    wide = np.array(rows, float)
    return wide.astype(np.float32) if np.array_equal(wide.astype(np.float32), wide) else wide
