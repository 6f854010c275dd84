"""A batched simulator has slots, each of which runs one episode after another."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bcnoise.core.spaces import Array


class Quotas:
    """Each slot is given its episodes beforehand. The first episodes to end anywhere would be the short ones."""

    def __init__(self, episodes: int, slots: Array) -> None:
        self.slot_of = slots[np.arange(episodes) % len(slots)]  # by row
        self._slots = slots
        self._next = np.arange(len(slots))  # the next row of each of those slots

    def take(self, running: Array, ready: Array | None = None) -> Array:
        """Return the next row of each slot that runs none. `ready` says of every slot whether it is at a start."""
        free = self._next < len(self.slot_of)
        free[running % len(self._slots)] = False
        if ready is not None:
            free &= ready[self._slots]
        rows = self._next[free]
        self._next[free] += len(self._slots)
        return rows


class BatchedInfos:
    """A simulator gives one dict of arrays for a step. An episode's own is made only if a controller asks for it."""

    def __init__(self, of_one: Callable[[Any, int], dict[str, Any]]) -> None:
        self._of_one = of_one
        self._batches: list[tuple[Any, Array, Array]] = []

    def replace(self, batch: Any, rows: Array, positions: Array) -> None:
        """Take the infos of a step. `positions` say where each of the `rows` is in the batch."""
        self._batches = [(batch, rows, positions)]

    def add(self, batch: Any, rows: Array, positions: Array) -> None:
        """Take those of episodes that have begun since."""
        self._batches.append((batch, rows, positions))

    def __getitem__(self, row: int) -> dict[str, Any]:
        batch, rows, positions = next(one for one in reversed(self._batches) if row in one[1])
        return self._of_one(batch, int(positions[rows == row][0]))


def entry_of(batch: Mapping[str, Any], at: int) -> dict[str, Any]:
    """Return one slot's entries of a dict of arrays. Gymnasium marks those that a slot has under the key `_name`."""
    entry = {}
    for key, values in batch.items():
        if str(key).startswith("_") or not batch.get(f"_{key}", {at: True})[at]:
            continue
        if isinstance(values, Mapping):
            entry[key] = entry_of(values, at)
        elif np.ndim(values) and len(values) > at:
            entry[key] = values[at]
    return entry


def as_arrays(tree: Any) -> Any:
    """Return tensors, alone or in nested groups, as NumPy arrays that the simulator will not write into again."""
    if hasattr(tree, "items"):
        return {key: as_arrays(inner) for key, inner in tree.items()}
    return np.array(tree.numpy(force=True) if hasattr(tree, "numpy") else tree)


def rows_of(tree: Any, positions: Array | int) -> Any:
    """Return some slots of an array, or of each array in nested groups."""
    if isinstance(tree, Mapping):
        return {key: rows_of(inner, positions) for key, inner in tree.items()}
    return tree[positions]
