"""A dataset on disk is a JSON manifest, and safetensors shards that each hold whole episodes."""

import bisect
import itertools
import json
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, overload

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, PositiveInt, TypeAdapter

from bcnoise import migrations
from bcnoise.core.checksums import verify_checksum, with_checksum
from bcnoise.core.column_names import in_order_of, order_for
from bcnoise.core.episodes import STEP_FIELDS, Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import (
    MAX_DATA_BYTES,
    MIB,
    Json,
    check_file_size,
    read_json,
    write_file,
    write_json,
)
from bcnoise.core.formats import DATASET
from bcnoise.core.images import Frames
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Part, Spaces
from bcnoise.datasets.manifest import MANIFEST, Manifest
from bcnoise.sim.used_starts import UsedStarts

_SHARD_BYTES = 16 * MIB
_ARRAYS = (*STEP_FIELDS, "final_observation")
_OPTIONAL = ("success", "cost", "takeover", "task")


class _Entry(BaseModel):
    """An entry is what a shard's header says of one episode."""

    steps: PositiveInt
    terminated: bool | None
    seed: int | None
    actor: str | None
    noise_law: Json | None
    purpose: str | None
    index: int | None
    success: bool | None = None
    cost: float | None = None
    takeover: int | None = None
    task: str | None = None
    ever_flagged: bool | None = None


_ENTRIES = TypeAdapter(list[_Entry])


