"""Rollouts cut into blocks and shared among workers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from bcnoise.datasets.episode import Episode
from bcnoise.envs import Environment
from bcnoise.errors import RunError
from bcnoise.files import Json
from bcnoise.policy import Actor
from bcnoise.processes import Workers
from bcnoise.progress import progress
from bcnoise.rollout.engines import BLOCK_SIZES
from bcnoise.rollout.loop import Rollout, run_episodes


def stream(rollouts: Sequence[Rollout], workers: Workers, description: str) -> Iterator[list[Episode]]:
    """Blocks of episodes, in order. Blocks are cut by index, whatever the number of workers."""
    blocks = [
        replace(rollout, indices=rollout.indices[start : start + BLOCK_SIZES[rollout.env.engine]])
        for rollout in rollouts
        for start in range(0, len(rollout.indices), BLOCK_SIZES[rollout.env.engine])
    ]
    early: dict[int, list[Episode]] = {}
    due = 0
    with progress(description, sum(len(block.indices) for block in blocks), "episodes") as advance:
        for position, outcome in workers.as_completed(partial(run_episodes, block) for block in blocks):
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
    """The episodes of each rollout."""
    episodes = iter([episode for block in stream(rollouts, workers, description) for episode in block])
    return [[next(episodes) for _ in rollout.indices] for rollout in rollouts]


def try_out(env: Environment, actor: Actor) -> None:
    """Take a few steps, so that a faulty environment or expert is refused before any long work."""
    run_episodes(Rollout(env.limited_to(3) if env.horizon else env, actor, 0, "monitoring", [0]))


def measure_returns(rollout: Rollout) -> Json:
    """A task: each episode's return, in this process."""
    blocks = stream([rollout], Workers(1), "Running")
    return {"returns": [episode.total_reward for block in blocks for episode in block]}
