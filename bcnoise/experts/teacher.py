"""A teacher is a network from another program, which may keep state within an episode or sample its actions."""

import secrets
from abc import abstractmethod
from typing import Any

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.policy import Policy, Scene
from bcnoise.core.seeds import derive_seed
from bcnoise.core.spaces import Array


class Teacher(Policy):
    """A subclass starts episodes, and says whether they have state. This class derives the rest from that."""

    @property
    @abstractmethod
    def recurrent(self) -> bool:
        """Say whether an action depends on the earlier steps of its episode."""

    @property
    def memoryless(self) -> bool:
        return not (self.recurrent or self.is_random)

    @property
    def why_it_has_memory(self) -> str | None:
        return "is recurrent" if self.recurrent else None

    def along(self, episode: Episode, seed: int) -> Array:
        """Replay an episode. A random teacher draws anew, since the same draws would hide its scatter."""
        return super().along(episode, derive_seed(seed, "controller", 1) if self.is_random else seed)

    def __call__(self, observations: Any) -> Array:
        if self.recurrent:
            raise InputError(
                "This policy is recurrent, and its state belongs to an episode. Start one with "
                "act = policy.episode(), and call act(observation) at each step."
            )
        flat, _ = self.checked(observations)
        batch = np.atleast_2d(flat)
        act = self.begin([secrets.randbits(31) for _ in batch])
        actions = act(batch, np.arange(len(batch)), Scene())
        return actions if flat.ndim == 2 else np.asarray(actions[0])
