"""How many of a policy's failures its unfamiliarity catches, how early, and how many of its successes it stops.

python -m benchmarks.alarms pusht RUN...  runs of configs/pusht.yaml
python -m benchmarks.alarms meta-world    each fifth task, cloned with the defaults from 20 recorded successes
    python -m benchmarks.alarms later DATA    a dataset's later episodes, for a policy from its first ones
"""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import bcnoise
from bcnoise.imitator.familiarity import straying_along
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.environment import open_environment
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import episodes_of
from bcnoise.sim.workers import Workers
from benchmarks.targets import in_a_scratch_folder, scripted_experts

_TRIALS = 100
_RECORDINGS = 20
_SEED = 7
_NEAR_MISS = 0.8  # a score from which a failure on Push-T ends much as the demonstrations do


@dataclass(frozen=True)
class Trial:
    """A trial is one episode of a policy."""

    success: bool
    highest_reward: float
    steps: int
    alarm: int | None  # the first step that raised it


def trials_of(policy: Imitator, env: str, **env_kwargs: object) -> Iterator[Trial]:
    assert policy.familiarity is not None
    plan = EpisodePlan(open_environment(env, env_kwargs), _SEED, _TRIALS, "reevaluation")
    for episode in episodes_of(plan.rollout(policy, "imitator")):
        alarms = np.flatnonzero(straying_along(policy.familiarity.distances(episode.observations, [])) > 1)
        yield Trial(
            bool(episode.success), episode.max_reward or 0, len(episode), int(alarms[0]) if len(alarms) else None
        )


def meta_world(task: str) -> list[Trial]:
    """The expert's episodes are given as plain recordings, so that nothing is known of who made them."""
    env = f"MetaWorld/{task}-v3"
    expert = f"metaworld.policies:{scripted_experts()[task]}"
    collected = bcnoise.load_dataset(
        bcnoise.collect(env=env, expert=expert, episodes=2 * _RECORDINGS, workers=1)["path"]
    )
    successes = [one for one in collected if one.success][:_RECORDINGS]
    recordings = [{"observations": one.observations, "actions": one.labels} for one in successes]
    run = bcnoise.train(data=recordings, snapshots=0, workers=1)
    return list(trials_of(bcnoise.load_policy(run["path"]), env, partially_observable=False))


def later(data: Path) -> None:
    """The checks do not depend on the network, so that is hardly trained."""
    dataset = bcnoise.load_dataset(data)
    for count in range(_RECORDINGS, len(dataset), _RECORDINGS):
        with tempfile.TemporaryDirectory() as scratch:
            run = bcnoise.train(data=data, episodes=count, steps=1, snapshots=0, out=Path(scratch, "run"))
            policy = bcnoise.load_policy(run["path"])
        assert policy.admission and policy.familiarity
        paths = [episode.observations for episode in dataset[count:]]
        refused = sum(policy.admission.why_refused(path[0], []) is not None for path in paths)
        alarms = sum(straying_along(policy.familiarity.distances(path, [])).max() > 1 for path in paths)
        print(f"From {count}: of the other {len(paths)}, {refused} are refused and {alarms} raise it", flush=True)


def summary(trials: list[Trial]) -> str:
    successes = [one for one in trials if one.success]
    failures = [one for one in trials if not one.success]
    caught = [one.alarm for one in failures if one.alarm is not None]
    when = f", at the median step {np.median(caught):.0f} of {failures[0].steps}" if caught else ""
    false_alarms = sum(one.alarm is not None for one in successes)
    return (
        f"{len(caught)} of {len(failures)} failures caught{when}; {false_alarms} of {len(successes)} successes raise it"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("on", choices=["pusht", "meta-world", "later"])
    parser.add_argument("paths", type=Path, nargs="*")
    options = parser.parse_args()
    if options.on == "later":
        later(*options.paths)
        return
    everything: list[Trial] = []
    if options.on == "pusht":
        for run in options.paths:
            trials = list(trials_of(bcnoise.load_policy(run), "examples.pusht:PushTKeypoints-v0"))
            everything += trials
            print(f"{run}: {summary(trials)}", flush=True)
    else:
        tasks = list(scripted_experts())[::5]
        with Workers(None) as workers:
            for at, trials in workers.as_completed(
                partial(in_a_scratch_folder, partial(meta_world, one)) for one in tasks
            ):
                if isinstance(trials, Exception):
                    raise trials
                everything += trials
                print(f"{tasks[at]}: {summary(trials)}", flush=True)
    print(f"In all: {summary(everything)}")
    if options.on == "pusht":
        gross = [one for one in everything if one.success or one.highest_reward < _NEAR_MISS]
        print(f"Without the near misses: {summary(gross)}")


if __name__ == "__main__":
    main()
