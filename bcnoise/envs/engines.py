"""Simulators for a block of episodes.

Each episode gets a new environment: Box2D keeps state across `reset`, so that on a used one a seed gives another
episode. Under --parallel-episodes 1, one instance is reset for each episode.
"""

import warnings
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from bcnoise.core.episodes import digest_of_start
from bcnoise.core.errors import InputError, describe, require
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array
from bcnoise.envs.environment import Environment
from bcnoise.envs.outcomes import Tally

Transition = tuple[Array, Array, Array, Array]  # observations, rewards, terminated, truncated


class Engine(Protocol):
    tallies: list[Tally]  # for each episode

    def reset(self) -> Array: ...
    def step(self, actions: Array, rows: Array) -> Transition: ...
    def close(self) -> None: ...


class GymnasiumEngine:
    def __init__(self, env: Environment, seeds: Sequence[int], **options: Any) -> None:
        self._env, self._seeds, self._options = env, seeds, options
        self._instances: list[Any] = []
        self.tallies = [Tally(env.info_keys) for _ in seeds]

    def reset(self) -> Array:
        observations = []
        for seed in self._seeds:
            self._instances.append(self._open(seed))
            observations.append(self._new_start(self._instances[-1], seed))
        self._action_shape = self._instances[0].action_space.shape
        return np.concatenate(observations)

    def _open(self, seed: int) -> Any:
        env = self._env
        assert not (env.one_instance and self._instances)
        try:
            return env.kept_instance() if env.one_instance else env.make(**self._options)
        except Exception as error:
            advice = "" if env.one_instance else " If it allows only one instance, give --parallel-episodes 1."
            raise InputError(f"{self._failure(seed, error)}{advice}") from error

    def _new_start(self, instance: Any, seed: int) -> Array:
        used = self._env.used_starts
        for _ in range(len(used) + 1):
            try:
                observation, _ = instance.reset(seed=seed)
            except Exception as error:
                raise self._failure(seed, error) from error
            start = self._batch([observation])
            if not used or digest_of_start(start[0]) not in used:
                break
            warn(
                f"{self._env.id} gave starts again that the demonstrations already have, as it does if it seeds "
                "itself once. They were passed over, so that the episodes are new."
            )
        return start

    def step(self, actions: Array, rows: Array) -> Transition:
        results = []
        # A copy, since an environment may change its argument.
        for row, action in zip(rows.tolist(), actions.reshape(-1, *self._action_shape).copy(), strict=True):
            try:
                results.append(self._instances[row].step(action))
            except Exception as error:
                raise self._failure(self._seeds[row], error) from error
        try:
            observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
            for row, info in zip(rows.tolist(), infos, strict=True):
                self.tallies[row].add(info)
            return (
                self._batch(observations),
                np.array(rewards, float).reshape(len(rows)),
                np.array(terminated, bool).reshape(len(rows)),
                np.array(truncated, bool).reshape(len(rows)),
            )
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{self._env.id} does not step as Gymnasium asks, with (observation, reward, terminated, "
                f"truncated, info) ({describe(error)})."
            ) from error

    def render(self, row: int) -> Array:
        try:
            return np.asarray(self._instances[row].render())
        except Exception as error:
            raise self._failure(self._seeds[row], error) from error

    def close(self) -> None:
        if not self._env.one_instance:
            for instance in self._instances:
                instance.close()

    def _batch(self, observations: Sequence[Any]) -> Array:
        spaces = self._env.spaces
        try:
            flat = [spaces.flatten(one) for one in observations] if spaces.keyed else observations
            return np.array(flat, self._env.observation_dtype).reshape(len(flat), spaces.observation_size)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self._env.id} gave an observation that does not fit its space ({describe(error)})."
            ) from error

    def _failure(self, seed: int, error: Exception) -> InputError:
        return InputError(f"{self._env.id} failed in the episode with seed {seed} ({describe(error)}).")


class EnvPoolEngine:
    def __init__(self, env: Environment, seeds: Sequence[int]) -> None:
        envpool = require("envpool", "envpool")
        if env.id not in envpool.list_all_envs():
            raise InputError(f"EnvPool has no {env.id}. Use --engine gymnasium.")
        limit = {"max_episode_steps": env.horizon} if env.horizon else {}
        try:  # `env_seed` is the only way to seed each environment: `reset` ignores its seed
            self._pool = envpool.make_gymnasium(
                env.id, num_envs=len(seeds), env_seed=list(seeds), num_threads=1, **limit, **env.kwargs
            )
        except Exception as error:
            raise InputError(f"EnvPool cannot make {env.id} ({describe(error)}).") from error
        with warnings.catch_warnings():  # EnvPool builds each space on first use, some from float64 bounds
            warnings.filterwarnings("ignore", ".*precision lowered")
            _, actions = self._pool.observation_space, self._pool.action_space
        self.tallies = [Tally(env.info_keys) for _ in seeds]
        self._wanted = {"is_success", "success", "cost", env.info_keys.success, env.info_keys.cost}
        self._dtype, self._action_dtype = env.observation_dtype, actions.dtype

    def reset(self) -> Array:
        return np.array(self._pool.reset()[0], self._dtype)

    def step(self, actions: Array, rows: Array) -> Transition:
        observations, rewards, terminated, truncated, infos = self._pool.step(
            actions.astype(self._action_dtype), rows.astype(np.int32)
        )
        if keys := self._wanted & infos.keys():
            for at, row in enumerate(rows.tolist()):
                self.tallies[row].add({key: infos[key][at] for key in keys})
        return np.array(observations, self._dtype), rewards.astype(float), terminated, truncated

    def close(self) -> None:
        self._pool.close()


def start_engine(env: Environment, seeds: Sequence[int]) -> Engine:
    return EnvPoolEngine(env, seeds) if env.engine == "envpool" else GymnasiumEngine(env, seeds)
