"""How a run's episodes, queries and updates are shared among its rounds."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bcnoise.config.settings import DEFAULT_EPISODES, TrainSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.seeds import Purpose
from bcnoise.training.data import VALIDATION_SHARE


@dataclass(frozen=True)
class Slot:
    """An episode that a round is to collect."""

    purpose: Purpose
    index: int
    noisy: bool


@dataclass(frozen=True)
class Round:
    positions: range  # of its episodes in the dataset
    updates: range
    slots: list[Slot]
    fitted: int  # how many of the dataset's episodes its fit is given
    queries: int

    def unseen(self, episodes: Sequence[Episode]) -> Iterator[Episode]:
        """Its episodes that its imitator has not trained on."""
        return (episodes[at] for at in self.positions if at >= self.fitted or episodes[at].purpose == "validation")


def plan_rounds(settings: TrainSettings, first_release: bool = False) -> list[Round]:
    """Episodes, queries and updates are split evenly over the rounds. Whatever the method, a tenth is held out in all.

    DART fits its noise to the error on episodes that were not trained on. A round that has no validation episode
    leaves its last one for the next round to train on. The `first_release` held out one more instead, and its runs
    resume by that rule.
    """
    rounds = settings.round_count
    total = settings.episodes or DEFAULT_EPISODES
    edges = [math.ceil(total * n / rounds) for n in range(rounds + 1)]
    indices: dict[Purpose, Iterator[int]] = {"training": itertools.count(), "validation": itertools.count()}
    plan = []
    for n, (start, stop) in enumerate(itertools.pairwise(edges)):
        size = stop - start
        fits_noise = settings.method == "dart" and n < rounds - 1
        held_out = _held_out_among(stop) - _held_out_among(start)
        if first_release:
            held_out = min(max(round(VALIDATION_SHARE * size), int(n == 0 or fits_noise)), size - 1)
        clean = round(settings.clean_fraction * stop) - round(settings.clean_fraction * start)
        purposes: list[Purpose] = ["training" if at < size - held_out else "validation" for at in range(size)]
        slots = [Slot(purpose, next(indices[purpose]), at >= clean) for at, purpose in enumerate(purposes)]
        updates = range(settings.steps * n // rounds, settings.steps * (n + 1) // rounds)
        queries = settings.queries * (n + 1) // rounds - settings.queries * n // rounds
        fitted = stop - 1 if fits_noise and not held_out else stop
        plan.append(Round(range(start, stop), updates, slots, fitted, queries))
    return plan


def _held_out_among(count: int) -> int:
    return 0 if count < 2 else max(round(VALIDATION_SHARE * count), 1)
