"""Minari datasets, in and out.

`actions` holds the labels. `infos` holds `executed_action` and `noise`, with a row for each observation:
row t + 1 belongs to step t, and row 0, that of the reset, is zero.
"""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from bcnoise.config.confirming import names_module
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_DATA_BYTES, MAX_JSON_BYTES, Json, check_file_size, check_size
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array, Spaces
from bcnoise.datasets.importers.arrays import check_hdf5
from bcnoise.datasets.importers.recordings import Recordings, Taken, one_episode
from bcnoise.datasets.store import Dataset
from bcnoise.envs.conditions import Conditions, own_arguments
from bcnoise.envs.environment import describe_spaces

_INFOS = {"executed": "executed_action", "noise": "noise"}
_HARMLESS = ("RecordEpisodeStatistics", "RecordVideo", "ClipAction", "OrderEnforcing", "PassiveEnvChecker")
_OUTCOMES = {"success": "success", "is_success": "success", "cost": "cost"}
_FILLED = "bcnoise_filled"  # in the metadata: what Minari requires and the episodes did not have


def read_minari(folder: Path) -> Recordings:
    """`folder` is the one that holds metadata.json."""
    storage_type = require("minari.dataset.minari_storage", "minari").MinariStorage
    with reading(folder, "a Minari dataset"):
        check_file_size(folder / "metadata.json", MAX_JSON_BYTES)
        check_size(folder, sum(file.stat().st_size for file in folder.rglob("*")), MAX_DATA_BYTES)
        metadata = storage_type.read_raw_metadata(folder)
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise InputError(
                f"{folder} does not describe its spaces, so Minari would run the code that it names to find "
                "them. If you trust it, save it again with Minari."
            )
        if (folder / "main_data.hdf5").exists():
            with require("h5py", "minari").File(folder / "main_data.hdf5", "r") as file:
                check_hdf5(folder / "main_data.hdf5", file)
        storage = storage_type.read(folder)
        spaces, _ = describe_spaces(folder, storage.observation_space, storage.action_space)
        order = _key_order(json.loads(metadata["observation_space"]))
        spaces = replace(spaces, parts=tuple(sorted(spaces.parts, key=lambda part: order.index(part[0]))))
        episodes, size, filled = [], 0, metadata.get(_FILLED, [])
        info_keys: dict[str, None] = {}
        for index in range(storage.total_episodes):
            (raw,), (about,) = storage.get_episodes([index]), storage.get_episode_metadata([index])
            steps, infos = len(raw["actions"]), raw["infos"] or {}
            observations = spaces.flatten(raw["observations"]) if spaces.keyed else raw["observations"]
            arrays = {name: infos[key][-steps:] for name, key in _INFOS.items() if key in infos}
            arrays |= {
                "observations": observations[:steps] if "final_observation" in filled else observations,
                "labels": raw["actions"],
                "rewards": None if "rewards" in filled else raw["rewards"],
            }
            arrays |= {
                name: infos[key][-steps:] for key, name in _OUTCOMES.items() if isinstance(infos.get(key), np.ndarray)
            }
            terminated = None if "terminated" in filled else bool(raw["terminations"][-1])
            episode = one_episode(f"{folder}, episode {index}", arrays, terminated)
            episodes.append(replace(episode, seed=about.get("seed")))
            size += episode.observations.nbytes + episode.labels.nbytes
            check_size(folder, size, MAX_DATA_BYTES)
            info_keys |= dict.fromkeys(infos)
        spec = json.loads(metadata.get("env_spec") or "{}")
        threshold = spec.get("reward_threshold")
        taken = _taken(spaces, filled, list(info_keys))
        return Recordings(episodes, taken, spaces, _conditions(folder, spec), threshold and float(threshold))


def _conditions(folder: Path, spec: Json) -> Conditions:
    """The entry point is never used: the id is looked up among the environments that the user has."""
    if not spec or names_module(spec["id"]):
        return Conditions()
    named = [str(wrapper["name"]) for wrapper in spec.get("additional_wrappers") or ()]
    if wrappers := [name for name in named if name not in _HARMLESS]:
        warn(
            f"{folder} was recorded behind the wrappers {', '.join(wrappers)}, which are not applied here. If they "
            f"change observations, actions or rewards, {spec['id']} is another task: register the wrapped "
            "environment, and give that as --env."
        )
    arguments = own_arguments(spec["id"], spec.get("kwargs") or {})
    return Conditions(env=spec["id"], env_kwargs=arguments, max_episode_steps=spec.get("max_episode_steps"))


