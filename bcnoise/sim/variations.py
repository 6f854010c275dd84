"""The environments of `eval --vary` each differ from the run's in one condition."""

from dataclasses import replace

from pydantic import JsonValue

from bcnoise.config.settings import EvalSettings, variations
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.sim.plan import EpisodePlan

_DISTURBANCES = {"observation-noise": "observation_noise", "action-delay": "action_delay"}

Varied = dict[str, list[tuple[JsonValue, Environment]]]  # by name: each value, and the environment that has it


def varied_environments(env: Environment, settings: EvalSettings) -> Varied:
    """Vary each name on its own. A value that the environment refuses is found here, before any long work."""
    return {
        name: [(value, _changed(env, name, value)) for value in values]
        for name, values in variations(settings.vary).items()
    }


def _changed(env: Environment, name: str, value: JsonValue) -> Environment:
    field = _DISTURBANCES.get(name.replace("_", "-"))
    if name.replace("-", "_") == "max_episode_steps":
        raise InputError("--vary cannot change the time limit. Give --max-episode-steps in an evaluation of its own.")
    if field is None:
        kwargs = env.kwargs | {name: value}
        other = open_environment(env.id, kwargs, env.horizon, env.engine.name, env.parallel_episodes, env.filmed)
        if other.spaces.to_json() != env.without_camera().spaces.to_json():
            raise InputError(f"--vary {name}={value} changes the observations or the action box of {env.id}.")
        return replace(env, kwargs=kwargs)
    if field == "observation_noise" and env.spaces.images:
        raise InputError(f"--vary {name} adds noise to vectors, and not to images.")
    kinds = (int,) if field == "action_delay" else (int, float)
    if type(value) not in kinds or not isinstance(value, int | float) or not 0 <= value <= 1e6:
        unit = "a whole number of steps" if field == "action_delay" else "a standard deviation"
        raise InputError(f"--vary {name} cannot be {value}: it should be {unit}, from 0 up.")
    return replace(env, action_delay=int(value)) if field == "action_delay" else replace(env, observation_noise=value)


def varied_plan(plan: EpisodePlan, env: Environment, episodes: int) -> EpisodePlan:
    """Give the plan in another environment, without noise and with nothing run open loop."""
    if env.one_instance and env.used_starts and env.kwargs != plan.env.kwargs:  # a new instance starts over
        env.discard_starts(env.used_starts.count)
    return replace(plan, env=replace(env, open_loop=False), episodes=episodes, noise=Noise())
