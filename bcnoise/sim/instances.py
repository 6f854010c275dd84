"""This module makes instances of an environment, and keeps the only one under --parallel-episodes 1."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import gymnasium
from gymnasium.envs.registration import EnvSpec

from bcnoise.core.errors import require
from bcnoise.core.notices import warn
from bcnoise.sim import meta_world
from bcnoise.sim.camera import fix_the_viewpoint
from bcnoise.sim.info import suite_of

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Factory:
    """A factory is the entry point for what the user gave in Python: an environment, or a callable that makes one."""

    given: Any

    @property
    def is_instance(self) -> bool:
        return isinstance(self.given, gymnasium.Env)

    def __call__(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        if self.is_instance:
            if kwargs.keys() - {"render_mode"}:
                raise TypeError("an environment that is already made takes no arguments")
            return _Borrowed(self.given)
        parameters = inspect.signature(self.given).parameters.values()
        if not any(one.name == "render_mode" or one.kind is one.VAR_KEYWORD for one in parameters):
            kwargs.pop("render_mode", None)  # it may set its own
        env = self.given(**kwargs)
        if hasattr(env, "num_envs"):
            raise TypeError("it gave a batched simulator, which needs --engine vector")
        if not isinstance(env, gymnasium.Env):
            raise TypeError(f"it gave a {type(env).__name__}, and not a gymnasium.Env")
        return env


class _Borrowed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        """Leave the environment open, since it is the user's to close."""


class _Kept(threading.local):
    """The kept instance runs every episode, where there may be only one. While it is open, no other is."""

    recipe: object = None
    instance: Any = None


_kept = _Kept()


def keep_instance(
    registration: EnvSpec, horizon: int | None, kwargs: dict[str, Any], filmed: bool
) -> gymnasium.Env[Any, Any]:
    """Return the kept instance, which is made anew only if it was made for something else."""
    kwargs = kwargs | {"render_mode": "rgb_array"} if filmed else kwargs
    entry = registration.entry_point
    source = entry if isinstance(entry, Factory) else (registration.id, horizon)
    return kept((source, repr(kwargs)), lambda: make_instance(registration, horizon, kwargs))


def kept(recipe: object, make: Callable[[], T]) -> T:
    """Return the simulator that is kept for this recipe, or close any other and make it."""
    if _kept.instance is None or _kept.recipe != recipe:
        close_kept_instance()
        _kept.instance = make()
        _kept.recipe = recipe
    instance: T = _kept.instance
    return instance


def close_kept_instance() -> None:
    instance = _kept.instance
    _kept.instance = None
    if instance is not None:
        instance.close()


@contextmanager
def keeping_one_instance() -> Iterator[None]:
    """Close the kept instance at the end of a command, so that a device or a licence is given back."""
    try:
        yield
    finally:
        close_kept_instance()


def uses_mujoco(registration: EnvSpec) -> bool:
    return str(registration.entry_point).startswith("gymnasium.envs.mujoco")


def _warn_for_mujoco(message: str) -> None:
    warn(f"MuJoCo: {message.partition(' Time =')[0]}")


def make_instance(registration: EnvSpec, horizon: int | None, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    """Make a new instance, after closing any that is kept."""
    close_kept_instance()
    instance = _made(registration, horizon, kwargs)
    if instance.render_mode is not None:
        fix_the_viewpoint(instance)
    return meta_world.SeededOnReset(instance) if suite_of(instance) == meta_world.SUITE else instance


def _made(registration: EnvSpec, horizon: int | None, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
    if isinstance(registration.entry_point, Factory):
        return registration.entry_point(**kwargs)  # the loop sees to the time limit
    if uses_mujoco(registration):
        # Otherwise MuJoCo repeats each warning for every episode, and in a file in the current directory.
        require("mujoco", "mujoco").set_mju_user_warning(_warn_for_mujoco)
    return gymnasium.make(registration, max_episode_steps=horizon, disable_env_checker=True, **kwargs)
