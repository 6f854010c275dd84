"""What `train` runs on, and how it is repeated."""

from pathlib import Path

import pytest
import toy
from invocations import QUICK

import bcnoise
from bcnoise.core.seeds import derive_seed
from bcnoise.training.data import TrainingData

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_training_validation_monitoring_and_evaluation_share_no_episode(monkeypatch):
    started, reset = [], toy.Clock.reset
    monkeypatch.setattr(toy.Clock, "reset", lambda self, seed, **_: started.append(seed) or reset(self, seed=seed))
    for seed in (1, 2):
        bcnoise.train(env="toy:Clock-v0", expert="toy:follow", seed=seed, monitor_episodes=4, **QUICK | {"steps": 10})
    assert len(set(started)) == 2 * (20 + 4 + 10) + 3  # and those of the check
    dataset = bcnoise.load_dataset("data/Clock-bc-sigma0-001")
    assert [e.purpose for e in dataset] == 18 * ["training"] + 2 * ["validation"]
    assert not {e.seed for e in dataset} & {derive_seed(1, "evaluation", index) for index in range(10)}
    data = TrainingData(dataset, 20, dataset.spaces, 1, 2**20)
    assert (data.validation, len(data.table(0))) == ([18, 19], 180)


def test_a_config_repeats_the_run_and_monitoring_does_not_change_it(pendulum_run):
    again = bcnoise.train(config=pendulum_run / "config.yaml", monitor_episodes=0, snapshots=0, eval_episodes=2)
    assert bcnoise.load_policy(again["path"]).fingerprint == bcnoise.load_policy(pendulum_run).fingerprint


def test_training_on_collected_data_finds_its_environment_expert_and_noise():
    data = bcnoise.collect(env="Pendulum-v1", sigma=0.2, episodes=20, workers=1)["path"]
    result = bcnoise.train(data=data, monitor_episodes=0, **QUICK)
    assert result["train"]["labels"] == 4000
    assert result["evaluation"]["noise"] == {"law": "gaussian", "sigma": 0.2}
    assert result["clean"]["gap"] and result["theorem8"]
    assert len(list(Path("data").iterdir())) == 1
