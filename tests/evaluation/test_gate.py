"""Guarantees that stay true although runs were chosen, and gates were run again."""

import csv
from pathlib import Path

import pytest
import rigs
from invocations import QUICK

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")

DOCKING = {"env": "rigs:Docking-v0", "expert": "rigs:halve", "workers": 1, "alpha": 1}


def seeds_of(result):
    rows = csv.DictReader(Path(result["path"], "episodes.csv").read_text("utf-8").splitlines())
    return {int(row["seed"]) for row in rows}


def test_each_step_from_training_to_the_gate_has_episodes_of_its_own(cli):
    run = bcnoise.train(**QUICK | DOCKING | {"snapshots": 0, "steps": 20})
    steps = [
        run,
        bcnoise.evaluate(run, "rigs:halve", **DOCKING),
        bcnoise.evaluate(run, **DOCKING),
        bcnoise.evaluate(run, "rigs:halve", require_success=0.5, **DOCKING),
        bcnoise.evaluate(run, require_success=0.5, **DOCKING),
    ]
    drawn = [seeds_of(result) for result in steps]
    assert len(set().union(*drawn)) == sum(map(len, drawn))
    assert seeds_of(bcnoise.evaluate(run, seed=0, **DOCKING)) == drawn[2]

    line = f"eval {run['path']} --env rigs:Docking-v0 --expert rigs:halve --workers 1 --repeat"
    assert seeds_of(cli(line, "--json").json) == drawn[0]
    page = Path(cli(line, "--json").json["path"], "report.html").read_text("utf-8")
    assert "new episodes of" not in page and "own evaluation" in page
    refused = cli(line, "--require-success", 0.1)
    assert refused.status == 2 and "cannot pass --require-success" in refused.err


def test_a_gate_stops_when_it_is_decided_and_prints_its_own_bound_alone(cli):
    line = "eval rigs:halve --env rigs:Docking-v0 --expert rigs:halve --alpha 1 --sigma 0.001 --require-success 0.9"
    results = [cli(line, "--json", *more).json for more in (("--workers", 1), ("--workers", 2, "--episodes", 5000))]
    for result in results:
        own = result["outcomes"]["imitator"]
        assert (own["episodes"], result["evaluation"]["episodes"], own["return_at_least"]) == (33, 33, None)
        assert result["requirement"] == {"success": 0.9, "met": True, "lowest": own["success_at_least"]}
        assert 0.9 <= own["success_at_least"] < 0.05 ** (1 / 33)
    assert cli(line, "--workers", 1).text.count("at least") == 1

    too_few = cli(line, "--workers", 1, "--episodes", 30)
    assert too_few.status == 3 and "takes about 33 episodes" in " ".join(too_few.out.split())
    failing = bcnoise.evaluate(lambda o: 0 * o, require_success=0.9, episodes=5000, **DOCKING)
    assert failing["evaluation"]["episodes"] == 2 and not failing["requirement"]["met"]


def test_a_gate_gets_enough_episodes_unasked_and_runs_no_more_on_a_real_machine(monkeypatch):
    resets = []
    reset = rigs.Level.reset
    monkeypatch.setattr(rigs.Level, "reset", lambda self, **given: resets.append(1) or reset(self, **given))
    result = bcnoise.evaluate("rigs:halve", env="rigs:Docking-v0", parallel_episodes=1, require_success=0.99)
    assert result["requirement"]["met"] and len(resets) == 6 + 344  # the check, and the gate


def test_each_varied_condition_is_a_gate_of_its_own():
    result = bcnoise.evaluate("rigs:halve", vary={"gain": [0.99, 0.1]}, require_success=0.9, **DOCKING)
    assert [row["outcomes"]["imitator"]["episodes"] for row in result["varied"][0]["rows"]] == [33, 2]
    assert not result["requirement"]["met"]
