"""A dataset is written in Minari's format, with the `infos` that its importer describes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import require
from bcnoise.core.notices import warn
from bcnoise.core.spaces import IMAGE, Array, Part, Spaces
from bcnoise.datasets.importers.minari_format import FILLED, NOISE_INFOS
from bcnoise.datasets.store import Dataset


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
    storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__, FILLED: filled})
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
    """Yield the observations before each step and after the last, in the environment's form."""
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
    known = {key: getattr(episode, name) for name, key in NOISE_INFOS.items()}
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
