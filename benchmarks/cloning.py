"""Seconds from a new process to a saved lander imitator with a score of 0.95, from 20 clean demonstrations."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import bcnoise
from bcnoise.core.policy import Actor
from bcnoise.core.progress import hidden_progress
from bcnoise.envs.environment import open_environment
from bcnoise.policies.mlp import MLP
from bcnoise.policies.scaling import Scaling
from bcnoise.rollout.parallel import measure_returns
from bcnoise.rollout.plan import EpisodePlan
from bcnoise.rollout.workers import Workers
from benchmarks.measuring import LANDER, interleaved, peer, ratio, run

EPISODES = 20
PLAN = EpisodePlan(open_environment(LANDER), seed=1, episodes=50)


def clone(tool: str, count: int) -> tuple[float, MLP]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, start = Path(scratch), time.time()
        if tool == "bcnoise":
            flags = f"--episodes {EPISODES} --steps {count} --snapshots 0 --eval-episodes 2 --workers 1 --out run"
            run("-m", "bcnoise", "train", "--env", LANDER, "--accelerator", "cpu", *flags.split(), folder=folder)
            saved = folder / "run/policy.safetensors"
            return saved.stat().st_mtime - start, bcnoise.load_policy(saved)
        about, saved = peer(tool, folder, "cloning", episodes=EPISODES, count=count), folder / "imitator.npz"
        arrays, spaces = list(np.load(saved).values()), PLAN.env.spaces
        layers = list(zip(arrays[::2], arrays[1::2], strict=True))
        inputs, outputs = map(Scaling.identity, spaces.sizes)
        policy = MLP(layers, about["activation"], inputs, outputs, spaces, squash=about["squash"])
        return saved.stat().st_mtime - start, policy


def mean_return(actor: Actor) -> float:
    return float(np.mean(measure_returns(PLAN.rollout(actor, "imitator"))["returns"]))


def updates_needed(tool: str, expert: float, random: float) -> int:
    for count in (125 * 2**n for n in range(8)):
        if (score := (mean_return(clone(tool, count)[1]) - random) / (expert - random)) >= 0.95:
            print(f"{tool} reaches {score:.3f} with {count} updates")
            return count
    raise RuntimeError(f"{tool} does not reach a score of 0.95")


def time_to_clone(tool: str, count: int) -> float:
    return clone(tool, count)[0]


def main() -> None:
    with hidden_progress():
        expert, random = mean_return(bcnoise.load_expert(env=LANDER)), PLAN.random_return(Workers(1))
        assert random is not None
        counts = {tool: updates_needed(tool, expert, random) for tool in ("bcnoise", "imitation", "d3rlpy")}
    contenders = {tool: partial(time_to_clone, tool, count) for tool, count in counts.items()}
    medians = interleaved("From nothing to a score of 0.95", "seconds", contenders)
    ratio(medians, "imitation", "bcnoise")
    ratio(medians, "d3rlpy", "bcnoise")


if __name__ == "__main__":
    main()
