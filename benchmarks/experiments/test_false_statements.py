"""Simulations of how often a verdict, a bound or a guarantee is false."""

import numpy as np
import pytest
from batches import GYMNASIUM, RSL, UNLUCKY
from contests import contest
from pytest import approx
from scipy import stats

import bcnoise
from bcnoise.evaluation.intervals import bootstrap_interval
from bcnoise.theory import gate


@pytest.mark.parametrize(("rate", "episodes"), [(0.2, 10), (0.05, 20), (0.08, 40), (0.02, 100), (0.005, 1000)])
def test_rare_failures_seldom_lead_to_a_false_statement(rate, episodes):
    """A failure costs 200, so the true gap is 200 times its rate, and a gap above 5 is not close."""
    rng = np.random.default_rng(0)
    samples = [200 * (rng.random(episodes) < rate) + rng.normal(size=episodes) for _ in range(200)]
    assert np.mean([contest(gaps).gap_at_most < 200 * rate for gaps in samples]) <= 0.05
    if episodes <= 20:
        assert np.mean([bootstrap_interval(gaps).high < 200 * rate for gaps in samples]) > 0.05
        # Otherwise it is ahead by 8, and still worse on the whole.
        assert not any(contest(gaps - 8).standing in ("better", "close") for gaps in samples)


def test_equal_policies_are_seldom_called_better_or_worse():
    rng = np.random.default_rng(0)
    standings = []
    for _ in range(300):
        theirs, ours = rng.random((2, 30)) < 0.7
        standings.append(contest(100.0 * (theirs.astype(float) - ours) + rng.normal(size=30), (theirs, ours)).standing)
    assert np.isin(standings, ["better", "worse"]).mean() <= 0.05


def test_a_higher_return_is_seldom_a_firm_lead_for_the_policy_that_succeeds_less_often():
    rng = np.random.default_rng(0)
    ahead = np.resize([-60.0, -61], 30)
    contests = [contest(ahead, (rng.random(30) < 0.87, rng.random(30) < 0.8)) for _ in range(200)]
    assert np.mean([one.standing == "better" for one in contests]) > 0.05
    assert np.mean([one.firmly_ahead for one in contests]) <= 0.05


@pytest.mark.parametrize(("rate", "episodes"), [(0.01, 100), (0.03, 30)])
def test_a_lead_that_a_rare_failure_cancels_is_seldom_called_firm(rate, episodes):
    """The expert is ahead by 1.5 less than its failures cost it on average, so the imitator is truly the better."""
    rng = np.random.default_rng(0)
    gaps = [200 * rate - 1.5 - 200 * (rng.random(episodes) < rate) + rng.normal(0, 0.1, episodes) for _ in range(100)]
    assert np.mean([contest(one).measurably_behind for one in gaps]) > 0.2
    assert np.mean([contest(one).firmly_behind for one in gaps]) <= 0.05
    assert contest(np.resize([22.0, 23], 200)).firmly_behind


@pytest.mark.parametrize("required", [0.5, 0.9, 0.99])
def test_a_gate_that_is_run_again_with_more_episodes_seldom_passes_a_policy_just_below_it(required):
    succeeded = np.random.default_rng(0).random((2000, 1000)) < required - 0.001
    counts = np.arange(1, 1001)
    fixed = stats.binom.sf(succeeded.cumsum(axis=1) - 1, counts, required) <= 0.05
    assert np.mean([gate.is_shown(row, required, 0.05)[-1] for row in succeeded]) <= 0.05 < fixed.any(axis=1).mean()


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize(
    "flags",
    [
        RSL | {"env_kwargs": {"slots": 4096}},
        RSL | {"env_kwargs": {"slots": 400}},
        RSL,
        GYMNASIUM | {"env_kwargs": {"slots": 300, "mode": "SameStep"}},
    ],
    ids=["many slots", "some slots", "few slots", "gymnasium"],
)
def test_a_batched_simulator_does_not_favour_short_episodes(flags):
    """The standard error of the rate is 0.015. The first 1,000 episodes to end in 4,096 slots would all be failures."""
    result = bcnoise.evaluate(flags["expert"], episodes=1000, **flags)
    for side in ("expert", "imitator"):
        assert result["outcomes"][side]["success"]["mean"] == approx(1 - UNLUCKY, abs=0.045)
    assert result["outcomes"]["imitator"]["success_at_least"] > 0.62
