"""The bounds and the certificate, against closed forms and simulations."""

import itertools
import math

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats

from bcnoise.core.noise import Noise
from bcnoise.evaluation.bounds import noise_constant
from bcnoise.theory import paper, tighter
from bcnoise.theory.examples import example2_value


@pytest.mark.parametrize(
    ("state", "value"), [(1, 10), (0.1, 3.9382197449), (0.01, 0.9124436444), (0.001, 0.1825356622)]
)
def test_example_2_values(state, value):
    assert example2_value(state) == approx(value, abs=1e-9)
    assert example2_value(-state) == approx(-value, abs=1e-9)


def test_example_2_meets_the_lipschitz_constant_when_there_is_one():
    assert example2_value(1e-20, gamma=0.75) / 1e-20 == approx(7.2727273)
    assert paper.lipschitz_q_constant(1, 1.15, 0, 0.75) == approx(7.2727273)
    assert paper.lipschitz_q_constant(1, 1.15, 0, 0.9) == math.inf


def test_critical_exponent():
    assert paper.critical_exponent(1.15, 0, 0.9) == approx(0.753857, abs=1e-6)
    assert paper.critical_exponent(1.4776, 0, 0.99) == approx(0.026, abs=5e-4)
    assert paper.critical_exponent(2, 1, 0.5) == approx(0.5)  # 0.5 · 4^α = 1
    assert [paper.critical_exponent(l_p, 0, 0.9) for l_p in (0, 0.5, 1, 1.1)] == [1, 1, 1, 1]


@pytest.mark.parametrize(("alpha", "constant"), [(0.5, 40.5712576), (0.7, 164.1767136), (0.76, math.inf)])
def test_theorem_5_constant_on_example_2(alpha, constant):
    assert paper.holder_q_constant(1, 1.15, 0, 0.9, alpha, diameter=2) == approx(constant)
    states = np.geomspace(1e-12, 1, 50)
    assert (example2_value(states) <= constant * states**alpha).all()


def test_closed_forms():
    assert paper.tv_gap_bound(r_max=3, gamma=0.5, tv=0.1) == approx(2.4)
    assert paper.lipschitz_gap_bound(l_q=3, gamma=0.75, wasserstein=0.1) == approx(1.2)
    assert paper.holder_v_constant(l_q=5, l_pi=8, alpha=0.5) == approx(15)
    assert paper.holder_gap_bound(l_q=3, gamma=0.75, alpha=0.5, wasserstein=0.04) == approx(2.4)
    assert paper.noisy_gap_bound(l_noise=5, q_max=7, gamma=0.75, wasserstein=0.1) == approx(28)
    assert tighter.episode_kl_bound(0.02, 10) == approx(1)  # Pinsker
    assert tighter.episode_kl_bound(math.log(100), 10) == approx(10 * math.sqrt(0.99))  # Bretagnolle-Huber
    assert tighter.gaussian_tv(1) == approx(0.3829249, abs=1e-7)


@pytest.mark.parametrize("shift", [1e-3, 0.1, 1.0])
def test_noise_constants_bound_the_total_variation_of_a_shift(shift):
    first, second = stats.norm(0, 0.3), stats.norm(shift, 0.3)
    tv = integrate.quad(lambda x: abs(first.pdf(x) - second.pdf(x)) / 2, -4, 5, points=[shift / 2])[0]
    assert tv == approx(tighter.gaussian_tv(shift / 0.3))
    assert tv <= noise_constant(Noise(sigma=0.3), 2) * shift == approx(shift / 0.6)

    side = 2 * math.sqrt(3) * 0.3  # a square, moved along its diagonal
    tv = 1 - max(1 - shift / math.sqrt(2) / side, 0) ** 2
    bound = noise_constant(Noise("uniform", 0.3), 2) * shift
    assert tv <= bound
    assert shift > 1e-3 or tv == approx(bound, rel=1e-3)


def test_lower_confidence_bound_values():
    assert tighter.lower_confidence_bound(np.zeros(100), 0.05) == approx(0.9574226, abs=1e-7)
    assert tighter.certified_score(np.arange(1000) >= 16, np.zeros(1000), 0.05) == approx(0.9684862, abs=1e-7)
    assert tighter.certified_score(np.zeros(50), np.zeros(50), 0.05) == 0


