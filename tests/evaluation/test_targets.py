"""The tests of a target, on made-up episodes whose true level is known."""

import numpy as np
import pytest
from pytest import approx

from bcnoise.core.episodes import Episode
from bcnoise.evaluation.outcomes import DELTA, SuccessRule
from bcnoise.evaluation.targets import ScoreTarget, SuccessTarget, shares_of

TESTS = 13  # the default rounds, each with a test, and the closing one


class Ran(Episode):
    """An episode with only a return and a start, which is quick to make by the thousand."""

    def __init__(self, total, start):
        vars(self).update(total=total, start=str(start), takeover=None)

    total_reward = property(lambda self: self.total)
    start_digest = course_digest = property(lambda self: self.start)


def episodes(returns):
    return [Ran(float(total), start) for start, total in enumerate(returns)]


def passes_a_rate(target, rate, test, rng):
    ran = episodes(rng.random(target.most_episodes) < rate)
    delta = DELTA / shares_of(test)
    return target.is_shown([ran[: target.deciding_count([ran], delta)]], delta)


def passes_a_score(target, own, experts, test):
    delta = DELTA / shares_of(test)
    for count in (*target.stops(len(own)), len(own)):
        groups = [episodes(own[:count]), episodes(experts[:count])]
        if target.deciding_count(groups, delta):
            break
    return target.is_shown(groups, delta)


def test_the_tests_shares_add_up_to_the_whole_confidence():
    assert sum(1 / shares_of(test) for test in range(1, 1000)) == approx(0.999)


@pytest.mark.parametrize(("rate", "fewest", "most"), [(0.799, 0, 0.05), (0.95, 0.99, 1)])
def test_a_learner_just_under_the_rate_is_seldom_said_to_reach_it_and_a_good_one_is(rate, fewest, most):
    rng = np.random.default_rng(0)
    target = SuccessTarget(0.8, SuccessRule(least_return=1))
    reached = [any(passes_a_rate(target, rate, test, rng) for test in range(1, TESTS + 1)) for _ in range(200)]
    assert fewest <= np.mean(reached) <= most


@pytest.mark.parametrize(
    ("score", "falls", "fewest", "most"), [(0.899, 0, 0, 0.05), (1, 0.105, 0, 0.05), (0.98, 0.01, 0.99, 1)]
)
def test_the_same_holds_of_a_score_even_if_only_rare_falls_lower_it(score, falls, fewest, most):
    rng = np.random.default_rng(0)
    target = ScoreTarget(0.9, 0.0, np.ones(4))

    def passes(test):
        experts = rng.normal(100, 10, target.most_episodes)
        own = (score * experts + rng.normal(0, 3, len(experts))) * (rng.random(len(experts)) >= falls)
        return passes_a_score(target, own, experts, test)

    assert fewest <= np.mean([any(map(passes, range(1, TESTS + 1))) for _ in range(100)]) <= most


def test_a_flawless_imitators_score_is_bounded_as_a_gate_bounds_a_rate():
    """Any of its episodes might have returned what random actions do, so 40 of them show 0.9 and no more."""
    flawless = episodes([110] * 40)
    interval = ScoreTarget(0.9, 10.0, np.ones(4)).interval([flawless, flawless], 0.025)
    bets, weights = np.array([1, 0.9, 0.75, 0.5, 0.25, 0.1]), np.array([0.4, 0.2, 0.15, 0.12, 0.08, 0.05])
    assert weights @ (1 - bets + bets / interval.low) ** 40 == approx(40)
    assert 0.9 < interval.low < 0.903 and interval.mean == interval.high == 1


def test_a_hopeless_test_is_given_up_after_ten_episodes_unless_it_is_the_evaluation():
    target = SuccessTarget(0.9, SuccessRule(least_return=1))
    ran = [episodes([0, 1] * 40)]
    assert (target.deciding_count(ran, 0.025), target.deciding_count(ran, 0.025, least=50)) == (10, 50)
    assert [episode.start for episode in target.worst(ran)] == ["0", "2", "4", "6"]


def test_a_policy_as_good_as_its_expert_is_tested_for_as_long_as_its_scatter_needs_and_a_worse_one_is_not():
    """At a scatter of 0.3 and a margin of 0.05, a normal bound alone needs (1.96 × 0.3 / 0.05)² = 138 episodes."""
    target = ScoreTarget(0.95, 0.0, np.ones(4))
    experts = np.full(target.most_episodes, 100.0)
    scatter = np.resize([-30, 30], len(experts))
    assert passes_a_score(target, 100 + scatter, experts, test=1)
    first = [episodes(own[:256]) for own in (100 + scatter, experts)]
    assert not target.is_shown(first, 0.025) and target.deciding_count(first, 0.025) is None
    assert target.deciding_count([episodes(97 + scatter[:256] / 10), first[1]], 1e-4) == 256