def _taken(spaces: Spaces, filled: list[str], info_keys: list[str]) -> Taken:
    fields = {
        "observations": [".".join(("observations", *keys)) for keys, _ in spaces.parts],
        "labels": ["actions"],
        **{name: [f"infos.{key}"] for name, key in _INFOS.items() if key in info_keys},
        **{name: [f"infos.{key}"] for key, name in _OUTCOMES.items() if key in info_keys},
        "rewards": ["rewards"],
        "terminated": ["terminations"],
    }
    unused = [f"infos.{key}" for key in info_keys if key not in (*_INFOS.values(), *_OUTCOMES)]
    return Taken({name: fields[name] for name in fields if name not in filled}, "Minari's episodes", unused)


def _key_order(space: Json) -> list[tuple[str, ...]]:
    """The keys of each Box in the order in which they were recorded, which Minari's reader loses."""
    if space["type"] != "Dict":
        return [()]
    return [(key, *keys) for key, inner in space["subspaces"].items() for keys in _key_order(inner)]


def write_minari(dataset: Dataset, folder: Path) -> None:
    """Write `folder`/data, which appears when it is whole."""
    minari = require("minari", "minari")
    require("h5py", "minari")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    required = ("rewards", "final_observation", "terminated")
    filled = sorted({name for episode in dataset for name in required if getattr(episode, name) is None})
    if filled:
        warn(f"Minari requires what these episodes lack, so placeholders stand for: {', '.join(filled)}.")
    manifest = dataset.manifest
    registration = gymnasium.registry.get(manifest.env or "")
    if registration is not None:
        kwargs = registration.kwargs | manifest.env_kwargs
        registration = replace(registration, kwargs=kwargs, max_episode_steps=manifest.max_episode_steps)
    partial = folder.absolute() / ".data.partial"  # Minari mislays a relative path
    storage = MinariStorage.new(partial, *_spaces_of(dataset), registration, jpeg_encoding=False)
    name = re.sub(r"[^-\w]", "-", folder.resolve().name)
    dataset_id = name if re.search(r"-v\d+$", name) else f"{name}-v0"
    storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__, _FILLED: filled})
    storage.update_episodes(EpisodeBuffer(**_buffer(episode, dataset)) for episode in dataset)
    partial.rename(folder / "data")


def _spaces_of(dataset: Dataset) -> tuple[gymnasium.Space[Any], gymnasium.Space[Any]]:
    def space(example: Any) -> gymnasium.Space[Any]:
        if isinstance(example, dict):
            return gymnasium.spaces.Dict([(key, space(inner)) for key, inner in example.items()])
        return gymnasium.spaces.Box(-np.inf, np.inf, example.shape, example.dtype)

    spaces = dataset.spaces
    actions = gymnasium.spaces.Box(spaces.low, spaces.high, dtype=spaces.low.dtype.type)
    return space(spaces.unflatten(dataset[0].observations[0])), actions


def _buffer(episode: Episode, dataset: Dataset) -> dict[str, Any]:
    def stacked(rows: list[Any]) -> Any:
        if isinstance(rows[0], dict):
            return {key: stacked([row[key] for row in rows]) for key in rows[0]}
        return np.stack(rows)

    def after_reset(array: Array) -> Array:
        return np.vstack([np.zeros_like(array[:1]), array])

    final = episode.observations[-1] if episode.final_observation is None else episode.final_observation
    last = np.arange(len(episode)) == len(episode) - 1
    known = {key: getattr(episode, name) for name, key in _INFOS.items()}
    for key, total in (("is_success", episode.success), ("cost", episode.cost)):  # both go on the last step
        known[key] = None if total is None else (last * float(total))[:, None]
    return {
        "seed": episode.seed,
        "observations": stacked([dataset.spaces.unflatten(row) for row in (*episode.observations, final)]),
        "actions": episode.labels,
        "rewards": np.zeros(len(episode)) if episode.rewards is None else episode.rewards,
        "terminations": last & bool(episode.terminated),
        "truncations": last & (not episode.terminated),
        "infos": {key: after_reset(array) for key, array in known.items() if array is not None},
    }
