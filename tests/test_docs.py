"""The manual's examples run, and its defaults and links are right."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from arms import write_lerobot
from invocations import LANDER, python
from pytest import approx
from stored_files import ROOT

import bcnoise
from bcnoise.cli import build_parser
from bcnoise.config.merging import resolve
from bcnoise.workflows import COMMANDS

pytestmark = pytest.mark.usefixtures("blank_figures")

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def settings_of(line):
    flags = vars(build_parser().parse_args(shlex.split(line, comments=True)[1:]))
    flags.pop("json", None)
    return resolve(COMMANDS[flags.pop("command")].model, flags)


def test_the_examples_of_your_own_expert_and_data_run(cli):
    page = ROOT / "docs/own-expert-and-data.md"
    shutil.copytree(ROOT / "examples", "examples")
    for line in "".join(blocks(page, "sh")).splitlines():
        outcome = cli("", *shlex.split(line)[1:])
        assert outcome.status == 0, outcome.err
    assert json.loads(Path("checkpoints/swing-up/metrics.json").read_text())["clean"]["normalized_score"] >= 0.95
    controller, usage = blocks(page, "python")
    assert Path("examples/swing_up.py").read_text().endswith(controller)
    exec(usage, names := {})
    assert names["torque"][0] == pytest.approx(-1, abs=0.2)


def test_the_readmes_recordings_give_a_policy_that_works(cli):
    shutil.copytree(ROOT / "examples", "examples")
    (commands,) = [block for block in blocks(ROOT / "README.md", "sh") if "recordings.csv" in block]
    *_, trained = [cli("", *shlex.split(line)[1:], "--json").json for line in commands.splitlines()]
    assert trained["verdict"]["is"] == "better"
    beside_its_expert = "--env Pendulum-v1 --expert examples.swing_up:controller --episodes 30 --workers 1 --json"
    assert cli(f"eval {beside_its_expert} --", trained["path"]).json["clean"]["normalized_score"] > 0.9


def test_the_python_example_runs(capsys):
    exec(*blocks(ROOT / "docs/commands.md", "python"), {})
    assert "'mean':" in capsys.readouterr().out


def test_every_command_in_the_docs_is_accepted():
    shutil.copytree(ROOT / "configs", "configs")
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    assert len([settings_of(line) for line in lines if line.startswith("bcnoise ")]) > 12


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_each_config_loads_with_the_command_on_its_first_line(config):
    shutil.copytree(ROOT / "configs", "configs")
    line = config.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
    assert config.name in line and settings_of(line).env


def test_the_page_of_flags_is_the_one_that_the_settings_give():
    written = runpy.run_path(ROOT / "tools/write_flags.py")["page"]()
    assert (ROOT / "docs/flags.md").read_text(encoding="utf-8") == written, "Run make keywords."
    assert "| `--memory-budget` | train, study | MiB of training data held at once;" in written


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))]
    assert links and not [link for page, link in links if not (page.parent / link).exists()]


def test_links_lead_to_headings():
    def headings(page):
        titles = re.findall(r"^#+ (.*)$", page.read_text("utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text("utf-8"))
    ]
    assert links and not [link for link in links if link[2] not in headings(link[0].parent / (link[1] or link[0].name))]


@pytest.mark.skipif(not (shutil.which("cc") or os.environ.get("CI")), reason="there is no C compiler")
def test_the_way_from_a_controller_to_c_runs(cli):
    page = ROOT / "docs/microcontroller.md"
    shutil.copytree(ROOT / "examples", "examples")
    sizes, export, evaluate = (shlex.split(line)[1:] for line in "".join(blocks(page, "sh")).splitlines())
    study = cli("", *sizes, "--json", "--workers", 1).json  # each further worker would import Lightning again
    assert cli("", *export, "--json").json
    evaluated = cli("", *evaluate, "--json").json
    assert study["smallest"]["file"] in blocks(page, "sh")[1]
    assert evaluated["policy"]["compiled"] and evaluated["outcomes"]["imitator"]["success_at_least"] >= 0.9
    Path("firmware/main.c").write_text(*blocks(page, "c"))
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "swing_up.c", "-lm", "-o", "main"], cwd="firmware", check=True)
    status, torque = subprocess.run(["firmware/main"], capture_output=True, check=True).stdout.split()
    assert (int(status), float(torque)) == (0, pytest.approx(-1, abs=0.3))  # the controller gives -2 × 0.5


def test_the_way_from_a_lerobot_folder_to_a_command_for_the_arm_runs(cli):
    """Each of six joints is sent 2 further than it is."""
    page, joints = ROOT / "docs/recordings.md", np.random.default_rng(0).uniform(-80, 80, (50, 8, 6))
    episodes = [{"observation.state": states, "action": states + 2} for states in joints]
    names = [f"{joint}.pos" for joint in ("pan", "lift", "elbow", "wrist", "roll", "grip")]
    write_lerobot("my-robot", episodes[:45], names)
    write_lerobot("my-corrections", [one | {"intervention": np.ones(8, bool)} for one in episodes[45:]], names)

    for line in "".join(blocks(page, "sh")[:5]).splitlines():
        outcome = cli("", *shlex.split(line)[1:])
        assert outcome.status == 0, outcome.err
    assert "were trained on, and are left out" in outcome.out
    exec(*blocks(ROOT / "docs/safeguards.md", "python"), names := {})
    assert names["command"] == approx({name: value + 2 for name, value in names["joints"].items()}, abs=0.5)
    assert not names["is_lost"]


def test_the_manuals_page_runs(cli):
    page = ROOT / "docs/own-model.md"
    shutil.copytree(ROOT / "examples", "examples")
    for line in "".join(blocks(page, "sh")).splitlines():
        outcome = cli("", *shlex.split(line)[1:])
        assert outcome.status == 0, outcome.err
    assert json.loads(Path("checkpoints/residual/metrics.json").read_text())["clean"]["normalized_score"] > 0.9
    model, sequence, head, notebook = blocks(page, "python")
    assert Path("examples/gaussian.py").read_text() == head and sequence in Path("examples/recurrent.py").read_text()
    recurrent = json.loads(Path("checkpoints/recurrent/metrics.json").read_text())["held_out"]
    assert recurrent["rmse"] < recurrent["baselines"]["mean"] / 3  # although it sees no velocity
    for run in ("gaussian", "gaussian-again"):
        assert json.loads(Path(f"checkpoints/{run}/metrics.json").read_text())["clean"]["normalized_score"] > 0.9
    assert Path("examples/residual.py").read_text().endswith(model) and len(model.splitlines()) < 30
    exec(notebook, names := {"__name__": "__main__"})
    assert names["torque"][0] == approx(-0.75, abs=0.1) and names["result"]["clean"]["rmse"] < 0.1


def test_the_readmes_command_runs_and_its_run_can_be_evaluated():
    command = "train.py --env LunarLanderContinuous-v2 --sigma 0.1"
    assert command in (ROOT / "README.md").read_text() and command in (ROOT / "Makefile").read_text()
    shorter = "--episodes 20 --steps 1000 --eval-episodes 10 --snapshots 1 --monitor-episodes 2"
    outcome = python(ROOT / "train.py", *command.split()[1:], *shorter.split(), env=os.environ | {"COLUMNS": "80"})
    for part in (LANDER, "J_E − J_I", "Action error ε", "ε^α (not a score)", "Theorem 8 bound", "Estimate"):
        assert part in outcome.text
    lines = outcome.out[outcome.out.index("At a confidence") :].splitlines()  # after the warning about the id
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    (run,) = Path("checkpoints").iterdir()
    kept = {"config.yaml", "policy.safetensors", "snapshots", "last.ckpt", "metrics.json", "tensorboard", "report.html"}
    assert kept <= {path.name for path in run.iterdir()}
    assert json.loads((run / "metrics.json").read_text())["clean"]["normalized_score"] > 0.9
    assert len(bcnoise.load_dataset(*Path("data").iterdir())) == 20
    assert torch.load(run / "last.ckpt", weights_only=True)["bcnoise"]["updates"] == 1000
    assert python(ROOT / "eval.py", run, "--episodes", 2, "--workers", 1, "--json").json["env"] == LANDER


def test_the_manuals_command_with_a_target_reaches_it(cli):
    line = "".join(blocks(ROOT / "docs/targets.md", "sh")).splitlines()[-1]
    result = cli("", *shlex.split(line)[1:], "--workers", "1", "--json").json
    assert result["until"]["reached"] and result["clean"]["normalized_score"] > 0.9


@pytest.mark.parametrize("number", range(3), ids=["legged robot", "Meta-World", "batched simulator"])
def test_the_commands_of_distilling_a_teacher_run(cli, number, request):
    shutil.copytree(ROOT / "examples", "examples")
    line = "".join(blocks(ROOT / "docs/distilling.md", "sh")).splitlines()[number]
    shorter = "--episodes 8 --eval-episodes 4 --snapshots 0 --workers 1 --json"
    if "go1_policy.onnx" in line:
        shutil.copy(request.getfixturevalue("reference") / "teachers/go1_policy.onnx", ".")
        shorter += " --max-episode-steps 100 --steps 100 --parallel-episodes 2"
    if "MetaWorld" in line:
        pytest.importorskip("metaworld")
        shorter += " --max-episode-steps 150 --steps 100"
    result = cli("", *shlex.split(line)[1:], *shorter.split()).json
    assert Path(result["path"], "report.html").exists()
    assert result["held_out"]["rmse"] < result["held_out"]["baselines"]["mean"]
