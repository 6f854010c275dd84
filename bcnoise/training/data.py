"""Episodes as tables of scaled observations and targets, within a memory budget."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.notices import warn
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array, Spaces
from bcnoise.datasets.rounding import could_be_rounding, rounding_in
from bcnoise.policies.scaling import Scaling

VALIDATION_SHARE = 0.1
_MOST_VALIDATION_ROWS = 50_000
_PASSES = 4  # over a dataset that does not fit in memory
_PIECES_PER_WINDOW = 32


def split_episodes(episodes: Sequence[Episode], count: int, seed: int) -> tuple[list[int], list[int]]:
    """Positions of the training and the validation episodes among the first `count`.

    Episodes that were collected for validation are used for it. If there are none, a tenth is drawn.
    """
    held_out = {at for at in range(count) if episodes[at].purpose == "validation"}
    if not held_out or len(held_out) == count:
        size = min(max(round(VALIDATION_SHARE * count), 1), count - 1)
        held_out = set(generator(seed, "split").choice(count, size, replace=False).tolist())
    return [at for at in range(count) if at not in held_out], sorted(held_out)


def with_its_end_held_out(episode: Episode) -> list[Episode]:
    """A dataset's only episode, as a part to train on and a part to validate on."""
    held_out = int(VALIDATION_SHARE * len(episode))
    if held_out < 2:
        warn("The dataset has one short episode, so nothing is held out and the error is not measured.")
        return [episode]
    warn(
        f"The dataset has one episode, so its last {held_out:,} steps of {len(episode):,} are held out in place of "
        "whole episodes. The error on them may understate the error on new episodes. If the recording holds "
        "several episodes, mark their ends and import it again."
    )
    parts = {"training": slice(None, -held_out), "validation": slice(-held_out, None)}
    return [Episode(episode.observations[at], episode.labels[at], purpose=purpose) for purpose, at in parts.items()]


class _Moments:
    """A running mean and spread of columns, about the first row so that a large mean costs no precision."""

    def __init__(self, first: Array) -> None:
        self._origin, self._resolution = first[0].astype(float), np.finfo(first.dtype).eps
        self._count, self._sum, self._squares = 0, np.zeros(first.shape[1]), np.zeros(first.shape[1])

    def add(self, rows: Array) -> None:
        shifted = rows - self._origin
        self._count += len(rows)
        self._sum += shifted.sum(axis=0)
        self._squares += np.square(shifted).sum(axis=0)

    def scaling(self) -> Scaling:
        """A column that varies by no more than its rounding is centred and left unscaled."""
        shift = self._sum / self._count
        mean, spread = self._origin + shift, np.sqrt(np.maximum(self._squares / self._count - shift**2, 0))
        return Scaling(mean, np.where(spread > 2 * self._resolution * np.abs(mean), spread, 1.0))


class TrainingData:
    """Each row is [scaled observation | lowest right answer | highest right answer], as in a `Batch`.

    If the rows exceed `budget` bytes, they are split into windows that fit, which are loaded in turn.
    """

    def __init__(self, episodes: Sequence[Episode], count: int, spaces: Spaces, seed: int, budget: int) -> None:
        self.spaces, self._episodes = spaces, episodes
        self.training, self.validation = split_episodes(episodes, count, seed)
        first = episodes[self.training[0]]
        observed, labelled = _Moments(first.observations), _Moments(first.labels)
        self._lengths = {}
        for at in self.training:
            episode = episodes[at]
            observed.add(episode.observations)
            labelled.add(spaces.clip(episode.labels))
            self._lengths[at] = len(episode)
        self.inputs, self.outputs = observed.scaling(), labelled.scaling()
        self.doubts = self._leave_rounding_unscaled()
        self._width = spaces.observation_size + 2 * spaces.action_size
        self._windows = self._split_into_windows(budget // (4 * self._width), generator(seed, "split", 1))

    @property
    def loads(self) -> int:
        """How many windows are loaded, one after another, in the course of a fit."""
        return 1 if len(self._windows) == 1 else _PASSES * len(self._windows)

    def table(self, load: int) -> Array:
        positions = self._windows[load % len(self._windows)]
        table = np.empty((sum(self._lengths[at] for at in positions), self._width), np.float32)
        start = 0
        for at in positions:
            table[start : start + self._lengths[at]] = self._rows(self._episodes[at])
            start += self._lengths[at]
        return table

    def validation_table(self) -> Array | None:
        """Rows spread evenly over the validation episodes."""
        if not self.validation:
            return None
        expected = len(self.validation) * self.labels / len(self.training)
        stride = math.ceil(expected / _MOST_VALIDATION_ROWS)
        return np.concatenate([self._rows(episode)[::stride].copy() for episode in self.held_out()])

    def held_out(self) -> Iterable[Episode]:
        """The validation episodes, with imported labels clipped to the box as they are in training."""
        episodes = (self._episodes[at] for at in self.validation)
        return (replace(episode, labels=self.spaces.clip(episode.labels)) for episode in episodes)

    @property
    def labels(self) -> int:
        return sum(self._lengths.values())

    def _leave_rounding_unscaled(self) -> list[str]:
        """Scaled to a spread of 1, such a column would turn a slightly larger error into a huge input."""
        if not could_be_rounding(self.inputs.centre, self.inputs.scale).any():
            return []
        found = rounding_in(self._episodes, self.training)
        # A sample can miss the few rows in which a column really varies.
        constant = found.constant & could_be_rounding(self.inputs.centre, self.inputs.scale)
        self.inputs = Scaling(self.inputs.centre, np.where(constant, 1.0, self.inputs.scale))
        return found.doubts

    def _rows(self, episode: Episode) -> Array:
        labels = self.spaces.clip(episode.labels)
        scaled = self.outputs.apply(labels)
        lowest = np.where(labels <= self.spaces.low, -np.inf, scaled)
        highest = np.where(labels >= self.spaces.high, np.inf, scaled)
        return np.hstack([self.inputs.apply(episode.observations), lowest, highest], dtype=np.float32)

    def _split_into_windows(self, capacity: int, rng: np.random.Generator) -> list[list[int]]:
        """Runs of neighbouring episodes, which share a shard, are shuffled and shared among the windows."""
        count = min(math.ceil(self.labels / max(capacity, 1)), len(self.training))
        pieces = np.array_split(self.training, min(count * _PIECES_PER_WINDOW, len(self.training)))
        order = rng.permutation(len(pieces))
        return [sorted(int(at) for piece in order[n::count] for at in pieces[piece]) for n in range(count)]
