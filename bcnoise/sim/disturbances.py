"""A disturbance wraps any engine in a noisy sensor and a late actuator."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array
from bcnoise.sim.engines.base import Engine, Transition
from bcnoise.sim.environment import Environment


class Disturbed(Engine):
    """This engine adds noise to another's observations, and delays its actions.

    Until the first action arrives, the environment gets the one nearest to zero.
    """

    def __init__(self, engine: Engine, env: Environment, seeds: Sequence[int]) -> None:
        super().__init__(env, seeds)
        self._engine = engine
        self._deviation = env.observation_noise
        self.tallies = engine.tallies
        self._rngs = [generator(seed, "sensors") for seed in seeds]
        self._idle = env.spaces.clip(np.zeros((len(seeds), env.spaces.action_size)))
        self._on_their_way = deque(env.action_delay * [self._idle])

    def begin(self, running: Array) -> tuple[Array, Array]:
        rows, observations = self._engine.begin(running)
        self.waiting = self._engine.waiting
        return rows, self._sensed(observations, rows) if len(rows) else observations

    def step(self, actions: Array, rows: Array) -> Transition:
        sent = self._idle.copy()
        sent[rows] = actions
        self._on_their_way.append(sent)
        arrived = self._on_their_way.popleft()
        observations, rewards, terminated, truncated = self._engine.step(arrived[rows], rows)
        return self._sensed(observations, rows), rewards, terminated, truncated

    def close(self) -> None:
        self._engine.close()

    def _sensed(self, observations: Array, rows: Array) -> Array:
        self.scene = self._engine.scene
        self.knows_last_observations = self._engine.knows_last_observations
        draws = np.array([self._rngs[row].standard_normal(observations.shape[1]) for row in rows.tolist()])
        return np.asarray(observations + self._deviation * draws, observations.dtype)
