"""Simulations of how often a verdict, a bound or a guarantee is false."""

import numpy as np
import pytest
from batches import GYMNASIUM, RSL, UNLUCKY
from contests import contest
from pytest import approx
from rigs import wild
from scipy import stats

import bcnoise
from bcnoise.core.seeds import derive_seed
from bcnoise.evaluation.intervals import bootstrap_interval
from bcnoise.evaluation.outcomes import SuccessRule, guarded
from bcnoise.sim.environment import open_environment
from bcnoise.sim.loop import Rollout, run_episodes
from bcnoise.theory import gate, trials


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


def test_the_best_of_twenty_runs_keeps_its_guarantee_on_the_episodes_of_eval():
    """All runs succeed in 90%, each episode by its seed alone, and the one that looks best in training is chosen.

    Only 40 successes in 40 show more than 90%. One run has them in 0.9^40 = 1.5% of cases, and one of twenty in 26%.
    """

    def guarantee(seed, purpose):
        successes = sum(derive_seed(seed, purpose, index) % 10 > 0 for index in range(40))
        return trials.success_at_least(successes, 40, 0.05)

    groups = np.arange(4000).reshape(200, 20).tolist()
    chosen = [max(seeds, key=lambda seed: guarantee(seed, "evaluation")) for seeds in groups]
    assert np.mean([guarantee(seed, "evaluation") > 0.9 for seed in chosen]) == approx(0.26, abs=0.08)
    assert np.mean([guarantee(seed, "reevaluation") > 0.9 for seed in chosen]) <= 0.05


def test_the_supervised_bound_keeps_its_coverage_where_the_guard_rescues_failures():
    """Counting rescued episodes as successes would claim 86% of an imitator that succeeds in 70%."""
    env = open_environment("rigs:Docking-v0")
    expert, imitator = (bcnoise.load_expert(one, env=env.id) for one in ("rigs:halve", wild))
    episodes = run_episodes(Rollout(env, imitator, 0, "evaluation", range(4000), labeller=expert, guard=0.2))
    rule = SuccessRule(by_flag=True)
    bounds = [guarded(episodes[n : n + 20], 0.2, rule, 0.05, False).success_at_least for n in range(0, 4000, 20)]
    assert np.mean(np.array(bounds) > 0.7) < 0.07 and np.mean(bounds) > 0.45
