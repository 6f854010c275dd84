"""The README's examples run, and the manual's commands, defaults and links are right."""

import json
import os
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from invocations import LANDER, python
from manual import commands
from stored_files import ROOT

import bcnoise
from bcnoise.cli import build_parser
from bcnoise.config.merging import resolve
from bcnoise.workflows import COMMANDS

pytestmark = pytest.mark.usefixtures("blank_figures")

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def settings_of(words):
    flags = vars(build_parser().parse_args(words))
    flags.pop("json", None)
    return resolve(COMMANDS[flags.pop("command")].model, flags)


def test_the_readmes_recordings_give_a_policy_that_works(cli):
    shutil.copytree(ROOT / "examples", "examples")
    _, trained = [cli("", *words, "--json").json for words in commands("README.md") if "data/recordings" in words]
    assert trained["verdict"]["is"] == "better"
    beside_its_expert = "--env Pendulum-v1 --expert examples.swing_up:controller --episodes 30 --workers 1 --json"
    assert cli(f"eval {beside_its_expert} --", trained["path"]).json["clean"]["normalized_score"] > 0.9


def test_every_command_in_the_docs_is_accepted():
    shutil.copytree(ROOT / "configs", "configs")
    assert len([settings_of(words) for page in PAGES for words in commands(page)]) > 12


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_each_config_loads_with_the_command_on_its_first_line(config):
    shutil.copytree(ROOT / "configs", "configs")
    line = config.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
    assert config.name in line and settings_of(shlex.split(line)[1:]).env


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


def test_the_readmes_command_runs_and_its_run_can_be_evaluated(monkeypatch):
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")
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
