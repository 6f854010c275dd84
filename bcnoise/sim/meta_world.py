"""The `metaworld` package ignores the seed of `reset`, and its scripted experts need a goal that is often hidden."""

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


class Task(gymnasium.Wrapper[Any, Any, Any, Any]):
    """One task, whose objects and goal are drawn from the seed of each reset. The package draws them as it is made."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 80}

    def __init__(self, task: str, partially_observable: bool = True, render_mode: str | None = None) -> None:
        tasks = require("metaworld.env_dict", "metaworld")
        if partially_observable:
            self._kind = tasks.ALL_V3_ENVIRONMENTS_GOAL_HIDDEN[f"{task}-goal-hidden"]
        else:
            self._kind = tasks.ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE[f"{task}-goal-observable"]
        self._drawn_as = render_mode
        super().__init__(self._made_with(0))

    def _made_with(self, seed: int | None) -> Any:
        instance = self._kind(seed=seed)
        instance.render_mode = self._drawn_as
        return instance

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.env.close()
        self.env = self._made_with(seed)
        start, info = self.env.reset()
        return start, info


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


def warn_of_a_hidden_goal(episodes: Sequence[Episode]) -> None:
    """Explain why an expert fails in most of these episodes, if it cannot see the goal."""
    hidden = not any(episode.observations[0, _GOAL].any() for episode in episodes)
    if hidden and np.mean([bool(episode.ever_flagged) for episode in episodes]) < 0.5:
        warn(
            "The expert fails in most episodes, and Meta-World hides the goal from it: the last three observations are "
            f"zero. An expert that needs the goal, as the scripted ones do, needs an id that starts with {TASK_IDS} "
            "and --env-kwargs partially_observable=false."
        )
