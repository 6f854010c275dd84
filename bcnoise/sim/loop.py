"""One loop steps a batch of episodes, whatever the engine and the actor."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.images import Frames, Packed
from bcnoise.core.noise import Noise
from bcnoise.core.policy import Actor, Policy, Scene, one_blas_thread
from bcnoise.core.seeds import Purpose, derive_seed, generator
from bcnoise.core.spaces import CAMERA, Array
from bcnoise.core.success import judged
from bcnoise.sim import meta_world
from bcnoise.sim.cohorts import Cohorts
from bcnoise.sim.disturbances import Disturbed
from bcnoise.sim.engines.base import Engine
from bcnoise.sim.environment import Environment

# An environment with no time limit that runs this long is taken never to end.
MAX_STEPS_WITHOUT_LIMIT = 100_000
_DRAWS_AT_ONCE = 256
_NEWEST_STEP = 0.1  # its weight in the guard's running mean


@dataclass(frozen=True)
class Rollout:
    """A rollout names the episodes to run. Each one's start and noise depend on (seed, purpose, index) alone."""

    env: Environment
    actor: Actor
    seed: int
    purpose: Purpose
    indices: Sequence[int]
    noise: Noise = field(default_factory=Noise)
    labeller: Actor | None = None  # if None, the actor's clean actions are the labels
    role: str = "expert"
    guard: float | None = None  # the labeller takes over once the two disagree by more than this

    @property
    def env_seeds(self) -> list[int]:
        return [derive_seed(self.seed, self.purpose, index) for index in self.indices]

    @property
    def block_size(self) -> int:
        """Return how many episodes make a block. Only demonstrations may share a slot, since no one repeats them."""
        demonstrates = self.purpose in ("training", "validation", "collection")
        return self.env.block_size * (self.env.simulator.episodes_per_slot if demonstrates else 1)

    def unfilmed(self) -> "Rollout":
        """Drop the camera unless the actor reads it, since drawing is slow. Nothing may be replayed along these."""
        reads = self.actor.spaces.names if isinstance(self.actor, Policy) else []
        return self if CAMERA in reads else replace(self, env=self.env.without_camera())


_Films = dict[str, list[list[Packed]]]  # by name and then by row


class _Step(NamedTuple):
    """A step holds what happened at one time in the episodes in `rows`."""

    rows: Array
    observations: Array
    labels: Array
    executed: Array
    noise: Array
    rewards: Array
    terminated: Array
    taken_over: Array
    last_observations: Array  # a row for each of those that have ended
    ended: Array  # their rows


def _steps(rollout: Rollout, engine: Engine, seeds: Sequence[int], films: _Films | None = None) -> Iterator[_Step]:
    """Yield each step until every episode has ended, and add the frames to `films`."""
    env = rollout.env
    spaces = rollout.env.spaces
    act = Cohorts(rollout.actor, seeds)
    label = None if rollout.labeller is None else Cohorts(rollout.labeller, seeds)
    rngs = [generator(rollout.seed, rollout.purpose, index) for index in rollout.indices]
    draws = np.zeros((_DRAWS_AT_ONCE, len(seeds), spaces.action_size), spaces.low.dtype)
    is_noisy = bool(rollout.noise)
    limit = env.cut_after or env.horizon or MAX_STEPS_WITHOUT_LIMIT
    disagreement = np.zeros(len(seeds))
    taken_over = np.zeros(len(seeds), bool)

    def finite(values: Array, complaint: str) -> Array:
        if not np.isfinite(values).all():
            first_bad = np.argwhere(~np.isfinite(values))[0, 0]
            seed = seeds[rows[first_bad]]
            raise InputError(f"{complaint} NaN or infinity in the episode with seed {seed}.")
        return values

    rows = np.zeros(0, int)  # the oldest episode first
    ages = np.zeros(0, int)
    observations = np.zeros((0, spaces.observation_size), env.observation_dtype)
    scene = engine.scene
    while engine.waiting or len(rows):
        if engine.waiting:
            begun, starts = engine.begin(rows)
            if len(begun):
                scene = _joined(scene, engine.scene) if len(rows) else engine.scene
                rows = np.concatenate([rows, begun])
                ages = np.concatenate([ages, np.zeros(len(begun), int)])
                observations = finite(np.concatenate([observations, starts]), f"{env.id} gave an observation with")
                act.begin(begun)
                if label is not None:
                    label.begin(begun)

        draw = ages % _DRAWS_AT_ONCE
        if is_noisy and 0 in draw.tolist():
            for row in rows[draw == 0]:
                draws[:, row] = rollout.noise.sample(rngs[row], _DRAWS_AT_ONCE, spaces.action_size)
        noise = draws[draw, rows]
        for name, film in (films or {}).items():
            for row, frame in zip(rows, scene.images[name], strict=True):
                film[row].append(Packed.of(frame))
        actions = finite(act(observations, rows, scene), f"The {rollout.role} returned")
        labels = actions if label is None else finite(label(observations, rows, scene), "The expert returned")
        if rollout.guard is not None:
            squared = np.square(actions.astype(float) - labels).mean(axis=1)
            disagreement[rows] += _NEWEST_STEP * (squared - disagreement[rows])
            taken_over[rows] |= disagreement[rows] > rollout.guard**2
            actions = np.where(taken_over[rows, None], labels, actions)
        executed = spaces.clip(actions + noise)
        following, rewards, terminated, truncated = engine.step(executed, rows)
        finite(following, f"{env.id} gave an observation with")
        finite(rewards, f"{env.id} gave a reward of")
        ages += 1
        ended = terminated | truncated
        if ages[0] >= limit:
            cut_off = (ages >= limit) & ~ended
            if cut_off.any() and not (env.cut_after or env.horizon):
                raise InputError(
                    f"{env.id} has no time limit, and the episode with seed {seeds[rows[cut_off][0]]} has not "
                    f"ended after {limit:,} steps. Set --max-episode-steps."
                )
            ended = ended | cut_off
        (over,) = ended.nonzero()
        yield _Step(
            rows,
            observations,
            labels,
            executed,
            noise,
            rewards,
            terminated,
            taken_over[rows],
            following.take(over, axis=0),
            rows[over],
        )

        observations = following
        scene = engine.scene
        if len(over):
            rows = rows[~ended]
            ages = ages[~ended]
            observations = following[~ended]
            scene = replace(scene, images={name: frames[~ended] for name, frames in scene.images.items()})


