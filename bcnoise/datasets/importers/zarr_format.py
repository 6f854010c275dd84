"""Diffusion Policy's zarr layout has arrays under `data` with a row for each step, cut at `meta/episode_ends`."""

import itertools
import json
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import MAX_DATA_BYTES, MAX_JSON_BYTES, check_size
from bcnoise.core.notices import warn
from bcnoise.datasets.importers.chosen_keys import ChosenKeys
from bcnoise.datasets.importers.keys import Key, choose_keys, usual_actions, usual_observations, with_all_images
from bcnoise.datasets.importers.recordings import Recordings
from bcnoise.datasets.importers.sizes import bytes_as_floats

ENDS = "meta/episode_ends"
_DESCRIPTIONS = (".zarray", "zarr.json")  # of an array, in versions 2 and 3
_REWARDS = ("reward", "rewards")
# An array names its own codecs, and `pickle` is one that zarr knows. These only compress or rearrange numbers.
_CODECS = {
    *("blosc", "zstd", "zlib", "gzip", "bz2", "lzma", "lz4"),
    *("bytes", "transpose", "shuffle", "delta", "crc32", "crc32c", "sharding_indexed"),
}


def find_zarr(folder: Path) -> Path | None:
    signs = (".zgroup", *_DESCRIPTIONS, ENDS)
    return folder if any((folder / name).exists() for name in signs) else None


def read_zarr(path: Path, settings: ImportSettings) -> Recordings:
    with _opened(path) as store:
        keys = store.keys()
        edges = _edges(path, store)
        actions = usual_actions(keys)
        rewards = settings.reward_column or next((key.name for key in keys if key.name in _REWARDS), None)
        usual = _usual_observations(keys, actions, rewards)
        chosen = ChosenKeys(*choose_keys(path, keys, settings, usual, actions), settings.image_size)
        if rewards and rewards not in [key.name for key in keys if key.vector and key.size == 1]:
            raise InputError(f"{path} has no array {rewards} with one number for each step.")
        chosen.check_longest(path, int(np.diff(edges).max()), [key for key in keys if key.name == rewards])
        names = [key.name for key in chosen.keys] + ([rewards] if rewards else [])
        for name in names:
            _check_whole(path, name, store.array(f"data/{name}"), edges[-1])

    def episodes() -> Iterator[Episode]:
        with _opened(path) as store:
            arrays = {name: store.array(f"data/{name}") for name in names}
            for number, (start, stop) in enumerate(itertools.pairwise(edges)):
                rows = {name: _Rows(array, start, stop) for name, array in arrays.items()}
                yield _episode(f"{path}, episode {number}", rows, chosen, rewards)

    return chosen.recordings(episodes(), len(edges) - 1, keys, ENDS, {"rewards": [rewards]} if rewards else {})


def _usual_observations(keys: Sequence[Key], actions: Sequence[Key], rewards: str | None) -> list[Key]:
    """Without a usual name, the one vector that is left over is the observation. Of several, the user chooses."""
    if named := usual_observations(keys):
        return with_all_images(named, keys)
    left_over = [key for key in keys if key.vector and key not in actions and key.name != rewards]
    return with_all_images(left_over, keys) if len(left_over) <= 1 else []


def _episode(where: str, rows: Mapping[str, "_Rows"], chosen: ChosenKeys, rewards: str | None) -> Episode:
    return chosen.episode(where, lambda key: rows[key.name], {"rewards": rows[rewards][:]} if rewards else {})


@dataclass(frozen=True)
class _Rows:
    """These are an episode's rows of an array, which are read when they are sliced."""

    array: Any
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.array.shape[1:])

    def __getitem__(self, steps: slice) -> Any:
        rows = range(self.start, self.stop)[steps]
        return self.array[rows.start : rows.stop]


