"""Episodes are reduced here to the per-episode numbers that estimates and bounds are made from."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Array
from bcnoise.evaluation.intervals import Sample


@dataclass(frozen=True)
class Returns:
    """The returns of some episodes are held in total and discounted, with the extremes that the bounds need."""

    total: Array
    discounted: Array
    to_go: tuple[float, float]  # the extremes of the discounted return-to-go, the absorbing state's 0 included
    largest_reward: float
    starts: Sequence[str]
    courses: Sequence[str]

    @classmethod
    def of(cls, episodes: Sequence[Episode], gamma: float) -> Self:
        rows = []
        for episode in episodes:
            assert episode.rewards is not None
            backwards = episode.rewards[::-1].tolist()
            to_go = list(itertools.accumulate(backwards, lambda later, now: now + gamma * later, initial=0.0))
            rows.append((episode.total_reward, to_go[-1], min(to_go), max(to_go), max(map(abs, backwards))))
        total, discounted, lowest, highest, largest = np.array(rows).T
        starts = [e.start_digest for e in episodes]
        courses = [e.course_digest for e in episodes]
        extremes = float(lowest.min()), float(highest.max())
        return cls(total, discounted, extremes, float(largest.max()), starts, courses)

    def sample(self, discounted: bool = False) -> Sample:
        return Sample(self.discounted if discounted else self.total, self.starts, self.courses)


def visitation_mean(values: Iterable[Array], gamma: float) -> float:
    """Return E_d[f] = (1 - γ) · mean over episodes of Σ γ^t f(s_t). After an episode's end, f is 0."""
    return (1 - gamma) * float(np.mean([gamma ** np.arange(len(f)) @ f for f in values]))


def epsilon(errors: Sequence[Array], gamma: float) -> float:
    """Return the action error ε = √E_d[|d|²]."""
    return float(np.sqrt(visitation_mean((np.square(d).sum(axis=1) for d in errors), gamma)))


def wasserstein(errors: Sequence[Array], gamma: float) -> float:
    """Return E_d[|d|], since the Wasserstein distance between two point masses is |d|."""
    return visitation_mean((np.linalg.norm(d, axis=1) for d in errors), gamma)


def rmse(errors: Sequence[Array]) -> float:
    """Return the root of |d|² averaged over all steps, undiscounted."""
    return float(np.sqrt(sum(np.square(d).sum() for d in errors) / sum(map(len, errors))))


def rmse_by_step(errors: Sequence[Array]) -> Array:
    """Return, for each step, the root of |d|² averaged over the episodes that are still running."""
    steps = np.concatenate([np.arange(len(d)) for d in errors])
    squares = np.concatenate([np.square(d).sum(axis=1) for d in errors])
    return np.asarray(np.sqrt(np.bincount(steps, squares) / np.bincount(steps)))