@pytest.mark.parametrize("seed", range(30))
def test_no_bound_is_below_the_exact_gap(seed):
    """Random finite MDPs in which the sign of the noisy action decides, so every path can be listed."""
    rng = np.random.default_rng(seed)
    horizon, gamma, sigma = 4, rng.uniform(0.5, 0.95), rng.uniform(0.2, 1)
    following, rewards = rng.integers(3, size=(3, 2)), rng.uniform(-1, 1, (3, 2))
    expert = rng.normal(size=3) * sigma
    imitator = expert + rng.normal(size=3) * sigma * 10 ** rng.uniform(-2, 0.5)

    paths = np.array(list(itertools.product((0, 1), repeat=horizon)))
    states = np.zeros_like(paths)
    for time in range(1, horizon):
        states[:, time] = following[states[:, time - 1], paths[:, time - 1]]
    paid, discounts = rewards[states, paths], gamma ** np.arange(horizon)
    p, q = (stats.norm.cdf((2 * paths - 1) * mean[states] / sigma).prod(axis=1) for mean in (expert, imitator))
    errors = (imitator - expert)[states][:, :, None] / sigma

    wasserstein = (1 - gamma) * p @ (sigma * np.abs(errors[:, :, 0]) @ discounts)
    q_max = np.abs(rewards).max() / (1 - gamma)
    theorem8 = paper.noisy_gap_bound(paper.gaussian_noise_constant(sigma), q_max, gamma, wasserstein)
    spans = (max(rewards.max(), 0) - min(rewards.min(), 0)) * discounts.cumsum()[::-1]
    exact_tv = p @ [tighter.exact_tv_term(d, spans, gamma) for d in errors]
    mean_tv = (1 - gamma) * p @ (tighter.gaussian_tv(np.abs(errors[:, :, 0])) @ discounts)
    theorem2 = paper.tv_gap_bound(np.abs(rewards).max(), gamma, mean_tv)
    assert abs((p - q) @ paid @ discounts) <= exact_tv <= theorem2 <= theorem8

    kl, totals = p @ [tighter.episode_kl(d) for d in errors], paid.sum(axis=1)
    assert p @ np.log(p / q) <= kl  # seeing only the signs loses information
    assert abs((p - q) @ totals) <= tighter.episode_kl_bound(kl, np.ptp(totals)) <= np.ptp(totals)


@pytest.mark.parametrize("seed", range(10))
def test_theorems_3_and_7_hold_on_linear_systems(seed):
    """s' = clip(l_p (s + a), 0, 1), paid -s, with the constant action ε against the action 0."""
    rng = np.random.default_rng(seed)
    l_p, gamma, epsilon = rng.uniform(0.5, 1.6), rng.uniform(0.6, 0.95), 10 ** rng.uniform(-8, 0)
    states = list(itertools.accumulate(range(2000), lambda s, _: min(l_p * (s + epsilon), 1), initial=0))
    gap = gamma ** np.arange(len(states)) @ states
    alpha = 0.95 * paper.critical_exponent(l_p, 0, gamma)
    assert gap <= paper.holder_gap_bound(paper.holder_q_constant(1, l_p, 0, gamma, alpha, 2), gamma, alpha, epsilon)
    assert gap <= paper.lipschitz_gap_bound(paper.lipschitz_q_constant(1, l_p, 0, gamma), gamma, epsilon)


def test_likelihood_ratio_is_the_ratio_of_the_densities():
    covariance = ((0.04, 0.01), (0.01, 0.09))
    noise, rng = Noise(covariance=covariance), np.random.default_rng(0)
    errors, draws = 0.1 * rng.normal(size=(6, 2)), noise.sample(rng, 6, 2)
    law = stats.multivariate_normal(cov=covariance)
    expected = np.sum(law.logpdf(draws - errors) - law.logpdf(draws))
    assert tighter.log_likelihood_ratio(noise.whiten(errors), noise.whiten(draws)) == approx(expected)


def repetitions(shift, threshold, count=1000, episodes=50):
    """One step with the error `shift`, in units of σ, that succeeds if the action is below `threshold`."""
    draws = np.random.default_rng(0).standard_normal((count, episodes))
    return draws < threshold, draws * shift - shift**2 / 2, stats.norm.cdf(threshold - shift)


CASES = [(0, 0), (0, 2), (0.2, 2), (0.3, 1), (-1.5, 0), (3, 5)]  # the last two have heavy-tailed weights


@pytest.mark.parametrize(("shift", "threshold"), CASES)
def test_certificate_is_wrong_in_at_most_five_percent(shift, threshold):
    successes, log_ratios, truth = repetitions(shift, threshold)
    bounds = np.array([tighter.certified_score(y, w, 0.05) for y, w in zip(successes, log_ratios, strict=True)])
    assert np.mean(bounds > truth) <= 0.05
    assert abs(shift) > 1 or np.median(bounds) > 0.5 * truth  # nor is it safe by saying nothing


@pytest.mark.parametrize(("shift", "threshold"), CASES)
def test_a_plain_importance_sampling_mean_fails_the_same_test(shift, threshold):
    successes, log_ratios, truth = repetitions(shift, threshold)
    assert np.mean((successes * np.exp(log_ratios)).mean(axis=1) > truth) > 0.1


def test_a_normal_interval_does_not_mend_it():
    successes, log_ratios, truth = repetitions(0, 2)
    values = successes * np.exp(log_ratios)
    assert np.mean(values.mean(axis=1) - 1.645 * stats.sem(values, axis=1) > truth) > 0.2


def test_certified_gap_is_wrong_in_at_most_five_percent():
    successes, log_ratios, truth = repetitions(0.5, 0.5, episodes=200)
    gap = 30 * (stats.norm.cdf(0.5) - truth)
    returns = 30.0 * successes - 10
    bounds = np.array([tighter.certified_gap(r, w, -10, 20, 0.05) for r, w in zip(returns, log_ratios, strict=True)])
    assert np.mean(bounds < gap) <= 0.05
    assert np.median(bounds) < 1.5 * gap
