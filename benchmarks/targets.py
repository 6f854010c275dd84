"""What `--until-score` and `--until-success` take, with no flag but the target. Each run prints a line of JSON.

    python -m benchmarks.targets legged --teachers FOLDER
    python -m benchmarks.targets locomotion --zoo FOLDER
    python -m benchmarks.targets meta-world

The legged robots run one after another and are timed. The others share the cores, with one worker each.
"""

import argparse
import contextlib
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import bcnoise
from bcnoise.core.progress import hidden_progress
from bcnoise.sim.environment import open_environment
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import episodes_of
from bcnoise.sim.workers import Workers
from benchmarks.measuring import run

Row = dict[str, Any]

TEACHERS = {
    "Go1JoystickFlatTerrain-v1": "go1_policy.onnx",
    "G1JoystickFlatTerrain-v1": "g1_policy.onnx",
    "BerkeleyHumanoidJoystickFlatTerrain-v1": "bh_policy.onnx",
    "LeapCubeReorient-v1": "leap_reorient_policy.onnx",
}
AGENTS = {
    "HalfCheetah-v5": "sac/HalfCheetah-v3_1",
    "Hopper-v5": "tqc/Hopper-v3_1",
    "Walker2d-v5": "tqc/Walker2d-v3_1",
    "BipedalWalker-v3": None,
}
_DEMONSTRATIONS = 10
_NEW_EPISODES = 20
_SHOWN = ("reached", "limit", "rounds", "episodes", "steps", "labels", "test_episodes")
_TRAIN = "import json, sys, bcnoise; print(json.dumps(dict(bcnoise.train(**json.loads(sys.argv[1])))))"


def summary(result: Any) -> Row:
    until = result["until"]
    return {name: until[name] for name in _SHOWN} | {"tested": until["last_test"]["estimate"]}


def legged(env: str, teacher: Path, seed: int) -> Row:
    """Time the whole of a new process, with its tests and its report."""
    flags = {"env": env, "expert": str(teacher.resolve()), "until_score": 0.95, "seed": seed}
    start = time.perf_counter()
    result = json.loads(run("-c", _TRAIN, json.dumps(flags), folder=Path.cwd()))
    seconds = round(time.perf_counter() - start)
    return {"env": env, "seed": seed, "seconds": seconds, "score": result["until"]["tested_score"]} | summary(result)


def locomotion(env: str, expert: Path | None, seed: int) -> Row:
    result = bcnoise.train(env=env, expert=expert, until_score=0.95, seed=seed, workers=1)
    return {"env": env, "seed": seed, "score": result["until"]["tested_score"]} | summary(result)


def meta_world(task: str, seed: int) -> Row:
    """Run to the target, then within ten episodes, and then clone ten demonstrations plainly."""
    env = f"MetaWorld/{task}-v3"
    flags: Row = {"env": env, "expert": f"metaworld.policies:{scripted_experts()[task]}", "seed": seed, "workers": 1}
    flags["alpha"] = 1  # which spares the replays that estimate it, and changes no policy or test
    free = bcnoise.train(**flags, until_success=0.9)
    # A run that needed no more is the same with the limit.
    is_within = free["until"]["episodes"] <= _DEMONSTRATIONS
    limited = free if is_within else bcnoise.train(**flags, until_success=0.9, episodes=_DEMONSTRATIONS)
    plain = bcnoise.train(**flags, episodes=_DEMONSTRATIONS, snapshots=0, eval_episodes=2)
    expert = free["outcomes"]["expert"]
    return (
        {"task": task, "seed": seed, "expert": [expert["successes"], expert["episodes"]]}
        | summary(free)
        | {
            "within_ten": success_on_new_episodes(env, limited["path"], seed),
            "plain": success_on_new_episodes(env, plain["path"], seed),
        }
    )


def success_on_new_episodes(env: str, folder: str, seed: int) -> float:
    """Measure on episodes that have chosen nothing, since a test that was passed flatters its policy."""
    plan = EpisodePlan(open_environment(env, {"partially_observable": False}), seed, _NEW_EPISODES, "reevaluation")
    episodes = episodes_of(plan.rollout(bcnoise.load_policy(folder), "imitator"))
    return sum(bool(episode.success) for episode in episodes) / _NEW_EPISODES


def scripted_experts() -> dict[str, str]:
    """Give the name of each task's expert, by the task's name in EnvPool."""
    from metaworld.policies import ENV_POLICY_MAP

    return {task.removesuffix("-v3").title().replace("-", ""): kind.__name__ for task, kind in ENV_POLICY_MAP.items()}


def in_a_scratch_folder(job: Callable[[], Row]) -> Row:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), hidden_progress():
        return job()


def jobs_of(options: argparse.Namespace) -> Iterator[partial[Row]]:
    for seed in options.seeds or range(5 if options.suite == "locomotion" else 1):
        if options.suite == "legged":
            folder = options.teachers.resolve()
            yield from (partial(legged, env, folder / name, seed) for env, name in TEACHERS.items())
        elif options.suite == "locomotion":
            folder = options.zoo.resolve()
            yield from (partial(locomotion, env, folder / name if name else None, seed) for env, name in AGENTS.items())
        else:
            yield from (partial(meta_world, task, seed) for task in scripted_experts())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=["legged", "locomotion", "meta-world"])
    parser.add_argument("--teachers", type=Path, default=Path(), help="the folder of Playground's ONNX files")
    parser.add_argument("--zoo", type=Path, default=Path(), help="a checkout of rl-trained-agents")
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--only", nargs="+", help="the ids, or Meta-World's tasks, to run")
    options = parser.parse_args()
    jobs = [job for job in jobs_of(options) if not options.only or job.args[0] in options.only]
    with Workers(1 if options.suite == "legged" else None) as workers:
        for at, row in workers.as_completed(partial(in_a_scratch_folder, job) for job in jobs):
            failed = {"failed": jobs[at].args[0], "error": str(row)}
            print(json.dumps(failed if isinstance(row, Exception) else row), flush=True)


if __name__ == "__main__":
    main()
