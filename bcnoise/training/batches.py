"""The batches of a fit are grouped into Lightning's steps and epochs.

Lightning's cost for each step exceeds that of an update on a small network, so a step makes many updates. An
epoch is the steps between two measurements of the validation loss.
"""

import itertools
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import torch
from torch import Tensor

from bcnoise.core.seeds import generator
from bcnoise.imitator.encoders.base import Unpack, as_pictures
from bcnoise.imitator.heads.base import Batch
from bcnoise.training.data import TrainingData
from bcnoise.training.frames import Film, shifted
from bcnoise.training.steps import Steps

_MOST_UPDATES_PER_STEP = 250
_EPOCHS = 30
_VALIDATION_BATCH = 2048
_VALIDATION_BATCH_WITH_IMAGES = 64


class Loader:
    """A loader holds one part of the training data on the device, and draws batches from it.

    Meanwhile one thread unpacks the frames of the next part, and another stacks and shifts those of the next batch.
    """

    def __init__(
        self,
        data: TrainingData,
        batch_size: int,
        seed: int,
        loads: int = 1,
        shift: int = 0,
        unpack: Unpack = as_pictures,
    ) -> None:
        self._data = data
        self._batch_size = batch_size
        self._seed = seed
        self._loads = loads
        self._shift = shift
        self._unpack = unpack
        self._loaded: tuple[int, Tensor | Steps, Film | None] | None = None
        self._unpacker = ThreadPoolExecutor(1)
        self._stacker = ThreadPoolExecutor(1)
        self._ahead: dict[int, Future[Film]] = {}

    def close(self) -> None:
        """Free the loaded part now, since Lightning's objects refer to each other, and outlive the fit."""
        self._loaded = None
        self._ahead = {}
        self._unpacker.shutdown(cancel_futures=True)
        self._stacker.shutdown(cancel_futures=True)

    def batches(self, updates: range, load: int, device: torch.device) -> Iterator[Batch]:
        """Draw a batch for each update, from the seed and the updates' numbers alone, so a resumed fit repeats them."""
        if self._loaded is None or self._loaded[0] != load:
            self._loaded = None  # free one part before reading the next
            film = self._film(load).to(device) if self._data.spaces.images else None
            self._loaded = load, self._part(load, device), film
        _, part, film = self._loaded
        rng = generator(self._seed, "batches", updates.start)
        picks = torch.from_numpy(rng.integers(len(part), size=(len(updates), self._batch_size))).to(device)
        if film is None:
            return (self._batch(part, rows) for rows in picks)

        def with_images(rows: Tensor) -> Batch:
            stacks = film.stacks(rows)
            if self._shift:
                stacks = {name: shifted(stack, self._shift, rng) for name, stack in stacks.items()}
            return self._batch(part, rows, stacks)

        return _one_ahead(self._stacker.submit(with_images, rows) for rows in picks)

    def validation_batches(self) -> list[Batch]:
        data = self._data
        if not data.validation:
            return []
        table = torch.from_numpy(data.validation_table())
        every = torch.arange(len(table))
        if not data.spaces.images:
            return [self._batch(table, rows) for rows in every.split(_VALIDATION_BATCH)]
        film = Film.of(list(data.held_out()), data.spaces.images, data.window, data.validation_stride, self._unpack)
        return [self._batch(table, rows, film.stacks(rows)) for rows in every.split(_VALIDATION_BATCH_WITH_IMAGES)]

    def _part(self, load: int, device: torch.device) -> Tensor | Steps:
        if self._data.gathers_rows:
            return self._data.steps_of(load)
        return torch.from_numpy(self._data.table(load)).to(device)

    def _film(self, load: int) -> Film:
        film = (self._ahead.pop(load, None) or self._start_unpacking(load)).result()
        self._ahead = {load + 1: self._start_unpacking(load + 1)} if load + 1 < self._loads else {}
        return film

    def _start_unpacking(self, load: int) -> "Future[Film]":
        episodes = list(self._data.episodes_of(load))  # here, since a dataset is not to be read from two threads
        return self._unpacker.submit(Film.of, episodes, self._data.spaces.images, self._data.window, 1, self._unpack)

    def _batch(self, part: Tensor | Steps, rows: Tensor, images: dict[str, Tensor] | None = None) -> Batch:
        if isinstance(part, Steps):
            table = torch.from_numpy(self._data.rows(part, rows.numpy(force=True))).to(rows.device)
        else:
            table = part.index_select(0, rows)
        observations, lowest, highest, *steps_left = table.split_with_sizes(self._data.widths, 1)
        mask = None
        if steps_left:
            places = torch.arange(lowest.shape[1], device=table.device) // self._data.spaces.action_size
            mask = (places < steps_left[0]).float()
        return Batch(observations, lowest, highest, mask, images)


def _one_ahead(started: Iterator[Future[Batch]]) -> Iterator[Batch]:
    """Yield each batch once the work on the next one has started."""
    for current, _ in itertools.pairwise(itertools.chain(started, [None])):
        assert current is not None
        yield current.result()


class Batches:
    """A training step is given these batches, one for each of its `updates`."""

    def __init__(self, loader: Loader, updates: range, load: int) -> None:
        self.updates = updates
        self._loader = loader
        self._load = load
        self._device = torch.device("cpu")

    def to(self, device: torch.device, non_blocking: bool = False) -> Self:
        """Note the device on which to draw the batches. Lightning calls this."""
        self._device = device
        return self

    def __iter__(self) -> Iterator[Batch]:
        return self._loader.batches(self.updates, self._load, self._device)


def plan_steps(loader: Loader, updates: range, loads: int, total: int) -> list[Batches]:
    """Cut one round's share of `total` updates into steps. The cuts ignore snapshots, so watching changes nothing."""
    size = _updates_per_step(total)
    first = updates.start
    count = len(updates)
    regular = range(first - first % size + size, updates.stop, size)
    new_parts = {first + _divide_rounding_up(load * count, loads) for load in range(loads)}
    edges = sorted({*regular, *new_parts, updates.stop})
    steps = []
    for start, stop in itertools.pairwise(edges):
        load = (start - first) * loads // count
        steps.append(Batches(loader, range(start, stop), load))
    return steps


def group_into_epochs(steps: list[Batches], total: int, snapshots: Collection[int]) -> list[list[Batches]]:
    """Group the steps into epochs, which end at each thirtieth of the `total` updates and at each snapshot."""
    spacing = max(total // _EPOCHS, 1)
    epochs: list[list[Batches]] = [[]]
    for step in steps:
        epochs[-1].append(step)
        start = step.updates.start
        stop = step.updates.stop
        if stop in snapshots or start // spacing != stop // spacing:
            epochs.append([])
    return [epoch for epoch in epochs if epoch]


def snapshot_updates(total: int, count: int) -> set[int]:
    """Choose `count` evenly spaced updates, each moved to the end of a step. The last is the end of training."""
    size = _updates_per_step(total)
    return {min(_divide_rounding_up(total * n, count * size) * size, total) for n in range(1, count + 1)}


def _updates_per_step(total: int) -> int:
    return min(max(total // 100, 1), _MOST_UPDATES_PER_STEP)


def _divide_rounding_up(numerator: int, denominator: int) -> int:
    return (numerator + denominator - 1) // denominator
