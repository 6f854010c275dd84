"""An observation is a set of named arrays, and an action lies in a box.

The vectors of a step travel side by side in one flat row, which keeps them fast, and `Spaces` knows which columns
belong to which name. Images travel beside that row, by name and as uint8.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bcnoise.core.errors import InputError
from bcnoise.core.images import MOST_VALUES, as_last, channels_first, is_image

Array = NDArray[Any]
Images = Mapping[str, Array]

# The names of what has no key of its own.
STATE = "state"
IMAGE = "image"
CAMERA = "pixels"


class Part(NamedTuple):
    """A part is one named array of an observation. A plain Box has no keys."""

    keys: tuple[str, ...]
    shape: tuple[int, ...]

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def float_type(dtype: Any) -> np.dtype[Any]:
    """Return the narrower of float32 and float64 that holds `dtype`."""
    return np.result_type(dtype, np.float32)


@dataclass(frozen=True, eq=False)
class Spaces:
    """Spaces describe the observations and actions of an environment, a dataset or a policy.

    `parts` lists the observation's vectors in the order of their columns. `low` and `high` bound the flat action,
    may be infinite, and carry its dtype.
    """

    parts: tuple[Part, ...]
    low: Array
    high: Array
    images: tuple[Part, ...] = ()  # each has a key
    # Where an environment has images: all of its own arrays, in its order and under its keys, and not the camera's.
    form: tuple[Part, ...] = ()
    # Where a policy reads only some of the vectors that it was recorded with: all of those, and its own columns.
    whole: tuple[Part, ...] = ()
    columns: tuple[int, ...] = ()

    @classmethod
    def unbounded(cls, observation_size: int, action_size: int, dtype: Any = np.float32) -> Self:
        high = np.full(action_size, np.inf, dtype)
        return cls((Part((), (observation_size,)),), -high, high)

    @property
    def observation_size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def action_size(self) -> int:
        return len(self.low)

    @property
    def sizes(self) -> tuple[int, int]:
        return self.observation_size, self.action_size

    @property
    def keyed(self) -> bool:
        return bool(self.parts and self.parts[0].keys)

    @property
    def bounded(self) -> bool:
        """Say whether every action has finite bounds. Environments also write "no bound" as the largest float."""
        return bool(np.abs([self.low, self.high]).max() < 1e30)

    def clip(self, actions: Array) -> Array:
        clipped: Array = np.minimum(np.maximum(actions, self.low), self.high)
        return clipped.astype(self.low.dtype, copy=False)

    def with_box(self, low: Array, high: Array) -> Self:
        return replace(self, low=low, high=high)

    def flatten(self, observations: Any) -> Array:
        """Return the vectors of one observation or a batch as flat rows, from the environment's form or a flat one."""
        if self.whole and self._needs_the_whole(observations):
            return self.recorded.flatten(observations)[..., self.columns]
        if isinstance(observations, Mapping) and self.images and not self.keyed:
            observations = _entry(observations, (STATE,))
        if isinstance(observations, Mapping):
            if not self.keyed:
                raise ValueError("Expected an array of observations, not a dict.")
            boxes = [(np.asarray(_entry(observations, keys)), shape) for keys, shape in self.parts]
            return np.concatenate([_with_flat_end(box, len(shape)) for box, shape in boxes], -1)
        array = np.asarray(observations)
        shape = self.parts[0].shape
        if not self.keyed and len(shape) > 1 and array.shape[-len(shape) :] == shape:
            array = _with_flat_end(array, len(shape))
        if array.ndim not in (1, 2) or array.shape[-1] != self.observation_size:
            raise ValueError(
                f"Expected an observation of {self.observation_size} numbers or a batch of them, "
                f"not an array of shape {array.shape}."
            )
        return array

    def _needs_the_whole(self, observations: Any) -> bool:
        if isinstance(observations, Mapping):
            return not self.keyed and np.shape(observations.get(STATE, ()))[-1:] != (self.observation_size,)
        return bool(np.shape(observations)[-1:] != (self.observation_size,))

    @property
    def recorded(self) -> Self:
        """Return these spaces with all of the vectors from which a policy's own were chosen."""
        return replace(self, parts=self.whole or self.parts, whole=(), columns=())

    @property
    def recorded_columns(self) -> list[int]:
        """Return where each of a policy's own columns is among the `recorded` ones."""
        return list(self.columns if self.whole else range(self.observation_size))

    def without_camera(self) -> Self:
        """Return an environment's spaces with only what it observes by itself."""
        if not self.form:
            return self
        own = {part.name or IMAGE for part in self.form if part not in self.parts}
        images = tuple(part for part in self.images if part.name in own)
        return replace(self, images=images, form=self.form if own else ())

    def split(self, observations: Any) -> tuple[Array, dict[str, Array]]:
        """Split one observation or a batch into flat vectors and images, which may have any height and width."""
        if not self.images:
            return self.flatten(observations), {}
        if not isinstance(observations, Mapping):
            if self.parts or len(self.images) > 1:
                raise ValueError(f"Expected a dict with the keys {', '.join(self.names)}.")
            observations = _nested([(self.images[0].keys, observations)])
        for part in self.images:
            if part.keys[0] not in observations and part.name not in observations:
                raise InputError(f"Expected the image {part.name} among the keys {', '.join(map(str, observations))}.")
        images = {part.name: _frames(part, _entry(observations, part.keys)) for part in self.images}
        if self.parts:
            return self.flatten(observations), images
        first = self.images[0]
        batch_shape = images[first.name].shape[: -len(first.shape)]
        return np.zeros((*batch_shape, 0), np.float32), images

    def unflatten(self, observation: Array, images: Images | None = None) -> Any:
        """Return a copy of one observation, in the environment's form."""
        if not (self.keyed or self.images):
            return observation.reshape(self.parts[0].shape).copy()
        arrays = self._own_arrays(observation[None], {name: frame[None] for name, frame in (images or {}).items()})
        tree = _nested([(keys or (STATE,), batch[0].copy()) for keys, batch in arrays])
        is_plain_box = [keys for keys, _ in arrays] == [()]
        return tree[STATE] if is_plain_box else tree

    def flat_images(self) -> "Spaces":
        """Give the environment's own observation as one flat row, images included, as an SB3 MLP takes it."""
        return Spaces(self.form or self.parts, self.low, self.high)

    def joined(self, rows: Array, images: Images) -> Array:
        """Return a batch of observations as the rows of `flat_images`."""
        arrays = [batch.reshape(len(rows), -1) for _, batch in self._own_arrays(rows, images)]
        return np.hstack(arrays).astype(rows.dtype)

    def _own_arrays(self, rows: Array, images: Images) -> list[tuple[tuple[str, ...], Array]]:
        vectors = self.named(rows)
        return [
            (part.keys, vectors[part.name] if part in self.parts else images[part.name or IMAGE])
            for part in self.form or (*self.parts, *self.images)
        ]

    @property
    def names(self) -> list[str]:
        return [part.name or STATE for part in (*self.parts, *self.images)]

    def named(self, rows: Array) -> dict[str, Array]:
        """Split a batch of flat observations into a batch of each part, in its own shape."""
        ends = np.cumsum([part.size for part in self.parts], dtype=int)
        *columns, _ = np.split(rows, ends, axis=1)
        return {part.name: own.reshape(len(rows), *part.shape) for part, own in zip(self.parts, columns, strict=True)}

    def columns_read_by(self, reader: "Spaces") -> list[int] | None:
        """Return where a policy's own vectors are among these, or None if neither names nor numbers say so."""
        if not reader.parts:
            return []
        if not (self.keyed and reader.keyed and set(reader.parts) <= set(self.parts)):
            same_vectors = reader.whole and not replace(reader.recorded, images=()).mismatch(self)
            return list(reader.columns) if same_vectors else None
        positions = self.named(np.arange(self.observation_size)[None])
        return [int(at) for part in reader.parts for at in positions[part.name].ravel()]

    def mismatch(self, other: "Spaces") -> str | None:
        """Describe how these vectors differ in meaning from `other`'s, if they do."""
        if self.sizes != other.sizes:
            return "{} observations and {} actions, not {} and {}".format(*self.sizes, *other.sizes)
        if self.keyed and other.keyed and self.parts != other.parts:
            mine = [part.name for part in self.parts]
            theirs = [part.name for part in other.parts]
            return f"the observation keys {mine}, not {theirs}"
        return self.image_missing_from(other)

    def image_missing_from(self, other: "Spaces") -> str | None:
        """Describe the first of these images that `other` lacks. Height and width may differ, as frames are resized."""
        theirs = {part.name: as_last(part.shape)[2] for part in other.images}
        missing = next((part for part in self.images if theirs.get(part.name) != as_last(part.shape)[2]), None)
        return None if missing is None else f"the image {missing.name} of shape {missing.shape}"

    def check_fit(self, owner: object, other: "Spaces", other_owner: object) -> None:
        if difference := self.mismatch(other):
            raise InputError(f"{owner} does not fit {other_owner}: it has {difference}.")

    def to_json(self) -> dict[str, Any]:
        """Return the stored form, in which an infinite bound is null."""
        low = [x if math.isfinite(x) else None for x in self.low.tolist()]
        high = [x if math.isfinite(x) else None for x in self.high.tolist()]
        optional = {"images": self.images, "form": self.form, "whole": self.whole}
        return {
            "observation": _parts_to_json(self.parts),
            "action": {"low": low, "high": high, "dtype": self.low.dtype.name},
            **{name: _parts_to_json(parts) for name, parts in optional.items() if parts},
            **({"columns": list(self.columns)} if self.whole else {}),
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        action = record["action"]
        dtype = {"float32": np.float32, "float64": np.float64}[action["dtype"]]
        bounds = [
            (-math.inf if low is None else low, math.inf if high is None else high)
            for low, high in zip(action["low"], action["high"], strict=True)
        ]
        low, high = np.array(bounds, dtype).T.copy()
        if not (low <= high).all():
            raise ValueError("the action box is empty")
        parts = _parts_from_json(record.get("observation", ()))
        images = _parts_from_json(record.get("images", ()))
        form = _parts_from_json(record.get("form", ()))
        whole = _parts_from_json(record.get("whole", ()))
        if not (parts or images):
            raise ValueError("it has no observations")
        if not all(part.keys and is_image(part.shape, np.uint8) and part.size <= MOST_VALUES for part in images):
            raise ValueError("an image has an impossible shape")
        spaces = cls(parts, low, high, images, form, whole, tuple(map(int, record.get("columns", ()))))
        inside = all(0 <= at < spaces.recorded.observation_size for at in spaces.columns)
        if whole and not (inside and len(spaces.columns) == spaces.observation_size):
            raise ValueError("its columns are not among the observation's")
        return spaces


def _parts_to_json(parts: Iterable[Part]) -> list[dict[str, Any]]:
    return [{"keys": list(keys), "shape": list(shape)} for keys, shape in parts]


def _parts_from_json(records: Iterable[Mapping[str, Any]]) -> tuple[Part, ...]:
    return tuple(Part(tuple(map(str, one["keys"])), tuple(map(int, one["shape"]))) for one in records)


def _entry(tree: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    """Look up nested keys, which the tree may also hold as one name, joined by dots."""
    name = ".".join(keys)
    try:
        return tree[name] if name in tree else reduce(getitem, keys, tree)
    except KeyError:
        raise InputError(f"The observation lacks the key {name}. It has {', '.join(map(str, tree))}.") from None


def _nested(entries: Iterable[tuple[tuple[str, ...], Any]]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for (*parents, key), value in entries:
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[key] = value
    return tree


def _with_flat_end(array: Array, axes: int) -> Array:
    """Merge the last `axes` axes into one, and keep any axis of a batch before them."""
    batch_shape = array.shape[: array.ndim - axes]
    return array.reshape(*batch_shape, -1)


def _frames(part: Part, given: Any) -> Array:
    frames = np.asarray(given)
    rank = len(part.shape)
    frame_shape = frames.shape[-rank:]
    fits = frames.ndim in (rank, rank + 1) and as_last(frame_shape)[2] == as_last(part.shape)[2]
    if frames.dtype != np.uint8 or not fits or channels_first(frame_shape) != channels_first(part.shape):
        is_scaled = frames.dtype.kind == "f" and frames.max(initial=0) <= 1
        advice = " Its values are from 0 to 1, so multiply them by 255 first." if is_scaled else ""
        raise InputError(
            f"Expected the image {part.name} as uint8 of a shape like {part.shape}, or a batch of them, and not "
            f"{frames.dtype} of shape {frames.shape}.{advice}"
        )
    return frames
