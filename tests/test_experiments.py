import contextlib
import csv
import json
import math
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import distributed
from conftest import ROOT, process, python, untimed
from pytest import approx

import bcnoise
from bcnoise.evaluation.summaries import Sweep
from bcnoise.evaluation.sweeps import largest_sigma
from bcnoise.reporting.sweep_report import sweep_chart

# The expert plays the upper bound and is paid the action, so noise costs it σ / √(2π) at each of ten steps.
AT_THE_BOUND = {"env": "toy:Clock-v0", "expert": "toy:one", "env_kwargs": {"bound": 1}, "workers": 1}


def without_path(result):
    return {key: value for key, value in result.items() if key != "path"}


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


STUDY = {"methods": ["bc", "dart", "dagger"], "sigmas": [0, 0.5], "episodes": 4, "seeds": 2, "rounds": 2}
STUDY |= {"steps": 20, "hidden": 8, "eval_episodes": 4, "accelerator": "cpu", "env": "toy:Clock-v0"}
STUDY |= {"expert": "toy:eager", "env_kwargs": {"bound": 1}, "workers": 1}


def test_a_studys_arms_get_the_same_budget_and_paired_seeds():
    result = bcnoise.study(out="study", **STUDY)
    arms = {(arm["method"], arm["sigma"]): arm for arm in result["arms"]}
    assert len(arms) == 6 and {arm["labels"] for arm in arms.values()} == {40}
    assert {arm["training_episodes"] for arm in arms.values()} == {3}
    (seeds,) = {tuple(run["seed"] for run in arm["runs"]) for arm in arms.values()}
    assert len(set(seeds)) == 2

    plain, noisy = arms["bc", 0], arms["dart", 0.5]
    a, b = (ours["return"] - other["return"] for ours, other in zip(noisy["runs"], plain["runs"], strict=True))
    assert plain["gain"] is None
    assert noisy["gain"]["high"] == approx((a + b) / 2 + 12.7062 * abs(a - b) / 2, rel=1e-4)
    scale = result["expert_return"]["mean"] - result["random_return"]
    assert noisy["normalized_score"]["mean"] == approx((noisy["return"]["mean"] - result["random_return"]) / scale)
    assert "covariance" in noisy["runs"][0]["noise"]
    # The cost of noise is taken from the same starts, so there is none without noise.
    assert arms["bc", 0]["demonstration_cost"]["high"] == arms["dagger", 0]["demonstration_cost"]["high"] == 0
    cost = plain["demonstration_return"]["mean"] - arms["bc", 0.5]["demonstration_return"]["mean"]
    assert arms["bc", 0.5]["demonstration_cost"]["mean"] == approx(cost) and cost

    # An arm is an ordinary run, evaluated on the study's episodes.
    shared = {key: STUDY[key] for key in STUDY.keys() - {"methods", "sigmas", "seeds"}}
    run = bcnoise.train(method="dart", sigma=0.5, seed=seeds[0], snapshots=0, **shared)["path"]
    again = bcnoise.evaluate(run, repeat=True, seed=0, env=STUDY["env"], expert=STUDY["expert"], workers=1)
    assert again["clean"]["imitator"]["mean"] == approx(noisy["runs"][0]["return"])
    shown = [episode.total_reward for episode in bcnoise.load_dataset(*Path("data").iterdir())]
    assert noisy["runs"][0]["demonstration_return"] == approx(sum(shown) / 4)
    figures = {path.stem for path in Path("study/figures").glob("*.pdf")}
    assert figures == {"score-against-sigma", "cost-of-demonstrating"}  # one size has no figure against the size


def test_daggers_demonstration_return_counts_only_the_experts_episodes(blank_figures):
    # The expert earns 0 + 1 + … + 9 in every episode, and an imitator after ten updates does not.
    study = STUDY | {"methods": "dagger", "sigmas": 0, "seeds": 1, "expert": "toy:tick", "env_kwargs": {}}
    (arm,) = bcnoise.study(**study)["arms"]
    assert arm["demonstration_return"]["mean"] == 45
    assert arm["collection_return"]["mean"] != approx(45, abs=0.1)


@contextlib.contextmanager
def dask_worker(address, folder):
    folder.mkdir()
    words = ["-m", "distributed.cli.dask_worker", address, "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    words += ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen([sys.executable, *words], cwd=folder, stderr=subprocess.DEVNULL) as worker:
        try:
            yield worker
        finally:
            worker.kill()


def test_a_lost_scheduler_is_one_message_and_loses_no_finished_task(tmp_path, cli, blank_figures):
    words = ["-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0", "--no-dashboard"]
    words += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.DEVNULL) as scheduler:
        try:
            with distributed.Client(scheduler_file="scheduler.json") as client:
                address = client.scheduler.address
            with dask_worker(address, tmp_path / "a"), ThreadPoolExecutor() as thread:
                line = "sweep --env Pendulum-v1 --sigmas 0 --episodes 25 --seeds 300 --out remote --scheduler"
                running = thread.submit(process, line, address)
                while not list(Path("remote/tasks").glob("curve*")) and not running.done():
                    time.sleep(0.01)
                scheduler.kill()
                outcome = running.result()
        finally:
            scheduler.kill()
    assert outcome.status == 1 and "is gone" in outcome.err and "--resume remote" in outcome.err
    assert "Traceback" not in outcome.err, outcome.err
    assert list(Path("remote/tasks").glob("curve*"))


def test_dask_gives_the_local_results_also_after_a_worker_is_killed(tmp_path, blank_figures):
    shutil.copy(ROOT / "bcnoise/experts/bundled/Pendulum-v1.safetensors", "expert.safetensors")
    sweep = {"env": "Pendulum-v1", "expert": "expert.safetensors", "sigmas": [0, 0.3], "episodes": 25, "seeds": 10}
    study = STUDY | {"methods": "dart", "sigmas": 0.5, "seeds": 1}
    local = bcnoise.sweep(workers=1, **sweep), bcnoise.study(**study)
    with (
        ThreadPoolExecutor() as thread,
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        dask_worker(cluster.scheduler_address, tmp_path / "a") as doomed,
        dask_worker(cluster.scheduler_address, tmp_path / "b") as survivor,
    ):
        while len(cluster.scheduler.workers) < 2:
            assert doomed.poll() is survivor.poll() is None
            time.sleep(0.05)
        running = thread.submit(bcnoise.sweep, scheduler=cluster.scheduler_address, out="remote", **sweep)
        while len(list(Path("remote/tasks").glob("curve*"))) < 2 and not running.done():
            time.sleep(0.01)
        Path("expert.safetensors").unlink()  # the workers are sent all that they need
        doomed.kill()
        assert len(list(Path("remote/tasks").glob("curve*"))) < 21
        assert without_path(running.result(timeout=120)) == without_path(local[0])
        remote = bcnoise.study(scheduler=cluster.scheduler_address, **study)
        assert untimed(without_path(remote)) == untimed(without_path(local[1]))
