"""`bcnoise expert train` trains with the zoo, keeps the best checkpoint, and measures it on new episodes."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcnoise.config.runs import METRICS, POLICY
from bcnoise.config.settings import ExpertSettings
from bcnoise.core.files import new_folder, working_in, write_json
from bcnoise.core.notices import warnings_so_far
from bcnoise.core.versions import library_versions
from bcnoise.datasets.checks import warn_of_few_starts
from bcnoise.evaluation.intervals import Sample, mean_interval
from bcnoise.evaluation.samples import Returns
from bcnoise.evaluation.summaries import TrainedExpert
from bcnoise.experts.sb3 import read_dense_agent
from bcnoise.experts.zoo_folder import find_agent
from bcnoise.experts.zoo_training import train_agent
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.actors import IdleActor
from bcnoise.sim.checks import check_environment
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.sim.instances import close_kept_instance
from bcnoise.sim.parallel import gather
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.workers import Workers


def train_expert(settings: ExpertSettings) -> TrainedExpert:
    env = open_environment(
        settings.env, settings.env_kwargs, settings.max_episode_steps, parallel_episodes=settings.parallel_episodes
    )
    env, _ = check_environment(env, IdleActor(env.spaces), settings.workers)
    close_kept_instance()  # the zoo makes its own
    folder = new_folder(settings.out, "checkpoints", f"expert-{settings.algo}-{env.name}")
    with working_in(folder):
        checkpoints = train_agent(settings, env, folder)
        later_half = checkpoints[len(checkpoints) // 2 :]
        return keep_best(later_half, env, settings, folder)


def keep_best(checkpoints: Sequence[Path], env: Environment, settings: ExpertSettings, folder: Path) -> TrainedExpert:
    """Save the checkpoint that does best. It is seldom the last, since returns go up and down late in training."""
    networks = [read_dense_agent(find_agent(path), env) for path in checkpoints]
    with Workers(settings.workers) as workers:
        validation = EpisodePlan(env, settings.seed, settings.eval_episodes // 2, "validation")
        scores = [returns.values.mean() for returns in _returns(networks, validation, workers, "Choosing a checkpoint")]
        best = int(np.argmax(scores))
        evaluation = EpisodePlan(env, settings.seed, settings.eval_episodes)
        (returns,) = _returns([networks[best]], evaluation, workers, "Running the expert")
    warn_of_few_starts(env.id, returns.starts, returns.courses)
    result = TrainedExpert(
        env=env.id,
        conditions=env.conditions,
        algo=settings.algo,
        seed=settings.seed,
        command=_command(settings, env),
        checkpoint=checkpoints[best].name,
        validation_return=scores[best],
        episodes=settings.eval_episodes,
        return_=mean_interval(returns),
        warnings=warnings_so_far(),
        path=str(folder),
    )
    made_with = {"settings": settings.model_dump(include={"env_kwargs", "max_episode_steps", "parallel_episodes"})}
    origin = result.to_json() | made_with | {"versions": library_versions()}
    replace(networks[best], origin=origin).save(folder / POLICY)
    write_json(folder / METRICS, result.to_json())
    return result


def _returns(networks: Sequence[Imitator], plan: EpisodePlan, workers: Workers, description: str) -> list[Sample]:
    groups = gather([plan.rollout(network, "expert") for network in networks], workers, description)
    return [Returns.of(episodes, gamma=1).sample() for episodes in groups]


def _command(settings: ExpertSettings, env: Environment) -> str:
    words = ["bcnoise", "expert", "train", "--env", env.id, "--algo", settings.algo, "--seed", str(settings.seed)]
    rest = settings.model_dump(exclude={"env", "algo", "seed", "out", "workers"}, exclude_defaults=True)
    for name, value in rest.items():
        words += ["--" + name.replace("_", "-"), json.dumps(value)]
    return shlex.join(words)
