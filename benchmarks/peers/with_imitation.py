"""The imitation library's side of the benchmarks."""

import time
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from imitation.algorithms.bc import BC
from imitation.data import rollout, types
from imitation.util import logger, util
from jobs import numpy_expert, random_table, save_imitator, serve
from stable_baselines3.common.policies import ActorCriticPolicy


def _learner(transitions: Any, width: int, activation: Any) -> Any:
    spaces = {"observation_space": Box(-np.inf, np.inf, (8,)), "action_space": Box(-1, 1, (2,))}
    architecture = {"pi": [width, width], "vf": []}  # no time goes to a value network
    policy = ActorCriticPolicy(**spaces, lr_schedule=lambda _: 0, net_arch=architecture, activation_fn=activation)
    return BC(
        **spaces,
        policy=policy,
        demonstrations=transitions,
        batch_size=256,
        optimizer_kwargs={"lr": 3e-3, "fused": True},
        rng=np.random.default_rng(0),
        device="cpu",
        custom_logger=logger.configure(format_strs=[]),
    )


def _demonstrations(episodes: int) -> Any:
    rng, expert = np.random.default_rng(0), numpy_expert()
    envs = util.make_vec_env("LunarLanderContinuous-v2", rng=rng, n_envs=min(episodes, 25))
    until = rollout.make_min_episodes(episodes)
    return rollout.generate_trajectories(lambda x, state, _: (expert(x), state), envs, until, rng)


def updates(count: int) -> float:
    observations, actions = random_table()
    unused = {"infos": np.array(len(actions) * [{}]), "next_obs": observations, "dones": np.zeros(len(actions), bool)}
    learner = _learner(types.Transitions(observations, actions, **unused), 256, torch.nn.ReLU)
    learner.train(n_batches=20, progress_bar=False)
    start = time.perf_counter()
    learner.train(n_batches=count, progress_bar=False)
    return count / (time.perf_counter() - start)


def collection(episodes: int) -> float:
    start = time.perf_counter()
    return sum(map(len, _demonstrations(episodes))) / (time.perf_counter() - start)


def cloning(episodes: int, count: int) -> dict[str, object]:
    learner = _learner(rollout.flatten_trajectories(_demonstrations(episodes)), 128, torch.nn.Tanh)
    learner.train(n_batches=count, progress_bar=False)
    save_imitator(learner.policy.mlp_extractor.policy_net, learner.policy.action_net)
    return {"activation": "tanh", "squash": False}


serve(updates, collection, cloning)
