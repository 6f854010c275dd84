"""A run's episodes, queries and updates are shared among its rounds."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bcnoise.config.settings import DEFAULT_EPISODES
from bcnoise.core.episodes import Episode
from bcnoise.core.seeds import Purpose
from bcnoise.training.methods import Method
from bcnoise.training.splits import VALIDATION_SHARE


@dataclass(frozen=True)
class Slot:
    """A slot stands for an episode that a round is to collect."""

    purpose: Purpose
    index: int
    noisy: bool


@dataclass(frozen=True)
class Round:
    """A round collects some episodes, asks some queries and then makes some updates."""

    positions: range  # of its episodes in the dataset
    updates: range
    slots: list[Slot]
    fitted: int  # how many of the dataset's episodes its fit is given
    queries: int

    def unseen(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        """Yield the round's episodes that its imitator has not trained on."""
        return (episodes[at] for at in self.positions if at >= self.fitted or episodes[at].purpose == "validation")


def plan_rounds(method: Method, held_out: Sequence[int] | None = None) -> list[Round]:
    """Split the episodes, queries and updates evenly over the rounds.

    Whatever the method, a tenth is held out in all, unless `held_out` gives each round's number. Where a method needs
    unseen episodes, a round that has no validation episode leaves its last one for the next round to train on.
    """
    settings = method.settings
    rounds = method.rounds
    total = settings.episodes or DEFAULT_EPISODES
    edges = [math.ceil(total * n / rounds) for n in range(rounds + 1)]
    if held_out is None:
        held_out = [_held_out_among(stop) - _held_out_among(start) for start, stop in itertools.pairwise(edges)]
    indices: dict[Purpose, Iterator[int]] = {"training": itertools.count(), "validation": itertools.count()}
    plan = []
    for n, (start, stop) in enumerate(itertools.pairwise(edges)):
        size = stop - start
        clean = round(settings.clean_fraction * stop) - round(settings.clean_fraction * start)
        purposes: list[Purpose] = ["training" if at < size - held_out[n] else "validation" for at in range(size)]
        slots = [Slot(purpose, next(indices[purpose]), at >= clean) for at, purpose in enumerate(purposes)]
        updates = range(settings.steps * n // rounds, settings.steps * (n + 1) // rounds)
        queries = settings.queries * (n + 1) // rounds - settings.queries * n // rounds
        leaves_one = method.needs_unseen_episodes and n < rounds - 1 and not held_out[n]
        fitted = stop - 1 if leaves_one else stop
        plan.append(Round(range(start, stop), updates, slots, fitted, queries))
    return plan


def _held_out_among(count: int) -> int:
    return 0 if count < 2 else max(round(VALIDATION_SHARE * count), 1)
