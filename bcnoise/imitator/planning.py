"""A planning policy looks at a window of observations, plans a chunk of actions, and runs some of them."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.images import channels_last, resized
from bcnoise.core.policy import Act, Policy, Scene
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array, Images
from bcnoise.imitator.windows import Window

_PLANS_AT_ONCE = 1024
_PLANS_WITH_IMAGES = 32


class Planning(Policy):
    """A planning policy keeps each episode's past observations and queued actions. A subclass makes the plans."""

    window: Window

    @abstractmethod
    def plan(self, seen: Array, frames: Images, noise: Array | None) -> Array:
        """Return actions of shape (batch, chunk, actions).

        `seen` is (batch, history, columns) and each of `frames` (batch, history, height, width, channels), with the
        oldest first. If it `samples`, `noise` has standard normal draws in the shape of the result.
        """

    @property
    @abstractmethod
    def samples(self) -> bool:
        """Say whether a plan needs random draws."""

    @property
    def memoryless(self) -> bool:
        return self.acts_on_one_observation and self.window.smoothing is None

    @property
    def acts_on_one_observation(self) -> bool:
        """Say whether it can be called outside an episode. It then acts as at an episode's first step."""
        return self.window.history == self.window.execute == 1 and not self.samples

    @cached_property
    def maps_rows(self) -> bool:
        """Say whether a plan is one action, which follows from one row of vectors."""
        return self.window.plain and not (self.samples or self.spaces.images)

    @cached_property
    def _needs_only_act(self) -> bool:
        return self.maps_rows and self.memoryless

    def act(self, observations: Array) -> Array:
        """Return a row of actions for each row of observations. It must be memoryless, and see no images."""
        return self.plan(observations[:, None], {}, None)[:, 0]

    def to_run(self, seen: Array, frames: Images, noise: Array | None, previous: Array | None) -> Array:
        """Plan, and smooth the plan. `previous` is what this gave the last time in the same episodes, if anything."""
        return self._smoothed(self.plan(seen, frames, noise), seen[:, -1], previous)

    def _smoothed(self, chunks: Array, newest: Array, previous: Array | None) -> Array:
        window = self.window
        smoothing = window.smoothing
        if smoothing is None:
            return chunks
        chunks = smoothing.planned_in(self.spaces).clip(chunks).astype(float)
        if previous is not None:
            return self.spaces.clip(smoothing.of_later(chunks, previous, window.execute, window.acted))
        start = None
        if smoothing.joints:
            start = smoothing.start_in(newest, self.believes(newest), window.acted, self.spaces)
        return self.spaces.clip(smoothing.of_first(chunks, start, window.execute, window.acted))

    def believes(self, vectors: Array) -> Array:
        """Say of each observation whether it could be right."""
        return np.ones(len(vectors), bool)

    def begin(self, seeds: Sequence[int]) -> Act:
        if self._needs_only_act:
            return lambda observations, rows, scene: self.act(observations)
        return _Running(self, seeds)

    def along(self, episode: Episode, seed: int) -> Array:
        """Make all of an episode's plans at once, at the steps and with the draws that running it would have had."""
        if self._needs_only_act:
            return self.act(episode.observations)
        window = self.window
        rng = generator(seed, "sampling")
        chunks = []
        previous = None
        times = np.arange(0, len(episode), window.execute)
        size = _PLANS_WITH_IMAGES if self.spaces.images else _PLANS_AT_ONCE
        for start in range(0, len(times), size):
            past = window.past(times[start : start + size])
            needed, places = np.unique(past, return_inverse=True)
            frames = self.prepared({part.name: episode.images[part.name][needed] for part in self.spaces.images})
            frames = {name: batch[places.reshape(past.shape)] for name, batch in frames.items()}
            planned = self.plan(episode.observations[past], frames, self.noise([rng] * len(past)))
            if window.smoothing:
                for at in range(len(planned)):
                    previous = self._smoothed(planned[at : at + 1], episode.observations[past[at, -1:]], previous)
                    planned[at] = previous[0]
            chunks.append(planned[:, : window.execute].copy())  # a view would keep the whole chunk
        return np.concatenate(chunks).reshape(-1, self.spaces.action_size)[: len(episode)]

    def __call__(self, observations: Any) -> Array:
        if not self.acts_on_one_observation:
            raise InputError(
                "This policy has a history, a chunk or a random stream, which belong to an episode. Start one with "
                "act = policy.episode(), and call act(observation) at each step."
            )
        vectors, images = self.checked(observations)
        self.notice(vectors)
        is_one = vectors.ndim == 1
        if is_one:
            vectors = vectors[None]
            images = {name: frame[None] for name, frame in images.items()}
        if self._needs_only_act:
            actions = self.act(vectors)
        else:
            frames = {name: batch[:, None] for name, batch in self.prepared(images).items()}
            actions = self.to_run(_as_floats(vectors)[:, None], frames, None, None)[:, 0]
        return np.asarray(actions[0]) if is_one else actions

    def notice(self, vectors: Array) -> None:
        """Look at observations that are given outside an episode, where none is known to be the first."""

    def prepared(self, images: Images) -> dict[str, Array]:
        """Bring batches of raw frames of any size to the size that it was trained on, with the channels last."""
        return {part.name: channels_last(resized(images[part.name], part.shape)) for part in self.spaces.images}

    def noise(self, rngs: Sequence[np.random.Generator]) -> Array | None:
        """Draw the noise for one plan from each generator, or return None if the policy does not sample."""
        shape = self.window.chunk, self.spaces.action_size
        return np.array([rng.standard_normal(shape) for rng in rngs]) if self.samples else None


class _Running:
    """A running policy holds the state of some episodes, which step together."""

    def __init__(self, policy: Planning, seeds: Sequence[int]) -> None:
        self._policy = policy
        self._time = 0
        self._rngs = [generator(seed, "sampling") for seed in seeds]
        self._past: dict[str | None, Array] = {}  # by an image's name, and the vectors under None
        spaces = policy.spaces
        self._queued = np.zeros((len(seeds), policy.window.chunk, spaces.action_size), spaces.low.dtype)

    def __call__(self, observations: Array, rows: Array, scene: Scene) -> Array:
        policy = self._policy
        position = self._time % policy.window.execute
        self._remember(None, observations, rows)
        for name, frames in policy.prepared(scene.images).items():
            self._remember(name, frames, rows)
        if position == 0:
            images = {name: past[rows] for name, past in self._past.items() if name is not None}
            noise = policy.noise([self._rngs[row] for row in rows])
            previous = self._queued[rows] if self._time else None
            self._queued[rows] = policy.to_run(self._past[None][rows], images, noise, previous)
        self._time += 1
        return np.asarray(self._queued[rows, position])

    def _remember(self, name: str | None, newest: Array, rows: Array) -> None:
        if self._time == 0:
            first = newest if name else _as_floats(newest)
            self._past[name] = np.repeat(first[:, None], self._policy.window.history, axis=1)
        else:
            self._past[name][rows] = np.concatenate([self._past[name][rows, 1:], newest[:, None]], axis=1)


def _as_floats(vectors: Array) -> Array:
    """A user's observation may be a list of whole numbers."""
    return vectors if vectors.dtype.kind == "f" else vectors.astype(float)
