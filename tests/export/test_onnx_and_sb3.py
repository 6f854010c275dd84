"""ONNX graphs and SB3 agents act as their policy does."""

from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from made_up_policies import lopsided_policy
from numpy.testing import assert_allclose
from stable_baselines3 import PPO

import bcnoise


@pytest.mark.parametrize("activation", ["tanh", "relu", "silu", "gelu", "elu"])
def test_exports_hold_the_normalisation_and_the_clipping(cli, activation):
    policy = lopsided_policy(activation)
    assert cli("export policy.safetensors --out a.onnx --json").json["max_difference"] < 1e-4
    assert "at most" in cli("export policy.safetensors --format sb3 --out a.zip").text
    session, agent = onnxruntime.InferenceSession("a.onnx"), PPO.load("a.zip")
    for batch in (1, 300):
        observations = np.random.default_rng(1).normal([0, 7, 50], 2, (batch, 3)).astype(np.float32)
        expected = policy(observations)
        assert_allclose(session.run(["actions"], {"observations": observations})[0], expected, atol=1e-3)
        assert_allclose(agent.predict(observations, deterministic=True)[0], expected, atol=1e-3)
    assert (np.abs(expected[:, 1]) == 2).any()


def test_sb3_goes_on_training(cli, pendulum_run):
    path = cli("export --format sb3 --json", pendulum_run).json["path"]
    agent = PPO.load(path, gymnasium.make("Pendulum-v1"), custom_objects={"n_steps": 64})
    upright = np.float32([1, 0, 0])
    before = agent.predict(upright, deterministic=True)[0]
    assert_allclose(before, bcnoise.load_policy(pendulum_run)(upright), atol=1e-4)
    assert agent.learn(64).predict(upright, deterministic=True)[0] != before


def test_an_export_that_loses_precision_fails_and_writes_nothing(cli):
    lopsided_policy(centre=1e6 + 0.01, observed_range=[[-1, 4, 999_994], [1, 10, 1_000_006]])
    outcome = cli("export policy.safetensors --format sb3")
    assert outcome.status == 1 and "observation 2 has the mean 1e+06" in outcome.err
    assert not Path("checkpoints").exists()
    assert cli("export policy.safetensors --json").json["max_difference"] < 1e-4
