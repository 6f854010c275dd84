"""Errors, gaps, scores and bounds, where they can be worked out by hand."""

import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import toy
from pytest import approx
from scipy import stats

import bcnoise
from bcnoise.core.noise import Noise
from bcnoise.core.notices import collecting_warnings
from bcnoise.evaluation.bounds import Premises
from bcnoise.evaluation.intervals import normalized_score
from bcnoise.evaluation.measurement import measure
from bcnoise.evaluation.outcomes import SuccessChoice
from bcnoise.evaluation.reference import Reference
from bcnoise.evaluation.results import PolicyMetrics
from bcnoise.reporting import bounds_text
from bcnoise.sim.environment import open_environment
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import random_returns, run_expert, run_imitator
from bcnoise.sim.workers import Workers
from bcnoise.theory.tighter import lower_confidence_bound

GAMMA, SIGMA = 0.9, 0.5
MASS = 1 - GAMMA**10  # of the discounted visitation before the toy's time limit


def assess(error, noise=None, episodes=100, success_return=None, bound=1e3, **premises):
    """The expert plays (1, 0) for ten steps, and is paid the first of the two; the imitator is off by `error`."""
    env = open_environment("toy:Clock-v0", {"size": 2, "bound": bound})
    expert, imitator = (toy.linear_policy(env, np.zeros((2, 2)), np.add([1, 0], d)) for d in (0, error))
    noise = Noise(sigma=SIGMA) if noise is None else noise
    reference = Reference(
        Premises(GAMMA, 10, success=SuccessChoice(asked_return=success_return), **premises), noise, 0.5
    )
    plan = EpisodePlan(env, 0, episodes, noise=reference.noise, expert=expert)
    reference = reference.with_expert(run_expert(plan, Workers(1)))
    heading = {"env": env.id, "expert": None, "gamma": GAMMA, "evaluation": reference.record(plan).to_json()}
    evaluator = SimpleNamespace(plan=plan, reference=reference)
    return heading | measured(evaluator, imitator), evaluator


def measured(evaluator, imitator):
    return measure(imitator, evaluator.reference, run_imitator(evaluator.plan, imitator, Workers(1))).metrics.to_json()


def told(metrics):
    """What a report says of the bounds and the certificate."""
    blocks = [*bounds_text.ladder(PolicyMetrics(**metrics)), *bounds_text.certificate(PolicyMetrics(**metrics))]
    return " ".join(block for block in blocks if isinstance(block, str))


def test_errors_gaps_and_bounds_equal_their_closed_forms():
    metrics, _ = assess([-0.03, 0.04], reward_range=(-4, 4), return_range=(-10, 30))
    for part in (metrics["clean"], metrics["noisy"]):
        assert part["epsilon"] == approx(0.05 * math.sqrt(MASS))
        assert part["rmse"] == approx(0.05)
        # The noise is shared, so it cancels from the paired gap.
        assert part["gap"] == approx(dict.fromkeys(("mean", "low", "high"), 0.3))
        assert part["discounted_gap"]["mean"] == approx(0.03 * MASS / (1 - GAMMA))
    assert metrics["epsilon_alpha"] == approx(math.sqrt(0.05 * math.sqrt(MASS)))
    assert metrics["noisy"]["wasserstein"] == approx(0.05 * MASS)
    assert metrics["noisy"]["kl"] == approx(0.05)  # 10 · 0.05² / (2 · 0.5²)
    expected = {"bound": approx(40 * MASS), "q_max": approx(40), "q_max_source": "declared", "vacuous": False}
    assert metrics["theorem8"] == expected
    spans = sum(GAMMA**t * 8 * (1 - GAMMA ** (10 - t)) / (1 - GAMMA) for t in range(10))
    assert metrics["bounds"]["exact_tv"] == approx(spans * (2 * stats.norm.cdf(0.05) - 1))
    assert metrics["bounds"]["episode_kl"] == approx(40 * math.sqrt(0.025))
    assert 0.3 < metrics["certificate"]["gap_at_most"] < metrics["bounds"]["episode_kl"]


def test_observed_q_max_covers_both_policies():
    metrics, evaluator = assess([2, 0], episodes=5)
    to_go = [
        (e.rewards[t:] + 2) @ GAMMA ** np.arange(10 - t) for e in evaluator.reference.noisy.episodes for t in range(10)
    ]
    assert metrics["theorem8"]["q_max"] == approx(max(to_go))
    assert metrics["theorem8"]["q_max_source"] == "observed"
    assert metrics["theorem8"]["vacuous"] and "says nothing" in told(metrics)
    assert metrics["bounds"]["episode_kl"] is metrics["certificate"]["gap_at_most"] is None


def test_the_score_is_zero_for_random_actions_and_one_for_the_expert():
    metrics, evaluator = assess([-0.25, 0], bound=2)
    assert abs(evaluator.reference.random_returns.mean()) < 3 * 2 * math.sqrt(10 / 3 / 100)
    assert metrics["clean"]["normalized_score"] == approx(1 - 2.5 / (10 - evaluator.reference.random_returns.mean()))


def test_an_expert_below_random_actions_gives_no_score():
    with collecting_warnings(shown=False) as warnings:
        assert normalized_score(5, expert=10, random=0) == 0.5 and not warnings
        assert normalized_score(5, expert=10, random=20) is None and "there is no score" in warnings[0]


