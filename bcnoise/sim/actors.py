"""These actors ignore their observations."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.policy import Act, Scene
from bcnoise.core.spaces import Array, Spaces


@dataclass(frozen=True)
class RandomActor:
    """A random actor draws uniformly from a bounded action box. Its return is the zero of the normalised score."""

    spaces: Spaces

    def begin(self, seeds: Sequence[int]) -> Act:
        rngs = [np.random.default_rng([seed, 1]) for seed in seeds]  # not the environment's own stream
        low = self.spaces.low.astype(float)
        high = self.spaces.high.astype(float)

        def act(observations: Array, rows: Array, scene: Scene) -> Array:
            shares = np.array([rngs[row].random(len(low)) for row in rows.tolist()])
            return self.spaces.clip(low * (1 - shares) + high * shares)

        return act


@dataclass(frozen=True)
class IdleActor:
    """An idle actor takes the action nearest to zero, to try out an environment where there is no policy yet."""

    spaces: Spaces

    def begin(self, seeds: Sequence[int]) -> Act:
        return lambda observations, rows, scene: self.spaces.clip(np.zeros((len(rows), self.spaces.action_size)))


@dataclass(frozen=True)
class Replay:
    """A replay plays back recorded actions, of shape (steps, episodes, dimensions)."""

    actions: Array

    @classmethod
    def of(cls, episodes: Sequence[Episode], steps: int) -> Self:
        """Replay `steps` actions of each episode. One that runs longer than it did repeats its last action."""
        executed = [np.asarray(episode.executed)[:steps] for episode in episodes]
        padded = [np.pad(actions, ((0, steps - len(actions)), (0, 0)), "edge") for actions in executed]
        return cls(np.stack(padded, axis=1))

    def begin(self, seeds: Sequence[int]) -> Act:
        time = itertools.count()
        return lambda observations, rows, scene: np.asarray(self.actions[next(time)][rows])
