"""An engine describes its simulator before any episode is run. Gymnasium's own are described by making one."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from bcnoise.core.errors import InputError, describe, require
from bcnoise.sim.ids import find_environment
from bcnoise.sim.info import suite_of
from bcnoise.sim.instances import Factory, keep_instance, make_instance, uses_mujoco


@dataclass(frozen=True)
class Wanted:
    """This is what the user says of a simulator."""

    id: str
    kwargs: dict[str, Any]
    max_episode_steps: int | None = None
    parallel_episodes: int | None = None
    filmed: bool = False


@dataclass(frozen=True)
class Simulator:
    """A simulator's description holds what is the same in all of its episodes."""

    id: str  # that will run
    registration: EnvSpec
    horizon: int | None
    observation_space: gymnasium.Space[Any]  # of one episode
    action_space: gymnasium.Space[Any]
    frame_rate: float | None = None
    suite: str | None = None
    is_instance: bool = False  # whether the user has made the one instance that there will be
    block_size: int | None = None  # if it is not the engine's
    episodes_per_slot: int = 1  # while collecting, where a simulator is too slow to make for each episode
    seeded: bool = True  # False if it takes no seed at all


def describe_gymnasium(wanted: Wanted) -> Simulator:
    full_id, registration = find_environment(wanted.id)
    if uses_mujoco(registration):
        require("mujoco", "mujoco")
    horizon = wanted.max_episode_steps or registration.max_episode_steps
    factory = registration.entry_point if isinstance(registration.entry_point, Factory) else None
    is_instance = factory is not None and factory.is_instance
    is_kept = is_instance or wanted.parallel_episodes == 1
    try:
        if is_kept:
            env = keep_instance(registration, horizon, wanted.kwargs, wanted.filmed)
        else:
            env = make_instance(registration, horizon, wanted.kwargs)
    except Exception as error:
        raise InputError(f"Cannot make {full_id if factory else registration.id} ({describe(error)}).") from error
    with nullcontext() if is_kept else env:
        if factory:
            own_limit = (
                env.get_wrapper_attr("_max_episode_steps") if env.has_wrapper_attr("_max_episode_steps") else None
            )
            horizon = time_limit_within(own_limit, wanted)
            registration = registered_as(env.unwrapped.spec, registration)
        rate = env.metadata.get("render_fps")
        return Simulator(
            full_id, registration, horizon, env.observation_space, env.action_space, rate, suite_of(env), is_instance
        )


def time_limit_within(own: int | None, wanted: Wanted) -> int | None:
    """Return the time limit of a simulator that has been made with its `own`."""
    asked = wanted.max_episode_steps
    if asked and own and asked > own:
        raise InputError(
            f"{wanted.id} has a time limit of {own:,} steps of its own, which --max-episode-steps cannot lift."
        )
    return asked or own


def registered_as(own: EnvSpec | None, registration: EnvSpec) -> EnvSpec:
    """Give a factory's registration the id and the threshold that its simulator has, if it has any."""
    return EnvSpec(own.id, registration.entry_point, own.reward_threshold) if own else registration
