"""A network sees and predicts standardised values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bcnoise.core.spaces import Array


@dataclass(frozen=True, eq=False)
class Scaling:
    """A scaling maps raw values to the network's, as (raw - centre) / scale in float64.

    An input with an infinite scale is always 0, so the network cannot go by it.
    """

    centre: Array
    scale: Array

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(np.zeros(size), np.ones(size))

    def apply(self, raw: Array) -> Array:
        return np.asarray((raw - self.centre) / self.scale)

    def undo(self, scaled: Array) -> Array:
        return np.asarray(self.centre + scaled * self.scale)

    def centre_in_two_parts(self) -> tuple[Array, Array]:
        """Split the centre in two for an export to take off in float32, since it can be far larger than the spread."""
        coarse = self.centre.astype(np.float32)
        return coarse, self.centre - coarse

    def tensors(self, name: str) -> dict[str, Array]:
        return {f"{name}.centre": self.centre, f"{name}.scale": self.scale}
