"""The batches of a fit, grouped into Lightning's steps and epochs.

Lightning's cost for each step exceeds that of an update on a small network, so a step makes many updates. An
epoch is the steps between two measurements of the validation loss.
"""

import itertools
from collections.abc import Collection, Iterator
from typing import Self

import torch
from torch import Tensor

from bcnoise.core.seeds import generator
from bcnoise.models.loss import Batch
from bcnoise.training.data import TrainingData

_MOST_UPDATES_PER_STEP = 250
_EPOCHS = 30
_VALIDATION_BATCH = 2048


class Loader:
    """Holds one window of the training data on the device, and draws batches from it."""

    def __init__(self, data: TrainingData, batch_size: int, seed: int) -> None:
        self._data, self._batch_size, self._seed = data, batch_size, seed
        self._columns = [data.spaces.observation_size, data.spaces.action_size, data.spaces.action_size]
        self._loaded: tuple[int, Tensor] | None = None

    def batches(self, updates: range, load: int, device: torch.device) -> Iterator[Batch]:
        """They depend on the seed and the updates' numbers alone, so a resumed fit draws the same ones."""
        if self._loaded is None or self._loaded[0] != load:
            self._loaded = None  # free one window before reading the next
            self._loaded = load, torch.from_numpy(self._data.table(load)).to(device)
        table = self._loaded[1]
        rng = generator(self._seed, "batches", updates.start)
        picks = torch.from_numpy(rng.integers(len(table), size=(len(updates), self._batch_size))).to(device)
        return (self._batch(table.index_select(0, rows)) for rows in picks)

    def validation_batches(self) -> list[Batch]:
        table = self._data.validation_table()
        return [] if table is None else [self._batch(rows) for rows in torch.from_numpy(table).split(_VALIDATION_BATCH)]

    def _batch(self, rows: Tensor) -> Batch:
        return Batch(*rows.split_with_sizes(self._columns, dim=1))


class Batches:
    """What one training step is given: a batch for each of its `updates`."""

    def __init__(self, loader: Loader, updates: range, load: int) -> None:
        self.updates, self._loader, self._load = updates, loader, load
        self._device = torch.device("cpu")

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        """Lightning calls this."""
        self._device = device
        return self

    def __iter__(self) -> Iterator[Batch]:
        return self._loader.batches(self.updates, self._load, self._device)


def plan_steps(loader: Loader, updates: range, loads: int, total: int) -> list[Batches]:
    """One round's share of `total` updates. The cuts do not depend on the snapshots, so watching changes nothing."""
    size, first, count = _updates_per_step(total), updates.start, len(updates)
    regular = range(first - first % size + size, updates.stop, size)
    new_windows = {first + _divide_rounding_up(load * count, loads) for load in range(loads)}
    edges = sorted({*regular, *new_windows, updates.stop})
    return [Batches(loader, range(a, b), (a - first) * loads // count) for a, b in itertools.pairwise(edges)]


def group_into_epochs(steps: list[Batches], total: int, snapshots: Collection[int]) -> list[list[Batches]]:
    """An epoch ends at each thirtieth of the `total` updates, and at each snapshot."""
    spacing = max(total // _EPOCHS, 1)
    epochs: list[list[Batches]] = [[]]
    for step in steps:
        epochs[-1].append(step)
        start, stop = step.updates.start, step.updates.stop
        if stop in snapshots or start // spacing != stop // spacing:
            epochs.append([])
    return [epoch for epoch in epochs if epoch]


def snapshot_updates(total: int, count: int) -> set[int]:
    """`count` evenly spaced updates, each moved to the end of a step. The last is the end of training."""
    size = _updates_per_step(total)
    return {min(_divide_rounding_up(total * n, count * size) * size, total) for n in range(1, count + 1)}


def _updates_per_step(total: int) -> int:
    return min(max(total // 100, 1), _MOST_UPDATES_PER_STEP)


def _divide_rounding_up(numerator: int, denominator: int) -> int:
    return (numerator + denominator - 1) // denominator
