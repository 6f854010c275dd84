"""A sweep or a study is a folder of tasks, which can be resumed with the same experts and new starts."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bcnoise.config.folders import changed_expert, check_same_fingerprints, resumable_folder
from bcnoise.config.settings import StudySettings, SweepSettings
from bcnoise.core.errors import reading
from bcnoise.core.files import read_json, write_json
from bcnoise.core.formats import TASK
from bcnoise.core.notices import warn
from bcnoise.sim.environment import Environment
from bcnoise.sim.loop import Rollout, run_episodes
from bcnoise.sim.tasks import Outcomes, Task, connect, run_tasks
from bcnoise.sim.used_starts import UsedStarts

_STARTS = Path("tasks", "starts.json")


@contextmanager
def finished_tasks(
    command: str,
    name: str,
    settings: SweepSettings | StudySettings,
    envs: Sequence[Environment],
    fingerprints: list[str],
    tasks: Mapping[str, Task],
) -> Iterator[tuple[Path, Outcomes]]:
    """Run the tasks in the command's folder. Any that failed are raised once the others have been reported."""
    workers = settings.workers
    scheduler = settings.scheduler
    if any(env.in_this_process for env in envs):
        if scheduler:
            warn("There may be only one copy of the environment, so the tasks run here and not on the cluster.")
        workers = 1
        scheduler = None
    if scheduler:  # one that cannot be reached is refused before a folder is made
        connect(scheduler).close()
    with resumable_folder(command, settings, "checkpoints", name) as folder:
        _pin_experts(folder, fingerprints)
        if used := [env.used_starts.to_json() for env in envs if env.used_starts]:
            write_json(folder / _STARTS, {"format": TASK.newest, "used_starts": used})
        outcomes = run_tasks(tasks, folder / "tasks", workers, scheduler)
        yield folder, outcomes
        outcomes.raise_failures()


def past_interrupted_starts(env: Environment, resumed: Path | None, episodes: int) -> Environment:
    """Move the environment past the starts that an interrupted experiment took, and reserve those of `episodes`."""
    if resumed and (resumed / _STARTS).exists():
        with reading(resumed / _STARTS, TASK.what):
            earlier = [UsedStarts.model_validate(one) for one in read_json(resumed / _STARTS, TASK)["used_starts"]]
        env = env.passing_over(earlier)
    return env.reserving(episodes)


def _pin_experts(folder: Path, fingerprints: list[str]) -> None:
    record = folder / "tasks" / "experts.json"
    if record.exists():
        check_same_fingerprints(folder, read_json(record, TASK).get("fingerprints"), fingerprints)
    else:
        record.parent.mkdir(exist_ok=True)
        write_json(record, {"format": TASK.newest, "fingerprints": fingerprints})


def check_repeats_its_task(resumed: Path | None, task: str, rollout: Rollout) -> None:
    """Refuse to go on with Python objects that no longer give the first return of a finished task."""
    if resumed is None or not (rollout.env.independent and (resumed / "tasks" / f"{task}.json").exists()):
        return
    stored = read_json(resumed / "tasks" / f"{task}.json", TASK)["returns"][0]
    (episode,) = run_episodes(replace(rollout, indices=rollout.indices[:1]).unfilmed())
    if not math.isclose(episode.total_reward or 0.0, stored, rel_tol=1e-3, abs_tol=1e-9):
        raise changed_expert(resumed)
