"""Episodes that are given in Python, as a dict of arrays for each, are stored as a dataset."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.core.column_names import name_of_each_value
from bcnoise.core.episodes import STEP_FIELDS, Episode
from bcnoise.core.errors import InputError
from bcnoise.core.files import check_writable, working_in
from bcnoise.core.noise import Noise
from bcnoise.core.notices import tell
from bcnoise.core.spaces import Part, Spaces
from bcnoise.datasets.checks import check_draws
from bcnoise.datasets.importers.chosen_keys import ChosenKeys
from bcnoise.datasets.importers.keys import FIELDS, Key
from bcnoise.datasets.importers.recordings import with_spaces
from bcnoise.datasets.importers.remarks import find_remarks
from bcnoise.datasets.manifest import MANIFEST, new_manifest
from bcnoise.datasets.store import Dataset

_FIELD_OF = {alias: field for field, aliases in FIELDS.items() for alias in (field, *aliases)}
_TERMINATION = ("terminated", "terminals", "terminations")


def store_episodes(given: Sequence[Any], noise: Noise, keyed: bool) -> Path:
    """Store a dataset under data/, named by its content, so that a run can resume and equal arrays are stored once.

    Observations that are dicts keep their keys if `keyed`, and else become named columns that can be rearranged.
    """
    read = [_read(f"data[{at}]", one) for at, one in enumerate(given)]
    layouts = {(parts, _images_of(episode)) for episode, parts in read}
    if len(layouts) > 1:
        raise InputError("data mixes episodes whose observations have different keys or shapes.")
    spaces, checked = with_spaces("data", [episode for episode, _ in read], None)
    episodes = list(checked)
    ((parts, images),) = layouts
    vectors = parts if (parts and keyed) or not spaces.observation_size else spaces.parts
    manifest = new_manifest(Spaces(vectors, spaces.low, spaces.high, images))
    if parts and not keyed:
        manifest.observation_columns = name_of_each_value(parts)
    if noise.scale and len(noise.scale) != spaces.action_size:
        raise InputError(f"sigma_scale has {len(noise.scale)} factors, and there are {spaces.action_size} actions.")
    if noise:
        check_draws(episodes, noise)
        episodes = [replace(episode, noise_law=noise) for episode in episodes]

    folder = Path("data", f"arrays-{_digest(episodes, parts, images, keyed)}")
    check_writable(folder, "The episodes are stored there: work in another directory.")
    folder.mkdir(parents=True, exist_ok=True)
    with working_in(folder):
        dataset = Dataset(folder) if (folder / MANIFEST).exists() else Dataset.create(folder, manifest)
        dataset.extend(episodes[len(dataset) :])
        dataset.finish()
    return folder


def _digest(episodes: Sequence[Episode], parts: tuple[Part, ...], images: tuple[Part, ...], keyed: bool) -> str:
    digest = hashlib.sha256(repr((parts, keyed and bool(parts))).encode())
    for episode in episodes:
        about = (len(episode), episode.terminated, episode.noise_law, episode.success, episode.cost)
        digest.update((repr(about) + (episode.task or "")).encode())
        for name in STEP_FIELDS:
            if (array := getattr(episode, name)) is not None:
                digest.update(array.tobytes())
        for part in images:
            digest.update(repr(part).encode() + episode.images[part.name].digests.tobytes())
    return digest.hexdigest()[:12]


def _images_of(episode: Episode) -> tuple[Part, ...]:
    return tuple(Part(tuple(name.split(".")), frames.frame_shape) for name, frames in episode.images.items())


def _read(source: str, given: Any) -> tuple[Episode, tuple[Part, ...]]:
    """Return the episode, and the parts of its vectors if they have keys."""
    if isinstance(given, Episode):
        return replace(given, purpose=None, index=None), ()
    if not isinstance(given, Mapping):
        raise InputError(f"{source} should be a dict of arrays, such as observations and actions, for one episode.")
    arrays = {_FIELD_OF[key]: value for key, value in given.items() if key in _FIELD_OF}
    remarks = find_remarks(map(str, given))
    arrays |= {role: given[name] for role, name in remarks.items()}
    if not {"observations", "labels"} <= arrays.keys():
        raise InputError(f"{source} needs arrays named observations and actions, and has {list(given)[:20]}.")
    if unused := [str(key) for key in given if key not in (*_FIELD_OF, *_TERMINATION, *remarks.values())]:
        tell(f"These arrays of data are not used: {', '.join(unused)}.")
    arrays.pop("final_observation", None)
    if getattr(arrays["labels"], "ndim", 0) > 2:
        raise InputError(f"{source} has actions of shape {arrays['labels'].shape}. Give a dict for each episode.")
    observations = arrays.pop("observations")
    labels = arrays.pop("labels")
    has_keys = isinstance(observations, Mapping)
    try:
        leaves = _leaves(observations, ()) if has_keys else [((), observations)]
        named = {_key(".".join(path) or "observations", path, x): np.asarray(x) for path, x in leaves}
        actions = _key("actions", (), labels)
        chosen = ChosenKeys(list(named), [actions], None, unkeyed=not has_keys)
        named[actions] = np.asarray(labels)
        if faulty := next((key for key in named if key.fault), None):
            raise InputError(f"{source}: {faulty.name} should be an array of numbers with a row for each step.")
        flags = next((np.ravel(given[key]) for key in _TERMINATION if key in given), None)
        terminated = None if flags is None else bool(flags[-1])
        episode = chosen.episode(source, named.__getitem__, arrays, terminated)
        return episode, tuple(Part(key.path, key.shape) for key in chosen.vectors if has_keys)
    except InputError:
        raise
    except (ValueError, IndexError) as error:
        raise InputError(f"{source} has arrays whose rows or lengths do not fit each other ({error}).") from error


def _key(name: str, path: tuple[str, ...], values: Any) -> Key:
    array = np.asarray(values)
    return replace(Key.of_array(name, array.shape, array.dtype), renamed=path)


def _leaves(tree: Mapping[str, Any], keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key in sorted(tree):
        if isinstance(tree[key], Mapping):
            yield from _leaves(tree[key], (*keys, key))
        else:
            yield (*keys, key), tree[key]
