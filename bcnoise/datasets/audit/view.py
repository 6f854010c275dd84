"""A view is what training reads of a dataset: pieces of its episodes, and what the repairs have learnt of it."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, overload

import numpy as np

from bcnoise.core.circles import Circles
from bcnoise.core.column_names import key_of_each_value, names_of_observations
from bcnoise.core.episodes import Episode, plain_task
from bcnoise.core.records import FindingKind
from bcnoise.core.spaces import Array
from bcnoise.datasets.store import Dataset

_SAMPLED_PIECES = 32
_SAMPLED_VALUES = 2**20
_FEWEST_SAMPLED_STEPS = 50
_OPENING = 12  # steps


class Piece(NamedTuple):
    """A piece is a run of steps in one recorded episode. No window or chunk reaches outside it."""

    position: int
    start: int
    stop: int


class Note(NamedTuple):
    """A note has those facts of a recorded episode that the rules need without reading it again."""

    steps: int
    task: str | None
    success: bool | None
    could_be_a_persons: bool  # and is no expert's, whose labels are right even where noise made it fail
    was_flagged: bool  # as a success, at some step
    has_interventions: bool

    @classmethod
    def of(cls, episode: Episode) -> Self:
        could_be_a_persons = episode.index is None and episode.undisturbed
        interventions = episode.intervened is not None and bool(episode.intervened.any())
        flagged = bool(episode.ever_flagged)
        return cls(len(episode), episode.task, episode.success, could_be_a_persons, flagged, interventions)


class Range(NamedTuple):
    """A range holds the lowest and the highest value of each column."""

    low: Array
    high: Array

    @property
    def width(self) -> Array:
        return np.asarray(self.high - self.low)


class Tables(NamedTuple):
    """These are the numbers of one piece, with angles and quaternions straightened where they are known."""

    observations: Array
    labels: Array

    def part(self, start: int, stop: int) -> "Tables":
        return Tables(self.observations[start:stop].astype(float), self.labels[start:stop].astype(float))


@dataclass(frozen=True, eq=False, repr=False)
class View(Sequence[Episode]):
    """A view is a sequence with an episode for each piece. The stored data stay as they are."""

    dataset: Dataset
    notes: Sequence[Note]  # by an episode's position in the dataset
    pieces: Sequence[Piece]
    tasks: tuple[str, ...] = ()  # if the policy must be told which of several it is doing
    observed: Circles = Circles()  # noqa: RUF009
    acted: Circles = Circles()  # noqa: RUF009
    joints: tuple[int, ...] = ()  # for each action, the observed column that it is a target for, if they all have one
    late: Mapping[int, Sequence[int]] = field(default_factory=dict)  # by episode: the actions that get the next row's
    hidden: tuple[int, ...] = ()  # observed columns that the imitator must not get
    parked: tuple[int, ...] = ()  # observed columns that must not steer it

    @classmethod
    def of(cls, dataset: Dataset, count: int | None = None) -> Self:
        """View the first `count` episodes, or all of them, as they were recorded."""
        notes = [Note.of(episode) for episode in itertools.islice(dataset, count)]
        return cls(dataset, notes, [Piece(at, 0, note.steps) for at, note in enumerate(notes)])

    def noting(self, **facts: Any) -> Self:
        """Return the view with further facts that change none of its numbers, and so need no new pass over them."""
        view = replace(self, **facts)
        vars(view).update({name: vars(self)[name] for name in ("_sampled", "ranges") if name in vars(self)})
        return view

    def __len__(self) -> int:
        return len(self.pieces)

    @overload
    def __getitem__(self, at: int) -> Episode: ...
    @overload
    def __getitem__(self, at: slice) -> list[Episode]: ...
    def __getitem__(self, at: int | slice) -> Episode | list[Episode]:
        if isinstance(at, slice):
            return [self[one] for one in range(len(self))[at]]
        position, start, stop = self.pieces[at]
        episode = self.dataset[position]
        if stop - start == len(episode):
            return episode
        part = replace(episode.part(slice(start, stop)), actor=episode.actor, noise_law=episode.noise_law)
        late = self.late.get(position)
        if not late:
            return part
        labels = part.labels.copy()
        labels[:, late] = episode.labels[start + 1 : stop + 1, late]
        return replace(part, labels=labels)

    def of_episodes(self, positions: Iterable[int]) -> Self:
        """Keep the pieces of these recorded episodes."""
        kept = set(positions)
        return replace(self, pieces=[piece for piece in self.pieces if piece.position in kept])

    @property
    def positions(self) -> list[int]:
        """Return the recorded episodes of which it has a piece."""
        return sorted({piece.position for piece in self.pieces})

    @property
    def steps(self) -> int:
        return sum(piece.stop - piece.start for piece in self.pieces)

    @property
    def task_counts(self) -> dict[str, int]:
        return count_tasks(self.notes[position].task for position in self.positions)

    @cached_property
    def observation_names(self) -> list[str]:
        return names_of_observations(self.dataset.spaces, self.dataset.observation_columns)

    @cached_property
    def descriptions(self) -> list[str]:
        """Return all that each observed column is called: its key, and its own name."""
        keys = key_of_each_value(self.dataset.spaces)
        return [f"{key} {name}" for key, name in zip(keys, self.observation_names, strict=True)]

    @cached_property
    def action_names(self) -> list[str]:
        return self.dataset.manifest.action_names or [f"action {at}" for at in range(self.dataset.spaces.action_size)]

    def tables(self, at: int) -> Tables:
        episode = self[at]
        return Tables(self.observed.straightened(episode.observations), self.acted.straightened(episode.labels))

    @property
    def sample(self) -> list[Tables]:
        """Return evenly spread pieces, or the middles of long ones, so that memory does not grow with the dataset."""
        return [middle for middle, _ in self._sampled]

    @property
    def openings(self) -> list[Tables]:
        """Return the first steps of the pieces in the `sample`."""
        return [opening for _, opening in self._sampled]

    @cached_property
    def _sampled(self) -> list[tuple[Tables, Tables]]:
        chosen = np.unique(np.linspace(0, len(self) - 1, _SAMPLED_PIECES).round().astype(int)).tolist()
        most = max(_SAMPLED_VALUES // (len(chosen) * sum(self.dataset.spaces.sizes)), _FEWEST_SAMPLED_STEPS)
        sample = []
        for tables in map(self.tables, chosen):
            start = max((len(tables.labels) - most) // 2, 0)
            sample.append((tables.part(start, start + most), tables.part(0, _OPENING)))
        return sample

    @cached_property
    def ranges(self) -> tuple[Range, Range]:
        """Return the range of the observations and that of the labels, over all steps."""
        size = self.dataset.spaces.observation_size
        low = np.array(np.inf)
        high = np.array(-np.inf)
        for at in range(len(self)):
            rows = np.hstack(self.tables(at))
            low = np.minimum(low, rows.min(axis=0), dtype=float)
            high = np.maximum(high, rows.max(axis=0), dtype=float)
        return Range(low[:size], high[:size]), Range(low[size:], high[size:])


@dataclass(frozen=True)
class Fault:
    """A fault is what one rule has found, with the view in which it is repaired."""

    kind: FindingKind
    problem: str  # a sentence
    repair: str  # a sentence that starts with "Training"
    repaired: View
    episodes: Sequence[int] = ()
    columns: Sequence[str] = ()


def count_tasks(tasks: Iterable[str | None]) -> dict[str, int]:
    """Count how often each task occurs, under the name that it has the first time."""
    names: dict[str, str] = {}
    return dict(Counter(names.setdefault(plain_task(task), task) for task in tasks if task is not None))


def step_energy(tables: Iterable[Array]) -> Array:
    """Return each column's mean squared change from one step to the next."""
    changes = np.concatenate([np.diff(table, axis=0) for table in tables])
    return np.asarray(np.square(changes).sum(axis=0) / max(len(changes), 1))


def variance_within(tables: Iterable[Array]) -> Array:
    """Return each column's variance about the mean of its own piece."""
    return np.asarray(np.concatenate([table - table[0] - (table - table[0]).mean(axis=0) for table in tables]).var(0))


def listed(names: Sequence[object], most: int = 8) -> str:
    """Join names or numbers for a sentence, and count those past the first few."""
    words = [str(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} and {words[-1]}"
