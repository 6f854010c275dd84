"""Observations as named arrays, and the action box.

The arrays of a step travel side by side in one flat row, which keeps plain vectors fast. `Spaces` knows which
columns belong to which name.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bcnoise.core.errors import InputError

Array = NDArray[Any]


class Part(NamedTuple):
    """One named array of an observation. A plain Box has no keys."""

    keys: tuple[str, ...]
    shape: tuple[int, ...]

    @property
    def name(self) -> str:
        return ".".join(self.keys)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def float_type(dtype: Any) -> np.dtype[Any]:
    """The narrower of float32 and float64 that holds `dtype`."""
    return np.result_type(dtype, np.float32)


@dataclass(frozen=True, eq=False)
class Spaces:
    """`parts` lists the observation's arrays in the order of their columns.

    `low` and `high` bound the flat action, may be infinite, and carry its dtype.
    """

    parts: tuple[Part, ...]
    low: Array
    high: Array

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
        return bool(self.parts[0][0])

    @property
    def bounded(self) -> bool:
        """Environments also write "no bound" as the largest float."""
        return bool(np.abs([self.low, self.high]).max() < 1e30)

    def clip(self, actions: Array) -> Array:
        clipped: Array = np.minimum(np.maximum(actions, self.low), self.high)
        return clipped.astype(self.low.dtype, copy=False)

    def flatten(self, observations: Any) -> Array:
        """One observation or a batch, in the environment's form or already flat, as flat vectors."""
        if isinstance(observations, Mapping):
            if not self.keyed:
                raise ValueError("Expected an array of observations, not a dict.")
            boxes = [(np.asarray(reduce(getitem, keys, observations)), shape) for keys, shape in self.parts]
            return np.concatenate([box.reshape(*box.shape[: box.ndim - len(shape)], -1) for box, shape in boxes], -1)
        array, shape = np.asarray(observations), self.parts[0][1]
        if not self.keyed and len(shape) > 1 and array.shape[-len(shape) :] == shape:
            array = array.reshape(*array.shape[: -len(shape)], -1)
        if array.ndim not in (1, 2) or array.shape[-1] != self.observation_size:
            raise ValueError(
                f"Expected an observation of {self.observation_size} numbers or a batch of them, "
                f"not an array of shape {array.shape}."
            )
        return array

    def unflatten(self, observation: Array) -> Any:
        """A copy of one flat observation, in the environment's form."""
        if not self.keyed:
            return observation.reshape(self.parts[0][1]).copy()
        tree: dict[str, Any] = {}
        start = 0
        for (*parents, key), shape in self.parts:
            stop = start + math.prod(shape)
            branch = reduce(lambda node, parent: node.setdefault(parent, {}), parents, tree)
            branch[key] = observation[start:stop].reshape(shape).copy()
            start = stop
        return tree

    def named(self, rows: Array) -> dict[str, Array]:
        """A batch of flat observations, as a batch of each part in its own shape."""
        columns = np.split(rows, np.cumsum([part.size for part in self.parts])[:-1], axis=1)
        return {part.name: own.reshape(len(rows), *part.shape) for part, own in zip(self.parts, columns, strict=True)}

    def columns_read_by(self, reader: "Spaces") -> list[int] | None:
        """Where a policy's own parts are among these, or None unless it has names and all are here."""
        if not (self.keyed and reader.keyed and set(reader.parts) <= set(self.parts)):
            return None
        positions = self.named(np.arange(self.observation_size)[None])
        return [int(at) for part in reader.parts for at in positions[part.name].ravel()]

    def mismatch(self, other: "Spaces") -> str | None:
        """How these vectors differ in meaning from `other`'s, if they do."""
        if self.sizes != other.sizes:
            return "{} observations and {} actions, not {} and {}".format(*self.sizes, *other.sizes)
        if self.keyed and other.keyed and self.parts != other.parts:
            mine, theirs = ([part.name for part in spaces.parts] for spaces in (self, other))
            return f"the observation keys {mine}, not {theirs}"
        return None

    def check_fit(self, owner: object, other: "Spaces", other_owner: object) -> None:
        if difference := self.mismatch(other):
            raise InputError(f"{owner} does not fit {other_owner}: it has {difference}.")

    def to_json(self) -> dict[str, Any]:
        """An infinite bound is written as null."""
        low, high = ([x if math.isfinite(x) else None for x in b.tolist()] for b in (self.low, self.high))
        return {
            "observation": [{"keys": list(keys), "shape": list(shape)} for keys, shape in self.parts],
            "action": {"low": low, "high": high, "dtype": self.low.dtype.name},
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
        parts = tuple(Part(tuple(map(str, p["keys"])), tuple(map(int, p["shape"]))) for p in record["observation"])
        return cls(parts, low, high)
