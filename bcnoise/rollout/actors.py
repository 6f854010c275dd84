"""Actors that ignore their observations."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bcnoise.policy import Act
from bcnoise.spaces import Array, Spaces


@dataclass(frozen=True)
class RandomActor:
    """Draws uniformly from a bounded action box: the zero of the normalised score."""

    spaces: Spaces

    def begin(self, seeds: Sequence[int]) -> Act:
        rngs = [np.random.default_rng([seed, 1]) for seed in seeds]  # not the environment's own stream
        low, high = self.spaces.low.astype(float), self.spaces.high.astype(float)

        def act(_: Array, rows: Array) -> Array:
            shares = np.array([rngs[row].random(len(low)) for row in rows.tolist()])
            return self.spaces.clip(low * (1 - shares) + high * shares)

        return act


@dataclass(frozen=True)
class Replay:
    """Plays back recorded actions, of shape (steps, episodes, dimensions)."""

    actions: Array

    def begin(self, seeds: Sequence[int]) -> Act:
        time = itertools.count()
        return lambda _, rows: np.asarray(self.actions[next(time)][rows])
