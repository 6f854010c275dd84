"""Verdicts, and the limit on the gap that allows for a failure that was not seen."""

import json
from pathlib import Path

import numpy as np
import pytest
from contests import contest
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bcnoise
from bcnoise.evaluation.ranking import success_by_seed
from bcnoise.evaluation.summaries import StudyRun
from bcnoise.theory.unseen import mean_at_most

pytestmark = pytest.mark.usefixtures("blank_figures")

NAMED = "--env rigs:Docking-v0 --expert rigs:halve --workers 1 --alpha 1"


def test_the_bound_has_its_known_values():
    assert mean_at_most(np.zeros(100), 500, 0.05) == approx(14.7565, abs=1e-4)
    assert mean_at_most(np.arange(50) < 5, 1, 0.05) == approx(1 - 0.801167, abs=1e-6)  # Clopper-Pearson
    rng = np.random.default_rng(0)
    for count, draws in ((12, 200_000), (3000, 3000)):
        values = rng.normal(size=count)
        weighted = rng.dirichlet(np.ones(count + 1), draws) @ np.append(values, 8)
        assert mean_at_most(values, 8, 0.05) == approx(np.quantile(weighted, 0.95), abs=0.1 * weighted.std())


def test_the_standing_follows_the_gap_and_its_limit():
    """Gaps of up to 5 do not matter, and n episodes leave open 200 (1 - 0.05^(1/n)) more."""
    wobble = np.resize([-0.1, 0.1], 200)
    assert [contest(gap + wobble).standing for gap in (22.5, 4, 1, 0, -4, -22.5)] == [
        "worse",
        "undecided",
        "close",
        "close",
        "close",
        "better",
    ]
    assert contest(wobble[:20]).standing == "undecided"
    assert contest(wobble, random_returns=None).gap_at_most is None
    assert contest(0 * wobble, random_returns=None, return_range=(0, 1000)).gap_at_most == approx(14.867, abs=1e-3)


def test_success_decides_first():
    always = np.ones(200, bool)
    ahead = np.resize([-22.0, -23], 200)
    assert contest(ahead, (always, np.arange(200) >= 20)).standing == "worse"
    assert contest(-ahead, (np.arange(200) >= 20, always)).standing == "better"
    # Five more failures are not measurable, and leave open a loss of more than five points.
    assert contest(ahead, (always, np.arange(200) >= 5)).standing == "undecided"


def test_episodes_that_come_in_an_order_decide_nothing_under_other_conditions(cli):
    line = f"eval rigs:halve {NAMED.replace('Docking', 'Deck')} --episodes 30 --vary action-delay=0 --out varied"
    assert "The episodes over action-delay decide nothing, since successive episodes" in cli(line).text
    assert json.loads(Path("varied/metrics.json").read_text())["varied"][0]["first_behind"] is None


def test_a_gain_in_success_is_at_most_all_episodes():
    def runs(*rates):
        return [StudyRun.model_construct(seed=seed, success=rate) for seed, rate in enumerate(rates)]

    gain = success_by_seed(runs(1, 1, 1, 1, 0.9), runs(0, 0, 0, 0, 0))
    assert (gain.low, gain.mean, gain.high) == approx((0.98 - 2.776 * 0.02, 0.98, 1), abs=1e-4)


def test_the_headline_is_the_verdict(cli):
    for policy, standing in (("rigs:halve", "close"), ("rigs:hasty", "worse")):
        text = cli(f"eval {policy} {NAMED} --episodes 300 --out {standing}").text
        result = json.loads(Path(standing, "metrics.json").read_text())
        assert (result["verdict"]["against"], result["verdict"]["is"]) == ("expert", standing)
        assert result["verdict"]["text"] in text and result["clean"]["gap_at_most"] > result["clean"]["gap"]["high"]
    assert text.startswith("The imitator is worse") and "mean return was measurably higher by 1." in text


def test_a_comparison_ranks_by_success_before_return(cli):
    text = cli(f"eval rigs:hasty rigs:halve {NAMED} --episodes 30 --out compared").text
    first, second = json.loads(Path("compared/metrics.json").read_text())["runs"]
    assert "rigs:halve is the best: it succeeds in 30 of 30" in text
    assert second["distinguishable"] and second["difference_from_best"]["low"] > 0 > second["success_from_best"]
    assert [run["metrics"]["verdict"]["is"] for run in (first, second)] == ["undecided", "worse"]


@pytest.mark.parametrize("env", ["Docking", "Level"])
def test_conditions_in_which_both_fail_get_no_all_clear(cli, env):
    line = f"eval rigs:halve {NAMED.replace('Docking', env)} --episodes 20 --vary"
    assert "The imitator fails or loses return at gain = 0.1" in cli(line, "gain=1,0.1").text
    assert "not measurably behind the expert, and at its lowest at 0.9" in cli(line, "gain=1,0.9").text


def test_without_a_simulator_the_verdict_is_against_the_mean_action():
    observations = np.random.default_rng(0).normal(size=(40, 20, 2))
    episodes = [{"observations": x, "actions": x[:, :1]} for x in observations]
    verdict = bcnoise.train(data=episodes, steps=200, hidden=8)["verdict"]
    assert (verdict["against"], verdict["is"]) == ("the mean action", "better")


def test_vacuous_bounds_are_marked_everywhere():
    flags = {"env": "Pendulum-v1", "max_episode_steps": 20, "sigma": 0.01, "return_range": [-400, 0], "workers": 1}
    run = bcnoise.train(episodes=2, steps=1, hidden=4, snapshots=1, eval_episodes=2, monitor_episodes=2, **flags)
    assert run["bounds"]["exact_tv_vacuous"] and run["bounds"]["episode_kl_vacuous"]
    assert Path(run["path"], "report.html").read_text("utf-8").count("estimate, vacuous") == 3
    board = EventAccumulator(str(Path(run["path"], "tensorboard"))).Reload()
    assert [board.Scalars(tag)[0].value for tag in ("theorem8/vacuous", "final/theorem8_vacuous")] == [1, 1]
    exact = bcnoise.evaluate("bundled", **flags, episodes=2)["bounds"]
    assert (exact["exact_tv_vacuous"], exact["episode_kl_vacuous"]) == (False, False)
