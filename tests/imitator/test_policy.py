"""What a policy takes as its observation."""

import numpy as np
import pytest
from cloning_in_memory import cloned
from invocations import QUICK
from pytest import approx

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_a_policy_reads_its_own_names_from_an_environment_that_has_more():
    speeds = np.random.default_rng(0).uniform(-1, 1, (20, 10, 1))
    run = bcnoise.train(data=[{"observations": {"speed": x}, "actions": x} for x in speeds], snapshots=0, **QUICK)
    assert bcnoise.load_policy(run["path"])({"speed": [0.5]})[0] == approx(0.5, abs=0.03)
    judged = bcnoise.evaluate(run, env="toy:Keyed-v0", expert="toy:keyed_expert", episodes=40, workers=1)
    assert judged["clean"]["rmse"] == approx(3**-0.5, rel=0.1)  # the joint that it cannot see


def test_a_dict_policy_takes_dicts_and_flat_vectors():
    imitator, _ = cloned("toy:Keyed-v0", "toy:keyed_expert", episodes=60, steps=1000, lr=0.01)
    observation = {"joints": np.array([[0, 0], [0.25, 0]]), "speed": np.array([0.75])}
    assert imitator(observation)[0] == imitator([0.75, 0, 0, 0.25, 0])[0] == approx(0.5, abs=0.05)
