"""`train` and `eval` on recordings, with no expert."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from invocations import QUICK
from pytest import approx

import bcnoise
from bcnoise.core.noise import Noise
from bcnoise.datasets.importers.in_memory import store_episodes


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


def arm(speeds):
    """Each episode's joint moves at its own speed, and its target is where it will be next."""
    paths = [100 * at + speed * np.arange(13.0)[:, None] for at, speed in enumerate(speeds)]
    return [{"observations": {"observation.state": path[:-1]}, "actions": path[1:]} for path in paths]


@pytest.mark.parametrize(("chunk", "still"), [(1, 2), (4, 2 * np.sqrt((1 + 4 + 9 + 16) / 4))])
def test_joint_targets_are_held_against_holding_still_over_whole_chunks(blank_figures, chunk, still):
    result = bcnoise.train(data=arm([2] * 30), chunk=chunk, **QUICK | {"episodes": 30})
    assert result["held_out"]["baselines"]["still"] == pytest.approx(still)
    assert (result["verdict"]["against"], result["verdict"]["is"]) == ("holding still", "better")


def test_a_policy_that_is_worse_than_holding_still_is_called_so_first(blank_figures, cli, imported):
    bcnoise.train(data=arm([2] * 10), out="run", **QUICK | {"episodes": 10})
    backwards = store_episodes(arm([-1, -1.1, -0.9]), Noise(), keyed=True)
    assert cli("eval run --data", backwards).text.startswith("The imitator predicts the recordings worse than holding")


def test_runs_are_listed_with_their_data_recipe_and_verdict(blank_figures, cli):
    first = bcnoise.train(data=arm([2] * 30), out="all/a", **QUICK | {"episodes": 30})
    for name in "bc":
        shutil.copytree("all/a", f"all/{name}")
    Path("all/b/metrics.json").unlink()
    Path("all/c/metrics.json").write_text("{")
    listed = cli("runs all --json").json["runs"]
    assert [(run["name"], run["state"]) for run in listed] == [
        ("a", "finished"),
        ("b", "unfinished"),
        ("c", "unreadable"),
    ]
    assert (listed[0]["recipe"], listed[0]["verdict"]) == ("joints", first["verdict"])
    assert len(bcnoise.load_dataset(listed[0]["data"])) == 30
    assert "better, against holding still" in cli("runs all").text and cli("runs nowhere").status == 2


def test_runs_on_several_tasks_have_a_mean_with_its_interval(cli, pendulum_run):
    """The tasks' means are 0.5, 0.7 and 0.9, so the interval is 0.7 ± 4.303 × 0.2 / √3."""
    stored = json.loads((pendulum_run / "metrics.json").read_text())
    for name, env, score in (("a", "A-v0", 0.4), ("b", "A-v0", 0.6), ("c", "B-v0", 0.7), ("d", "C-v0", 0.9)):
        Path("all", name).mkdir(parents=True)
        shutil.copy(pendulum_run / "run.json", Path("all", name))
        metrics = stored | {"env": env, "clean": stored["clean"] | {"normalized_score": score}}
        Path("all", name, "metrics.json").write_text(json.dumps(metrics))
    mean = cli("runs all --json").json["over_tasks"]
    assert (mean["tasks"], mean["score"]) == (3, approx({"mean": 0.7, "low": 0.203, "high": 1.197}, abs=0.001))
    assert "Mean of 3 tasks" in cli("runs all").text and cli("runs all/a --json").json["over_tasks"] is None
