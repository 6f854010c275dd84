"""How often imitators crash alone and under `--guard 0.2`, and what the guarded episodes guarantee.

Give the DDPG lander's folder as an argument, or else it is downloaded. Needs the envpool extra.
"""

import contextlib
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import bcnoise
from bcnoise.core.episodes import Episode
from bcnoise.core.progress import hidden_progress
from bcnoise.evaluation.outcomes import DELTA, SuccessRule, guarded
from bcnoise.sim.environment import open_environment
from bcnoise.sim.parallel import gather
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.workers import Workers
from benchmarks.measuring import LANDER

WALKER = "BipedalWalker-v3"
THRESHOLD = 0.2
EPISODES = 300
_CRASH = -100  # the last reward, in both environments


def crashes(episodes: list[Episode]) -> str:
    return f"{np.mean([np.asarray(episode.rewards)[-1] == _CRASH for episode in episodes]):.1%}"


def row(name: str, env_id: str, spec: str, steps: int, demonstrations: int, workers: Workers) -> None:
    env = open_environment(env_id, engine="envpool")
    run = bcnoise.train(
        env=env_id,
        expert=spec,
        sigma=0.1,
        engine="envpool",
        optimizer="adam",
        steps=steps,
        episodes=demonstrations,
        snapshots=0,
        eval_episodes=2,
    )
    plan = EpisodePlan(env, 0, EPISODES)
    expert = bcnoise.load_expert(spec, env=env_id)
    unguarded = plan.rollout(bcnoise.load_policy(run["path"]), "imitator")
    rollouts = [plan.rollout(expert, "expert"), unguarded, replace(unguarded, labeller=expert, guard=THRESHOLD)]
    experts, alone, watched = gather(rollouts, workers, name)
    rule = SuccessRule(least_return=env.registration.reward_threshold)
    found = guarded(watched, THRESHOLD, rule, DELTA, has_costs=False)
    cells = [*map(crashes, (experts, alone, watched)), f"{found.takeovers / EPISODES:.1%}"]
    cells += [f"{rule.met_by(alone).mean():.1%}", f"{np.floor(1000 * (found.success_at_least or 0)) / 10}%"]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    ddpg = str(Path(sys.argv[1]).absolute()) if len(sys.argv) > 1 else "ddpg"
    print("| Imitator | Expert crashes | Crashes alone | Crashes guarded | Takeovers | Success alone | Guarantee |")
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        hidden_progress(),
        Workers(None) as workers,
    ):
        row("Lander, barely trained", LANDER, "bundled", 1, 2, workers)
        row("Lander, trained", LANDER, "bundled", 15_000, 200, workers)
        row("Walker, barely trained", WALKER, "bundled", 1, 2, workers)
        row("Walker, trained", WALKER, "bundled", 15_000, 200, workers)
        row("DDPG lander, trained", LANDER, ddpg, 15_000, 200, workers)


if __name__ == "__main__":
    main()
