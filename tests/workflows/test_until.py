"""Training in rounds until a test shows a target."""

import json
from pathlib import Path

import numpy as np
import pytest
from interruptions import train_until
from invocations import untimed, without_path
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bcnoise
from bcnoise import InputError

pytestmark = pytest.mark.usefixtures("blank_figures")

CODE = {"env": "goals:Reach-v0", "expert": "goals:towards"}  # which a stored run imports only if it is named again
REACH = CODE | {"workers": 1, "accelerator": "cpu", "alpha": 1}
SMALL = REACH | {"hidden": [16, 16], "steps": 1200}
COMMAND = "train --env goals:Reach-v0 --expert goals:towards --workers 1 --hidden 16 16 --steps 1200"


@pytest.fixture(autouse=True)
def few_queries(monkeypatch):
    monkeypatch.setattr("bcnoise.training.schedule._FIRST_QUERIES", 1000)


def dataset_of(result):
    folder = Path(result["path"])
    return bcnoise.load_dataset(folder / json.loads((folder / "run.json").read_text())["dataset"])


def test_a_success_rate_is_shown_on_episodes_that_nothing_else_has_used(cli):
    done = cli(f"{COMMAND} --until-success 0.9 --json")
    result = done.json
    until, episodes = result["until"], list(dataset_of(result))
    assert until["reached"] and result["outcomes"]["imitator"]["success_at_least"] >= 0.9
    # With 0.025 of the confidence, 0.4 / 0.9^n and the smaller bets reach 40 at n = 40.
    assert (until["tests"], until["test_episodes"], result["evaluation"]["episodes"]) == (1, 40, 40)
    assert (until["episodes"], until["steps"]) == (len(episodes), 8 * len(episodes))
    assert until["labels"] == until["steps"] + result["train"]["queries"]
    tested = np.genfromtxt(Path(result["path"], "episodes.csv"), delimiter=",", names=True)["seed"]
    assert len(set(tested)) == 40 and not set(tested) & {episode.seed for episode in episodes}
    assert done.err.count("Round ") == until["rounds"]
    assert not Path(result["path"], "rounds").exists()
    again = bcnoise.evaluate(result["path"], episodes=30, workers=1, **CODE)
    assert again["outcomes"]["imitator"]["successes"] >= 27 and again["until"] is None


def test_a_score_is_reached_by_the_lower_end_of_its_interval_and_is_called_an_estimate():
    result = bcnoise.train(**SMALL, until_score=0.9)
    score = result["until"]["tested_score"]
    assert result["until"]["reached"] and 0.9 <= score["low"] < score["mean"] < 1.01
    assert score["mean"] == approx(result["clean"]["normalized_score"])
    assert "which is an estimate and no guarantee" in Path(result["path"], "report.html").read_text()


def test_each_round_is_a_row_a_point_and_a_snapshot_and_the_best_is_kept(cli):
    done = cli(f"{COMMAND} --until-success 0.9 --observe 0 --rounds 3 --eval-episodes 12 --out run")
    until = json.loads(Path("run/metrics.json").read_text())["until"]
    assert (done.status, until["reached"], until["rounds"]) == (3, False, 3)
    assert (until["limit"], until["unseen"]) == ("observations", ["the columns 1"])
    assert "what the imitator cannot see" in " ".join(done.out.split())
    board = EventAccumulator("run/tensorboard").Reload()
    assert [point.step for point in board.Scalars("rounds/screened")] == list(
        np.cumsum([round_["plan"]["updates"] for round_ in until["history"]])
    )
    snapshots = [bcnoise.load_policy(path).fingerprint for path in sorted(Path("run/snapshots").iterdir())]
    assert len(snapshots) == 3 and snapshots[until["kept_round"] - 1] == bcnoise.load_policy("run").fingerprint
    assert "new error" in Path("run/report.html").read_text()
    assert cli("train --resume run --env goals:Reach-v0 --expert goals:towards").status == 3


def test_a_target_above_the_experts_own_rate_is_found_out_early():
    result = bcnoise.train(**SMALL, env_kwargs={"doomed": 0.5}, until_success=0.9, eval_episodes=10)
    until = result["until"]
    assert until["limit"] == "expert" and until["rounds"] <= 3 and until["expert"]["episodes"] < 30
    assert "lies above the expert's own rate" in result["warnings"][0]


def test_one_episode_over_and_over_shows_no_rate():
    until = bcnoise.train(**SMALL, env_kwargs={"one_start": True}, until_success=0.5)["until"]
    assert (until["reached"], until["limit"], until["test_episodes"]) == (False, "episodes", 10)


