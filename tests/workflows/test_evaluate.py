"""`eval` on a run, with an environment or with stored episodes."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import toy
from invocations import untimed
from pytest import approx
from stored_files import contents

import bcnoise
from bcnoise.core.noise import Noise
from bcnoise.datasets.store import Dataset
from bcnoise.sim.environment import open_environment


def test_eval_repeats_the_runs_evaluation_and_leaves_the_run_alone(pendulum_run, blank_figures):
    before = contents(pendulum_run)
    result = bcnoise.evaluate(pendulum_run, workers=1, repeat=True)
    folder = Path(result.pop("path"))
    assert result == json.loads((folder / "metrics.json").read_text())
    assert result["evaluation"]["repeated"]
    result["evaluation"]["repeated"] = False
    # The error on validation episodes belongs to the training, and new rollouts have none.
    assert untimed(result) == untimed(json.loads(before[Path("metrics.json")])) | {"held_out": None}
    assert result["theorem8"]["q_max"] == approx(1627.36, abs=0.01)
    assert result["alpha"]["source"] == "ceiling" and result["alpha"]["value"] < 0.026
    assert contents(pendulum_run) == before


def held_out(**flags):
    return bcnoise.collect(**{"env": "Pendulum-v1", "sigma": 0.3, "episodes": 4, "workers": 1} | flags)["path"]


def test_certifying_from_data_makes_no_environment(pendulum_run, monkeypatch, blank_figures):
    data = held_out(episodes=150)
    monkeypatch.setattr("gymnasium.make", None)
    result = bcnoise.evaluate(pendulum_run, data=data, workers=1)
    assert result["clean"] is result["noisy"]["imitator"] is None
    imitator = bcnoise.load_policy(pendulum_run)
    kl = np.mean([np.sum((imitator(e.observations) - e.labels) ** 2) / 0.18 for e in bcnoise.load_dataset(data)])
    assert result["noisy"]["kl"] == approx(kl, rel=1e-4)
    assert result["certificate"]["episodes"] == 150
    assert 0.4 < result["certificate"]["success_at_least"] < result["certificate"]["expert_success"]
    assert bcnoise.evaluate(config=f"{result['path']}/config.yaml")["certificate"] == result["certificate"]


def test_an_untrained_imitator_gets_no_certificate(cli, blank_figures):
    toy.linear_policy(open_environment("Pendulum-v1"), [[0.1], [0.2], [0.1]], [0]).save(Path("raw.safetensors"))
    assert "is empty" in cli("eval raw.safetensors --success-return -400 --data", held_out(episodes=50)).text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"noise": None}, "no noise draws"),
        ({"actor": "imitator"}, "another actor"),
        ({"noise_law": Noise(sigma=0.2)}, "mixes noise laws"),
        ({"noise": np.full((200, 1), 0.3, np.float32)}, "not their labels plus"),
    ],
)
def test_episodes_that_cannot_certify_are_refused(pendulum_run, cli, change, cause):
    good = bcnoise.load_dataset(held_out())
    Path("bad").mkdir()
    bad = Dataset.create(Path("bad"), good.manifest.model_copy(update={"episodes": None}))
    bad.extend([*good[:3], replace(good[3], **change)])
    outcome = cli("eval --data bad", pendulum_run)
    assert outcome.status == 2 and cause in outcome.err


def test_training_data_clean_data_and_another_experts_data_certify_nothing(pendulum_run, cli):
    trained_on = next((pendulum_run.parent.parent / "data").iterdir())
    shutil.copy(pendulum_run / "policy.safetensors", "moved.safetensors")
    cli("data export --out exported", trained_on)
    cli("data import exported --sigma 0.3 --out returned")
    for data, cause in (
        (trained_on, "trained on"),
        ("returned", "trained on"),
        (held_out(sigma=0), "no noise draws"),
        (held_out(expert="toy:one"), "another actor"),
    ):
        outcome = cli("eval moved.safetensors --require-success 0.5 --data", data)
        assert outcome.status == 2 and cause in outcome.err
