"""Import D4RL-style flat arrays, from NPZ or HDF5, and the imitation library's trajectories."""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.datasets.episode import Episode
from bcnoise.datasets.recordings import Recordings, as_floats, cut_episodes, one_episode
from bcnoise.errors import InputError, reading, require
from bcnoise.files import MAX_DATA_BYTES, MAX_JSON_BYTES, check_file_size, check_size, check_unpacked_size

_NAMES = {
    "observations": ("observations", "observation", "obs", "states"),
    "labels": ("actions", "action", "acts"),
    "executed": ("executed", "executed_actions"),
    "noise": ("noise",),
    "rewards": ("rewards", "reward", "rews"),
    "final_observation": ("next_observations", "next_obs"),
    "terminals": ("terminals", "terminations", "terminated", "terminal", "dones", "done"),
    "timeouts": ("timeouts", "truncations", "truncated"),
    "starts": ("episode_starts",),
    "episode": ("episode", "episodes", "episode_ids"),
    "indices": ("indices",),
}


def read_npz(path: Path) -> Recordings:
    with reading(path, "NumPy arrays"):
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, archive, MAX_DATA_BYTES)
            check_size(path, sum(_declared_bytes(archive, name) for name in archive.namelist()), MAX_DATA_BYTES)
        with np.load(path, allow_pickle=False) as file:
            return _from_arrays(path, {name: file[key] for name, key in _find(path, list(file)).items()})


def _declared_bytes(archive: zipfile.ZipFile, name: str) -> int:
    """NumPy allocates what a header declares before it reads the data."""
    with archive.open(name) as member:
        old = np.lib.format.read_magic(member) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(member)
    return math.prod(shape) * dtype.itemsize


def read_hdf5(path: Path) -> Recordings:
    h5py = require("h5py", "minari")
    with reading(path, "HDF5 arrays"), h5py.File(path, "r") as file:
        if "episode_0" in file:
            raise InputError(f"{path} is part of a Minari dataset: give the dataset's folder.")
        check_hdf5(path, file)
        return _from_arrays(path, {name: file[key][()] for name, key in _find(path, list(file)).items()})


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


def _from_arrays(path: Path, arrays: Mapping[str, Any]) -> Recordings:
    tables = {name: as_floats(path, name, values) for name, values in arrays.items() if name != "indices"}
    marks = {
        name: tables.pop(name).ravel() for name in ("terminals", "timeouts", "starts", "episode") if name in tables
    }
    steps = len(tables["labels"])
    ends = np.zeros(steps, bool)
    if "indices" in arrays:  # the imitation library's older form, with one `terminal` for each episode
        ends[[*(np.asarray(arrays["indices"], int) - 1), -1]] = True
        if "terminals" in marks:
            per_episode, marks["terminals"] = marks["terminals"], np.zeros(steps)
            marks["terminals"][ends] = per_episode
    elif np.ndim(arrays["labels"]) > 2:
        raise InputError(
            f"{path}: actions has the shape {np.shape(arrays['labels'])}. Give one row for each step, "
            "with terminals or timeouts to mark where episodes end."
        )
    for name, values in marks.items():
        if len(values) != steps:
            raise InputError(f"{path}: there are {len(values)} values of {name} for {steps} actions.")
        if name in ("starts", "episode"):
            ends[:-1] |= (values[1:] if name == "starts" else np.diff(values)) != 0
        else:
            ends |= values != 0
    return Recordings(cut_episodes(path, tables, ends, marks.get("terminals")))


def read_imitation(folder: Path) -> Recordings:
    """A Hugging Face dataset folder with a row for each trajectory. Its pickled `infos` are not read."""
    arrow = require("pyarrow", "minari")
    episodes: list[Episode] = []
    with reading(folder, "the imitation library's trajectories"):
        check_file_size(folder / "state.json", MAX_JSON_BYTES)
        names = [entry["filename"] for entry in json.loads((folder / "state.json").read_bytes())["_data_files"]]
        size = 0
        for name in names:
            for batch in arrow.ipc.open_stream(folder / Path(name).name):
                size += batch.nbytes
                check_size(folder, size, MAX_DATA_BYTES)
                wanted = [key for key in ("obs", "acts", "rews", "terminal") if key in batch.schema.names]
                for at in range(len(batch)):
                    (row,) = batch.select(wanted).slice(at, 1).to_pylist()
                    arrays = {
                        "observations": _exact(row["obs"]),
                        "labels": _exact(row["acts"]),
                        "rewards": row.get("rews"),
                    }
                    episodes.append(one_episode(f"{folder}, trajectory {len(episodes)}", arrays, row.get("terminal")))
    return Recordings(episodes)


def _exact(rows: list[Any]) -> Any:
    """Python's floats, as float32 where that is what they were."""
    wide = np.array(rows, float)
    return wide.astype(np.float32) if np.array_equal(wide.astype(np.float32), wide) else wide
