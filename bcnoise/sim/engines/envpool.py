"""This engine steps EnvPool's environments, which are written in C++."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bcnoise.core.errors import InputError, describe, require
from bcnoise.core.policy import Scene
from bcnoise.core.spaces import CAMERA, Array
from bcnoise.sim.camera import as_frame
from bcnoise.sim.engines.base import Engine, Transition

if TYPE_CHECKING:
    from bcnoise.sim.environment import Environment


class EnvPoolEngine(Engine):
    """EnvPool steps a whole batch in one call, and gives no episode an instance of its own."""

    name = "envpool"
    block_size = 100  # its cost is mostly for each call
    repeatable = True

    def __init__(self, env: Environment, seeds: Sequence[int]) -> None:
        super().__init__(env, seeds)
        envpool = require("envpool", "envpool")
        if env.id not in envpool.list_all_envs():
            raise InputError(f"EnvPool has no {env.id}. Use --engine gymnasium.")
        options: dict[str, Any] = {"max_episode_steps": env.horizon} if env.horizon else {}
        if env.camera:
            options["render_mode"] = "rgb_array"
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
        self._wanted = {"is_success", "success", "cost", env.info_keys.success, env.info_keys.cost}
        self._own = env.spaces.without_camera()
        self._action_dtype = actions.dtype
        self._infos = _PoolInfos()
        self.scene = Scene({}, self._infos)

    def reset(self) -> Array:
        observations, infos = self._pool.reset()
        return self._observe(observations, infos, np.arange(len(self.tallies)))

    def _observe(self, observations: Array, infos: dict[str, Any], rows: Array) -> Array:
        env = self.env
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
