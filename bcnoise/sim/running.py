"""This module runs the episodes of a plan: the expert's once, and then those of any number of imitators."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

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
from bcnoise.sim.workers import Workers

_STEPS_FOR_SCATTER = 5000


def run_expert(plan: EpisodePlan, workers: Workers) -> ExpertRuns:
    """Run the expert's episodes and, where actions may be taken open loop, the random ones and the nudged replays."""
    expert = plan.expert
    if expert is None:
        return ExpertRuns()
    env = plan.env
    rollout = plan.rollout(expert, "expert")
    clean, noisy = gather([rollout, plan.noisy_rollout(expert, "expert")], workers, "Running the expert")
    check_info_keys(env, [*clean, *noisy])
    can_be_asked = plan.expert_is_random and expert.replayable
    can_be_nudged = plan.nudged and env.open_loop and env.seeded and not env.spaces.images
    return ExpertRuns(
        clean,
        noisy,
        clean_scatter=_scatter_along(expert, clean) if can_be_asked else None,
        noisy_scatter=_scatter_along(expert, noisy) if can_be_asked and noisy else None,
        random_returns=random_returns(plan, workers),
        nudged=nudged_replays(rollout, clean, workers) if can_be_nudged else (),
    )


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
    plan: EpisodePlan,
    imitators: Sequence[Policy],
    deciding_count: Callable[[Sequence[Sequence[Episode]]], int | None],
    workers: Workers,
) -> list[list[Episode]]:
    """Run the imitators without noise until some first episodes of theirs decide a gate, or the plan has no more.

    Episodes that ran beside the deciding one are dropped, so that the result does not depend on the workers.
    """
    groups: list[list[Episode]] = [[] for _ in imitators]
    at_once = plan.env.block_size * (1 if plan.env.in_this_process else workers.count)
    count = None
    with progress("Running the gate", plan.episodes, "episodes") as advance:
        while count is None and len(groups[0]) < plan.episodes:
            done = len(groups[0])
            indices = range(done, min(done + at_once, plan.episodes))
            rollouts = [replace(plan.guarded_rollout(imitator), indices=indices) for imitator in imitators]
            for group, episodes in zip(groups, gather(rollouts, workers, "Running the gate"), strict=True):
                group += episodes
            count = deciding_count(groups)
            advance(len(indices))
    return [group[:count] for group in groups]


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
