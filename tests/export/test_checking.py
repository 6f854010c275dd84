"""Which exports are refused for differing from their policy, and which are not."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_up_policies import linear

import bcnoise
from bcnoise.core.errors import RunError
from bcnoise.core.spaces import Spaces
from bcnoise.export.checking import made_up_episodes
from bcnoise.export.comparing import Comparison, actions_along
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.windows import Window

NORTHING = 5_411_000.2  # float32 has steps of 0.5 here
FINE = [[0.1, NORTHING - 1], [0.9, NORTHING + 1]]
COARSE = [[0.1, 5_410_999.0], [0.9, 5_411_001.5]]


def follower(means=(0, 0), action_means=(0, 0), action_spreads=(1, 1), dtype=np.float32, **origin):
    """Each action follows its own observation."""
    layers = [(np.eye(2, dtype=np.float32), np.zeros(2, np.float32))]
    inputs = Scaling(np.array(means, float), np.ones(2))
    outputs = Scaling(np.array(action_means, float), np.array(action_spreads, float))
    policy = Imitator(Dense(layers, "tanh"), inputs, outputs, Spaces.unbounded(2, 2, dtype), origin=origin)
    policy.save(Path("policy.safetensors"))
    return policy


def refusal(**options):
    with pytest.raises(RunError) as refused:
        bcnoise.export("policy.safetensors", out="out", **options)
    assert not Path("out").exists()
    return str(refused.value)


@pytest.mark.parametrize("target", ["onnx", "c", "sb3"])
@pytest.mark.parametrize("spread", [1, 1e-4])
def test_float64_observations_that_float32_blurs_are_refused(target, spread):
    follower((0, NORTHING), action_spreads=(1000, spread), observed_range=FINE)
    text = refusal(format=target)
    assert "action 1 differs" in text and "float64: observation 1 has the mean 5.411e+06" in text


def test_they_are_refused_without_a_compiler_too(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    follower((0, NORTHING), observed_range=FINE)
    assert "observation 1" in refusal(format="c")


@pytest.mark.parametrize("target", ["onnx", "c"])
def test_rounding_that_a_column_had_in_training_is_no_fault(target):
    follower((0, NORTHING), observed_range=COARSE)
    assert Path(bcnoise.export("policy.safetensors", format=target)["path"]).exists()


def test_a_recorded_precision_counts_for_more_than_round_extremes():
    follower((0, NORTHING), observed_range=COARSE, float64_columns=[True, True])
    assert "float64: observation 1" in refusal()


def test_a_file_with_no_record_of_its_observations_is_refused_where_they_matter():
    follower((0, NORTHING))
    assert "does not record" in refusal()


def test_changes_that_float32_blurs_are_refused():
    """At 100, float32 has steps of 8e-6, which is nothing beside a spread of 10 and much beside a change of 1e-4."""
    policy = linear([[0], [1]], [0], Window(history=2), Spaces.unbounded(1, 1))
    inputs = Scaling(np.array([100.0, 0]), np.array([10, 1e-4]))
    replace(policy, inputs=inputs, origin={"observed_range": [[70.1], [130.1]]}).save(Path("policy.safetensors"))
    assert "changes by about 0.0001 in a step" in refusal()


def test_float64_actions_that_float32_blurs_are_refused_and_float32_actions_are_not():
    follower(action_means=(0, NORTHING), dtype=np.float64)
    assert "float32 actions" in refusal()
    follower(action_means=(0, NORTHING))
    assert bcnoise.export("policy.safetensors")["max_difference"] <= 0.5


def test_actions_in_large_units_are_exported():
    follower((0.3, 0.7), action_spreads=(1e6, 1e6), dtype=np.float64)
    assert 1e-3 < bcnoise.export("policy.safetensors")["max_difference"] < 1


def test_each_action_may_differ_by_a_thousandth_of_its_own_spread_and_none_may_be_nan():
    policy = follower(action_spreads=(1000, 1e-4), dtype=np.float64)
    episodes = made_up_episodes(policy)
    comparison = Comparison(policy, episodes)
    actions = actions_along(policy, episodes)
    assert comparison.check(actions + np.array([0.9, 0.9e-7]), "") == pytest.approx(0.9)
    for error, words in (([1.1, 0], "action 0"), ([0.9, 1.1e-7], "action 1"), ([0, np.nan], "NaN")):
        with pytest.raises(RunError, match=words):
            comparison.check(actions + np.array(error), "")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_policy_that_itself_gives_nan_is_refused():
    layers = [(np.full((2, 2), 3e38, np.float32), np.zeros(2, np.float32)), (np.zeros((2, 2), np.float32), np.zeros(2))]
    replace(follower(), encoder=Dense(layers, "relu")).save(Path("policy.safetensors"))
    assert "itself gives NaN" in refusal()
