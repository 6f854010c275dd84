"""The betting statistics of trials, which may be looked at after each one."""

import numpy as np
from pytest import approx
from scipy import stats

from bcnoise.theory import trials


def differences(first, second, runs=2000, pairs=500):
    rng = np.random.default_rng(0)
    return (rng.random((runs, pairs)) < first).astype(float) - (rng.random((runs, pairs)) < second)


def test_the_wealth_has_its_known_values():
    assert [trials.verdict(np.ones(n), 0.05) for n in (7, 8)] == [("undecided", None), ("first", 8)]
    assert trials.wealth(np.array(10 * [1] + 2 * [-1]))[-1] == approx(10.42, abs=0.005)
    assert trials.verdict(np.array(8 * [-1] + 30 * [1]), 0.05) == ("second", 8)  # a verdict stands


def test_equal_policies_seldom_get_a_verdict_where_a_repeated_binomial_test_often_gives_one():
    equal = differences(0.7, 0.7)
    assert np.mean([trials.verdict(run, 0.05)[0] != "undecided" for run in equal]) <= 0.05
    wins, losses = np.cumsum(equal > 0, axis=1), np.cumsum(equal < 0, axis=1)
    sign_test = 2 * stats.binom.cdf(np.minimum(wins, losses), wins + losses, 0.5)
    assert np.mean((sign_test <= 0.05).any(axis=1)) > 0.2


def test_a_clear_difference_is_decided_soon_and_the_right_way():
    verdicts, pairs = zip(*(trials.verdict(run, 0.05) for run in differences(0.9, 0.6, pairs=300)), strict=True)
    assert set(verdicts) == {"first"} and np.median(pairs) <= 35


def test_the_guarantee_holds_when_the_user_stops_at_its_best_and_the_binomial_bound_does_not():
    """A bound depends on the counts alone, so for each number of trials one count is the first that overclaims."""
    rate, counts = 0.8, np.arange(1, 121)
    successes = np.cumsum(np.random.default_rng(0).random((4000, len(counts))) < rate, axis=1)

    def overclaims(bound):
        first = []
        for n in counts:
            k = first[-1] if first else 0
            while k <= n and bound(k, n) <= rate:
                k += 1
            first.append(k)
        return np.mean((successes >= first).any(axis=1))

    assert overclaims(lambda k, n: trials.score_at_least(np.arange(n) < k, 0.05)) <= 0.05
    assert overclaims(lambda k, n: trials.success_at_least(k, n, 0.05)) > 0.12
