"""This bound on a success rate holds after every episode at once, so that a gate may stop or go on at will."""

import math

import numpy as np
import scipy

from bcnoise.core.spaces import Array
from bcnoise.theory.trials import wealth

# A bet λ against the rate m is best where the true rate lies that share of the way from m to 1. A policy that is to
# pass a gate seldom fails, so most of the weight is near 1.
_BETS = np.array([1.0, 0.9, 0.75, 0.5, 0.25, 0.1])
_WEIGHTS = np.array([0.4, 0.2, 0.15, 0.12, 0.08, 0.05])
_LEAST_RATE = 1e-12
_MOST_EPISODES = 100_000


def success_at_least_at_any_time(succeeded: Array, delta: float) -> float:
    """Return the highest rate m at which the wealth Σ_λ w_λ Π (1 - λ + λ X_i / m) has ever reached 1 / δ.

    At the true rate that wealth is a nonnegative martingale, so by Ville's inequality the bound is too high after some
    number of episodes, whichever that is, with probability δ at most.
    """

    def excess(rate: float) -> float:
        return float(_log_wealth_along(succeeded, rate).max()) + math.log(delta)

    if excess(_LEAST_RATE) <= 0:
        return 0.0
    return float(scipy.optimize.brentq(excess, _LEAST_RATE, 1.0))


def mean_at_least_at_any_time(values: Array, delta: float) -> float:
    """Return the same bound for the mean of values that cannot be negative, whatever their largest may be."""

    def excess(mean: float) -> float:
        log_wealth = np.logaddexp.reduce(np.log(_WEIGHTS) + _log_gains(values, mean).cumsum(axis=0), axis=1)
        return float(log_wealth.max()) + math.log(delta)

    least = _LEAST_RATE * values.max()
    return float(scipy.optimize.brentq(excess, least, values.max())) if least and excess(least) > 0 else 0.0


def would_show_a_mean(values: Array, count: int, required: float, delta: float) -> bool:
    """Say whether `count` values like these would show that their mean is at least the required one."""
    log_wealth = np.logaddexp.reduce(np.log(_WEIGHTS) + count * _log_gains(values, required).mean(axis=0))
    return bool(log_wealth >= -math.log(delta))


def _log_gains(values: Array, mean: float) -> Array:
    with np.errstate(divide="ignore"):  # the largest bet loses everything on a zero
        return np.asarray(np.log1p(np.outer(values / mean - 1, _BETS)))


def is_shown(succeeded: Array, required: float, delta: float) -> Array:
    """Say, after each episode, whether the bound has reached the required rate."""
    return np.logical_or.accumulate(_log_wealth_along(succeeded, required) >= -math.log(delta))


def is_refuted(succeeded: Array, required: float, delta: float) -> Array:
    """Say, after each episode, whether the failures show that the rate is below the required one."""
    failed = 1 - succeeded.astype(float)
    return np.asarray(wealth(failed / (1 - required) - 1) >= 1 / delta)


def would_show(successes: Array, failures: Array, required: float, delta: float) -> Array:
    """Say, for each pair of counts, whether a gate that ended with them would have shown the required rate."""
    return _log_wealth(successes, failures, required) >= -math.log(delta)


def episodes_to_pass(required: float, rate: float, delta: float) -> int | None:
    """Return the fewest episodes that show `required` if the share `rate` succeeds, or None if too many are needed."""
    counts = np.arange(1, _MOST_EPISODES + 1)
    enough = would_show(rate * counts, (1 - rate) * counts, required, delta)
    return int(counts[np.argmax(enough)]) if rate > required and enough.any() else None


def _log_wealth_along(succeeded: Array, rate: float) -> Array:
    successes = np.cumsum(succeeded)
    failures = np.arange(1, len(succeeded) + 1) - successes
    return _log_wealth(successes, failures, rate)


def _log_wealth(successes: Array, failures: Array, rate: float) -> Array:
    won = np.outer(successes, np.log1p(_BETS * (1 / rate - 1)))
    lost = scipy.special.xlog1py(failures[:, None], -_BETS)
    return np.asarray(np.logaddexp.reduce(np.log(_WEIGHTS) + won + lost, axis=1))
