"""Simulators for a block of episodes.

Each episode gets a new environment: Box2D keeps state across `reset`, so that on a used one a seed gives another
episode. Under --parallel-episodes 1, one instance is reset for each episode.
"""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from bcnoise.core.errors import InputError, describe, require
from bcnoise.core.policy import Scene
from bcnoise.core.spaces import CAMERA, Array, Part
from bcnoise.sim.camera import as_frame
from bcnoise.sim.environment import Environment
from bcnoise.sim.info import Tally

Transition = tuple[Array, Array, Array, Array]  # observations, rewards, terminated, truncated


class Engine(Protocol):
    tallies: list[Tally]  # for each episode

    @property
    def scene(self) -> Scene:
        """After the latest reset or step, with a frame for each of its rows."""

    def reset(self) -> Array: ...
    def step(self, actions: Array, rows: Array) -> Transition: ...
    def close(self) -> None: ...


class GymnasiumEngine:
    def __init__(self, env: Environment, seeds: Sequence[int], **options: Any) -> None:
        self._env = env
        self._seeds = seeds
        self._own = env.spaces.without_camera()
        self._options = options | {"render_mode": "rgb_array"} if env.camera else options
        self._instances: list[Any] = []
        self._infos: list[Any] = [{} for _ in seeds]
        self.scene = Scene({}, self._infos, self._instances)
        self.tallies = [Tally(env.info_keys) for _ in seeds]

    def reset(self) -> Array:
        observations = []
        for row, seed in enumerate(self._seeds):
            self._instances.append(self._open(seed))
            observations.append(self._start(row))
        self._action_shape = self._instances[0].action_space.shape
        return self._observe(observations, range(len(observations)))

    def _open(self, seed: int) -> Any:
        env = self._env
        assert not (env.one_instance and self._instances)
        try:
            return env.kept_instance() if env.one_instance else env.make(**self._options)
        except Exception as error:
            advice = "" if env.one_instance else " If it allows only one instance, give --parallel-episodes 1."
            raise InputError(f"{self._failure(seed, error)}{advice}") from error

    def _start(self, row: int) -> Any:
        try:
            start, self._infos[row] = self._instances[row].reset(seed=self._seeds[row])
        except Exception as error:
            raise self._failure(self._seeds[row], error) from error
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
                self._infos[row] = info
            return (
                self._observe(observations, rows),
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

    def _observe(self, observations: Sequence[Any], rows: Iterable[int]) -> Array:
        """The vectors. The images go to the scene."""
        env = self._env
        spaces = self._own
        images = {}
        try:
            if spaces.images:
                observations, frames = zip(*map(spaces.split, observations), strict=True)
                images = {part.name: _stacked([one[part.name] for one in frames], part) for part in spaces.images}
            elif spaces.keyed:
                observations = [spaces.flatten(one) for one in observations]
            vectors = np.array(observations, env.observation_dtype).reshape(len(observations), spaces.observation_size)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{env.id} gave an observation that does not fit its space ({describe(error)})."
            ) from error
        if env.camera:
            images[CAMERA] = np.stack([as_frame(self.render(row), env.camera, env.id) for row in rows])
        if images:
            self.scene = replace(self.scene, images=images)
        return vectors

    def _failure(self, seed: int, error: Exception) -> InputError:
        return InputError(f"{self._env.id} failed in the episode with seed {seed} ({describe(error)}).")


def _stacked(frames: Sequence[Array], part: Part) -> Array:
    batch = np.stack(frames)
    if batch.shape[1:] != part.shape:
        raise ValueError(f"the image {part.name} has the shape {batch.shape[1:]}, and not {part.shape}")
    return batch


class EnvPoolEngine:
    def __init__(self, env: Environment, seeds: Sequence[int]) -> None:
        envpool = require("envpool", "envpool")
        if env.id not in envpool.list_all_envs():
            raise InputError(f"EnvPool has no {env.id}. Use --engine gymnasium.")
        options: dict[str, Any] = {"max_episode_steps": env.horizon} if env.horizon else {}
        options |= {"render_mode": "rgb_array"} if env.camera else {}
        try:  # `env_seed` is the only way to seed each environment: `reset` ignores its seed
            self._pool = envpool.make_gymnasium(
                env.id, num_envs=len(seeds), env_seed=list(seeds), num_threads=1, **options | env.kwargs
            )
        except Exception as error:
            raise InputError(f"EnvPool cannot make {env.id} ({describe(error)}).") from error
        with warnings.catch_warnings():  # EnvPool builds each space on first use, some from float64 bounds
            warnings.filterwarnings("ignore", ".*precision lowered")
            _ = self._pool.observation_space
            actions = self._pool.action_space
        self.tallies = [Tally(env.info_keys) for _ in seeds]
        self._wanted = {"is_success", "success", "cost", env.info_keys.success, env.info_keys.cost}
        self._env = env
        self._own = env.spaces.without_camera()
        self._action_dtype = actions.dtype
        self._infos = _PoolInfos()
        self.scene = Scene({}, self._infos)

    def reset(self) -> Array:
        observations, infos = self._pool.reset()
        return self._observe(observations, infos, np.arange(len(self.tallies)))

    def _observe(self, observations: Array, infos: dict[str, Any], rows: Array) -> Array:
        env = self._env
        images: dict[str, Array] = {}
        self._infos.batch = infos
        self._infos.rows = rows
        if self._own.images:
            observations, images = self._own.split(np.array(observations))
        if env.camera:
            try:
                pictures = [self._pool.render(env_ids=[row])[0] for row in rows.tolist()]
            except Exception as error:
                raise InputError(
                    f"EnvPool cannot draw {env.id} ({describe(error)}). Use --engine gymnasium."
                ) from error
            images[CAMERA] = np.stack([as_frame(picture, env.camera, env.id) for picture in pictures])
        if images:
            self.scene = replace(self.scene, images=images)
        return np.array(observations, env.observation_dtype)

    def step(self, actions: Array, rows: Array) -> Transition:
        observations, rewards, terminated, truncated, infos = self._pool.step(
            actions.astype(self._action_dtype), rows.astype(np.int32)
        )
        if keys := self._wanted & infos.keys():
            for at, row in enumerate(rows.tolist()):
                self.tallies[row].add({key: infos[key][at] for key in keys})
        return self._observe(observations, infos, rows), rewards.astype(float), terminated, truncated

    def close(self) -> None:
        self._pool.close()


class _PoolInfos:
    """EnvPool gives one dict of arrays for a step. An episode's own is made only if a controller asks for it."""

    batch: dict[str, Any]
    rows: Array

    def __getitem__(self, row: int) -> dict[str, Any]:
        at = self.rows.tolist().index(row)
        return {key: values[at] for key, values in self.batch.items() if isinstance(values, np.ndarray)}


def start_engine(env: Environment, seeds: Sequence[int]) -> Engine:
    return EnvPoolEngine(env, seeds) if env.engine == "envpool" else GymnasiumEngine(env, seeds)
