"""Environment ids and construction."""

import difflib
import importlib
import logging
import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.spaces import Box, Dict

from bcnoise.errors import InputError, describe, require
from bcnoise.spaces import Part, Spaces, float_type
from bcnoise.theory import examples

log = logging.getLogger(__name__)

THEOREM4 = "bcnoise/Theorem4-v0"
gymnasium.register(THEOREM4, "bcnoise.theory.examples:Theorem4Env", max_episode_steps=examples.HORIZON)

# Pendulum's cost is θ² + 0.1 ω² + 0.001 u², with |θ| ≤ π, |ω| ≤ 8 and |u| ≤ 2.
_REWARD_RANGES = {"Pendulum-v1": (-(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2), 0.0)}


@dataclass(frozen=True, eq=False)
class Environment:
    """A checked recipe for an environment. It can be sent to a worker that never saw the registration."""

    id: str
    kwargs: dict[str, Any]
    engine: str
    horizon: int | None
    spaces: Spaces
    observation_dtype: np.dtype[Any]
    registration: EnvSpec

    @property
    def name(self) -> str:
        return self.registration.name

    def make(self, **extra: Any) -> gymnasium.Env[Any, Any]:
        return _make(self.registration, self.horizon, self.kwargs | extra)

    def limited_to(self, steps: int) -> "Environment":
        return replace(self, horizon=min(steps, self.horizon or steps))


def open_environment(
    env_id: str,
    kwargs: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    engine: str = "gymnasium",
) -> Environment:
    """Find the environment, build it once, and refuse it unless it has continuous actions."""
    module, _, name = env_id.strip().rpartition(":")
    if module:
        import_user_module(module)
    registration = _find(name)
    if registration.id != name:
        log.warning("%s is not current in Gymnasium: running %s.", name, registration.id)
    if _uses_mujoco(registration):
        require("mujoco", "mujoco")
    kwargs = dict(kwargs or {})
    horizon = max_episode_steps or registration.max_episode_steps
    try:
        env = _make(registration, horizon, kwargs)
    except Exception as error:
        raise InputError(f"Cannot make {registration.id} ({describe(error)}).") from error
    with env:
        spaces, dtype = describe_spaces(registration.id, env.observation_space, env.action_space)
    full_id = f"{module}:{registration.id}" if module else registration.id
    return Environment(full_id, kwargs, engine, horizon, spaces, dtype, registration)


def import_user_module(name: str) -> ModuleType:
    """Import a module that may sit in the current directory."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise InputError(
            f"Cannot import {name} ({describe(error)}). Name a module, without .py, that is installed or "
            "in the current directory."
        ) from error


def family(env_id: str) -> str:
    """The id without its module, namespace and version: what a retired id shares with its successor."""
    return env_id.rpartition(":")[2].rpartition("/")[2].rsplit("-v", 1)[0]


def known_reward_range(env_id: str | None) -> tuple[float, float] | None:
    return _REWARD_RANGES.get(env_id or "")


def _find(env_id: str) -> EnvSpec:
    try:
        namespace, name, version = parse_env_id(env_id)
    except gymnasium.error.Error:
        namespace, name, version = None, env_id, None
    found = gymnasium.registry.get(env_id)
    # The MuJoCo v2 and v3 ids are still registered, with an entry point that only raises.
    if found and getattr(found.entry_point, "__name__", "") != "_raise_mujoco_py_error":
        return found
    latest = find_highest_version(namespace, name)
    if latest is not None and (version is None or version < latest):
        return gymnasium.registry[get_env_id(namespace, name, latest)]
    known = {key.lower(): key for key in gymnasium.registry}
    close = difflib.get_close_matches(env_id.lower(), known, n=1)
    advice = f"Did you mean {known[close[0]]}? " if close else ""
    raise InputError(f"Unknown environment {env_id!r}. {advice}For your own, write module:Id-v0.")


def _uses_mujoco(registration: EnvSpec) -> bool:
    return str(registration.entry_point).startswith("gymnasium.envs.mujoco")


@cache
def _log_mujoco_warning(message: str) -> None:
    log.warning("MuJoCo: %s", message)


def _make(registration: EnvSpec, horizon: int | None, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    if _uses_mujoco(registration):
        # Otherwise MuJoCo repeats each warning for every episode, and in a file in the current directory.
        require("mujoco", "mujoco").set_mju_user_warning(_log_mujoco_warning)
    return gymnasium.make(registration, max_episode_steps=horizon, disable_env_checker=True, **kwargs)


def describe_spaces(
    owner: object, observations: gymnasium.Space[Any], actions: gymnasium.Space[Any]
) -> tuple[Spaces, np.dtype[Any]]:
    """Gymnasium's spaces as flat vectors, and the dtype that holds an observation."""
    if not isinstance(actions, Box) or not np.issubdtype(actions.low.dtype, np.floating):
        raise InputError(
            f"{owner} has the action space {actions}. bcnoise needs continuous actions (a Box of floats), "
            "not discrete ones."
        )

    def boxes(space: gymnasium.Space[Any], keys: tuple[str, ...]) -> Iterator[tuple[Part, Any]]:
        if isinstance(space, Box):
            yield (keys, tuple(map(int, space.shape))), space.dtype
        elif isinstance(space, Dict) and space.spaces:
            for key, inner in space.spaces.items():
                yield from boxes(inner, (*keys, key))
        else:
            raise InputError(f"{owner} observes {space}. bcnoise needs a Box, or a Dict of Boxes.")

    parts, dtypes = zip(*boxes(observations, ()), strict=True)
    low, high = (bound.astype(float_type(actions.dtype)).ravel() for bound in (actions.low, actions.high))
    return Spaces(parts, low, high), float_type(np.result_type(*dtypes))
