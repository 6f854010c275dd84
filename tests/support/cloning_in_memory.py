"""Training with no folder and no report."""

from invocations import QUICK

from bcnoise.config.settings import Fitting, TrainSettings
from bcnoise.core.spaces import Spaces
from bcnoise.experts.loading import open_expert
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.sim.environment import open_environment
from bcnoise.sim.workers import Workers
from bcnoise.training.cloning import clone
from bcnoise.training.job import Job
from bcnoise.training.sources import Sources


def cloned(env_id="Pendulum-v1", expert=None, **flags):
    """The imitator and its episodes, with no folder and no report."""
    env, episodes = open_environment(env_id), []
    settings = TrainSettings(env=env_id, optimizer="adam", **QUICK | flags)
    sources = Sources(settings, Blueprint(settings, env.spaces), env, open_expert(expert, env))
    return clone(sources, episodes, Workers(1)).fit.policy, episodes


def job(**settings):
    return Job(Blueprint(Fitting(optimizer="adam", accelerator="cpu", **settings), Spaces.unbounded(1, 1)), 0)
