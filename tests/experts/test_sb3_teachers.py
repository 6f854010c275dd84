"""SB3's agents for Dict observations, and sb3-contrib's recurrent ones, act as their `predict` does."""

import gymnasium
import pytest
import torch
from classroom import ENV, Groups, check_copies, check_labels
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import bcnoise

BOUND = {"bound": 50.0}
KEYS = ["state", "extra"]  # in another order than the environment's, and without one of its keys


def trained(algorithm, policy, normalised):
    """Train an agent for a few steps on some of the keys, and return it with the function that runs it."""
    by_key = policy.startswith("MultiInput")
    env = Groups({"state": 5, "extra": 2}, **BOUND)
    if not by_key:
        env = gymnasium.wrappers.TransformObservation(env, lambda seen: seen["state"], env.observation_space["state"])
    vector = DummyVecEnv([lambda: env])
    if normalised:
        vector = VecNormalize(vector, clip_obs=1.5, **({} if normalised is True else {"norm_obs_keys": normalised}))
    shape = {"net_arch": [8]} | ({"lstm_hidden_size": 4, "n_lstm_layers": 2} if algorithm is RecurrentPPO else {})
    options = {"buffer_size": 100} if algorithm in (SAC, TD3) else {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
    agent = algorithm(policy, vector, policy_kwargs=shape, seed=0, device="cpu", **options).learn(16)
    for weights in agent.policy.parameters():
        torch.nn.init.normal_(weights, 0, 0.05 if algorithm in (SAC, TD3) else 0.5)
    agent.save("agent.zip")
    if normalised:
        vector.save("statistics.pkl")

    def new_episode():
        state = None

        def act(observation):
            nonlocal state
            seen = {key: observation[key] for key in KEYS} if by_key else observation["state"]
            action, state = agent.predict(vector.normalize_obs(seen) if normalised else seen, state, deterministic=True)
            return action

        return act

    return agent, new_episode


@pytest.mark.parametrize(
    ("algorithm", "policy", "normalised"),
    [
        (PPO, "MlpPolicy", True),
        (PPO, "MultiInputPolicy", False),
        (PPO, "MultiInputPolicy", ["extra"]),
        (SAC, "MultiInputPolicy", True),
        (TD3, "MultiInputPolicy", True),
        (RecurrentPPO, "MlpLstmPolicy", True),
        (RecurrentPPO, "MultiInputLstmPolicy", ["state"]),
    ],
)
def test_a_file_an_agent_and_its_policy_all_act_as_predict_does(algorithm, policy, normalised):
    agent, new_episode = trained(algorithm, policy, normalised)
    reads = KEYS if policy.startswith("MultiInput") else ["state"]
    dataset = check_labels("agent.zip", new_episode, reads, env_kwargs=BOUND)
    assert dataset.manifest.warnings == []
    check_copies("agent.zip", dataset, **BOUND)
    check_labels(agent, new_episode, reads, env_kwargs=BOUND)
    statistics = "statistics.pkl" if normalised else "none"
    check_labels(agent.policy, new_episode, reads, env_kwargs=BOUND, statistics=statistics)


def test_keys_and_statistics_that_do_not_fit_are_refused():
    trained(PPO, "MultiInputPolicy", True)
    with pytest.raises(bcnoise.InputError, match=r"takes the key state with 5 numbers.*state has 6"):
        bcnoise.load_expert("agent.zip", env=ENV, widths={"extra": 2, "state": 6}, **BOUND)
    with pytest.raises(bcnoise.InputError, match="records that it reads state, extra"):
        bcnoise.load_expert("agent.zip", env=ENV, expert_reads="privileged_state", **BOUND)
    agent, _ = trained(PPO, "MlpPolicy", False)
    with pytest.raises(bcnoise.InputError, match="statistics of a Dict, and the agent takes a Box"):
        bcnoise.load_expert(agent.policy, env=ENV, statistics="statistics.pkl", **BOUND)
    with pytest.raises(bcnoise.InputError, match="several keys fit"):
        bcnoise.load_expert("agent.zip", env=ENV, widths={"critic": 5, "policy": 5}, **BOUND)
    with pytest.raises(bcnoise.InputError, match="--expert-output"):
        bcnoise.load_expert("agent.zip", env=ENV, expert_output="actions", **BOUND)
