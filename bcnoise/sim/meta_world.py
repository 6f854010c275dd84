"""The `metaworld` package ignores the seed of `reset`, and its scripted experts need a goal that is often hidden."""

import atexit
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import require
from bcnoise.core.files import Json
from bcnoise.core.notices import warn

SUITE = "metaworld"
TASK_IDS = "MetaWorld/"  # starts the id of each task, as EnvPool has it
OWN_IDS = "Meta-World/"  # starts the ids that the package registers
_TIME_LIMIT = 500
_GOAL = slice(-3, None)  # of an observation
_NEAREST_CAMERA = "corner4"  # the package's own view is from behind the robot, which hides the table
_PICTURE_SIDE = 256
_renderers: dict[type, Any] = {}  # one for each task, since it takes half a second to make


class Task(gymnasium.Wrapper[Any, Any, Any, Any]):
    """One task, whose objects and goal are drawn from the seed of each reset. The package draws them as it is made."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 80}

    def __init__(
        self,
        task: str,
        partially_observable: bool = True,
        camera_name: str | None = None,
        render_mode: str | None = None,
    ) -> None:
        tasks = require("metaworld.env_dict", "metaworld")
        if partially_observable:
            self._kind = tasks.ALL_V3_ENVIRONMENTS_GOAL_HIDDEN[f"{task}-goal-hidden"]
        else:
            self._kind = tasks.ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE[f"{task}-goal-observable"]
        self._drawn_as = render_mode
        self._camera = camera_name
        super().__init__(self._made_with(0))
        model = self.env.unwrapped.model  # type: ignore[attr-defined]
        cameras = [model.camera(number).name for number in range(model.ncam)]
        if camera_name not in (None, *cameras):
            raise ValueError(f"it has no camera {camera_name}, only {', '.join(cameras)}")

    def _made_with(self, seed: int | None) -> Any:
        instance = self._kind(seed=seed)
        instance.render_mode = self._drawn_as
        return instance

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.env.close()
        self.env = self._made_with(seed)
        start, info = self.env.reset()
        return start, info

    def render(self) -> Any:
        """Draw without shadows, reflections and multisampling, which take 95% of the time on a CPU."""
        mujoco = require("mujoco", "metaworld")
        instance: Any = self.env.unwrapped
        if self._kind not in _renderers:
            instance.model.vis.quality.offsamples = 0
            _renderers[self._kind] = mujoco.Renderer(instance.model, _PICTURE_SIDE, _PICTURE_SIDE)
            atexit.register(_renderers[self._kind].close)
        renderer = _renderers[self._kind]
        renderer.update_scene(instance.data, self._camera or -1)
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        renderer.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        picture = renderer.render()
        is_upside_down = (self._camera or "").startswith("corner")
        return np.rot90(picture, 2) if is_upside_down else picture


class SeededOnReset(gymnasium.Wrapper[Any, Any, Any, Any]):
    """It lets the seed of a reset choose among the goals of the package's own benchmarks."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.unwrapped.np_random, _ = gymnasium.utils.seeding.np_random(seed)
        return self.env.reset(seed=seed, options=options)


def registration_of(env_id: str) -> EnvSpec | None:
    """Return the registration of a Meta-World id in the package, or None for any other id."""
    if not env_id.startswith((TASK_IDS, OWN_IDS)):
        return None
    package = require("metaworld", "metaworld")  # which registers its own ids
    if env_id == f"{OWN_IDS}MT1":  # without a seed, each instance would have other goals
        own = gymnasium.registry[env_id]
        return replace(own, kwargs=own.kwargs | {"seed": 0}, max_episode_steps=_TIME_LIMIT)
    for task in package.ALL_V3_ENVIRONMENTS:
        if task.replace("-", "") == env_id.removeprefix(TASK_IDS).replace("-", "").lower():
            return EnvSpec(env_id, f"{__name__}:Task", max_episode_steps=_TIME_LIMIT, kwargs={"task": task})
    return None


def arguments_for(env_id: str, policies: Sequence[str | None]) -> Json:
    """Return the argument that shows the goal, where one of these specs names a scripted expert, which needs it."""
    scripted = any(re.search(r"Sawyer\w+V\dPolicy", spec or "") for spec in policies)
    return {"partially_observable": False} if scripted and env_id.startswith(TASK_IDS) else {}


def camera_for(env_id: str) -> Json:
    """Return the argument that chooses a view to learn from, if this is the id of a task."""
    return {"camera_name": _NEAREST_CAMERA} if env_id.startswith(TASK_IDS) else {}


def warn_of_a_hidden_goal(episodes: Sequence[Episode]) -> None:
    """Explain why an expert fails in most of these episodes, if it cannot see the goal."""
    hidden = not any(episode.observations[0, _GOAL].any() for episode in episodes)
    if hidden and np.mean([bool(episode.ever_flagged) for episode in episodes]) < 0.5:
        warn(
            "The expert fails in most episodes, and Meta-World hides the goal from it: the last three observations are "
            f"zero. An expert that needs the goal, as the scripted ones do, needs an id that starts with {TASK_IDS} "
            "and --env-kwargs partially_observable=false."
        )
