"""The manual's examples run in their order, and do what it says."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from arms import write_lerobot
from manual import blocks, commands
from programs import needs
from pytest import approx
from stored_files import ROOT

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.fixture
def run(cli):
    """Run a command beside the examples, and give its result."""
    shutil.copytree(ROOT / "examples", "examples")
    return lambda words, more="": cli("", *words, "--json", *more.split()).json


def metrics(name):
    return json.loads(Path("checkpoints", name, "metrics.json").read_text())


def test_a_legged_robot_is_distilled(run, reference):
    shutil.copy(reference / "teachers/go1_policy.onnx", ".")
    words = commands("docs/distil-a-teacher.md")[0]
    assert words in commands("README.md")
    shorter = "--sigma 0.1 --episodes 8 --eval-episodes 4 --snapshots 0 --max-episode-steps 100 --steps 100"
    result = run(words[: words.index("--until-score")], f"{shorter} --parallel-episodes 2 --workers 1")
    assert Path(result["path"], "report.html").exists()
    assert result["held_out"]["rmse"] < result["held_out"]["baselines"]["mean"]


def test_a_task_of_a_suite_reaches_its_target_and_is_listed(run):
    pytest.importorskip("metaworld")
    _, train, runs, _ = commands("docs/distil-a-teacher.md")
    assert run(train, "--max-episode-steps 150 --alpha 1")["until"]["reached"]
    assert [row["name"] for row in run(runs)["runs"]] == ["Assembly"]


def test_a_batched_simulator_reaches_its_target(run):
    result = run(commands("docs/distil-a-teacher.md")[-1])
    assert result["until"]["reached"] and result["outcomes"]["imitator"]["success_at_least"] >= 0.9


def test_a_controller_is_cloned_and_exported(run):
    page = "docs/clone-a-controller.md"
    to_a_target, from_its_sensors = map(run, commands(page)[:2])
    assert to_a_target["until"]["reached"] and to_a_target["clean"]["normalized_score"] >= 0.95
    assert from_its_sensors["clean"]["normalized_score"] > 0.9
    controller, usage = blocks(page, "python")
    assert Path("examples/swing_up.py").read_text().endswith(controller)
    exec(usage, names := {})
    assert names["torque"][0] == approx(-1, abs=0.2)

    run(commands("docs/importing.md")[0])
    assert all(Path(run(words)["path"]).exists() for words in commands("docs/deploying.md"))


@needs("cc")
def test_the_smallest_network_runs_as_c(run):
    page = "docs/clone-a-controller.md"
    sizes, export, evaluate = commands(page)[2:]
    study = run(sizes, "--workers 1")  # each further worker would import Lightning again
    assert run(export) and export[1].endswith(study["smallest"]["file"])
    evaluated = run(evaluate)
    assert evaluated["policy"]["compiled"] and evaluated["outcomes"]["imitator"]["success_at_least"] >= 0.9
    Path("firmware/main.c").write_text(*blocks(page, "c"))
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "swing_up.c", "-lm", "-o", "main"], cwd="firmware", check=True)
    status, torque = subprocess.run(["firmware/main"], capture_output=True, check=True).stdout.split()
    assert (int(status), float(torque)) == (0, approx(-1, abs=0.3))  # the controller gives -2 × 0.5


def test_a_lerobot_folder_gives_a_command_for_the_arm(cli):
    """Each of six joints is sent 2 further than it is. `make test-lerobot` runs the page with cameras and an arm."""
    page, joints = "docs/learn-from-recordings.md", np.random.default_rng(0).uniform(-80, 80, (50, 8, 6))
    episodes = [{"observation.state": states, "action": states + 2} for states in joints]
    names = [f"{joint}.pos" for joint in ("pan", "lift", "elbow", "wrist", "roll", "grip")]
    write_lerobot("my-robot", episodes[:45], names)
    write_lerobot("rollout_corrections", [one | {"intervention": np.ones(8, bool)} for one in episodes[45:]], names)
    Path("trials.csv").write_text(*blocks(page, "csv"))

    *_, compared, _ = [cli(" ".join(words).replace("--image-size 96", "")).text for words in commands(page)]
    assert "were trained on, and are left out" in compared
    exec(*blocks("docs/deploying.md", "python"), names := {})
    assert names["command"] == approx({name: value + 2 for name, value in names["joints"].items()}, abs=0.5)
    assert not names["is_lost"]


def test_the_python_examples_run(capsys):
    api, notebook, *_ = blocks("docs/python.md", "python")
    exec(api, {})
    assert "'mean':" in capsys.readouterr().out
    exec(notebook, names := {"__name__": "__main__"})
    assert names["torque"][0] == approx(-0.75, abs=0.1) and names["result"]["clean"]["rmse"] < 0.1


def test_models_and_a_head_of_ones_own_learn(run):
    for words in commands("docs/python.md"):
        run(words)
    *_, model, head = blocks("docs/python.md", "python")
    assert Path("examples/residual.py").read_text().endswith(model) and len(model.splitlines()) < 30
    assert Path("examples/gaussian.py").read_text() == head
    for name in ("residual", "gaussian", "gaussian-again"):
        assert metrics(name)["clean"]["normalized_score"] > 0.9
    recurrent = metrics("recurrent")["held_out"]
    assert recurrent["rmse"] < recurrent["baselines"]["mean"] / 3  # although it sees no velocity