@pytest.mark.parametrize("update", [2, 301, 500])
def test_a_seed_repeats_it_and_an_interrupted_run_ends_the_same(update):
    given = SMALL | {"until_success": 0.9, "observe": 0, "rounds": 4, "eval_episodes": 10, "steps": 800}
    whole = bcnoise.train(**given)
    train_until(update, **given, out="stopped")
    resumed = bcnoise.train(resume="stopped", **CODE)
    assert untimed(without_path(resumed)) == untimed(without_path(whole))
    assert [e.course_digest for e in dataset_of(resumed)] == [e.course_digest for e in dataset_of(whole)]
    assert bcnoise.load_policy("stopped").fingerprint == bcnoise.load_policy(whole["path"]).fingerprint


def test_its_config_repeats_it_with_another_number_of_workers():
    first = bcnoise.train(**SMALL, until_success=0.8)
    second = bcnoise.train(config=Path(first["path"], "config.yaml"), workers=2, **CODE)
    assert second["until"] == first["until"]


def test_rounds_episodes_updates_and_queries_are_upper_limits():
    limits = {"episodes": 6, "steps": 500, "queries": 1500, "rounds": 9}
    result = bcnoise.train(**SMALL | limits, until_success=0.9, observe=0, eval_episodes=10)
    plans = [round_["plan"] for round_ in result["until"]["history"]]
    assert result["until"]["episodes"] == len(dataset_of(result)) == 6
    assert (sum(plan["updates"] for plan in plans), sum(plan["queries"] for plan in plans)) == (500, 1500)


@pytest.mark.parametrize(
    ("given", "remedies"),
    [
        ({}, "queries own-states noise width"),
        ({"queries": 0, "hidden": [8]}, "own-states noise"),
        ({"method": "bc"}, "queries width"),
        ({"method": "dart"}, "queries noise width"),
        ({"sigma": 0}, "queries own-states width"),
        ({"expert": "goals:by_info"}, "own-states noise width"),
        ({"history": 2}, "own-states noise"),
        ({"guard": 0.5}, "queries own-states width"),
        ({"parallel_episodes": 1}, "queries own-states width"),
        ({"remedies": ["noise"], "chunk": 2}, "noise"),
        ({"method": "dart", "guard": 0.5, "episodes": 1}, "queries noise width"),
    ],
)
def test_the_expert_and_the_flags_rule_remedies_out(given, remedies):
    result = bcnoise.train(**REACH | given, until_success=0.5, steps=40, rounds=2, eval_episodes=10)
    assert bcnoise.load_policy(result["path"]).origin["settings"]["remedies"] == remedies.split()
    episodes = list(dataset_of(result))
    assert any(episode.actor == "imitator" for episode in episodes) == ("own-states" in remedies)
    assert bool(result["train"]["queries"]) == ("queries" in remedies)
    assert "noise" in remedies or not any(episode.noise_law for episode in episodes)


def test_queries_that_mislead_are_dropped(monkeypatch):
    monkeypatch.setattr("bcnoise.training.schedule._FIRST_UPDATES", 200)
    given = SMALL | {"env": "goals:Twice-v0", "expert": "goals:misleads", "steps": 6000}
    result = bcnoise.train(**given, until_success=0.8)
    history = result["until"]["history"]
    assert result["until"]["reached"] and result["train"]["queries"] == 0
    assert history[0]["plan"]["queries"] and history[0]["screened"]["value"] < 0.5


def test_an_expert_that_fails_at_a_query_is_not_asked_again():
    given = SMALL | {"env": "goals:Twice-v0", "expert": "goals:refuses"}
    until = bcnoise.train(**given, until_success=0.8)["until"]
    assert until["reached"] and until["history"][0]["query_failed"] and until["labels"] == until["steps"]


def test_a_model_of_ones_own_goes_on_from_its_last_weights_after_an_interruption():
    given = REACH | {"model": "examples.residual:Residual", "until_success": 0.9, "observe": 0}
    given |= {"steps": 60, "rounds": 3, "eval_episodes": 10}
    whole = bcnoise.train(**given)
    train_until(30, **given, out="stopped")
    assert bcnoise.train(resume="stopped", model=given["model"], **CODE)["until"] == whole["until"]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"until_success": 0.9, "until_score": 0.9}, "only one of"),
        ({"until_success": 90}, "--until-success"),
        ({"until_success": 0.9, "data": "somewhere"}, "collects its own episodes"),
        ({"until_success": 0.9, "select": "best"}, "leave out --select"),
        ({"until_success": 0.9, "success_key": "none"}, "needs to know what success is"),
        ({"until_score": 0.9, "guard": 0.1}, "never acts alone"),
        ({"until_score": 0.9, "parallel_episodes": 1}, "--open-loop"),
        ({"until_success": 0.9, "remedies": "queries", "chunk": 2}, "rules out --remedies queries"),
        ({"remedies": "noise"}, "changes nothing without"),
    ],
)
def test_a_target_that_cannot_be_pursued_is_refused_with_the_reason(given, reason):
    with pytest.raises(InputError, match=reason):
        bcnoise.train(**SMALL | given)
