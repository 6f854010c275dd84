"""What sweeps and studies share: run the tasks, then summarise and report those that finished."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from bcnoise.config.settings import StudySettings, SweepSettings
from bcnoise.config.trust import command_line
from bcnoise.config.yaml_files import CONFIG, stored_settings
from bcnoise.core.errors import reading
from bcnoise.core.files import Json, read_json, write_json
from bcnoise.core.formats import TASK
from bcnoise.core.notices import warn, warnings_so_far
from bcnoise.core.runs import METRICS
from bcnoise.evaluation.summaries import Study, Sweep
from bcnoise.experts.loading import Expert
from bcnoise.sim.environment import Environment
from bcnoise.sim.tasks import Task, connect, run_tasks
from bcnoise.sim.used_starts import UsedStarts
from bcnoise.workflows.steps.opening import check_same_expert, resumable_folder

R = TypeVar("R", Sweep, Study)

_STARTS = Path("tasks", "starts.json")


@dataclass(frozen=True)
class Experiment(Generic[R]):
    command: str
    name: str  # of its default folder
    envs: Sequence[Environment]
    experts: Sequence[Expert]
    tasks: Mapping[str, Task]
    summarise: Callable[[dict[str, Json], Path], R]  # from the results of the tasks that finished, and the folder
    write_report: Callable[[Path, R, Json, str], None]  # folder, result, settings, command


def run_experiment(experiment: Experiment[R], settings: SweepSettings | StudySettings) -> R:
    workers = settings.workers
    scheduler = settings.scheduler
    if any(env.serial for env in experiment.envs):
        if scheduler:
            warn("The episodes run one at a time, so the tasks run here and not on the cluster.")
        workers = 1
        scheduler = None
    if scheduler:  # one that cannot be reached is refused before a folder is made
        connect(scheduler).close()
    with resumable_folder(experiment.command, settings, "checkpoints", experiment.name) as folder:
        _pin_experts(folder, experiment.experts)
        used = [env.used_starts.to_json() for env in experiment.envs if env.used_starts]
        if used:
            write_json(folder / _STARTS, {"format": TASK.newest, "used_starts": used})
        outcomes = run_tasks(experiment.tasks, folder / "tasks", workers, scheduler)
        result = experiment.summarise(outcomes.results, folder)
        result = result.replace(failed=sorted(outcomes.failures), warnings=warnings_so_far(), path=str(folder))
        command = command_line(experiment.command, "--config", folder / CONFIG, settings)
        experiment.write_report(folder, result, stored_settings(settings), command)
        write_json(folder / METRICS, result.to_json())
        outcomes.raise_failures()
    return result


def with_new_starts(env: Environment, resumed: Path | None, episodes: int) -> Environment:
    """The environment past the starts that an interrupted experiment took, with those of `episodes` reserved."""
    if resumed and (resumed / _STARTS).exists():
        with reading(resumed / _STARTS, TASK.what):
            earlier = [UsedStarts.model_validate(one) for one in read_json(resumed / _STARTS, TASK)["used_starts"]]
        env = env.passing_over(earlier)
    return env.reserving(episodes)


def _pin_experts(folder: Path, experts: Sequence[Expert]) -> None:
    record = folder / "tasks" / "experts.json"
    fingerprints = [expert.fingerprint for expert in experts]
    if record.exists():
        check_same_expert(folder, read_json(record, TASK).get("fingerprints"), fingerprints)
    else:
        record.parent.mkdir(exist_ok=True)
        write_json(record, {"format": TASK.newest, "fingerprints": fingerprints})