def _joined(running: Scene, begun: Scene) -> Scene:
    images = {name: np.concatenate([running.images[name], frames]) for name, frames in begun.images.items()}
    return replace(begun, images=images)


def _engine(env: Environment, seeds: Sequence[int]) -> Engine:
    engine = env.engine(env, seeds)
    return Disturbed(engine, env, seeds) if env.observation_noise or env.action_delay else engine


def run_episodes(rollout: Rollout) -> list[Episode]:
    """Step a block of episodes together, each to its own end."""
    seeds = rollout.env_seeds
    images = rollout.env.spaces.images
    films: _Films = {part.name: [[] for _ in seeds] for part in images}
    with one_blas_thread(), closing(_engine(rollout.env, seeds)) as engine:
        by_field = zip(*_steps(rollout, engine, seeds, films), strict=True)
        steps = _Step(*map(np.concatenate, by_field))
    last_observations = steps.last_observations[np.argsort(steps.ended)]
    lengths = np.bincount(steps.rows)
    by_episode = np.split(np.argsort(steps.rows, kind="stable"), np.cumsum(lengths)[:-1])
    episodes = [
        Episode(
            observations=steps.observations[at],
            labels=steps.labels[at],
            executed=steps.executed[at],
            noise=steps.noise[at],
            rewards=steps.rewards[at],
            final_observation=last_observations[row].copy() if engine.knows_last_observations else None,
            terminated=bool(steps.terminated[at[-1]]),
            seed=seed,
            actor=rollout.role,
            noise_law=rollout.noise,
            purpose=rollout.purpose,
            index=int(index),
            success=tally.success,
            ever_flagged=tally.ever_flagged,
            cost=tally.cost,
            takeover=int(np.argmax(steps.taken_over[at])) if steps.taken_over[at[-1]] else None,
            images={part.name: Frames.joining(films[part.name][row], part.shape) for part in images},
        )
        for row, (at, seed, index, tally) in enumerate(
            zip(by_episode, seeds, rollout.indices, engine.tallies, strict=True)
        )
    ]
    env = rollout.env
    is_an_expert = rollout.role == "expert" and isinstance(rollout.actor, Policy)
    if env.simulator.suite == meta_world.SUITE and is_an_expert and not env.cut_after:
        meta_world.warn_of_a_hidden_goal(episodes)
    return [judged(episode, env.success_when, env.horizon) for episode in episodes]


def run_frames(rollout: Rollout, every: int) -> Generator[tuple[Array, float]]:
    """Yield pictures of a single episode, at each `every`-th step and at its end, with the return so far."""
    seeds = rollout.env_seeds
    total = 0.0
    with closing(rollout.env.engine(replace(rollout.env, on_video=True), seeds)) as engine:
        for time, step in enumerate(_steps(rollout, engine, seeds)):
            total += float(step.rewards[0])
            if time % every == 0:
                yield engine.render(0), total
        yield engine.render(0), total
