"""Rollouts are cut into blocks and shared among workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import RunError
from bcnoise.core.images import Scratch
from bcnoise.core.progress import progress
from bcnoise.sim.loop import Rollout, run_episodes
from bcnoise.sim.workers import Workers


def stream(
    rollouts: Sequence[Rollout], workers: Workers, description: str, meanwhile: Callable[[], object] | None = None
) -> Iterator[list[Episode]]:
    """Yield blocks of episodes, in order. Blocks are cut by index, whatever the number of workers."""
    blocks = [
        replace(rollout, indices=rollout.indices[start : start + rollout.block_size])
        for rollout in rollouts
        for start in range(0, len(rollout.indices), rollout.block_size)
    ]
    workers = Workers(1) if any(rollout.env.in_this_process for rollout in rollouts) else workers.for_work(rollouts)
    early: dict[int, list[Episode]] = {}
    due = 0
    with progress(description, sum(len(block.indices) for block in blocks), "episodes") as advance:
        for position, outcome in workers.as_completed((partial(run_episodes, block) for block in blocks), meanwhile):
            if isinstance(outcome, RunError):
                seeds = ", ".join(map(str, blocks[position].env_seeds))
                raise RunError(f"{outcome} It was running the episodes with the seeds {seeds}.")
            if isinstance(outcome, Exception):
                raise outcome
            advance(len(outcome))
            early[position] = outcome
            while due in early:
                yield early.pop(due)
                due += 1


def gather(rollouts: Sequence[Rollout], workers: Workers, description: str) -> list[list[Episode]]:
    """Run the rollouts, and return the episodes of each. Their frames wait on the disk."""
    scratch = cache(Scratch)

    def set_aside(episode: Episode) -> Episode:
        return replace(episode, images={name: scratch().holding(frames) for name, frames in episode.images.items()})

    episodes = iter([set_aside(episode) for block in stream(rollouts, workers, description) for episode in block])
    return [[next(episodes) for _ in rollout.indices] for rollout in rollouts]
