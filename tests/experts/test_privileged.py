"""Experts that see more than their imitators."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from invocations import QUICK
from numpy.testing import assert_allclose
from stored_files import ROOT

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")

CART = {"env": "scenes:Cart-v0", "sigma": 0.1}


def collected(expert, **options):
    return bcnoise.load_dataset(bcnoise.collect(expert=f"scenes:{expert}", episodes=30, **CART, **options)["path"])


def right_labels(episode):
    positions = episode.observations
    return -0.3 * positions - 0.8 * np.diff(positions, axis=0, prepend=positions[:1])


@pytest.mark.parametrize("expert", ["by_info", "by_env", "ByConstructor"])
def test_a_controller_is_given_its_own_episodes_info_and_environment(expert):
    for episode in collected(expert, workers=1):
        assert_allclose(episode.labels, right_labels(episode), atol=1e-9)


def test_a_controllers_random_stream_belongs_to_its_episode():
    alone, shared = collected("trembling", workers=1, parallel_episodes=1), collected("trembling", workers=2)
    tremors = np.array([episode.labels - right_labels(episode) for episode in alone])
    assert tremors.std() == pytest.approx(0.01, rel=0.15) and len(np.unique(tremors[:, 0])) == 30
    assert all((one.labels == other.labels).all() for one, other in zip(alone, shared, strict=True))


@pytest.mark.parametrize("method", ["dart", "dagger"])
def test_the_expert_labels_the_true_state_whoever_acts(method):
    run = bcnoise.train(**QUICK | CART, expert="scenes:ByConstructor", method=method, rounds=2, history=2, out="run")
    (dataset,) = (bcnoise.load_dataset(folder) for folder in Path("data").iterdir())
    assert dataset[-1].actor == ("imitator" if method == "dagger" else "expert")
    assert_allclose(dataset[-1].labels, right_labels(dataset[-1]), atol=1e-9)
    assert run["clean"]["normalized_score"] > 0.99


@pytest.mark.parametrize("observe", ["position", "0"])
def test_the_imitator_reads_only_what_it_is_to_observe(observe):
    task = {"env": "scenes:OpenCart-v0", "expert": "scenes:by_keys"}
    run = bcnoise.train(**QUICK | task, sigma=0.1, observe=observe, history=2)
    policy = bcnoise.load_policy(run["path"])
    alone, beside = policy.episode(), policy.episode()
    for position, expected in ((0.5, -0.15), (0.35, 0.015)):
        action = alone({"position": [position]})
        assert action == beside({"position": [position], "speed": [99]})
        assert action[0] == pytest.approx(expected, abs=0.02)
    assert bcnoise.evaluate(run["path"], **task, workers=1, repeat=True)["clean"] == run["clean"]


def test_the_cranes_mpc_parks_its_load_without_passing_the_limit():
    shutil.copytree(ROOT / "examples", "examples")
    made = bcnoise.collect(env="examples.crane:Crane-v0", expert="examples.crane:MPC", episodes=2, workers=1)
    assert [(episode.success, episode.cost) for episode in bcnoise.load_dataset(made["path"])] == 2 * [(True, 0)]
