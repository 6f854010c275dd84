"""Guarantees from running the imitator alone, also under other conditions."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import rigs
from gymnasium.envs.registration import EnvSpec
from pytest import approx
from rigs import biased
from scipy import stats

import bcnoise
from bcnoise.theory import trials

pytestmark = pytest.mark.usefixtures("blank_figures")

DOCKING = {"env": "rigs:Docking-v0", "expert": "rigs:halve", "workers": 1, "alpha": 1}
NAMED = "--env rigs:Docking-v0 --expert rigs:halve --workers 1 --alpha 1"


def test_the_bounds_have_their_known_values():
    found = [trials.success_at_least(k, n, 0.05) for k, n in ((30, 30), (99, 100), (45, 50), (0, 9))]
    assert found == approx([0.904966, 0.953440, 0.801167, 0], abs=1e-6)
    assert [trials.episodes_to_show(p, 1, 0.05) for p in (0.9, 0.95, 0.99)] == [29, 59, 299]
    assert trials.episodes_to_show(0.95, 0.95, 0.05) is None
    assert trials.episodes_to_show(0.95, 0.99, 0.05) == approx(100, abs=10)
    assert [trials.return_at_least(np.arange(n, 0, -1), 0.9, 0.05) for n in (28, 29, 100, 1000)] == [None, 1, 5, 85]


@pytest.mark.parametrize("episodes", [30, 100])
def test_the_bounds_on_success_and_on_the_return_keep_their_coverage(episodes):
    rng = np.random.default_rng(0)
    bounds = np.array([trials.success_at_least(k, episodes, 0.05) for k in range(episodes + 1)])
    misses = [np.mean(bounds[rng.binomial(episodes, p, 20_000)] > p) for p in np.linspace(0.5, 0.95, 19)]
    assert 0.04 < max(misses) < 0.055
    lowest = [trials.return_at_least(returns, 0.9, 0.05) for returns in -rng.lognormal(size=(1500, episodes))]
    assert 0.01 < np.mean(np.array(lowest) > -stats.lognorm.ppf(0.9, 1)) < 0.06


def test_a_policy_with_a_near_perfect_score_and_poor_success_is_reported_as_poor(cli):
    text = cli(f"eval rigs:biased {NAMED} --episodes 30 --out judged").text
    result = json.loads(Path("judged/metrics.json").read_text())
    expert, imitator = result["outcomes"]["expert"], result["outcomes"]["imitator"]
    assert result["clean"]["normalized_score"] > 0.99 and text.startswith("The imitator is worse than the expert.")
    assert "succeeded in 0 of 30 episodes, and the expert in 30" in text and "Nothing is guaranteed" in text
    assert (expert["successes"], expert["success_at_least"], expert["violations"]) == (30, approx(0.904966), 0)
    assert (imitator["successes"], imitator["success_at_least"], imitator["violations"]) == (0, 0, 30)
    assert imitator["success"] == {"mean": 0, "low": 0, "high": approx(1 - 0.025 ** (1 / 30))}

    rows = list(csv.DictReader(Path("judged/episodes.csv").read_text("utf-8").splitlines()))
    theirs, ours = ([row for row in rows if row["policy"] == role] for role in ("expert", "imitator"))
    starts = -np.array([float(row["return"]) for row in theirs]) / rigs.SHARE
    assert len(rows) == 60 and {row["success"] for row in ours} == {"False"}
    assert expert["worst_return"] == expert["return_at_least"] == approx(-starts.max() * rigs.SHARE)
    assert expert["max_reward"]["mean"] == approx(-starts.mean() / 2**10)
    below_zero = (starts[:, None] + 0.02) / 2 ** np.arange(1, 11) < 0.02
    assert [float(row["cost"]) for row in ours] == below_zero.sum(axis=1).tolist()
    assert imitator["cost"]["mean"] == approx(below_zero.sum(axis=1).mean())


def test_the_result_leads_with_the_guarantee(cli):
    text = cli(f"eval rigs:halve {NAMED} --episodes 30 --out judged").text
    assert text.startswith("At a confidence of 95%, this imitator, run alone and without noise on rigs:Docking-v0")
    assert "at least 90.4% of episodes" in text
    page = Path("judged/report.html").read_text(encoding="utf-8")
    assert all(f"at least {count} new" in page for count in (59, 299))
    # Two policies share the chance of error.
    both = bcnoise.evaluate("rigs:halve", lambda o: -o / 2, episodes=30, **DOCKING)
    assert both["runs"][0]["metrics"]["outcomes"]["imitator"]["success_at_least"] == approx(0.025 ** (1 / 30))
    line = f"eval rigs:halve {NAMED} --episodes 30 --require-success"
    undefined = cli(line.replace("Docking", "Level"), 0.5)
    assert undefined.status == 3 and "Nothing is guaranteed of success" in " ".join(undefined.out.split())


def test_success_is_the_flag_that_is_named_or_else_the_return(cli):
    def successes(**flags):
        result = bcnoise.evaluate(biased, episodes=5, **DOCKING | flags)
        return [result["outcomes"][role]["successes"] for role in ("expert", "imitator")], result["warnings"]

    assert successes(success_key="cost") == ([0, 5], [])
    assert successes(success_key="none", success_return=-9) == ([5, 5], [])
    assert successes(env="rigs:Level-v0", success_return=-9) == ([5, 5], [])
    assert successes(success_return=-9) == ([5, 5], [])  # although the episodes have a flag
    with pytest.raises(bcnoise.InputError, match="two definitions of success"):
        successes(success_key="is_success", success_return=-9)
    for line in (f"train {NAMED}", "collect --env Pendulum-v1"):
        assert "--success-key sucess" in cli(line, "--success-key", "sucess").err and not Path("data").exists()


def flagged(flag):
    """Level, with `flag(level)` as the info of each step."""

    def make(**arguments):
        env = rigs.Level(**arguments)
        step = env.step
        env.step = lambda action: (*step(action)[:4], flag(env.state["level"]))
        return env

    return {"env": make, "max_episode_steps": 10, "episodes": 5, "workers": 1, "alpha": 1}


def test_a_flag_that_is_set_only_on_success_never_gives_way_to_the_return():
    flags = flagged(lambda level: {"success": True} if abs(level) < 0.01 else {})
    make = flags["env"]

    def with_a_threshold(**arguments):
        env = make(**arguments)
        env.spec = EnvSpec("Low-v0", reward_threshold=-99)
        return env

    flags["env"] = with_a_threshold
    compared = bcnoise.evaluate(biased, "rigs:halve", **flags)["runs"]
    assert [run["metrics"]["outcomes"]["imitator"]["successes"] for run in compared] == [5, 0]
    (variation,) = bcnoise.evaluate("rigs:halve", vary={"gain": [1, 0.1]}, **flags)["varied"]
    assert [row["outcomes"]["imitator"]["successes"] for row in variation["rows"]] == [5, 0]
    named = bcnoise.evaluate(biased, success_key="success", **flags)
    assert named["outcomes"]["imitator"]["successes"] == 0 and "count as failures" in named["warnings"][0]


def test_a_flag_or_cost_that_cannot_be_read_counts_against_the_policy():
    result = bcnoise.evaluate("rigs:halve", **flagged(lambda _: {"success": "False", "cost": np.inf}))
    imitator = result["outcomes"]["imitator"]
    assert (imitator["successes"], imitator["violations"], len(result["warnings"])) == (0, 5, 2)


def test_identical_episodes_guarantee_nothing():
    flags = DOCKING | {"env": "rigs:Fixed-v0", "success_return": -9, "require_success": 0.5}
    result = bcnoise.evaluate("rigs:halve", **flags)
    assert result["outcomes"]["imitator"]["episodes"] == 1 and not result["requirement"]["met"]


def test_the_offline_certificate_uses_the_same_flag(cli):
    """The last level is nearly Gaussian, with the variance σ² · 4/3 of a sum of halved draws."""
    flags = {"sigma": 0.01, "episodes": 300}
    online = bcnoise.evaluate("rigs:halve", repeat=True, **DOCKING | flags)["certificate"]
    data = bcnoise.collect(env="rigs:Docking-v0", expert="rigs:halve", workers=1, **flags)["path"]
    episodes = bcnoise.load_dataset(data)
    rows = [
        [n, *e.observations[t], *e.labels[t], *e.noise[t], 0, e.success if t == 9 else ""]
        for n, e in enumerate(episodes)
        for t in range(10)
    ]
    with Path("log.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["episode", "obs", "action", "noise", "reward", "success"], *rows])
    cli("data import log.csv --sigma 0.01 --out imported")
    cli("data export --out exported", data)
    cli("data import exported --sigma 0.01 --out returned")
    offline = [bcnoise.evaluate("rigs:halve", data=one)["certificate"] for one in (data, "imported", "returned")]
    assert offline[0] == offline[1] == offline[2]
    for found in (online, offline[0]):
        assert found["success_return"] is None and found["expert_success"] == approx(0.61, abs=0.07)
        assert 0.45 < found["success_at_least"] < found["expert_success"]


def test_vary_gives_a_row_for_each_value_and_names_where_the_imitator_falls_behind(cli):
    """The imitator reaches zero in one step at a gain of 1, and diverges above 2. The expert is stable up to 4."""
    Path("greedy.py").write_text("def act(observation):\n    return -observation")
    line = f"eval greedy:act {NAMED} --episodes 20 --vary gain=1,2.05,3 --vary action-delay=0,1 --out varied"
    text = cli(line, "--vary", "observation-noise=0.1").text
    result = json.loads(Path("varied/metrics.json").read_text())
    gain, delay, sensor = result["varied"]
    start = -result["clean"]["expert"]["mean"] / rigs.SHARE
    assert [row["behind"] for row in gain["rows"]] == [False, True, True] and "at gain = 2.05." in text
    assert gain["rows"][1]["clean"]["imitator"]["mean"] == approx(-start * np.sum(1.05 ** np.arange(1, 11)))
    assert gain["rows"][0]["clean"] == delay["rows"][0]["clean"] and gain["rows"][0]["outcomes"] == result["outcomes"]
    # A step late, the levels are 1, 0, -1, -1, 0, 1, 1, 0, -1, -1 times the start.
    assert delay["rows"][1]["clean"]["imitator"]["mean"] == approx(-7 * start) and delay["first_behind"] == 1
    # Each step leaves the level at minus the sensor's error.
    assert sensor["rows"][0]["clean"]["imitator"]["mean"] == approx(-10 * 0.1 * (2 / np.pi) ** 0.5, rel=0.15)
    assert len(Path("varied/varied.csv").read_text().splitlines()) == 7
    assert 'href="figures/varied.pdf"' in Path("varied/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--vary mass=1,2", "mass"),
        ("--vary gain", "mass=1,2,3"),
        ("--vary action-delay=0.5", "whole number"),
        ("--vary gain=1 --guard 0.2", "only one of"),
        ("--sigma 0.1 --sigma-scale 1 2", "2 factors, and there are 1 actions"),
    ],
)
def test_faulty_requests_are_refused_before_any_work(cli, flags, cause):
    outcome = cli(f"eval rigs:halve {NAMED} {flags}")
    assert outcome.status == 2 and cause in outcome.err and "Running" not in outcome.err
