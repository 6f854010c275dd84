"""A Minari dataset is read with Minari's own storage classes, once its spaces and sizes have been checked.

`actions` holds the labels. `infos` holds `executed_action` and `noise`, with a row for each observation:
row t + 1 belongs to step t, and row 0, that of the reset, is zero.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.config.trust import names_module
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_DATA_BYTES, MAX_JSON_BYTES, Json, check_file_size, check_size
from bcnoise.core.notices import tell, warn
from bcnoise.datasets.importers.chosen_keys import ChosenKeys
from bcnoise.datasets.importers.keys import Key, choose_keys
from bcnoise.datasets.importers.parquet_columns import check_pieces, open_parquet
from bcnoise.datasets.importers.recordings import Recordings
from bcnoise.datasets.importers.sizes import Declared, bytes_as_floats, declared_batches, declared_bytes, row_groups
from bcnoise.datasets.importers.source_files import arrays_in, check_hdf5, open_hdf5
from bcnoise.sim.conditions import Conditions, own_arguments
from bcnoise.sim.environment import describe_spaces
from bcnoise.sim.ids import family

METADATA = "data/metadata.json"
NOISE_INFOS = {"executed": "executed_action", "noise": "noise"}
_HARMLESS = ("RecordEpisodeStatistics", "RecordVideo", "ClipAction", "OrderEnforcing", "PassiveEnvChecker")
_OUTCOMES = {"success": "success", "is_success": "success", "cost": "cost"}
_REQUIRED = {"rewards": "rewards", "terminated": "terminations"}
FILLED = "bcnoise_filled"  # in the metadata: what Minari requires and the episodes did not have

# An episode's number, its rows, and the bytes that its stored arrays unpack to.
_Extent = tuple[int, int, int]


def find_minari(folder: Path) -> Path | None:
    """Return the folder that holds metadata.json, whether the user has named that one or the dataset's."""
    if (folder / METADATA).exists():
        return folder / "data"
    has_episodes = (folder / "main_data.hdf5").exists() or (folder / "0").exists()
    return folder if has_episodes and (folder / "metadata.json").exists() else None


def read_minari(folder: Path, settings: ImportSettings) -> Recordings:
    """Read the dataset in the folder that holds metadata.json."""
    with reading(folder, "a Minari dataset"):
        storage, metadata = _open_storage(folder)
        if not storage.total_episodes:
            raise InputError(f"{folder} holds no episodes.")
        spaces, _ = describe_spaces(folder, storage.observation_space, storage.action_space)
        observations = _observation_keys(storage.observation_space, json.loads(metadata["observation_space"]))
        actions = Key.of_array("actions", (1, *storage.action_space.shape), spaces.low.dtype)
        _check_sizes(folder, storage.FORMAT, storage.total_episodes, [*observations, actions])
        (first,) = storage.get_episodes([0])
        keys = [*observations, actions, *_info_keys(first)]
        chosen_observations, chosen_actions = choose_keys(
            folder, keys, settings, observations, [actions], images_unasked=True
        )
        unkeyed = not spaces.keyed and chosen_observations == observations
        chosen = ChosenKeys(chosen_observations, chosen_actions, settings.image_size, unkeyed)
        filled = metadata.get(FILLED, [])
        infos = dict(_OUTCOMES)
        own = chosen.spaces
        if chosen_actions == [actions]:  # the noise and the box are those of the recorded actions, and of no other key
            infos |= {key: field for field, key in NOISE_INFOS.items()}
            own = own.with_box(spaces.low, spaces.high)
        if unkeyed and chosen.vectors:
            own = replace(own, parts=spaces.parts)
        spec = json.loads(metadata.get("env_spec") or "{}")
        spec = spec if _describes_the_task(folder, spec, settings.env) else {}
        threshold = spec.get("reward_threshold") and float(spec["reward_threshold"])
        conditions = _conditions(spec)
        evaluated_in = _evaluated_in(folder, json.loads(metadata.get("eval_env_spec") or "{}"), conditions)

    def episodes() -> Iterator[Episode]:
        with reading(folder, "a Minari dataset"):
            for index in range(storage.total_episodes):
                (raw,) = storage.get_episodes([index])
                (about,) = storage.get_episode_metadata([index])
                episode = _episode(f"{folder}, episode {index}", raw, chosen, infos, filled)
                yield replace(episode, seed=about.get("seed"))

    fields = {name: [f"infos.{key}"] for key, name in infos.items() if key in (first["infos"] or {})}
    fields |= {name: [key] for name, key in _REQUIRED.items() if name not in filled}
    recordings = chosen.recordings(episodes(), storage.total_episodes, keys, "Minari's episodes", fields)
    return replace(recordings, spaces=own, conditions=conditions, reward_threshold=threshold, evaluated_in=evaluated_in)


def _open_storage(folder: Path) -> tuple[Any, Json]:
    storage_type = require("minari.dataset.minari_storage", "minari").MinariStorage
    check_file_size(folder / "metadata.json", MAX_JSON_BYTES)
    metadata = storage_type.read_raw_metadata(folder)
    if not {"observation_space", "action_space"} <= metadata.keys():
        raise InputError(
            f"{folder} does not describe its spaces, so Minari would run the code that it names to find "
            "them. If you trust it, save it again with Minari."
        )
    if (folder / "main_data.hdf5").exists():
        with open_hdf5(folder / "main_data.hdf5") as file:
            check_hdf5(folder / "main_data.hdf5", file)
    return storage_type.read(folder), metadata


