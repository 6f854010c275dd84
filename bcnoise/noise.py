"""Noise laws: sampling, their Lipschitz constants, and DART's fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bcnoise.spaces import Array
from bcnoise.theory import paper

# No direction of DART's noise gets less than this share of the largest variance, nor less than the floor.
_LEAST_VARIANCE_SHARE = 1e-4
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True)
class Noise:
    """Zero-mean noise in action units: independent with standard deviation `sigma`, or a full Gaussian."""

    law: str = "gaussian"
    sigma: float = 0.0
    covariance: tuple[tuple[float, ...], ...] | None = None

    def __bool__(self) -> bool:
        return self.sigma > 0 or self.covariance is not None

    def __str__(self) -> str:
        if self.covariance is not None:
            deviations = ", ".join(f"{x:.3g}" for x in np.sqrt(np.diag(self.covariance)))
            return f"correlated σ = ({deviations})"
        return f"σ = {self.sigma:g}" if self.law == "gaussian" else f"{self.law} σ = {self.sigma:g}"

    def sample(self, rng: np.random.Generator, steps: int, dimensions: int) -> Array:
        if self.law == "uniform":
            return self.sigma * math.sqrt(3) * rng.uniform(-1, 1, (steps, dimensions))
        draws = rng.standard_normal((steps, dimensions))
        return self.sigma * draws if self.covariance is None else draws @ self._root().T

    def whiten(self, vectors: Array) -> Array:
        """Rows in units of the noise: v / σ, or Σ^(-1/2) v."""
        vectors = vectors.astype(np.float64)
        return vectors / self.sigma if self.covariance is None else np.linalg.solve(self._root(), vectors.T).T

    def lipschitz_constant(self, dimensions: int) -> float:
        """L of Definition 1: a shift by h moves the law by at most L |h| in total variation."""
        if self.law == "uniform":
            return paper.uniform_noise_constant(self.sigma, dimensions)
        if self.covariance is None:
            return paper.gaussian_noise_constant(self.sigma)
        return paper.gaussian_noise_constant(math.sqrt(np.linalg.eigvalsh(np.array(self.covariance))[0]))

    def _root(self) -> Array:
        return np.linalg.cholesky(np.array(self.covariance))

    def to_json(self) -> dict[str, Any]:
        if self.covariance is None:
            return {"law": self.law, "sigma": float(self.sigma)}
        return {"law": self.law, "covariance": [list(row) for row in self.covariance]}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        covariance = record.get("covariance")
        if covariance is not None:
            np.linalg.cholesky(np.array(covariance, float))
            return cls(covariance=tuple(tuple(map(float, row)) for row in covariance))
        if record["law"] not in ("gaussian", "uniform") or not 0 <= record["sigma"] < math.inf:
            raise ValueError(f"unknown noise {record}")
        return cls(record["law"], float(record["sigma"]))


def fit_dart(errors: Sequence[Array], prior: float | None = None) -> Noise:
    """DART (Laskey et al., 2017): Σ is the mean over episodes of each episode's mean d dᵀ.

    `errors` holds each episode's d, of shape (steps, dimensions). A `prior` on the total squared error
    of an episode rescales Σ to prior · Σ / (T tr Σ).
    """
    moment = np.mean([d.T @ d / len(d) for d in errors], axis=0)
    if prior is not None and moment.trace() > 0:
        moment *= prior / (np.mean([len(d) for d in errors]) * moment.trace())
    variances, axes = np.linalg.eigh(moment)
    floor = max(_LEAST_VARIANCE_SHARE * variances[-1], _LEAST_VARIANCE)
    covariance = (axes * np.maximum(variances, floor)) @ axes.T
    return Noise(covariance=tuple(map(tuple, ((covariance + covariance.T) / 2).tolist())))


def unlike_gaussian(draws: Array, sigma: float) -> str | None:
    """What plainly tells rows of draws, in order of time, from independent N(0, σ²) ones, if anything does."""
    spreads = "σ = " + ", ".join(f"{x:.3g}" for x in np.sqrt(np.mean(np.square(draws, dtype=float), axis=0)))
    if sigma == 0:
        return spreads if draws.any() else None
    z = draws.astype(float) / sigma
    # Under that law each has a mean of 0 and a variance of 1.
    products = {
        spreads: (z**2 - 1) / math.sqrt(2),
        "a mean other than 0": z,
        "a correlation in time": z[1:] * z[:-1],
        "a correlation between actions": z[:, 1:] * z[:, :-1],
        "the tails of another law": (z**4 - 6 * z**2 + 3) / math.sqrt(24),
    }
    for fault, values in products.items():
        if len(values) and (np.abs(values.mean(axis=0)) > 0.015 + 6 / math.sqrt(len(values))).any():
            return fault
    return None
