"""This engine steps Gymnasium's own environments, one after another.

Each episode gets a new environment: Box2D keeps state across `reset`, so that on a used one a seed gives another
episode. Under --parallel-episodes 1, one instance is reset for each episode.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bcnoise.core.errors import InputError, describe
from bcnoise.core.policy import Scene
from bcnoise.core.spaces import CAMERA, Array, Part
from bcnoise.sim.camera import as_frame
from bcnoise.sim.engines.base import Engine, Transition

if TYPE_CHECKING:
    from bcnoise.sim.environment import Environment


class GymnasiumEngine(Engine):
    """Gymnasium gives each episode an instance, which a controller can read and a video can show."""

    name = "gymnasium"
    block_size = 25
    has_camera = True
    has_instances = True
    films = True

    def __init__(self, env: Environment, seeds: Sequence[int]) -> None:
        super().__init__(env, seeds)
        self._own = env.spaces.without_camera()
        self._options = {"render_mode": "rgb_array"} if env.camera or env.on_video else {}
        self._instances: list[Any] = []
        self._infos: list[Any] = [{} for _ in seeds]
        self.scene = Scene({}, self._infos, self._instances)

    def reset(self) -> Array:
        observations = []
        for row, seed in enumerate(self.seeds):
            self._instances.append(self._open(seed))
            observations.append(self._start(row))
        self._action_shape = self._instances[0].action_space.shape
        return self._observe(observations, range(len(observations)))

    def _open(self, seed: int) -> Any:
        env = self.env
        assert not (env.one_instance and self._instances)
        try:
            return env.kept_instance() if env.one_instance else env.make(**self._options)
        except Exception as error:
            advice = "" if env.one_instance else " If it allows only one instance, give --parallel-episodes 1."
            raise InputError(f"{self._failure(seed, error)}{advice}") from error

    def _start(self, row: int) -> Any:
        try:
            start, self._infos[row] = self._instances[row].reset(seed=self.seeds[row])
        except Exception as error:
            raise self._failure(self.seeds[row], error) from error
        return start

    def step(self, actions: Array, rows: Array) -> Transition:
        results = []
        # A copy, since an environment may change its argument.
        for row, action in zip(rows.tolist(), actions.reshape(-1, *self._action_shape).copy(), strict=True):
            try:
                results.append(self._instances[row].step(action))
            except Exception as error:
                raise self._failure(self.seeds[row], error) from error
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
                f"{self.env.id} does not step as Gymnasium asks, with (observation, reward, terminated, "
                f"truncated, info) ({describe(error)})."
            ) from error

    def render(self, row: int) -> Array:
        try:
            return np.asarray(self._instances[row].render())
        except Exception as error:
            raise self._failure(self.seeds[row], error) from error

    def close(self) -> None:
        if not self.env.one_instance:
            for instance in self._instances:
                instance.close()

    def _observe(self, observations: Sequence[Any], rows: Iterable[int]) -> Array:
        """Return the observations' vectors, and put their images in the scene."""
        env = self.env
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
        return InputError(f"{self.env.id} failed in the episode with seed {seed} ({describe(error)}).")


def _stacked(frames: Sequence[Array], part: Part) -> Array:
    batch = np.stack(frames)
    if batch.shape[1:] != part.shape:
        raise ValueError(f"the image {part.name} has the shape {batch.shape[1:]}, and not {part.shape}")
    return batch