class Dataset(Sequence[Episode]):
    """A dataset is the sequence of episodes in a folder. Only the shard in use is held in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with reading(folder / MANIFEST, DATASET.what):
            self.manifest = Manifest.model_validate(read_json(folder / MANIFEST, DATASET) | {"format": DATASET.newest})
            self.spaces = Spaces.from_json(self.manifest.spaces)
        self.observation_columns = self.manifest.observation_columns
        self._order: list[int] | None = None
        self._action_order: list[int] | None = None
        self._starts = [0]  # the position of each shard's first episode, and then the length
        self._loaded: tuple[int, list[Episode]] = -1, []
        self._has_checksum: dict[int, bool] = {}  # of the shards that have been verified
        for number in range(sum(1 for _ in folder.glob("shard-*.safetensors"))):
            with reading(self._path(number), "a shard"), safetensors.safe_open(self._path(number), "np") as file:
                self._starts.append(self._starts[-1] + len(_entries(file)))
        if self.manifest.episodes not in (None, self._starts[-1]):
            raise InputError(
                f"{folder} should hold {self.manifest.episodes} episodes and has {self._starts[-1]}: "
                "its shards have been removed or added to."
            )

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> "Dataset":
        write_json(folder / MANIFEST, manifest.model_dump())
        return cls(folder)

    @property
    def complete(self) -> bool:
        return self.manifest.episodes is not None

    @property
    def folders(self) -> list[Path]:
        return [self.folder]

    @property
    def name(self) -> str:
        """Return what a message calls it."""
        return " with ".join(map(str, self.folders))

    def source_of(self, position: int) -> int:
        """Say which of the `folders` an episode is in."""
        return 0

    def __len__(self) -> int:
        return self._starts[-1]

    def __repr__(self) -> str:
        return f"Dataset({self.name!r}, {len(self)} episodes)"

    @overload
    def __getitem__(self, position: int) -> Episode: ...
    @overload
    def __getitem__(self, position: slice) -> list[Episode]: ...
    def __getitem__(self, position: int | slice) -> Episode | list[Episode]:
        if isinstance(position, slice):
            return [self[at] for at in range(len(self))[position]]
        return self._episode(range(len(self))[position]).with_actions(self._action_order)

    def _episode(self, position: int) -> Episode:
        number = bisect.bisect_right(self._starts, position) - 1
        if self._loaded[0] != number:
            self._verify(number)
            episodes = _read_shard(self._path(number), self.spaces)
            self._loaded = number, [episode.with_columns(self._order) for episode in episodes]
        return self._loaded[1][position - self._starts[number]]

    def _verify(self, number: int) -> bool:
        """Compare the shard's checksum the first time that it is read, and say whether it has one."""
        if number not in self._has_checksum:
            with reading(self._path(number), "a shard"):
                check_file_size(self._path(number), MAX_DATA_BYTES)
                self._has_checksum[number] = verify_checksum(self._path(number))
        return self._has_checksum[number]

    def check_undamaged(self) -> None:
        """Refuse a dataset with a damaged shard, before any long work."""
        for number, (start, stop) in enumerate(itertools.pairwise(self._starts)):
            if not self._verify(number):
                migrations.check_shard_without_checksum(self._path(number), self[start], self[stop - 1])

    def arrange_for(self, spaces: Spaces, columns: Sequence[str] | None = None) -> None:
        """Read named columns in the order of a Dict's keys, or of other `columns` with the same names."""
        own = self.manifest.observation_columns
        if own and not self.spaces.keyed:
            self._order = order_for(own, spaces, columns)
            self._loaded = (-1, [])
            self.observation_columns = [own[at] for at in self._order]
        elif own and columns and own != list(columns) and sorted(own) == sorted(columns):
            raise InputError(
                f"{self.folder} names the values of its keys in another order ({', '.join(own)}) than the policy's "
                f"recordings did ({', '.join(columns)}). Its actions may be in another order too, so record "
                "or import them alike."
            )

    def arrange_actions_for(self, names: Sequence[str] | None) -> None:
        """Read named actions in the order of these `names`."""
        own = self.manifest.action_names
        if own and names and own != list(names):
            order = in_order_of(own, names)
            self._action_order = order
            self.spaces = self.spaces.with_box(self.spaces.low[order], self.spaces.high[order])
            self.manifest = self.manifest.model_copy(update={"action_names": [own[at] for at in order]})

    def extend(self, episodes: Iterable[Episode]) -> None:
        """Add episodes. They are on disk when this returns."""
        shard: list[Episode] = []
        size = 0
        for episode in episodes:
            if shard and (size >= _SHARD_BYTES or _layout(episode) != _layout(shard[0])):
                self._add_shard(shard)
                shard = []
                size = 0
            shard.append(episode)
            size += sum(getattr(episode, name).nbytes for name in _layout(episode))
            size += sum(int(frames.sizes.sum()) for frames in episode.images.values())
        if shard:
            self._add_shard(shard)

    def note_used_starts(self, used: UsedStarts | None) -> None:
        if used is not None:
            self.manifest.used_starts = used
            self._write_manifest()

    def finish(self) -> None:
        """Mark the dataset as complete."""
        self.manifest.episodes = len(self)
        self._write_manifest()

    def reopen(self) -> None:
        """Mark the dataset as one that may still grow."""
        if self.complete:
            self.manifest.episodes = None
            self._write_manifest()

    def _write_manifest(self) -> None:
        write_json(self.folder / MANIFEST, self.manifest.model_dump())

    def _add_shard(self, episodes: list[Episode]) -> None:
        write_file(self._path(len(self._starts) - 1), _encode_shard(episodes, self.spaces))
        self._starts.append(len(self) + len(episodes))

    def _path(self, number: int) -> Path:
        return self.folder / f"shard-{number:05}.safetensors"


def open_dataset(folder: Path) -> Dataset:
    """Open a dataset that the user has named, with a warning if it is unfinished."""
    if folder.exists() and not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder} is not a bcnoise dataset: it has no {MANIFEST}. "
            "Convert other formats with `bcnoise data import`."
        )
    dataset = Dataset(folder)
    if not dataset.complete:
        warn(f"{folder} is unfinished: reading the {len(dataset)} episodes that it has.")
    return dataset


def _layout(episode: Episode) -> dict[str, Any]:
    return {name: array.dtype for name in _ARRAYS if (array := getattr(episode, name)) is not None}


