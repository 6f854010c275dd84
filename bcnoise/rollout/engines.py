"""Simulators for a block of episodes. Each episode gets a new environment, and none is ever reset twice.

Box2D keeps state across `reset`, so that on a used environment a seed gives another episode.
"""

import warnings
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from bcnoise.envs import Environment
from bcnoise.errors import InputError, describe, require
from bcnoise.spaces import Array

Transition = tuple[Array, Array, Array, Array]  # observations, rewards, terminated, truncated

# Episodes that step together. EnvPool's cost is mostly for each call, so it takes more.
BLOCK_SIZES = {"gymnasium": 25, "envpool": 100}


class Engine(Protocol):
    def reset(self) -> Array: ...
    def step(self, actions: Array, rows: Array) -> Transition: ...
    def close(self) -> None: ...


class GymnasiumEngine:
    def __init__(self, env: Environment, seeds: Sequence[int], **options: Any) -> None:
        self._env, self._seeds, self._options = env, seeds, options
        self._instances: list[Any] = []

    def reset(self) -> Array:
        observations = []
        for seed in self._seeds:
            try:
                self._instances.append(self._env.make(**self._options))
                observation, _ = self._instances[-1].reset(seed=seed)
            except Exception as error:
                raise self._failure(seed, error) from error
            observations.append(observation)
        self._action_shape = self._instances[0].action_space.shape
        return self._batch(observations)

    def step(self, actions: Array, rows: Array) -> Transition:
        results = []
        # A copy, since an environment may change its argument.
        for row, action in zip(rows.tolist(), actions.reshape(-1, *self._action_shape).copy(), strict=True):
            try:
                results.append(self._instances[row].step(action))
            except Exception as error:
                raise self._failure(self._seeds[row], error) from error
        try:
            observations, rewards, terminated, truncated, _ = zip(*results, strict=True)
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
        self._dtype, self._action_dtype = env.observation_dtype, actions.dtype

    def reset(self) -> Array:
        return np.array(self._pool.reset()[0], self._dtype)

    def step(self, actions: Array, rows: Array) -> Transition:
        observations, rewards, terminated, truncated, _ = self._pool.step(
            actions.astype(self._action_dtype), rows.astype(np.int32)
        )
        return np.array(observations, self._dtype), rewards.astype(float), terminated, truncated

    def close(self) -> None:
        self._pool.close()


def start_engine(env: Environment, seeds: Sequence[int]) -> Engine:
    return EnvPoolEngine(env, seeds) if env.engine == "envpool" else GymnasiumEngine(env, seeds)
