"""The episodes on which every policy of an evaluation is run."""

from dataclasses import dataclass

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn
from bcnoise.core.policy import Actor
from bcnoise.core.seeds import Purpose
from bcnoise.core.spaces import Array
from bcnoise.sim.actors import RandomActor
from bcnoise.sim.environment import Environment
from bcnoise.sim.loop import Rollout
from bcnoise.sim.parallel import gather
from bcnoise.sim.workers import Workers


@dataclass(frozen=True)
class EpisodePlan:
    env: Environment
    seed: int
    episodes: int
    purpose: Purpose = "evaluation"

    def rollout(self, actor: Actor, role: str, noise: Noise | None = None) -> Rollout:
        return Rollout(self.env, actor, self.seed, self.purpose, range(self.episodes), noise or Noise(), role=role)

    def random_returns(self, workers: Workers) -> Array | None:
        """The return of each episode under uniformly random actions, where those can and may be run."""
        if not self.env.takes_random_actions:
            return None
        try:
            rollout = self.rollout(RandomActor(self.env.spaces), "random").unfilmed()
            (episodes,) = gather([rollout], workers, "Random baseline")
        except InputError as error:
            warn(f"There is no score, since the environment cannot take random actions. {error}")
            return None
        return np.array([episode.total_reward or 0.0 for episode in episodes])