def _encode_shard(episodes: list[Episode], spaces: Spaces) -> bytes:
    tensors = {}
    for name in _layout(episodes[0]):
        arrays = [getattr(episode, name) for episode in episodes]
        tensors[name] = np.ascontiguousarray(np.concatenate(arrays) if name in STEP_FIELDS else np.stack(arrays))
    for number, part in enumerate(spaces.images):
        cameras = [episode.images[part.name] for episode in episodes]
        tensors[f"images.{number}.content"] = np.frombuffer(b"".join(frames.read() for frames in cameras), np.uint8)
        tensors[f"images.{number}.sizes"] = np.concatenate([frames.sizes for frames in cameras])
        tensors[f"images.{number}.digests"] = np.concatenate([frames.digests for frames in cameras])
    entries = [
        {"steps": len(e), "noise_law": None if e.noise_law is None else e.noise_law.to_json()}
        | {name: getattr(e, name) for name in ("terminated", "seed", "actor", "purpose", "index")}
        | {name: value for name in _OPTIONAL if (value := getattr(e, name)) is not None}
        | ({"ever_flagged": True} if e.index is None and e.ever_flagged and not e.success else {})
        for e in episodes
    ]
    return with_checksum(safetensors.numpy.save(tensors, {"episodes": json.dumps(entries)}))


def _entries(file: Any) -> list[_Entry]:
    return _ENTRIES.validate_json(file.metadata()["episodes"])


def _read_shard(path: Path, spaces: Spaces) -> list[Episode]:
    with reading(path, "a shard"), safetensors.safe_open(path, "np") as file:
        entries = _entries(file)
        edges = [0, *itertools.accumulate(entry.steps for entry in entries)]
        shapes = {
            "observations": (edges[-1], spaces.observation_size),
            **dict.fromkeys(("labels", "executed", "noise"), (edges[-1], spaces.action_size)),
            **dict.fromkeys(("rewards", "times", "intervened"), (edges[-1],)),
            "final_observation": (len(entries), spaces.observation_size),
        }
        names = {"observations", "labels", *file.keys()}
        tensors = {name: file.get_tensor(name) for name in names if not name.startswith("images.")}
        images = {part.name: _stored_frames(path, file, n, part, edges) for n, part in enumerate(spaces.images)}
        for name, tensor in tensors.items():
            if tensor.shape != shapes[name] or tensor.dtype.kind != "f" or not np.isfinite(tensor).all():
                raise ValueError(f"{name} should be finite floats of shape {shapes[name]}")
        return [
            Episode(
                # Copies, so that keeping one episode does not keep its shard.
                **{
                    name: (tensor[edges[at] : edges[at + 1]] if name in STEP_FIELDS else tensor[at]).copy()
                    for name, tensor in tensors.items()
                },
                **entry.model_dump(exclude={"steps", "noise_law"}),
                noise_law=None if entry.noise_law is None else Noise.from_json(entry.noise_law),
                images={name: frames[at] for name, frames in images.items()},
            )
            for at, entry in enumerate(entries)
        ]


def _stored_frames(path: Path, file: Any, number: int, part: Part, edges: list[int]) -> list[Frames]:
    """Return each episode's frames from one camera. They stay in the file until they are asked for."""
    sizes = file.get_tensor(f"images.{number}.sizes")
    digests = file.get_tensor(f"images.{number}.digests")
    if sizes.shape != (edges[-1],) or digests.shape != (edges[-1], 8) or sizes.dtype != np.int64 or sizes.min() < 1:
        raise ValueError(f"{part.name} should have {edges[-1]} frames")
    offsets = [0, *np.cumsum(sizes).tolist()]
    read = partial(_stored_bytes, path.absolute(), f"images.{number}.content")
    return [
        Frames(part.shape, sizes[start:stop], digests[start:stop], partial(read, offsets[start], offsets[stop]))
        for start, stop in itertools.pairwise(edges)
    ]


def _stored_bytes(path: Path, name: str, start: int, stop: int) -> bytes:
    with reading(path, "a shard"), safetensors.safe_open(path, "np") as file:
        return bytes(file.get_slice(name)[start:stop].tobytes())
