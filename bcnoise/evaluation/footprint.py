"""How large a policy is, and how long it takes over one action on this machine."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.policy import Act, Actor, Policy, Scene, one_blas_thread, replay_together
from bcnoise.core.spaces import Array
from bcnoise.evaluation.results import Footprint
from bcnoise.experts.c_policy import CPolicy
from bcnoise.imitator.adapting import unfitted

TIMED_STEPS = 64
_REPEATS = 5
_ENOUGH_SECONDS = 0.1


@dataclass
class Timed:
    """An actor that keeps the time of each of its calls."""

    actor: Actor
    seconds: list[float] = field(default_factory=list)

    def begin(self, seeds: Sequence[int]) -> Act:
        act = self.actor.begin(seeds)

        def timed(observations: Array, rows: Array, scene: Scene) -> Array:
            start = time.perf_counter()
            actions = act(observations, rows, scene)
            self.seconds.append(time.perf_counter() - start)
            return actions

        return timed

    @property
    def microseconds(self) -> float:
        """The mean, since a policy with a chunk does its work at only some of the steps."""
        return 1e6 * float(np.mean(self.seconds))


def microseconds(policy: Policy, episodes: Sequence[Episode]) -> float | None:
    """Along the start of the first episode, one observation at a time. Of a few tries, the fastest counts."""
    if not (episodes and policy.replayable):
        return None
    (inner, columns) = unfitted(policy)
    start = episodes[0].part(slice(TIMED_STEPS))
    if isinstance(inner, CPolicy):
        return 1e6 * min(
            inner.seconds_without_python(start.with_columns(columns).observations) for _ in range(_REPEATS)
        )
    tries: list[Timed] = []
    with one_blas_thread():
        while len(tries) < _REPEATS and sum(sum(one.seconds) for one in tries[1:]) < _ENOUGH_SECONDS:
            tries.append(Timed(policy))
            replay_together(tries[-1], [start])
    return min(one.microseconds for one in tries)


def footprint(policy: Policy, episodes: Sequence[Episode], expert_microseconds: float | None = None) -> Footprint:
    inner, _ = unfitted(policy)
    return Footprint(
        parameters=inner.parameters,
        bytes=inner.weight_bytes,
        microseconds=microseconds(policy, episodes),
        expert_microseconds=expert_microseconds,
        compiled=isinstance(inner, CPolicy),
    )
