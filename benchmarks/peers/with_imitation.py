"""The imitation library's side of the benchmarks."""

import time
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from imitation.algorithms.bc import BC
from imitation.data import rollout, types
from imitation.policies.base import NonTrainablePolicy, NormalizeFeaturesExtractor
from imitation.util import logger, util
from jobs import numpy_expert, random_table, save_imitator, serve
from stable_baselines3.common.policies import ActorCriticPolicy

# Its Gymnasium is older than bcnoise's.
_IDS = {"LunarLanderContinuous-v3": "LunarLanderContinuous-v2", "HalfCheetah-v5": "HalfCheetah-v4"}


def _learner(transitions: Any, width: int, activation: Any, envs: Any = None, lr: float = 3e-3, **options: Any) -> Any:
    spaces = {
        "observation_space": envs.observation_space if envs else Box(-np.inf, np.inf, (8,)),
        "action_space": envs.action_space if envs else Box(-1, 1, (2,)),
    }
    architecture = {"pi": [width, width], "vf": []}  # no time goes to a value network
    policy = ActorCriticPolicy(
        **spaces, lr_schedule=lambda _: 0, net_arch=architecture, activation_fn=activation, **options
    )
    return BC(
        **spaces,
        policy=policy,
        demonstrations=transitions,
        batch_size=256,
        optimizer_kwargs={"lr": lr, "fused": True},
        rng=np.random.default_rng(0),
        device="cpu",
        custom_logger=logger.configure(format_strs=[]),
    )


def _environments(env_id: str, count: int, seed: int = 0) -> Any:
    return util.make_vec_env(_IDS[env_id], rng=np.random.default_rng(seed), n_envs=min(count, 25))


def _demonstrations(envs: Any, episodes: int) -> Any:
    expert = numpy_expert()
    until = rollout.make_min_episodes(episodes)
    return rollout.generate_trajectories(lambda x, state, _: (expert(x), state), envs, until, np.random.default_rng(0))


class _Expert(NonTrainablePolicy):
    """DAgger asks for an SB3 policy."""

    def __init__(self, envs: Any) -> None:
        super().__init__(envs.observation_space, envs.action_space)
        self._act = numpy_expert()

    def _choose_action(self, obs: Any) -> Any:
        return self._act(obs)

    def predict(self, observation: Any, state: Any = None, *_: Any, **__: Any) -> Any:
        return self._act(observation), state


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
    trajectories = _demonstrations(_environments("LunarLanderContinuous-v3", episodes), episodes)
    return sum(map(len, trajectories)) / (time.perf_counter() - start)


def cloning(
    env_id: str, seed: int, episodes: int, steps: int, width: int = 128, lr: float = 3e-3, rounds: int = 1
) -> dict[str, object]:
    """With more than one round, by its DAgger."""
    envs = _environments(env_id, episodes // rounds, seed)
    transitions = rollout.flatten_trajectories(_demonstrations(envs, episodes)) if rounds == 1 else None
    learner = _learner(transitions, width, torch.nn.ReLU, envs, lr, features_extractor_class=NormalizeFeaturesExtractor)
    if rounds == 1:
        learner.train(n_batches=steps, progress_bar=False)
    else:
        from imitation.algorithms.dagger import LinearBetaSchedule, SimpleDAggerTrainer  # slow, so only if needed

        trainer = SimpleDAggerTrainer(
            venv=envs,
            scratch_dir="dagger",
            expert_policy=_Expert(envs),
            rng=np.random.default_rng(seed),
            bc_trainer=learner,
            beta_schedule=LinearBetaSchedule(1),
            custom_logger=learner.logger,
        )
        fitting = {"n_batches": steps // rounds, "progress_bar": False, "log_rollouts_venv": None}
        for _ in range(rounds):
            trainer.train(1, rollout_round_min_episodes=episodes // rounds, bc_train_kwargs=fitting)
    save_imitator(learner.policy.mlp_extractor.policy_net, learner.policy.action_net)
    norm = learner.policy.features_extractor.normalize
    scaling = {"mean": norm.running_mean.tolist(), "spread": (norm.running_var + norm.eps).sqrt().tolist()}
    return {"activation": "relu", "squash": False} | scaling


serve(updates, collection, cloning)
