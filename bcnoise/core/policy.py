"""Expert and imitator both follow the Policy protocol, whoever made them.

A policy's state belongs to an episode, and a batch always means independent episodes.
"""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Protocol

import numpy as np

from bcnoise.core.circles import Circles
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.spaces import Array, Images, Spaces


@dataclass(frozen=True)
class Scene:
    """A scene is what the running episodes show beside their vectors. A recording has only the images."""

    images: Images = field(default_factory=dict)  # by name, with a frame for each running episode
    infos: Any = ()  # by row: an episode's latest
    instances: Sequence[Any] = ()  # by row: the environment that runs it


Act = Callable[[Array, Array, Scene], Array]


class Actor(Protocol):
    """An actor chooses actions for a batch of episodes, which is all that the rollout loop needs."""

    def begin(self, seeds: Sequence[int]) -> Act:
        """Start an episode for each seed.

        The result holds their state. It maps (observations, rows, scene) to actions, where `rows` are the positions
        in `seeds` of the episodes that are still running.
        """


@dataclass
class Timed:
    """A timed actor wraps another, and keeps the time of each of its calls."""

    actor: Actor
    seconds: list[float] = field(default_factory=list)

    def begin(self, seeds: Sequence[int]) -> Act:
        act = self.actor.begin(seeds)

        def timed(observations: Array, rows: Array, scene: Scene) -> Array:
            start = time.perf_counter()
            actions = act(observations, rows, scene)
            self.seconds.append(time.perf_counter() - start)
            return actions

        return timed

    @property
    def mean_seconds(self) -> float:
        """Return the mean time of a call, since a policy with a chunk does its work at only some of the steps."""
        return float(np.mean(self.seconds))


class Policy(ABC):
    """A policy maps raw observations to actions, which are in the environment's units and inside its box."""

    spaces: Spaces  # names the observations that it reads

    @abstractmethod
    def begin(self, seeds: Sequence[int]) -> Act:
        """Start an episode for each seed, as `Actor.begin` describes."""

    @abstractmethod
    def __call__(self, observations: Any) -> Array:
        """Return the actions for one observation or a batch. A policy with memory is used through `episode`."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Return a digest that is equal for the same policy, wherever it was loaded from."""

    @abstractmethod
    def with_spaces(self, spaces: Spaces) -> "Policy":
        """Return the same policy for observations of the same size under other names, or for another action box."""

    @property
    def memoryless(self) -> bool:
        """Say whether an action is a fixed function of the current observation."""
        return False

    @property
    def why_it_has_memory(self) -> str | None:
        """Return a reason that completes "it ...", or None if one observation is enough to ask it, random or not."""
        return None if self.memoryless else "has a history, a chunk or other state"

    @property
    def is_random(self) -> bool:
        """Say whether it is known to sample, so that it answers otherwise when it is asked again along an episode."""
        return False

    @property
    def reads(self) -> tuple[str, ...] | None:
        """Return the keys of a Dict that it reads, or None if that is not known or there are no keys."""
        has_keys = self.spaces.keyed or not self.spaces.parts
        return tuple(self.spaces.names) if has_keys else None

    @property
    def replayable(self) -> bool:
        """Say whether a recording shows all that the policy reads."""
        return True

    @property
    def parameters(self) -> int | None:
        """Return how many numbers were learnt, if the policy is a network."""
        return None

    @property
    def weight_bytes(self) -> int | None:
        return None if self.parameters is None else 4 * self.parameters

    @property
    def compiled(self) -> bool:
        """Say whether the policy is timed as C code, without Python."""
        return False

    def seconds_for_an_action(self, episode: Episode) -> float:
        """Time it along a recorded episode, one observation at a time."""
        timed = Timed(self)
        replay_together(timed, [episode])
        return timed.mean_seconds

    def along(self, episode: Episode, seed: int) -> Array:
        """Return what the policy would have done at each step. Call it through `replay`."""
        return replay_together(self, [replace(episode, seed=seed)])[0]

    def for_task(self, task: str) -> "Policy":
        """Return the policy that does this task, of those that it has learnt."""
        raise InputError(f"This policy has learnt no task by name, so it cannot be told to do {task!r}.")

    def as_in(self, episode: Episode) -> "Policy":
        """Return the policy that does a recorded episode's task, if it needs one and has not been told another."""
        return self

    def episode(
        self, seed: int | None = None, *, task: str | None = None, check: bool = True
    ) -> Callable[[Any], Array]:
        """Start one episode. Call the result with each of its observations in turn.

        A policy that samples draws from a stream of this `seed`, or else from a new one. One that has learnt several
        tasks needs its `task`. One that has learnt from recordings refuses a first observation that lies far outside
        them, unless `check` is false.
        """
        act = self.begin_one(seed, task)
        only_row = np.zeros(1, int)

        def step(observation: Any) -> Array:
            row, images = self.batch_of_one(observation)
            return np.asarray(act(row, only_row, Scene(images))[0])

        return step

    def begin_one(self, seed: int | None, task: str | None) -> Act:
        policy = self if task is None else self.for_task(task)
        return policy.begin([secrets.randbits(31) if seed is None else seed])

    def batch_of_one(self, observation: Any) -> tuple[Array, dict[str, Array]]:
        """Check and split a user's observation, and give each part an axis for the batch."""
        row, frames = self.checked(observation)
        if row.ndim == 2 and len(row) != 1:
            raise ValueError("An episode takes one observation at a time, and not a batch.")
        images = {}
        for part in self.spaces.images:
            frame_shape = frames[part.name].shape[-len(part.shape) :]
            images[part.name] = frames[part.name].reshape(1, *frame_shape)
        return row.reshape(1, self.spaces.observation_size), images

    def checked(self, observations: Any) -> tuple[Array, dict[str, Array]]:
        """Split a user's observations into vectors and images. Refuse a NaN, which would reach the actuator."""
        vectors, images = self.spaces.split(observations)
        if not np.isfinite(vectors).all():
            column = int(np.argwhere(~np.isfinite(vectors))[0, -1])
            raise InputError(f"Column {column} of the observation is NaN or infinite, so there is no action.")
        return vectors, images


