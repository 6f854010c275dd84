"""`sweep` measures what noise costs an expert."""

import csv
import json
import math
from pathlib import Path
from types import SimpleNamespace

from invocations import python, without_path
from pytest import approx
from stored_files import ROOT

import bcnoise
from bcnoise.evaluation.summaries import Sweep
from bcnoise.evaluation.sweeps import largest_sigma
from bcnoise.reporting.sweep_report import sweep_chart

# The expert plays the upper bound and is paid the action, so noise costs it σ / √(2π) at each of ten steps.
AT_THE_BOUND = {"env": "toy:Clock-v0", "expert": "toy:one", "env_kwargs": {"bound": 1}, "workers": 1}


def test_the_sweep_measures_a_known_cost():
    result = bcnoise.sweep(sigmas=[0.4, 0, 0.1, 0.2], episodes=100, seeds=4, keep=0.94, out="sweep", **AT_THE_BOUND)
    (curve,) = result["curves"]
    assert [point["sigma"] for point in curve["points"]] == [0, 0.1, 0.2, 0.4]
    for point in curve["points"]:
        cost = 10 * point["sigma"] / math.sqrt(2 * math.pi)
        half = 1.96 * point["sigma"] * math.sqrt(10 * (1 / 2 - 1 / (2 * math.pi)) / 400)
        assert point["return"]["mean"] == approx(10 - cost, abs=1.5 * half)
        assert point["drop"]["mean"] == approx(cost, abs=1.5 * half)
        assert point["drop"]["high"] - point["drop"]["low"] == approx(2 * half, rel=0.15)
        assert point["normalized_score"] == approx(1 - cost / 10, abs=0.01)
    assert curve["largest_sigma"] == 0.1
    assert json.loads(Path("sweep/metrics.json").read_text()) == without_path(result)
    rows = list(csv.DictReader(Path("sweep/results.csv").read_text().splitlines()))
    assert [float(row["return.mean"]) for row in rows] == [point["return"]["mean"] for point in curve["points"]]


def test_the_largest_sigma_stops_at_the_first_drop():
    points = [SimpleNamespace(sigma=sigma, normalized_score=score) for sigma, score in enumerate([1, 0.97, 0.9, 0.99])]
    assert largest_sigma(points, 0.95) == 1
    assert largest_sigma(points[2:], 0.95) is None


def test_eval_py_sweeps_several_environments_and_experts(pendulum_run):
    envs, experts = ("Pendulum-v1", "LunarLanderContinuous-v2"), ("bundled", pendulum_run)
    flags = ["--sweep", "--sigmas", 0, 0.2, "--episodes", 2, "--seeds", 1, "--workers", 1, "--out", "sweep"]
    assert "PPO on Pendulum-v1" in python(ROOT / "eval.py", *flags, "--env", *envs, "--expert", *experts).text
    result = json.loads(Path("sweep/metrics.json").read_text())
    assert [curve["env"][:8] for curve in result["curves"]] == ["Pendulum", "Pendulum", "LunarLan"]
    pendulum, lander = (axes.get_legend_handles_labels()[1] for axes in sweep_chart(Sweep(**result)).panels)
    assert lander[:2] == ["PPO", f"{pendulum[1]}: not run"]


def test_a_failing_task_loses_no_other_and_resume_runs_only_what_is_missing(cli, blank_figures):
    Path("flaky.py").write_text("import os\ndef act(o):\n    assert o[1] < 5 or os.path.exists('ok')\n    return [1]")
    line = "sweep --env toy:Clock-v0 --expert toy:one flaky:act --workers 1 --json"
    outcome = cli(f"{line} --sigmas 0 0.1 --episodes 3 --seeds 2 --out sweep")
    assert outcome.status == 1 and "4 of 10 tasks failed" in outcome.err and "--resume sweep" in outcome.err
    assert [len(c["points"]) for c in json.loads(Path("sweep/metrics.json").read_text())["curves"]] == [2, 0]
    done = {path: path.stat().st_mtime_ns for path in Path("sweep/tasks").iterdir()}
    Path("ok").touch()
    first, second = cli(line, "--resume", "sweep").json["curves"]
    assert first["points"] == second["points"]
    assert done == {path: path.stat().st_mtime_ns for path in done}

    Path("flaky.py").write_text("def act(o):\n    return [2]")
    assert "expert has changed" in cli(line, "--resume", "sweep").err
