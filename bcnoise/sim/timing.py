"""This module measures how long a policy takes over one action on this machine."""

from collections.abc import Sequence

from bcnoise.core.episodes import Episode
from bcnoise.core.policy import Policy, Timed, one_blas_thread
from bcnoise.sim.loop import Rollout, run_episodes
from bcnoise.sim.plan import EpisodePlan

_STEPS = 64
_TRIES = 5
_ENOUGH_SECONDS = 0.1


def microseconds(policy: Policy, episodes: Sequence[Episode], plan: EpisodePlan | None = None) -> float | None:
    """Return the time of one action along the start of the first episode. Of a few tries, the fastest counts.

    A policy that asks for info or env can only be timed in an episode of its own, which needs a `plan`.
    """
    if not policy.replayable:
        if plan is None:
            return None
        timed = Timed(policy)
        run_episodes(Rollout(plan.env.limited_to(_STEPS), timed, plan.seed, "monitoring", [0]))
        return 1e6 * timed.mean_seconds
    if not episodes:
        return None
    start = episodes[0].part(slice(_STEPS))
    tries: list[float] = []
    with one_blas_thread():
        while len(tries) < _TRIES and len(start) * sum(tries[1:]) < _ENOUGH_SECONDS:
            tries.append(policy.as_in(start).seconds_for_an_action(start))
    return 1e6 * min(tries)


def experts_microseconds(plan: EpisodePlan | None, episodes: Sequence[Episode]) -> float | None:
    return microseconds(plan.expert, episodes, plan) if plan and plan.expert else None
