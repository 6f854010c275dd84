"""A plan names the episodes on which every policy of an evaluation is run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bcnoise.core.episodes import Episode
from bcnoise.core.noise import Noise
from bcnoise.core.policy import Actor, Policy
from bcnoise.core.seeds import Purpose
from bcnoise.core.spaces import Array
from bcnoise.sim.environment import Environment
from bcnoise.sim.loop import Rollout


@dataclass(frozen=True)
class EpisodePlan:
    """A plan fixes the starts, the noise and the expert, so that policies are compared on the same episodes."""

    env: Environment
    seed: int
    episodes: int
    purpose: Purpose = "evaluation"
    noise: Noise = field(default_factory=Noise)  # under which each policy is run a second time
    expert: Policy | None = None
    expert_is_random: bool = False  # whether it has randomness of its own
    guard: float | None = None  # the disagreement at which the expert takes over from an imitator
    nudged: bool = False  # whether the expert's episodes are also replayed with a nudge, to estimate α
    first: int = 0  # the index of its first episode among those of its purpose

    @property
    def indices(self) -> range:
        return range(self.first, self.first + self.episodes)

    def rollout(self, actor: Actor, role: str) -> Rollout:
        """Give the episodes without noise."""
        return Rollout(self.env, actor, self.seed, self.purpose, self.indices, role=role)

    def noisy_rollout(self, actor: Actor, role: str) -> Rollout:
        """Give the episodes with noise, of which there are none if the plan has no noise."""
        return replace(self.rollout(actor, role), noise=self.noise, indices=self.indices if self.noise else ())

    def guarded_rollout(self, imitator: Policy) -> Rollout:
        """Give an imitator's episodes without noise, with the expert standing by if the plan has a guard."""
        rollout = self.rollout(imitator, "imitator")
        return rollout if self.guard is None else replace(rollout, labeller=self.expert, guard=self.guard)


@dataclass(frozen=True)
class ExpertRuns:
    """The expert's runs are what was run of a plan before any imitator. What could not be run is empty or None."""

    clean: Sequence[Episode] = ()
    noisy: Sequence[Episode] = ()
    clean_scatter: float | None = None  # of a random expert's actions along those episodes
    noisy_scatter: float | None = None
    random_returns: Array | None = None  # under uniformly random actions
    nudged: Sequence[Episode] = ()  # a replay for each of the first clean episodes


@dataclass(frozen=True)
class ImitatorRuns:
    """An imitator's runs are its episodes of a plan. Under a guard it has only the guarded ones."""

    clean: Sequence[Episode] = ()
    noisy: Sequence[Episode] = ()
    guarded: Sequence[Episode] = ()
    guard: float | None = None
