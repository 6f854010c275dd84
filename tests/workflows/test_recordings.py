"""`train` and `eval` on recordings, with no expert."""

import numpy as np
import pandas as pd
from invocations import QUICK

import bcnoise


def as_csv(path, episodes):
    columns = ["obs0", "obs1", "obs2", "act", "noise", "reward"]
    frames = [
        pd.DataFrame(np.column_stack([e.observations, e.labels, e.noise, e.rewards]), columns=columns).assign(episode=n)
        for n, e in enumerate(episodes)
    ]
    pd.concat(frames).to_csv(path)
    return path


def test_a_robots_recordings_are_cloned_and_certified_with_no_expert_and_no_environment(imported, cli, blank_figures):
    episodes = bcnoise.load_dataset(bcnoise.collect(env="Pendulum-v1", sigma=1, episodes=60, workers=1)["path"])
    shown = imported(as_csv("shown.csv", episodes[:20]), "--sigma", 1)[0].folder
    result = bcnoise.train(data=shown, out="run", **QUICK | {"steps": 1500, "lr": 0.01})
    assert result["env"] is result["expert"] is result["clean"] is result["certificate"] is None
    assert 0 < result["noisy"]["rmse"] == result["train"]["validation_rmse"] < 0.2

    fresh = imported(as_csv("fresh.csv", episodes[20:]), "--sigma", 1)[0].folder
    assert "With 95% confidence" in cli("eval run --success-return -900 --data", fresh).text
    assert "trained on" in cli("eval run --data", shown).err
    assert "recorded noise draws have" in cli("data import fresh.csv --sigma 0.5").err


def test_with_an_environment_and_no_expert_only_the_imitator_is_run(imported, blank_figures):
    episodes = bcnoise.load_dataset(bcnoise.collect(env="Pendulum-v1", episodes=20, workers=1)["path"])
    result = bcnoise.train(data=imported(as_csv("in.csv", episodes))[0].folder, env="Pendulum-v1", **QUICK)
    clean = result["clean"]
    assert clean["imitator"]["mean"] < 0 < clean["rmse"]
    assert result["expert"] is clean["expert"] is clean["gap"] is clean["normalized_score"] is None
