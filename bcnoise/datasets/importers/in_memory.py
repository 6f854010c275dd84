"""Episodes that are given in Python, as a dict of arrays for each."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.core.episodes import STEP_FIELDS, Episode
from bcnoise.core.errors import InputError
from bcnoise.core.files import check_writable, working_in
from bcnoise.core.noise import Noise
from bcnoise.core.notices import tell
from bcnoise.core.spaces import Part, Spaces
from bcnoise.datasets.importers.arrays import FIELDS
from bcnoise.datasets.importers.recordings import Recordings, Taken, as_floats, one_episode, spaces_of, under_noise
from bcnoise.datasets.store import MANIFEST, Dataset, new_manifest

_FIELD_OF = {alias: field for field, aliases in FIELDS.items() for alias in (field, *aliases)}
_TERMINATION = ("terminated", "terminals", "terminations")


def store_episodes(given: Sequence[Any], noise: Noise, keyed: bool) -> Path:
    """A dataset under data/, named by its content, so that a run can resume and the same arrays are stored once.

    Observations that are dicts keep their keys if `keyed`, and else become named columns that can be rearranged.
    """
    read = [_read(f"data[{at}]", one) for at, one in enumerate(given)]
    episodes, layouts = [episode for episode, _ in read], {parts for _, parts in read}
    if len(layouts) > 1:
        raise InputError("data mixes episodes whose observations have different keys or shapes.")
    spaces = spaces_of("data", Recordings(episodes, Taken({}, "", [])))
    (parts,) = layouts
    manifest = new_manifest(Spaces(parts, spaces.low, spaces.high) if parts and keyed else spaces)
    if parts and not keyed:
        manifest.observation_columns = [f"{part.name}[{at}]" for part in parts for at in range(part.size)]
    if noise.scale and len(noise.scale) != spaces.action_size:
        raise InputError(f"sigma_scale has {len(noise.scale)} factors, and there are {spaces.action_size} actions.")
    if noise:
        episodes = under_noise(episodes, noise)

    digest = hashlib.sha256(repr((parts, keyed and bool(parts))).encode())
    for episode in episodes:
        digest.update(
            repr((len(episode), episode.terminated, episode.noise_law, episode.success, episode.cost)).encode()
        )
        digest.update(
            b"".join(array.tobytes() for name in STEP_FIELDS if (array := getattr(episode, name)) is not None)
        )
    folder = Path("data", f"arrays-{digest.hexdigest()[:12]}")
    check_writable(folder, "The episodes are stored there: work in another directory.")
    folder.mkdir(parents=True, exist_ok=True)
    with working_in(folder):
        dataset = Dataset(folder) if (folder / MANIFEST).exists() else Dataset.create(folder, manifest)
        dataset.extend(episodes[len(dataset) :])
        dataset.finish()
    return folder


def _read(source: str, given: Any) -> tuple[Episode, tuple[Part, ...]]:
    """The episode, and the parts of its observations if they have keys."""
    if isinstance(given, Episode):
        return replace(given, purpose=None, index=None), ()
    if not isinstance(given, Mapping):
        raise InputError(f"{source} should be a dict of arrays, such as observations and actions, for one episode.")
    arrays = {_FIELD_OF[key]: value for key, value in given.items() if key in _FIELD_OF}
    if not {"observations", "labels"} <= arrays.keys():
        raise InputError(f"{source} needs arrays named observations and actions, and has {list(given)[:20]}.")
    if unused := [str(key) for key in given if key not in (*_FIELD_OF, *_TERMINATION)]:
        tell(f"These arrays of data are not used: {', '.join(unused)}.")
    arrays.pop("final_observation", None)
    if getattr(arrays["labels"], "ndim", 0) > 2:
        raise InputError(f"{source} has actions of shape {arrays['labels'].shape}. Give a dict for each episode.")
    parts: tuple[Part, ...] = ()
    try:
        if isinstance(arrays["observations"], Mapping):
            named = dict(_leaves(arrays["observations"], ()))
            parts = tuple(Part(keys, np.shape(values)[1:]) for keys, values in named.items())
            arrays["observations"] = np.hstack([as_floats(source, ".".join(k), x) for k, x in named.items()])
        flags = next((np.ravel(given[key]) for key in _TERMINATION if key in given), None)
        return one_episode(source, arrays, None if flags is None else bool(flags[-1])), parts
    except InputError:
        raise
    except (ValueError, IndexError) as error:
        raise InputError(f"{source} has arrays whose rows or lengths do not fit each other ({error}).") from error


def _leaves(tree: Mapping[str, Any], keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key in sorted(tree):
        if isinstance(tree[key], Mapping):
            yield from _leaves(tree[key], (*keys, key))
        else:
            yield (*keys, key), tree[key]
