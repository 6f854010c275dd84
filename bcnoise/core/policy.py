"""The Policy protocol. Expert and imitator both follow it, whoever made them.

A policy's state belongs to an episode, and a batch always means independent episodes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, Protocol

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.spaces import Array, Spaces

Act = Callable[[Array, Array], Array]


class Actor(Protocol):
    """All that the rollout loop needs."""

    def begin(self, seeds: Sequence[int]) -> Act:
        """Start an episode for each seed.

        The result holds their state. It maps (observations, rows) to actions, where `rows` are the positions in
        `seeds` of the episodes that are still running.
        """


class Policy(ABC):
    """Raw observations in, and actions out, in the environment's units and inside its box."""

    spaces: Spaces  # names the observations that it reads

    @abstractmethod
    def begin(self, seeds: Sequence[int]) -> Act:
        """As for an Actor."""

    @abstractmethod
    def __call__(self, observations: Any) -> Array:
        """The actions for one observation or a batch. A policy with memory is used through `episode`."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Equal for the same policy, wherever it was loaded from."""

    @abstractmethod
    def with_spaces(self, spaces: Spaces) -> "Policy":
        """The same policy, for observations of the same size under other names, or for another action box."""

    @property
    def memoryless(self) -> bool:
        """Whether an action is a fixed function of the current observation."""
        return False

    def episode(self, seed: int = 0) -> Callable[[Any], Array]:
        """Start one episode. Call the result with each of its observations in turn."""
        act, only_row = self.begin([seed]), np.zeros(1, int)
        return lambda observation: np.asarray(act(self.spaces.flatten(observation).reshape(1, -1), only_row)[0])


class Memoryless(Policy):
    @abstractmethod
    def act(self, observations: Array) -> Array:
        """A row of actions for each row of flat observations."""

    @property
    def memoryless(self) -> bool:
        return True

    def begin(self, seeds: Sequence[int]) -> Act:
        return lambda observations, _: self.act(observations)

    def __call__(self, observations: Any) -> Array:
        flat = self.spaces.flatten(observations)
        return self.act(flat) if flat.ndim == 2 else np.asarray(self.act(flat[None])[0])


def replay(policy: Actor, episode: Episode) -> Array:
    """What `policy` would have done at each step of a recorded episode. Every error and bound goes through this."""
    with one_blas_thread():
        if isinstance(policy, Policy) and policy.memoryless:
            return policy(episode.observations)
        return replay_together(policy, [episode])[0]


def action_errors(imitator: Actor, episodes: Iterable[Episode]) -> list[Array]:
    """d_t = μ_I(s_t) - μ_E(s_t) along each episode. A label outside the box stays there: the noise was added to it."""
    errors = [replay(imitator, episode).astype(float) - episode.labels for episode in episodes]
    if not all(np.isfinite(d).all() for d in errors):
        raise InputError("The imitator returned NaN or infinity along the expert's episodes.")
    return errors


def replay_together(actor: Actor, episodes: Sequence[Episode]) -> list[Array]:
    act = actor.begin([episode.seed or 0 for episode in episodes])
    actions: list[list[Array]] = [[] for _ in episodes]
    for time in range(max(map(len, episodes))):
        rows = [row for row, episode in enumerate(episodes) if time < len(episode)]
        observations = np.array([episodes[row].observations[time] for row in rows])
        for row, action in zip(rows, act(observations, np.array(rows)), strict=True):
            actions[row].append(action)
    return [np.array(taken) for taken in actions]


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """A matrix product's rounding can depend on the number of threads."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1, user_api="blas")
    return limit
