"""This module bounds a mean from above, allowing for a value that is too rare to have been seen."""

import math

import numpy as np
import scipy

from bcnoise.core.spaces import Array

_LEVELS = 2000


def mean_at_most(values: Array, worst: float, delta: float) -> float:
    """Bound the mean of values that cannot exceed `worst`, as Gaffke (2005) and Learned-Miller and Thomas (2019) do.

    The values and `worst` are weighted by a draw from Dirichlet(1, ..., 1), and the bound is the 1 - δ quantile of
    that weighted mean. On zeros and ones it is Clopper-Pearson's.
    """
    points = np.append(values.astype(float), max(worst, values.max()))
    mean = float(points.mean())
    deviation = float(points.std()) / math.sqrt(len(points) + 1)  # of the weighted mean
    if deviation <= 1e-12 * abs(mean):
        return float(points.max())

    distinct, counts = np.unique(_coarsened(points), return_counts=True)

    def excess(level: float) -> float:
        return _chance_of_a_positive_sum(distinct - level, counts) - delta

    low = mean - deviation
    while excess(high := min(low + 2 * deviation, distinct[-1])) > 0:
        low = high
    return float(scipy.optimize.brentq(excess, low, high, xtol=1e-9 * deviation))


def _coarsened(points: Array) -> Array:
    """Among very many points, near neighbours are replaced by their mean, which keeps the time in bounds."""
    if len(points) <= _LEVELS:
        return points
    levels = np.floor(_LEVELS * (points - points.min()) / np.ptp(points)).astype(int)
    return np.asarray(np.bincount(levels, points)[levels] / np.bincount(levels)[levels])


def _chance_of_a_positive_sum(factors: Array, counts: Array) -> float:
    """Return P(Σ c_i E_i > 0) for independent standard exponentials E_i, which are Dirichlet weights up to scale.

    Each of the `factors` c_i occurs as often as `counts` says. This is Gil-Pelaez's inversion of the characteristic
    function Π 1 / (1 - i u c_i), integrated over ln u.
    """
    if factors.max() <= 0:
        return 0.0
    normalised = factors / math.sqrt(counts @ factors**2)

    def imaginary_part(log_u: float) -> float:
        scaled = math.exp(log_u) * normalised
        angle = counts @ np.arctan(scaled)
        log_modulus = -(counts @ np.log1p(scaled**2)) / 2
        return math.sin(angle) * math.exp(log_modulus)

    integral, _ = scipy.integrate.quad(imaginary_part, -30, 30, points=(-10, -3, 0, 3, 10), limit=500, epsabs=1e-10)
    return 0.5 + integral / math.pi
