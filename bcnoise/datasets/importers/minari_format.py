"""Minari datasets, in and out.

`actions` holds the labels. `infos` holds `executed_action` and `noise`, with a row for each observation:
row t + 1 belongs to step t, and row 0, that of the reset, is zero.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.config.trust import names_module
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_JSON_BYTES, Json, check_file_size
from bcnoise.core.notices import tell, warn
from bcnoise.core.spaces import IMAGE, Array, Part, Spaces
from bcnoise.datasets.importers.choice import Choice
from bcnoise.datasets.importers.hdf5_files import check_hdf5, open_hdf5
from bcnoise.datasets.importers.keys import Key, choose_keys
from bcnoise.datasets.importers.minari_sizes import check_episodes
from bcnoise.datasets.importers.recordings import Recordings
from bcnoise.datasets.store import Dataset
from bcnoise.sim.conditions import Conditions, own_arguments
from bcnoise.sim.environment import describe_spaces, family

_INFOS = {"executed": "executed_action", "noise": "noise"}
_HARMLESS = ("RecordEpisodeStatistics", "RecordVideo", "ClipAction", "OrderEnforcing", "PassiveEnvChecker")
_OUTCOMES = {"success": "success", "is_success": "success", "cost": "cost"}
_FILLED = "bcnoise_filled"  # in the metadata: what Minari requires and the episodes did not have


def read_minari(folder: Path, settings: ImportSettings) -> Recordings:
    """`folder` is the one that holds metadata.json."""
    with reading(folder, "a Minari dataset"):
        storage, metadata = _open_storage(folder)
        if not storage.total_episodes:
            raise InputError(f"{folder} holds no episodes.")
        spaces, _ = describe_spaces(folder, storage.observation_space, storage.action_space)
        observations = _observation_keys(storage.observation_space, json.loads(metadata["observation_space"]))
        actions = Key.of_array("actions", (1, *storage.action_space.shape), spaces.low.dtype)
        check_episodes(folder, storage.FORMAT, storage.total_episodes, [*observations, actions])
        (first,) = storage.get_episodes([0])
        keys = [*observations, actions, *_info_keys(first)]
        chosen = choose_keys(folder, keys, settings, observations, [actions], images_unasked=True)
        plain = not spaces.keyed and chosen[0] == observations
        choice = Choice(*chosen, settings.image_size, plain)
        filled = metadata.get(_FILLED, [])
        # The noise and the box are those of the recorded actions, and of no other key.
        infos = _OUTCOMES | ({key: name for name, key in _INFOS.items()} if choice.actions == [actions] else {})
        own = choice.spaces.with_box(spaces.low, spaces.high) if choice.actions == [actions] else choice.spaces
        own = replace(own, parts=spaces.parts) if plain and choice.vectors else own
        spec = json.loads(metadata.get("env_spec") or "{}")
        spec = spec if _describes_the_task(folder, spec, settings.env) else {}
        threshold = spec.get("reward_threshold") and float(spec["reward_threshold"])
        conditions = _conditions(spec)

    def episodes() -> Iterator[Episode]:
        with reading(folder, "a Minari dataset"):
            for index in range(storage.total_episodes):
                (raw,) = storage.get_episodes([index])
                (about,) = storage.get_episode_metadata([index])
                episode = _episode(f"{folder}, episode {index}", raw, choice, infos, filled)
                yield replace(episode, seed=about.get("seed"))

    fields = {name: [f"infos.{key}"] for key, name in infos.items() if key in (first["infos"] or {})}
    fields |= {
        name: [key] for name, key in (("rewards", "rewards"), ("terminated", "terminations")) if name not in filled
    }
    recordings = choice.recordings(episodes(), storage.total_episodes, keys, "Minari's episodes", fields)
    return replace(recordings, spaces=own, conditions=conditions, reward_threshold=threshold)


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
    """A key for each Box, in the order in which they were recorded, which Minari's reader loses."""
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


def _episode(where: str, raw: Json, choice: Choice, fields: Mapping[str, str], filled: list[str]) -> Episode:
    """`fields` gives the episode's field for some keys of `infos`."""
    steps = len(raw["actions"])
    infos = raw["infos"] or {}

    def read(key: Key) -> Any:
        group, _, name = key.name.partition(".")
        values = infos[name] if group == "infos" else raw[group]
        for inner in key.renamed:
            values = values[inner]
        if key in choice.actions:
            return np.asarray(values)[-steps:]
        return np.asarray(values)[: steps if "final_observation" in filled else None]

    others = {field: infos[key][-steps:] for key, field in fields.items() if isinstance(infos.get(key), np.ndarray)}
    others["rewards"] = None if "rewards" in filled else raw["rewards"]
    return choice.episode(where, read, others, None if "terminated" in filled else bool(raw["terminations"][-1]))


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
    if dataset.spaces.images:
        warn("Minari requires an image after the last step, so the last step's is repeated.")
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
        low, high = (0, 255) if example.dtype == np.uint8 else (-np.inf, np.inf)
        return gymnasium.spaces.Box(low, high, example.shape, example.dtype)

    spaces = dataset.spaces
    actions = gymnasium.spaces.Box(spaces.low, spaces.high, dtype=spaces.low.dtype.type)
    return space(next(_observations(dataset[0], spaces))), actions


def _observations(episode: Episode, spaces: Spaces) -> Iterator[Any]:
    """Those before each step and after the last, in the environment's form."""
    if not spaces.form and not spaces.parts and spaces.names == [IMAGE]:
        spaces = replace(spaces, form=(Part((), spaces.images[0].shape),))
    elif spaces.form:  # a camera's frames are no part of it
        formed = {part.name or IMAGE for part in spaces.form}
        spaces = replace(spaces, form=(*spaces.form, *(part for part in spaces.images if part.name not in formed)))
    final = episode.observations[-1] if episode.final_observation is None else episode.final_observation
    images = {name: np.asarray(frames) for name, frames in episode.images.items()}
    for step, row in enumerate((*episode.observations, final)):
        yield spaces.unflatten(row, {name: frames[min(step, len(episode) - 1)] for name, frames in images.items()})


def _buffer(episode: Episode, dataset: Dataset) -> dict[str, Any]:
    def stacked(rows: list[Any]) -> Any:
        if isinstance(rows[0], dict):
            return {key: stacked([row[key] for row in rows]) for key in rows[0]}
        return np.stack(rows)

    def after_reset(array: Array) -> Array:
        return np.vstack([np.zeros_like(array[:1]), array])

    last = np.arange(len(episode)) == len(episode) - 1
    known = {key: getattr(episode, name) for name, key in _INFOS.items()}
    for key, total in (("is_success", episode.success), ("cost", episode.cost)):  # both go on the last step
        known[key] = None if total is None else (last * float(total))[:, None]
    return {
        "seed": episode.seed,
        "observations": stacked(list(_observations(episode, dataset.spaces))),
        "actions": episode.labels,
        "rewards": np.zeros(len(episode)) if episode.rewards is None else episode.rewards,
        "terminations": last & bool(episode.terminated),
        "truncations": last & (not episode.terminated),
        "infos": {key: after_reset(array) for key, array in known.items() if array is not None},
    }
