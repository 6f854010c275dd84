"""`bcnoise expert train`: train with the zoo, keep the best checkpoint, and measure it on new episodes."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcnoise.envs import Environment, open_environment
from bcnoise.evaluation.benchmark import Protocol
from bcnoise.evaluation.intervals import bootstrap_interval
from bcnoise.experts.sb3 import read_agent
from bcnoise.experts.zoo_folder import find_agent
from bcnoise.experts.zoo_training import train_agent
from bcnoise.files import FORMAT, Json, library_versions, new_folder, working_in, write_json
from bcnoise.policy import MLP
from bcnoise.processes import Workers
from bcnoise.rollout.parallel import gather
from bcnoise.runs import METRICS, POLICY
from bcnoise.settings import ExpertSettings
from bcnoise.spaces import Array


def train_expert(settings: ExpertSettings) -> Json:
    env = open_environment(settings.env, settings.env_kwargs, settings.max_episode_steps)
    folder = new_folder(settings.out, "checkpoints", f"expert-{settings.algo}-{env.name}")
    with working_in(folder):
        checkpoints = train_agent(settings, env, folder)
        return keep_best(checkpoints[len(checkpoints) // 2 :], env, settings, folder)


def keep_best(checkpoints: Sequence[Path], env: Environment, settings: ExpertSettings, folder: Path) -> Json:
    """An agent's return goes up and down late in training, so the last checkpoint is seldom the best."""
    networks = [read_agent(find_agent(path), env) for path in checkpoints]
    with Workers(settings.workers) as workers:
        validation = Protocol(env, settings.seed, settings.eval_episodes // 2, "validation")
        scores = [returns.mean() for returns in _returns(networks, validation, workers, "Choosing a checkpoint")]
        best = int(np.argmax(scores))
        evaluation = Protocol(env, settings.seed, settings.eval_episodes)
        (returns,) = _returns([networks[best]], evaluation, workers, "Running the expert")
    result = {
        "format": FORMAT,
        "env": env.id,
        "algo": settings.algo,
        "seed": settings.seed,
        "command": _command(settings, env),
        "checkpoint": checkpoints[best].name,
        "validation_return": float(scores[best]),
        "episodes": settings.eval_episodes,
        "return": bootstrap_interval(returns),
    }
    made_with = {"settings": settings.model_dump(include={"env_kwargs", "max_episode_steps"})}
    replace(networks[best], origin=result | made_with | {"versions": library_versions()}).save(folder / POLICY)
    write_json(folder / METRICS, result)
    return result | {"path": str(folder)}


def _returns(networks: Sequence[MLP], protocol: Protocol, workers: Workers, description: str) -> list[Array]:
    groups = gather([protocol.rollout(network, "expert") for network in networks], workers, description)
    return [np.array([episode.total_reward for episode in episodes]) for episodes in groups]


def _command(settings: ExpertSettings, env: Environment) -> str:
    words = ["bcnoise", "expert", "train", "--env", env.id, "--algo", settings.algo, "--seed", str(settings.seed)]
    rest = settings.model_dump(exclude={"env", "algo", "seed", "out", "workers"}, exclude_defaults=True)
    for name, value in rest.items():
        words += ["--" + name.replace("_", "-"), json.dumps(value)]
    return shlex.join(words)
