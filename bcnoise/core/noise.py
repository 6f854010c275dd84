"""A noise law describes the random draws that are added to actions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bcnoise.core.spaces import Array


@dataclass(frozen=True)
class Noise:
    """Noise has zero mean, in action units. It is independent with standard deviation `sigma`, or a full Gaussian."""

    law: str = "gaussian"
    sigma: float = 0.0
    covariance: tuple[tuple[float, ...], ...] | None = None
    scale: tuple[float, ...] | None = None  # a factor on `sigma` for each dimension

    def deviations(self, dimensions: int) -> Array:
        """Return the standard deviation in each dimension."""
        if self.covariance is not None:
            return np.asarray(np.sqrt(np.diag(self.covariance)))
        return self.sigma * (np.ones(dimensions) if self.scale is None else np.array(self.scale))

    def __bool__(self) -> bool:
        return self.sigma > 0 or self.covariance is not None

    def __str__(self) -> str:
        if self.covariance is not None:
            deviations = ", ".join(f"{x:.3g}" for x in np.sqrt(np.diag(self.covariance)))
            return f"correlated σ = ({deviations})"
        factors = "" if self.scale is None else f" × ({', '.join(f'{x:g}' for x in self.scale)})"
        law = "" if self.law == "gaussian" else f"{self.law} "
        return f"{law}σ = {self.sigma:g}{factors}"

    def sample(self, rng: np.random.Generator, steps: int, dimensions: int) -> Array:
        if self.law == "uniform":
            return self.deviations(dimensions) * math.sqrt(3) * rng.uniform(-1, 1, (steps, dimensions))
        draws = rng.standard_normal((steps, dimensions))
        return self.deviations(dimensions) * draws if self.covariance is None else draws @ self._root().T

    def whiten(self, vectors: Array) -> Array:
        """Return the rows in units of the noise: v / σ, or Σ^(-1/2) v."""
        vectors = vectors.astype(np.float64)
        if self.covariance is None:
            return np.asarray(vectors / self.deviations(vectors.shape[-1]))
        return np.linalg.solve(self._root(), vectors.T).T

    def _root(self) -> Array:
        return np.linalg.cholesky(np.array(self.covariance))

    def to_json(self) -> dict[str, Any]:
        if self.scale is not None:
            variances = np.diag(self.deviations(len(self.scale)) ** 2).tolist()
            return {"law": self.law, "sigma": float(self.sigma), "scale": list(self.scale), "covariance": variances}
        if self.covariance is None:
            return {"law": self.law, "sigma": float(self.sigma)}
        return {"law": self.law, "covariance": [list(row) for row in self.covariance]}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        scale = tuple(map(float, record["scale"])) if "scale" in record else None
        covariance = None if scale else record.get("covariance")
        if covariance is not None:
            np.linalg.cholesky(np.array(covariance, float))
            return cls(covariance=tuple(tuple(map(float, row)) for row in covariance))
        if (
            record["law"] not in ("gaussian", "uniform")
            or not 0 <= record["sigma"] < math.inf
            or min(scale or [1]) <= 0
        ):
            raise ValueError(f"unknown noise {record}")
        return cls(record["law"], float(record["sigma"]), scale=scale)
