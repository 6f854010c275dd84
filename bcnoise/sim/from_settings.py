"""This module opens the environment as a command's settings describe it."""

from dataclasses import replace

from bcnoise import migrations
from bcnoise.config.settings import Simulation
from bcnoise.core.files import Json
from bcnoise.core.notices import tell
from bcnoise.sim import meta_world
from bcnoise.sim.engines.gymnasium import GymnasiumEngine
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.sim.info import InfoKeys


def environment_for(env_id: str, settings: Simulation, filmed: bool = False, camera: int | None = None) -> Environment:
    filmed = filmed or camera is not None
    kwargs = _arguments_for(env_id, settings)
    engine = settings.engine
    # Stored work names its engine, and keeps the view that it has.
    is_new = engine is None or (engine == GymnasiumEngine.name and "engine" in settings.provenance.named)
    if camera and is_new and (view := meta_world.camera_for(env_id)):
        engine = GymnasiumEngine.name  # whose pictures bcnoise draws itself, and quickly
        kwargs = view | kwargs
    env = open_environment(env_id, kwargs, settings.max_episode_steps, engine, settings.parallel_episodes, filmed)
    settings.check_sigma_scale(env.spaces.action_size)
    supervised = getattr(settings, "guard", None) is not None
    # One instance in all is how a real machine is driven.
    open_loop = not supervised and (not env.one_instance or getattr(settings, "open_loop", False))
    info_keys = InfoKeys(settings.success_key, settings.cost_key, settings.success_when)
    env = replace(env, info_keys=info_keys, open_loop=open_loop, supervised=supervised)
    if camera is not None:
        return env.with_camera(camera)
    resume = getattr(settings, "resume", None)
    if env.spaces.images and resume and migrations.began_with_flat_images(resume):
        return env.with_flat_images()
    return env


def as_opened(env: Environment) -> Json:
    """Return the settings that open this very environment again, whatever chose them this time."""
    return {"env": env.id, "env_kwargs": env.kwargs, "engine": env.engine.name}


def _arguments_for(env_id: str, settings: Simulation) -> Json:
    """Return the user's arguments, with any that the expert or a policy under test is known to need."""
    experts = getattr(settings, "expert", None)
    specs = [*(experts if isinstance(experts, tuple) else [experts]), *getattr(settings, "runs", ())]
    needed = meta_world.arguments_for(env_id, specs)
    if needed.keys() - settings.env_kwargs.keys():
        tell("Meta-World's scripted experts need the goal, so it is shown, as with partially_observable=false.")
    return needed | settings.env_kwargs
