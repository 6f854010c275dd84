"""These statements about the noisy pair are tighter than the paper's, and need only the noisy expert's episodes.

P and Q are the laws of the noisy expert's and the noisy imitator's episodes. Errors d and draws η are
whitened, that is, divided by σ, and have the shape (steps, action dimensions).
"""

import math

import numpy as np
import scipy

from bcnoise.core.spaces import Array

_BETS = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 0.95, 0.999])
_LOG_TINY = math.log(np.finfo(float).tiny)


def gaussian_tv(distance: Array | float) -> Array:
    """Return the TV between two unit Gaussians whose means are `distance` apart, 2 Φ(distance / 2) - 1."""
    return np.asarray(scipy.special.erf(np.asarray(distance) / (2 * math.sqrt(2))))


def exact_tv_term(errors: Array, spans: Array | float, gamma: float) -> float:
    """Return Σ γ^t S_t TV_t along one episode. Its mean under P bounds the discounted gap.

    This is Theorem 8's proof with the exact TV, and the span S_t of the return-to-go for 2 Q_max.
    """
    discounts = gamma ** np.arange(len(errors))
    tv = gaussian_tv(np.linalg.norm(errors, axis=1))
    return float(np.sum(discounts * spans * tv))


def episode_kl(errors: Array) -> float:
    """Return K = Σ |d_t|² / 2 along one episode. By the chain rule its mean under P is KL(P‖Q)."""
    return float(np.sum(errors**2) / 2)


def log_likelihood_ratio(errors: Array, draws: Array) -> float:
    """Return ln dQ/dP of one episode, which is Σ η_t · d_t - K."""
    return float(np.sum(draws * errors)) - episode_kl(errors)


def episode_kl_bound(kl: float, return_range: float) -> float:
    """Bound the undiscounted gap by R · TV(P, Q), with the better of Pinsker and Bretagnolle-Huber for the TV."""
    return return_range * math.sqrt(min(kl / 2, -math.expm1(-kl)))


def lower_confidence_bound(log_samples: Array, delta: float) -> float:
    """Return a number below the mean of X ≥ 0 with probability 1 - δ, from the logs of independent samples.

    It is the m at which mean_λ Π (1 - λ + λ X_i / m) = 1 / δ. At the true mean each product is a
    nonnegative martingale, so Ville's inequality gives the coverage, whatever the tail of X.
    """
    kept = np.log1p(-_BETS)[:, None]
    staked = np.log(_BETS)[:, None] + log_samples

    def excess_wealth(log_mean: float) -> float:
        wealth = np.logaddexp(kept, staked - log_mean).sum(axis=1)
        return float(np.logaddexp.reduce(wealth)) + math.log(delta / len(_BETS))

    if excess_wealth(_LOG_TINY) <= 0:
        return 0.0
    return math.exp(scipy.optimize.brentq(excess_wealth, _LOG_TINY, float(log_samples.max())))


def certified_score(scores: Array, log_ratios: Array, delta: float) -> float:
    """Return a lower bound on E_Q[Y] for an episode score Y in [0, 1], which holds since E_P[Y W] = E_Q[Y]."""
    with np.errstate(divide="ignore"):
        log_samples = np.log(scores.astype(float)) + log_ratios
        return min(lower_confidence_bound(log_samples, delta), 1.0)


def certified_gap(returns: Array, log_ratios: Array, low: float, high: float, delta: float) -> float:
    """Return an upper bound on the undiscounted gap, which holds since 1 - Y + Y W ≥ 0 has the mean 1 - gap / R."""
    scores = (returns - low) / (high - low)
    with np.errstate(divide="ignore"):
        samples = np.logaddexp(np.log1p(-scores), np.log(scores) + log_ratios)
    return (high - low) * (1 - lower_confidence_bound(samples, delta))