def replay(policy: Actor, episode: Episode, position: int = 0) -> Array:
    """Return what `policy` would have done at each step of a recording. Every error and bound goes through this.

    A policy that samples needs another stream in each episode, so `position` stands in for a seed that is not known.
    """
    with one_blas_thread():
        if isinstance(policy, Policy):
            return policy.as_in(episode).along(episode, position if episode.seed is None else episode.seed)
        return replay_together(policy, [episode])[0]


def action_errors(imitator: Actor, episodes: Iterable[Episode], circles: Circles | None = None) -> list[Array]:
    """Return d_t = μ_I(s_t) - μ_E(s_t) along each episode.

    A label outside the box stays there, since the noise was added to it. `circles` go the shortest way round, and are
    not for a bound, whose noise does not.
    """
    difference = circles.difference if circles else np.subtract
    errors = [difference(replay(imitator, one, at).astype(float), one.labels) for at, one in enumerate(episodes)]
    if not all(np.isfinite(d).all() for d in errors):
        raise InputError("The imitator returned NaN or infinity along the expert's episodes.")
    return errors


def replay_together(actor: Actor, episodes: Sequence[Episode]) -> list[Array]:
    """Return what `actor` would have done along each episode, with all of them in one batch."""
    act = actor.begin([episode.seed or 0 for episode in episodes])
    actions: list[list[Array]] = [[] for _ in episodes]
    films = {name: [iter(episode.images[name]) for episode in episodes] for name in episodes[0].images}
    for step in range(max(map(len, episodes))):
        rows = [row for row, episode in enumerate(episodes) if step < len(episode)]
        observations = np.array([episodes[row].observations[step] for row in rows])
        scene = Scene({name: np.array([next(frames[row]) for row in rows]) for name, frames in films.items()})
        for row, action in zip(rows, act(observations, np.array(rows), scene), strict=True):
            actions[row].append(action)
    return [np.array(taken) for taken in actions]


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread, since a matrix product's rounding can depend on the number of threads."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=1, user_api="blas")
    return limit