@dataclass(frozen=True)
class _Store:
    """This is an open zarr folder or zip file. It checks an array's codecs before zarr opens the array."""

    source: Path
    files: Traversable  # the root group's folder
    store: Any
    prefix: str  # of the root group in the store

    def keys(self, group: str = "data") -> list[Key]:
        """Describe each array under a group, at any depth."""
        keys = []
        for folder in sorted((self.files / group).iterdir(), key=lambda folder: folder.name):
            inner = f"{group}/{folder.name}"
            name = inner.removeprefix("data/")
            if (description := self._description(inner)) is None:
                keys += self.keys(inner) if folder.is_dir() else []
            elif fault := _fault(description):
                keys.append(Key(name, fault=fault))
            else:
                array = self.array(inner)
                keys.append(Key.of_array(name, array.shape, array.dtype, float_images=True))
        return keys

    def array(self, name: str) -> Any:
        description = self._description(name)
        if description is None:
            raise InputError(f"{self.source}: {name} is missing.")
        if fault := _fault(description):
            raise InputError(f"{self.source}: {name} {fault}.")
        array = require("zarr", "recordings").open_array(
            self.store, path=self.prefix + name, mode="r", zarr_format=description["zarr_format"]
        )
        chunk_bytes = math.prod(array.shards or array.chunks) * array.dtype.itemsize
        check_size(f"{self.source}: a chunk of {name}", chunk_bytes, MAX_DATA_BYTES)
        return array

    def _description(self, name: str) -> dict[str, Any] | None:
        """Return an array's description, or None for a group, which version 3 describes in a file of the same name."""
        for version, file_name in enumerate(_DESCRIPTIONS, start=2):
            if (self.files / name / file_name).is_file():
                with (self.files / name / file_name).open("rb") as file:
                    description = json.loads(file.read(MAX_JSON_BYTES))
                return None if description.get("node_type") == "group" else description | {"zarr_format": version}
        return None


@contextmanager
def _opened(path: Path) -> Iterator[_Store]:
    storage = require("zarr.storage", "recordings")
    with reading(path, "zarr arrays"):
        if path.is_dir():
            yield _Store(path, path, storage.LocalStore(path, read_only=True), "")
            return
        with zipfile.ZipFile(path) as archive, storage.ZipStore(path, mode="r") as store:
            prefix = _root_in(path, archive)
            largest = max(member.file_size for member in archive.infolist())
            check_size(f"A file in {path}", largest, MAX_DATA_BYTES)
            yield _Store(path, zipfile.Path(archive, prefix), store, prefix)


def _root_in(path: Path, archive: zipfile.ZipFile) -> str:
    """A zip that was made from a folder has that folder's name before every file's."""
    endings = [f"{ENDS}/{name}" for name in _DESCRIPTIONS]
    roots = {name.removesuffix(ending) for name in archive.namelist() for ending in endings if name.endswith(ending)}
    if not roots:
        raise InputError(f"{path} has no zarr array {ENDS}. Of other zip files, unpack the recordings first.")
    if len(roots) > 1:
        raise InputError(f"{path} holds several recordings ({', '.join(sorted(roots))}). Unpack it, and import one.")
    return roots.pop()


def _fault(description: Mapping[str, Any]) -> str | None:
    if unknown := [name for name in _codec_names(description) if name.removeprefix("numcodecs.") not in _CODECS]:
        return f"is stored with the codec {unknown[0]}, which is not read"
    return None


def _codec_names(description: Mapping[str, Any]) -> Iterator[str]:
    for codec in (description.get("compressor"), *(description.get("filters") or ())):
        if codec is not None:
            yield str(codec["id"])
    for codec in (*description.get("codecs", ()), *description.get("index_codecs", ())):
        yield str(codec["name"])
        yield from _codec_names(codec.get("configuration", {}))


def _edges(path: Path, store: _Store) -> list[int]:
    array = store.array(ENDS)
    check_size(f"{path}: {ENDS}", bytes_as_floats(array), MAX_JSON_BYTES)
    if not array.size:
        raise InputError(f"{path} holds no episodes.")
    edges = np.append(0, array[:])
    if array.ndim != 1 or (edges % 1).any() or (np.diff(edges) <= 0).any():
        raise InputError(f"{path}: {ENDS} should be rising numbers of rows, and begins {edges[1:9].tolist()}.")
    return [int(edge) for edge in edges]


def _check_whole(path: Path, name: str, array: Any, steps: int) -> None:
    if array.shape[0] != steps:
        raise InputError(f"{path}: {name} has {array.shape[0]:,} rows, and {ENDS} ends at {steps:,}.")
    check_size(f"{path}: the list of {name}'s chunks", 100 * array.nchunks, MAX_DATA_BYTES)
    absent = array.nchunks - array.nchunks_initialized
    if absent <= 0:
        return
    fact = f"{path}: {absent:,} of the {array.nchunks:,} chunks of {name} are absent"
    # zarr does not write a chunk that holds only the fill value. One number often stays at 0, but rarely all.
    if math.prod(array.shape[1:]) > 1 and array.chunks[1:] == array.shape[1:]:
        raise InputError(
            f"{fact}, so every value of those steps would be read as {array.fill_value}. Copy the recordings again. "
            "If that is what they held, save them with zarr's write_empty_chunks=True."
        )
    warn(
        f"{fact}, and are read as {array.fill_value}. That is right if they held nothing else. If the copy is "
        "incomplete, copy it again."
    )
