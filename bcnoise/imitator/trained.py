"""What every policy that bcnoise trains can say of itself."""

from abc import abstractmethod
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.core.policy import Policy
from bcnoise.core.spaces import Array


class Trained(Policy):
    origin: Json  # how it was made; has no effect on actions

    @property
    @abstractmethod
    def parameters(self) -> int:
        """How many numbers were learnt."""

    @property
    def trained_range(self) -> tuple[Array, Array] | None:
        """The lowest and highest value of each observed column in training. The first release did not record them."""
        recorded = self.origin.get("observed_range")
        return None if recorded is None else (np.array(recorded[0], float), np.array(recorded[1], float))

    def outside_training(self, observations: Any) -> Array:
        """For each column of an observation or a batch, whether it lies outside the range that was trained on.

        There the action is a guess. Inside every column's range, a combination of values may still be new.
        """
        if self.trained_range is None:
            raise InputError("This policy does not record the range that it was trained on. Train it again.")
        vectors = self.checked(observations)[0]
        (low, high) = self.trained_range
        return np.asarray((vectors < low) | (vectors > high))
