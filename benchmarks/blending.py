"""Ways to join one chunk to the next, for the same trained networks.

python -m benchmarks.blending pusht RUN...         runs of configs/pusht.yaml, from the same 200 starts
python -m benchmarks.blending recordings RUN DATA  a run with a chunk, along the episodes that it held out
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np

import bcnoise
from bcnoise.core.spaces import Array
from bcnoise.evaluation.intervals import student_interval
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.smoothing import Smoothing

Step = Callable[[Array], Array]

_STARTS = range(1_000_000, 1_000_200)
_AGEING = 0.01  # the m of Zhao et al. (2023), whose weights are exp(−m i) with the oldest plan first
_PLAIN = "No blending"


def ensembled(policy: Imitator, stride: int, seed: int) -> Step:
    """Plan every `stride` steps, and average what all of the plans so far have for the present step."""
    rng = np.random.default_rng(seed)
    past: list[Array] = []
    plans: list[Array] = []  # what is left of each, the oldest first

    def step(observation: Array) -> Array:
        past.append(observation)
        time = len(past) - 1
        if time % stride == 0:
            seen = np.array([past[at] for at in policy.window.past(np.array([time]))[0]])
            plans.append(policy.plan(seen[None], {}, policy.noise([rng]))[0])
        action = np.average([plan[0] for plan in plans], axis=0, weights=np.exp(-_AGEING * np.arange(len(plans))))
        plans[:] = [plan[1:] for plan in plans if len(plan) > 1]
        return np.asarray(action)

    return step


def ways(policy: Imitator) -> dict[str, Callable[[int], Step]]:
    """Give, for each way, the function that starts an episode from a seed."""
    plain = policy.unsmoothed()
    faded = replace(plain, window=plain.window.replace(smoothing=Smoothing()))
    return {
        _PLAIN: lambda seed: plain.episode(seed, check=False),
        "Ensembling, a plan at every step": lambda seed: ensembled(plain, 1, seed),
        "Ensembling, the usual plans": lambda seed: ensembled(plain, plain.window.execute, seed),
        "Cross-fade": lambda seed: faded.episode(seed, check=False),
        "Cross-fade and limit": lambda seed: policy.episode(seed, check=False),
    }


def on_pusht(start: Callable[[int], Step]) -> Iterator[tuple[float, bool]]:
    """Yield each episode's score, and whether it succeeded."""
    env = gymnasium.make("examples.pusht:PushTKeypoints-v0")
    for seed in _STARTS:
        act = start(seed)
        observation, _ = env.reset(seed=seed)
        score = 0.0
        terminated = truncated = False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            score = max(score, float(reward))
        yield score, terminated


def pusht(runs: list[Path]) -> None:
    """The intervals are over the starts, each averaged over the runs."""
    by_run = []
    for run in runs:
        by_run.append({name: list(on_pusht(start)) for name, start in ways(bcnoise.load_policy(run)).items()})
        print(run, {name: np.mean(own, axis=0).round(3).tolist() for name, own in by_run[-1].items()}, flush=True)
    means = {name: np.mean([own[name] for own in by_run], axis=0) for name in by_run[0]}
    for name, outcomes in means.items():
        cells = []
        for column, what in enumerate(("score", "success")):
            gain = student_interval(outcomes[:, column] - means[_PLAIN][:, column])
            cells.append(
                f"{what} {outcomes[:, column].mean():.3f}, {gain.mean:+.3f} [{gain.low:+.3f}, {gain.high:+.3f}]"
            )
        print(f"{name:<34}", "   ".join(cells))


def recordings(run: Path, data: Path) -> None:
    """A step is the largest change of any one action."""
    policy = bcnoise.load_policy(run)
    episodes = [one for one in bcnoise.load_dataset(data) if one.content_digest in policy.origin["validated_on"]]
    labels = [episode.labels for episode in episodes]
    commands = {"The person": labels}
    for name, start in ways(policy).items():
        commands[name] = [np.array(list(map(start(0), episode.observations))) for episode in episodes]
    print(f"{len(episodes)} episodes")
    for name, actions in commands.items():
        steps = np.concatenate([np.abs(np.diff(own, axis=0)).max(axis=1) for own in actions])
        error = np.sqrt(np.square(np.concatenate(actions) - np.concatenate(labels)).sum(axis=1).mean())
        large = np.quantile(steps, 0.99)
        print(f"{name:<34} largest step {steps.max():.3g}, 99th percentile {large:.3g}, error {error:.3g}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("on", choices=["pusht", "recordings"])
    parser.add_argument("paths", type=Path, nargs="+")
    options = parser.parse_args()
    if options.on == "pusht":
        pusht(options.paths)
    else:
        recordings(*options.paths)


if __name__ == "__main__":
    main()
