"""The imitation library saves its trajectories as a Hugging Face dataset folder, with a row for each."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_DATA_BYTES, check_size
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.chosen_keys import ChosenKeys
from bcnoise.datasets.importers.keys import Key, choose_keys, usual_actions, usual_observations
from bcnoise.datasets.importers.parquet_columns import as_array
from bcnoise.datasets.importers.recordings import Recordings
from bcnoise.datasets.importers.sizes import check_as_floats, declared_batches
from bcnoise.datasets.importers.source_files import load_json

_STATE = "state.json"
_WHAT = "the imitation library's trajectories"
_FURTHER_FIELDS = {"rewards": "rews", "terminated": "terminal"}


def find_imitation(folder: Path) -> Path | None:
    return folder if (folder / _STATE).exists() else None


def read_imitation(folder: Path, settings: ImportSettings) -> Recordings:
    """Read the trajectories, without their `infos`, which are pickles."""
    rows = _rows(folder)
    with reading(folder, _WHAT):
        first = next(rows, None)
        if first is None:
            raise InputError(f"{folder} holds no episodes.")
        keys = [_key(folder, first, name) for name in first.schema.names]
    observations, actions = choose_keys(folder, keys, settings, usual_observations(keys), usual_actions(keys))
    chosen = ChosenKeys(observations, actions, settings.image_size, unkeyed=len(observations) == 1)

    def episodes() -> Iterator[Episode]:
        with reading(folder, _WHAT):
            for number, row in enumerate(itertools.chain([first], rows)):
                yield _episode(f"{folder}, trajectory {number}", row, chosen)

    fields = {role: [name] for role, name in _FURTHER_FIELDS.items() if name in first.schema.names}
    return chosen.recordings(episodes(), None, keys, "a row for each trajectory", fields)


def _rows(folder: Path) -> Iterator[Any]:
    arrow = require("pyarrow", "recordings")
    with reading(folder, _WHAT):
        entries = load_json(folder / _STATE)["_data_files"]
        paths = [folder / Path(entry["filename"]).name for entry in entries]
        for path in paths:
            for declared in declared_batches(path):
                check_size(f"A batch of {path}", declared.size, MAX_DATA_BYTES)
        for path in paths:
            for batch in arrow.ipc.open_stream(path):
                yield from (batch.slice(at, 1) for at in range(len(batch)))


def _key(folder: Path, row: Any, name: str) -> Key:
    if name == "rews":
        return Key(name)
    if name not in ("obs", "acts"):
        return Key(name, fault="has no numbers for each step")
    values = _values(str(folder), row, name)
    return Key.of_array(name, values.shape, values.dtype)


def _episode(where: str, row: Any, chosen: ChosenKeys) -> Episode:
    names = row.schema.names
    others = {"rewards": _values(where, row, "rews")} if "rews" in names and row["rews"][0].is_valid else {}
    terminated = row["terminal"][0].as_py() if "terminal" in names else None
    arrays = {key: _values(where, row, key.name) for key in chosen.keys}
    check_as_floats(where, [array for key, array in arrays.items() if not key.image])
    return chosen.episode(where, arrays.__getitem__, others, terminated)


def _values(where: str, row: Any, name: str) -> Array:
    """Return a row's array. The library saves Python's floats, which become float32 where that is what they were."""
    values: Array = as_array(f"{where}: {name}", row[name])[0]
    narrow = values.dtype == np.float64 and np.array_equal(values.astype(np.float32), values)
    return values.astype(np.float32) if narrow else values
