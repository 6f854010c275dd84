"""This module opens the environment as a command's settings describe it."""

from dataclasses import replace

from bcnoise import migrations
from bcnoise.config.settings import Simulation
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.sim.info import InfoKeys


def environment_for(env_id: str, settings: Simulation, filmed: bool = False, camera: int | None = None) -> Environment:
    filmed = filmed or camera is not None
    env = open_environment(
        env_id, settings.env_kwargs, settings.max_episode_steps, settings.engine, settings.parallel_episodes, filmed
    )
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
