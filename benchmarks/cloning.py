"""Seconds from a new process to a saved imitator with a given score, for bcnoise and its peers.

Give the folder of the zoo's SAC agent for HalfCheetah as an argument, or else it is downloaded.
"""

import itertools
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import bcnoise
from bcnoise.core.policy import Actor, Policy
from bcnoise.core.progress import hidden_progress
from bcnoise.evaluation.scores import Scores
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.sim.environment import open_environment
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import episodes_of, random_returns
from bcnoise.sim.workers import Workers
from benchmarks.measuring import CHEETAH, LANDER, interleaved, peer, ratio, run

Recipe = dict[str, float]

_WITHOUT_EXTRAS = "--accelerator cpu --snapshots 0 --eval-episodes 2 --alpha 1 --workers 1 --out run"

# For each tool, the quickest recipe found that reached the score on seed 100.
ON_THE_LANDER: dict[str, Recipe] = {tool: {"episodes": 20, "steps": 125} for tool in ("bcnoise", "imitation", "d3rlpy")}
ON_HALFCHEETAH: dict[str, Recipe] = {
    "bcnoise": {
        "episodes": 6,
        "sigma": 0.2,
        "clean-fraction": 0.5,
        "queries": 30_000,
        "query-scale": 0.2,
        "steps": 1500,
    },
    "imitation": {"episodes": 20, "rounds": 4, "steps": 4000, "width": 256, "lr": 0.001},
    "d3rlpy": {"episodes": 50, "steps": 7000, "width": 256},
}


@dataclass(frozen=True)
class Race:
    plan: EpisodePlan
    spec: str
    expert: Policy
    scale: tuple[float, float]  # the returns of random actions and of the expert

    @classmethod
    def on(cls, env: str, spec: str) -> "Race":
        plan = EpisodePlan(open_environment(env), seed=1, episodes=20)
        expert = bcnoise.load_expert(spec, env=env)
        return cls(plan, spec, expert, (float(random_returns(plan, Workers(1)).mean()), _mean_return(plan, expert)))

    def timed(self, tool: str, recipe: Recipe, seeds: Iterator[int]) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            start = time.time()
            cloning = self._with_bcnoise if tool == "bcnoise" else partial(self._with_peer, tool)
            saved, imitator = cloning(Path(scratch), recipe | {"seed": next(seeds)})
            seconds = saved.stat().st_mtime - start
            (random, expert) = self.scale
        score = (_mean_return(self.plan, imitator) - random) / (expert - random)
        print(f"  {tool} scores {score:.3f} in {seconds:.1f} s", flush=True)
        return seconds

    def _with_bcnoise(self, folder: Path, recipe: Recipe) -> tuple[Path, Policy]:
        flags = [word for name, value in recipe.items() for word in (f"--{name}", value)]
        flags += _WITHOUT_EXTRAS.split()
        run("-m", "bcnoise", "train", "--env", self.plan.env.id, "--expert", self.spec, *flags, folder=folder)
        return folder / "run/policy.safetensors", bcnoise.load_policy(folder / "run")

    def _with_peer(self, tool: str, folder: Path, recipe: Recipe) -> tuple[Path, Policy]:
        about = peer(tool, folder, "cloning", self.expert, env_id=self.plan.env.id, **recipe)
        arrays = list(np.load(folder / "imitator.npz").values())
        spaces = self.plan.env.spaces
        layers = list(zip(arrays[::2], arrays[1::2], strict=True))
        scalings = Scaling(np.array(about["mean"]), np.array(about["spread"])), Scaling.identity(spaces.action_size)
        return folder / "imitator.npz", Imitator(
            Dense(layers, about["activation"], squash=about["squash"]), *scalings, spaces
        )


def _mean_return(plan: EpisodePlan, actor: Actor) -> float:
    return Scores.of(episodes_of(plan.rollout(actor, "imitator"))).mean_return


def main() -> None:
    sac = str(Path(sys.argv[1]).absolute()) if len(sys.argv) > 1 else "sac"
    for env, spec, recipes, goal in ((LANDER, "bundled", ON_THE_LANDER, 0.95), (CHEETAH, sac, ON_HALFCHEETAH, 0.9)):
        with hidden_progress():
            race = Race.on(env, spec)
            contenders = {tool: partial(race.timed, tool, one, itertools.count()) for tool, one in recipes.items()}
            medians = interleaved(f"From nothing to a score of {goal} on {env}", "seconds", contenders)
        ratio(medians, "imitation", "bcnoise")
        ratio(medians, "d3rlpy", "bcnoise")


if __name__ == "__main__":
    main()
