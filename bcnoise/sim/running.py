"""This module runs the episodes of a plan: the expert's once, and then those of any number of imitators."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.core.notices import warn
from bcnoise.core.policy import Actor, Policy, replay
from bcnoise.core.progress import progress
from bcnoise.core.records import Record
from bcnoise.core.spaces import Array
from bcnoise.sim.actors import RandomActor
from bcnoise.sim.checks import check_info_keys
from bcnoise.sim.loop import Rollout
from bcnoise.sim.nudges import nudged_replays
from bcnoise.sim.parallel import gather, stream
from bcnoise.sim.plan import EpisodePlan, ExpertRuns, ImitatorRuns
from bcnoise.sim.workers import Later, Workers

_STEPS_FOR_SCATTER = 5000


def run_expert(plan: EpisodePlan, workers: Workers, known: ExpertRuns | None = None) -> ExpertRuns:
    """Run the expert's episodes and, where actions may be taken open loop, the random ones and the nudged replays.

    The episodes without noise and the random ones are not run again if they are `known`.
    """
    known = known or ExpertRuns()
    expert = plan.expert
    if expert is None:
        return ExpertRuns()
    env = plan.env
    rollout = plan.rollout(expert, "expert")
    without_noise = replace(rollout, indices=()) if known.clean else rollout
    clean, noisy = gather([without_noise, plan.noisy_rollout(expert, "expert")], workers, "Running the expert")
    clean = list(known.clean) or clean
    check_info_keys(env, [*clean, *noisy])
    can_be_asked = plan.expert_is_random and expert.replayable
    can_be_nudged = plan.nudged and env.open_loop and env.seeded and not env.spaces.images
    return ExpertRuns(
        clean,
        noisy,
        clean_scatter=_scatter_along(expert, clean) if can_be_asked else None,
        noisy_scatter=_scatter_along(expert, noisy) if can_be_asked and noisy else None,
        random_returns=random_returns(plan, workers) if known.random_returns is None else known.random_returns,
        nudged=nudged_replays(rollout, clean, workers) if can_be_nudged else (),
    )


def run_expert_ahead(plan: EpisodePlan, workers: Workers) -> Later[ExpertRuns]:
    """Start the expert's episodes beside other work, unless this process would have to run or ask anything itself."""
    work = partial(run_expert, plan, workers)
    return Later(work) if plan.env.in_this_process or plan.expert_is_random else workers.ahead(work, plan)


def run_imitator_ahead(plan: EpisodePlan, imitator: Policy, workers: Workers) -> Later[ImitatorRuns]:
    """Start an imitator's episodes beside other work, where workers can run them."""
    work = partial(run_imitator, plan, imitator, workers)
    return Later(work) if plan.env.in_this_process else workers.ahead(work, (plan, imitator))


def random_returns(plan: EpisodePlan, workers: Workers) -> Array | None:
    """Give the return of each episode under uniformly random actions, where those can and may be run."""
    if not plan.env.takes_random_actions:
        return None
    try:
        rollout = plan.rollout(RandomActor(plan.env.spaces), "random").unfilmed()
        (episodes,) = gather([rollout], workers, "Random baseline")
    except InputError as error:
        warn(f"There is no score, since the environment cannot take random actions. {error}")
        return None
    return np.array([episode.total_reward or 0.0 for episode in episodes])


def run_imitator(
    plan: EpisodePlan | None,
    imitator: Policy,
    workers: Workers,
    description: str = "Running the imitator",
    already_run: Sequence[Episode] = (),
) -> ImitatorRuns:
    """Run the imitator's episodes, if there is a plan. `already_run` are those without noise, if a gate ran them."""
    if plan is None:
        return ImitatorRuns()
    without_noise = plan.guarded_rollout(imitator)
    with_noise = plan.noisy_rollout(imitator, "imitator")
    if already_run:
        without_noise = replace(without_noise, indices=())
    if plan.guard is not None:
        with_noise = replace(with_noise, indices=())
    clean, noisy = gather([without_noise, with_noise], workers, description)
    own = already_run or clean
    if plan.guard is not None:
        return ImitatorRuns(guarded=own, guard=plan.guard)
    if plan.expert is None:  # or else the expert's episodes have shown the keys
        check_info_keys(plan.env, [*own, *noisy], of_an_expert=False)
    return ImitatorRuns(own, noisy)


def run_until_decided(
    rollouts: Sequence[Rollout],
    deciding_count: Callable[[Sequence[Sequence[Episode]]], int | None],
    workers: Workers,
    stops: Sequence[int] = (),
) -> list[list[Episode]]:
    """Run the rollouts side by side until some first episodes of theirs decide a question, or they have no more.

    The question is asked after each of `stops` episodes, or else whenever all workers have run a block. Episodes that
    ran beside the deciding one are dropped, so that the result does not depend on the workers.
    """
    env = rollouts[0].env
    total = len(rollouts[0].indices)
    at_once = env.block_size * (1 if env.in_this_process else workers.count)
    groups: list[list[Episode]] = [[] for _ in rollouts]
    with progress("Running the gate", total, "episodes") as advance:
        for start, stop in itertools.pairwise([0, *(stops or range(at_once, total, at_once)), total]):
            parts = [replace(rollout, indices=rollout.indices[start:stop]) for rollout in rollouts]
            for group, episodes in zip(groups, gather(parts, workers, "Running the gate"), strict=True):
                group += episodes
            advance(stop - start)
            if count := deciding_count(groups):
                return [group[:count] for group in groups]
    return groups


def episodes_of(rollout: Rollout) -> Iterator[Episode]:
    """Run episodes that nothing is replayed along, in this process and a block at a time."""
    return itertools.chain.from_iterable(stream([rollout.unfilmed()], Workers(1), "Running"))


def run_and_record(rollout: Rollout, record: Callable[[Iterable[Episode]], Record]) -> Json:
    """Run the episodes as a task, and return only what `record` keeps of them."""
    return record(episodes_of(rollout)).to_json()


def _scatter_along(expert: Actor, episodes: Sequence[Episode]) -> float:
    """Ask the expert again along some of its episodes."""
    mean_length = sum(map(len, episodes)) / len(episodes)
    asked = episodes[: math.ceil(_STEPS_FOR_SCATTER / mean_length)]
    return scatter([episode.labels for episode in asked], [replay(expert, episode) for episode in asked])


def scatter(first: Sequence[Array], second: Sequence[Array]) -> float:
    """Return an action's root mean square distance from its mean, from two independent answers to each question."""
    differences = np.concatenate(first).astype(float) - np.concatenate(second)
    return math.sqrt(np.square(differences).sum(axis=1).mean() / 2)
