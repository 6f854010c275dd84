"""The command that a report advises is run here as it stands on the page."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from invocations import QUICK

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")

PENDULUM = QUICK | {"env": "Pendulum-v1", "snapshots": 0, "alpha": 1, "episodes": 4, "eval_episodes": 4}


def advised(folder):
    (command,) = re.findall('<pre id="next">(.*)</pre>', Path(folder, "report.html").read_text("utf-8"))
    return html.unescape(re.sub("</?span>", "", command))


def follow(cli, folder, *more):
    program, *words = shlex.split(advised(folder))
    assert program == "bcnoise"
    return cli("", *words, *more)


def test_a_policy_that_is_behind_is_trained_to_a_target_on_the_same_task_and_a_missed_one_gets_higher_limits(cli):
    bcnoise.train(**PENDULUM | {"steps": 1}, env_kwargs={"g": 9}, history=2, out="my run")
    assert (
        advised("my run")
        == """bcnoise train --env Pendulum-v1 --env-kwargs '{"g": 9}' --history 2 --until-score 0.95"""
    )
    limits = ["--rounds", 1, "--steps", 1, "--episodes", 6, "--eval-episodes", 4, "--workers", 1, "--alpha", 1]
    assert follow(cli, "my run", *limits, "--out", "aimed").status == 3
    assert advised("aimed") == "bcnoise train --config aimed/config.yaml --rounds 2 --episodes 12 --steps 2"
    assert "The target, a score of 0.95, is not reached after" in " ".join(follow(cli, "aimed").out.split())


def test_a_policy_that_looks_good_gets_more_episodes_until_it_is_shown_to_be_close_and_is_then_exported(cli):
    bcnoise.train(**PENDULUM | {"steps": 400, "episodes": 30, "eval_episodes": 10}, sigma=0.3, eval_sigma=0, out="run")
    assert advised("run") == "bcnoise eval run --episodes 40"
    assert follow(cli, "run", "--workers", 1, "--out", "more").status == 0
    assert advised("more") == "bcnoise eval --config more/config.yaml --seed 1 --episodes 160"
    assert follow(cli, "more", "--out", "most", "--json").json["verdict"]["is"] == "close"
    assert follow(cli, "most", "--json").json["path"].endswith(".onnx")


def test_a_comparisons_winner_is_evaluated_alone_with_the_code_that_it_needs(cli):
    flags = QUICK | {"env": "toy:Clock-v0", "expert": "toy:follow", "snapshots": 0, "episodes": 4, "eval_episodes": 2}
    for name, steps in (("poor", 1), ("good", 200)):
        bcnoise.train(**flags | {"steps": steps}, out=name)
    best = bcnoise.evaluate(
        "poor", "good", env="toy:Clock-v0", expert="toy:follow", episodes=200, workers=1, out="both"
    )
    alone = follow(cli, "both", "--json").json
    assert alone["policy"]["parameters"] and alone["evaluation"]["episodes"] == 200
    assert shlex.split(advised("both"))[2] == best["runs"][0]["policy"]


@pytest.mark.parametrize(("noise", "command"), [(0, "bcnoise export run"), (100, "bcnoise data info")])
def test_recordings_are_tried_on_the_robot_if_they_were_learnt_and_else_looked_at(cli, noise, command):
    rng = np.random.default_rng(0)
    data = [{"observations": x, "actions": x + rng.normal(0, noise, x.shape)} for x in rng.normal(size=(60, 20, 2))]
    bcnoise.train(data=data, steps=100, hidden=[8], snapshots=0, out="run")
    assert advised("run").startswith(command) and follow(cli, "run").status == 0


def test_python_objects_are_asked_for_in_python():
    bcnoise.train(**PENDULUM | {"steps": 1, "expert": bcnoise.load_expert(env="Pendulum-v1")}, out="run")
    assert advised("run") == "bcnoise.train(env='Pendulum-v1', expert=..., until_score=0.95)"


@pytest.mark.parametrize("flags", [{"guard": 0.01}, {"parallel_episodes": 1, "eval_episodes": 20}])
def test_a_real_machine_is_never_advised_a_score_which_would_need_random_actions(flags):
    bcnoise.train(**PENDULUM | {"steps": 1} | flags, out="run")
    assert advised("run") == "bcnoise eval run --success-return R"


def test_a_policy_that_nothing_has_judged_or_that_fails_its_gate_is_not_advised_for_use():
    data, new = (bcnoise.collect(env="Pendulum-v1", sigma=0.3, episodes=4, workers=1, seed=n)["path"] for n in (0, 1))
    recorded = [{"observations": one.observations, "actions": -one.labels} for one in bcnoise.load_dataset(data)]
    bcnoise.train(**PENDULUM | {"steps": 2}, data=recorded, out="run")
    bcnoise.evaluate("run", data=new, success_return=-400, require_success=0.9, out="gate")
    assert advised("run").endswith("--success-return R") and advised("gate").startswith("bcnoise data info")


def test_a_return_of_zero_still_defines_success_and_a_longer_history_does_without_queries(cli):
    bcnoise.train(**PENDULUM | {"steps": 1}, success_return=0, out="run")
    assert "--success-return 0.0" in advised("run")
    limits = {"steps": 200, "rounds": 1, "episodes": 6, "queries": 500}
    assert bcnoise.train(**PENDULUM | limits, observe=[0, 1], until_score=0.95, out="blind")["until"]["unseen"]
    assert "--history 4" in advised("blind") and follow(cli, "blind").status in (0, 3)


def test_the_best_snapshot_of_a_repeated_evaluation_is_evaluated_alone_on_new_episodes(cli):
    bcnoise.train(
        **PENDULUM | {"snapshots": 2, "monitor_episodes": 0, "steps": 60, "lr": 0.003, "episodes": 20}, out="run"
    )
    bcnoise.evaluate("run", snapshots=True, repeat=True, episodes=30, workers=1, out="all")
    assert not follow(cli, "all", "--episodes", 2, "--json").json["evaluation"]["repeated"]


def test_a_policy_whose_evaluation_is_refused_is_kept_and_the_error_says_how_to_evaluate_it(cli):
    task = "--env toy:Clock-v0 --expert toy:follow"
    quick = "--steps 1 --episodes 4 --eval-episodes 2 --snapshots 0 --sigma 0.1"
    refused = cli(f"train {task} {quick} --return-range 1000 1001 --out", "my run")
    assert refused.status == 2 and "outside --return-range" in refused.err
    program, *words = shlex.split(refused.err.partition("Evaluate it with: ")[2])
    assert (program, words) == ("bcnoise", ["eval", "my run", *task.split()])
    assert cli("", *words, "--return-range", -1000, 1000, "--json").json["evaluation"]["episodes"] == 2