def _observation_keys(space: Any, recorded: Json, path: tuple[str, ...] = ()) -> list[Key]:
    """Return a key for each Box, in the order in which they were recorded, which Minari's reader loses."""
    if recorded["type"] == "Dict":
        inner = recorded["subspaces"].items()
        return [key for name, own in inner for key in _observation_keys(space[name], own, (*path, name))]
    key = Key.of_array(".".join(("observations", *path)), (1, *space.shape), space.dtype)
    return [replace(key, renamed=path)]


def _info_keys(raw: Json) -> list[Key]:
    """Only a row for each observation shows which step a value belongs to."""
    keys = []
    for name, values in (raw["infos"] or {}).items():
        if isinstance(values, np.ndarray) and len(values) == len(raw["actions"]) + 1:
            keys.append(Key.of_array(f"infos.{name}", values.shape, values.dtype))
        else:
            keys.append(Key(f"infos.{name}", fault="is no array with a row for each observation"))
    return keys


def _episode(where: str, raw: Json, chosen: ChosenKeys, fields: Mapping[str, str], filled: list[str]) -> Episode:
    """Convert one of Minari's episodes. `fields` gives the episode's field for some keys of `infos`."""
    steps = len(raw["actions"])
    infos = raw["infos"] or {}

    def read(key: Key) -> Any:
        group, _, name = key.name.partition(".")
        values = infos[name] if group == "infos" else raw[group]
        for inner in key.renamed:
            values = values[inner]
        if key in chosen.actions:
            return np.asarray(values)[-steps:]
        stop = steps if "final_observation" in filled else None
        return np.asarray(values)[:stop]

    others = {field: infos[key][-steps:] for key, field in fields.items() if isinstance(infos.get(key), np.ndarray)}
    others["rewards"] = None if "rewards" in filled else raw["rewards"]
    terminated = None if "terminated" in filled else bool(raw["terminations"][-1])
    return chosen.episode(where, read, others, terminated)


def _describes_the_task(folder: Path, spec: Json, named: str | None) -> bool:
    """Behind wrappers, the recorded id may be another task, so it holds only if the user has `named` it too."""
    recorded = [str(wrapper["name"]) for wrapper in spec.get("additional_wrappers") or ()]
    wrappers = [name for name in recorded if name not in _HARMLESS]
    if not wrappers:
        return True
    fact = f"{folder} was recorded in {spec['id']} behind the wrappers {', '.join(wrappers)}, which are not applied"
    if named is None:
        tell(
            f"{fact}, so the dataset names no environment. Register the wrapped one and import with that as --env, or "
            f"with --env {spec['id']} if they change no observations, actions or rewards."
        )
        return False
    if family(named) == family(spec["id"]):
        warn(f"{fact}. If they change observations, actions or rewards, {named} is another task.")
    return True


def _conditions(spec: Json) -> Conditions:
    """The entry point is never used: the id is looked up among the environments that the user has."""
    if not spec or names_module(spec["id"]):
        return Conditions()
    arguments = own_arguments(spec["id"], spec.get("kwargs") or {})
    return Conditions(env=spec["id"], env_kwargs=arguments, max_episode_steps=spec.get("max_episode_steps"))


def _evaluated_in(folder: Path, spec: Json, recorded: Conditions) -> Conditions | None:
    """Return the conditions that the dataset declares for evaluation, if they are others of the same task."""
    declared = _conditions(spec)
    if not (declared.env and recorded.env) or declared == recorded:
        return None
    wrappers = [wrapper for wrapper in spec.get("additional_wrappers") or () if wrapper["name"] not in _HARMLESS]
    if wrappers or family(declared.env) != family(recorded.env):
        warn(f"{folder} declares another task for evaluation, in {declared.env}. Give that to train as --env.")
        return None
    tell(f"{folder} declares other conditions for evaluation than it was recorded in, and train will use those.")
    return declared


def _check_sizes(folder: Path, data_format: str, count: int, keys: Sequence[Key]) -> None:
    """Refuse a dataset with an episode past the limit, since Minari's reader unpacks a whole episode at once.

    `keys` are those of the spaces, which say what a row takes once JPEGs are decoded and numbers are floats.
    """
    row_size = sum(_size_when_read(key) for key in keys)
    extents = _in_hdf5(folder, count) if data_format == "hdf5" else _in_folders(folder, data_format, count)
    for number, rows, stored in extents:
        check_size(f"{folder}, episode {number},", max(stored, rows * row_size), MAX_DATA_BYTES)


def _size_when_read(key: Key) -> int:
    return key.size if key.image else bytes_as_floats(Declared(key.shape, np.dtype(key.dtype)))


def _in_hdf5(folder: Path, count: int) -> Iterator[_Extent]:
    with open_hdf5(folder / "main_data.hdf5") as file:
        for number in range(count):
            arrays = arrays_in(file[f"episode_{number}"])
            of_spaces = [array for name, array in arrays.items() if name.startswith(("observations", "actions"))]
            yield number, max(map(len, of_spaces), default=0), sum(map(declared_bytes, arrays.values()))


def _in_folders(folder: Path, data_format: str, count: int) -> Iterator[_Extent]:
    for number in range(count):
        paths = [path for path in (folder / str(number)).rglob("*") if path.is_file()]
        tables = [path for path in paths if not path.name.startswith(("_", ".", "metadata.json"))]
        read = _in_parquet if data_format == "parquet" else declared_batches
        parts = [part for path in tables for part in read(path)]
        yield number, sum(rows for rows, _ in parts), sum(size for _, size in parts)


def _in_parquet(path: Path) -> list[tuple[int, int]]:
    with open_parquet(path) as file:
        names = file.schema_arrow.names
        groups = list(row_groups(file, names))
    check_pieces(f"The episode in {path}", [path], names, [sum(group.rows for group in groups)])
    return [(group.rows, group.size) for group in groups]