def test_without_noise_the_theorem_does_not_apply():
    metrics, _ = assess([0.1, 0], Noise(), episodes=5)
    assert [metrics[key] for key in ("noisy", "theorem8", "bounds", "certificate")] == [None] * 4
    assert "--eval-sigma" in told(metrics)


def test_uniform_noise_has_theorem_8_and_no_kl():
    metrics, _ = assess([0.05, 0], Noise("uniform", SIGMA), episodes=5, reward_range=(-4, 4))
    assert metrics["theorem8"]["bound"] == approx(40 * MASS * math.sqrt(2 / 3))
    assert metrics["noisy"]["kl"] is metrics["bounds"] is metrics["certificate"] is None


def test_an_imitator_equal_to_the_expert_gets_the_bound_for_unit_weights():
    metrics, _ = assess([0, 0], success_return=0)
    assert metrics["certificate"]["success_at_least"] == approx(0.9574226)
    assert "run with σ = 0.5, reaches a return of 0 in at least 95.7% of episodes" in told(metrics)
    shared = assess([0, 0], success_return=0, policies=4)[0]["certificate"]["success_at_least"]
    assert 0.93 < shared < 0.95  # δ is split


def test_the_certificate_follows_the_imitator_and_not_the_expert():
    found = assess([-0.1, 0], episodes=1000, success_return=9)[0]["certificate"]
    assert found["expert_success"] == approx(stats.norm.cdf(1 / (SIGMA * math.sqrt(10))), abs=0.04)
    assert 0.42 < found["success_at_least"] < 0.5  # the imitator's mean return is 9


@pytest.mark.parametrize(("error", "success_return", "advice"), [(3, 0, "lower error"), (0, 99, "never reached 99")])
def test_an_empty_certificate_says_why(error, success_return, advice):
    metrics, _ = assess([error, 0], success_return=success_return)
    assert metrics["certificate"]["success_at_least"] < 1e-6
    assert "is empty" in told(metrics) and advice in told(metrics) and "95% confidence" not in told(metrics)


def test_advice_fits_the_cause():
    def advice(error, **options):
        text = told(assess([error, 0], **options)[0])
        return {remedy for remedy in ("less noise", "more noise", "lower error", "more episodes") if remedy in text}

    # Without noise the return is 10. With it, it is as likely to be above as below.
    assert advice(0, success_return=10) >= {"less noise"} and "more noise" not in advice(3, success_return=10)
    assert advice(0, success_return=0, episodes=20) == {"more episodes"}
    assert advice(3, success_return=0, episodes=20) == {"lower error", "more noise"}
    assert advice(0, success_return=0, episodes=100) == set()


@pytest.mark.parametrize(
    ("premise", "flag"), [({"reward_range": (-1, 1)}, "--r-max"), ({"return_range": (9, 11)}, "--return-range")]
)
def test_premises_that_the_episodes_contradict_are_refused(premise, flag):
    with pytest.raises(bcnoise.InputError, match=flag):
        assess([0, 0], episodes=20, **premise)


def test_an_imitator_with_a_narrower_box_is_not_credited_with_the_experts_actions():
    _, evaluator = assess([0, 0], success_return=7)
    narrow = toy.linear_policy(open_environment("toy:Clock-v0", {"size": 2, "bound": 0.25}), np.zeros((2, 2)), [1, 0])
    metrics = measured(evaluator, narrow)
    assert metrics["noisy"]["rmse"] == approx(0.75)
    assert metrics["certificate"]["success_at_least"] < 0.01


@pytest.mark.parametrize(("env", "kwargs"), [("toy:Clock-v0", {"bound": 3e38}), ("toy:Faulty-v0", {})])
def test_there_is_no_score_where_random_actions_cannot_be_run(env, kwargs):
    assert random_returns(EpisodePlan(open_environment(env, kwargs), 0, 2), Workers(1)) is None


def test_the_ceiling_on_alpha_uses_both_constants():
    _, evaluator = assess([0, 0], episodes=2)
    steep = toy.linear_policy(evaluator.plan.env, [[3, 0], [0, 0]], [0, 0])
    evaluator.reference = replace(evaluator.reference, alpha=None, l_p=2)
    alpha = measured(evaluator, steep)["alpha"]
    assert alpha == {"value": approx(-math.log(GAMMA) / math.log(2 * (1 + 3))), "source": "ceiling"}


@pytest.mark.parametrize("stored", [False, True])
def test_compared_policies_share_the_chance_of_error(stored, blank_figures):
    for name in ("a", "b"):
        toy.linear_policy(open_environment("toy:Clock-v0"), [[0], [0]], [1]).save(Path(f"{name}.safetensors"))
    flags = {"env": "toy:Clock-v0", "expert": "toy:one", "sigma": SIGMA, "episodes": 100, "workers": 1}
    source = {"data": bcnoise.collect(**flags)["path"]} if stored else flags
    for run in bcnoise.evaluate("a.safetensors", "b.safetensors", success_return=0, **source)["runs"]:
        assert run["metrics"]["certificate"]["success_at_least"] == approx(lower_confidence_bound(np.zeros(100), 0.025))
