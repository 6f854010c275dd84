"""The steps and the time to a Go1 student with a score of 0.95, by `--until-score` and by rsl_rl's distillation.

    python -m benchmarks.beside_rsl_rl go1_policy.onnx [--tune]

Both run on one core, with the same network, and are judged by their first checkpoint that reaches the score on the
same episodes. That judging is not timed. `--tune` tries rsl_rl's settings on another seed.
"""

import argparse
import contextlib
import itertools
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import envpool
import numpy as np
import torch
from rsl_rl.algorithms import Distillation
from rsl_rl.models import MLPModel
from rsl_rl.storage import RolloutStorage
from tensordict import TensorDict

import bcnoise
from bcnoise.config.recipes import RECIPES
from bcnoise.core.policy import Act, Actor, Policy
from bcnoise.core.progress import hidden_progress
from bcnoise.imitator.adapting import given_everything
from bcnoise.sim.actors import RandomActor
from bcnoise.sim.environment import open_environment
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import episodes_of
from benchmarks.distilling import GO1

_SCORE = 0.95
_EPISODES = 16
_FIRST_CHECKPOINT = 10_000  # steps
_MOST_STEPS = 400_000
_ROLLOUT = 24  # steps of each robot between updates, as in Isaac Lab's settings


class Tuning(NamedTuple):
    """These settings of rsl_rl's distillation were tried."""

    robots: int
    epochs: int
    gradient_length: int
    learning_rate: float
    noise: float


TRIED = [
    Tuning(16, 2, 12, 1e-3, 0.1),
    Tuning(16, 2, 2, 1e-3, 0.1),
    Tuning(32, 4, 4, 1e-3, 0.1),
    Tuning(32, 4, 4, 3e-3, 0.05),
    Tuning(16, 8, 8, 3e-3, 0.05),
]
CHOSEN = TRIED[2]


class Checkpoint(NamedTuple):
    """A student comes with what it has taken so far."""

    student: Actor
    steps: int
    seconds: float


class Teacher(torch.nn.Module):
    """It gives rsl_rl the same ONNX session that bcnoise runs."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, groups: TensorDict) -> torch.Tensor:
        return torch.from_numpy(self.policy({"state": groups["state"].numpy()})).float()

    def reset(self, dones: torch.Tensor) -> None:
        """Do nothing, since it has no state."""


class Student:
    """It lets bcnoise run rsl_rl's student."""

    def __init__(self, model: MLPModel) -> None:
        self.model = model
        self.spaces = open_environment(GO1).spaces

    def begin(self, seeds: Sequence[int]) -> Act:
        def act(observations: np.ndarray, *_: object) -> np.ndarray:
            with torch.no_grad():
                return np.asarray(self.model(as_groups(self.spaces.named(observations))).numpy())

        return act


def as_groups(observations: dict[str, np.ndarray]) -> TensorDict:
    state = torch.tensor(observations["state"], dtype=torch.float32)
    return TensorDict({"state": state}, batch_size=[len(state)])


def by_rsl_rl(teacher: Path, seed: int, tuning: Tuning) -> Iterator[Checkpoint]:
    """Run the loop of rsl_rl's runner, without its logging, and stop at checkpoints that are a quarter apart."""
    start = time.perf_counter()
    torch.manual_seed(seed)
    pool = envpool.make_gymnasium(GO1, num_envs=tuning.robots, num_threads=1, seed=1000 * seed)
    box = pool.action_space
    groups = as_groups(pool.reset()[0])
    noise = {"class_name": "GaussianDistribution", "init_std": tuning.noise}
    hidden = RECIPES["target"].values["hidden"]
    student = MLPModel(groups, {"student": ["state"]}, "student", len(box.low), hidden, "swish", True, None, noise)
    storage = RolloutStorage("distillation", tuning.robots, _ROLLOUT, groups, list(box.shape), "cpu")
    labeller = Teacher(bcnoise.load_expert(teacher, env=GO1))
    method = Distillation(student, labeller, storage, tuning.epochs, tuning.gradient_length, tuning.learning_rate, 1.0)
    due = _FIRST_CHECKPOINT
    for steps in range(tuning.robots * _ROLLOUT, _MOST_STEPS, tuning.robots * _ROLLOUT):
        with torch.inference_mode():
            for _ in range(_ROLLOUT):
                actions = method.act(groups).numpy().clip(box.low, box.high).astype(float)
                observations, rewards, terminated, truncated, _ = pool.step(actions)
                groups = as_groups(observations)
                method.process_env_step(groups, torch.tensor(rewards), torch.tensor(terminated | truncated), {})
        method.update()
        if steps >= due:
            due = round(1.25 * due)
            paused = time.perf_counter()
            yield Checkpoint(Student(student), steps, paused - start)
            start += time.perf_counter() - paused


def by_bcnoise(teacher: Path, seed: int) -> Iterator[Checkpoint]:
    """Give each round's policy, with all that had been run before it was saved, tests included."""
    start = time.time()
    result = bcnoise.train(env=GO1, expert=teacher, until_score=_SCORE, seed=seed, workers=1)
    print(f"  The whole of bcnoise.train took {time.time() - start:.0f} s and {result['until']['steps']:,} steps.")
    folder = Path(result["path"])
    (dataset,) = map(bcnoise.load_dataset, Path("data").iterdir())
    for round_, path in zip(result["until"]["history"], sorted(folder.glob("snapshots/*")), strict=True):
        steps = sum(map(len, itertools.islice(dataset, round_["trained_on"])))
        yield Checkpoint(given_everything(bcnoise.load_policy(path)), steps, path.stat().st_mtime - start)


class Judge:
    """A judge scores students on episodes that neither tool has used."""

    def __init__(self, teacher: Path) -> None:
        self.plan = EpisodePlan(open_environment(GO1), 0, _EPISODES, "comparison")
        self.random = self.mean_return(RandomActor(self.plan.env.spaces))
        self.lead = self.mean_return(bcnoise.load_expert(teacher, env=GO1)) - self.random

    def mean_return(self, actor: Actor) -> float:
        return float(np.mean([episode.total_reward for episode in episodes_of(self.plan.rollout(actor, "imitator"))]))

    def report(self, name: str, checkpoints: Iterator[Checkpoint]) -> None:
        for student, steps, seconds in checkpoints:
            score = (self.mean_return(student) - self.random) / self.lead
            if score >= _SCORE:
                print(f"{name}: {score:.3f} after {steps:,} steps and {seconds:.1f} s", flush=True)
                return
        print(f"{name}: no checkpoint reached {_SCORE}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("teacher", type=lambda text: Path(text).resolve())
    parser.add_argument("--tune", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    import bcnoise.workflows.fitting  # noqa: F401  so that neither tool's imports are timed

    with hidden_progress():
        judge = Judge(options.teacher)
        for tuning in TRIED if options.tune else ():
            judge.report(str(tuning), by_rsl_rl(options.teacher, 100, tuning))
        for seed in () if options.tune else range(3):
            judge.report(f"rsl_rl, seed {seed}", by_rsl_rl(options.teacher, seed, CHOSEN))
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                judge.report(f"bcnoise, seed {seed}", by_bcnoise(options.teacher, seed))


if __name__ == "__main__":
    main()
