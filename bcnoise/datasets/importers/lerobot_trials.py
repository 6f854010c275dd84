"""LeRobot writes a policy's trials as the eval_info.json of an evaluation, or as the episodes of a dataset."""

from pathlib import Path

import numpy as np

from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.files import Json
from bcnoise.core.numbers import plural
from bcnoise.datasets.importers.lerobot import find_lerobot, listed_episodes
from bcnoise.datasets.importers.lerobot_metadata import INFO, Metadata
from bcnoise.datasets.importers.parquet_columns import values_of
from bcnoise.datasets.importers.remarks import find_remarks
from bcnoise.datasets.importers.source_files import load_json
from bcnoise.datasets.trial import Trial

EVALUATION = "eval_info.json"
_SUCCESS = ("next.success", "success", "is_success")


def policy_named_by(path: Path) -> str:
    """The policy is named by the file or the dataset, or by its folder where the file has LeRobot's own name."""
    if path.is_dir():
        return path.resolve().name
    return path.resolve().parent.name if path.stem == Path(EVALUATION).stem else path.stem


def read_lerobot_trials(path: Path, name: str, success_column: str | None) -> list[Trial]:
    return _recorded(path, name, success_column) if path.is_dir() else _evaluated(path, name)


def _recorded(folder: Path, name: str, success_column: str | None) -> list[Trial]:
    """An episode is a success if any of its steps says so, and no person has taken over in it."""
    if not find_lerobot(folder):
        raise InputError(f"{folder} is a folder, and holds neither LeRobot's {EVALUATION} nor its {INFO}.")
    require("pyarrow", "recordings")
    meta = Metadata(folder)
    flags = [key.name for key in meta.keys if key.vector and key.size == 1]
    success = next((one for one in ([success_column] if success_column else _SUCCESS) if one in flags), None)
    if success is None:
        raise InputError(
            f"{folder} has {plural(len(meta.lengths), 'episode')}, and no column {success_column or _SUCCESS[0]} to "
            "say which succeeded. Write a sheet with the columns trial, policy and success, and a row for each episode."
        )
    remarks = find_remarks(flags)
    columns = {role: remarks[role] for role in ("intervened", "task") if role in remarks} | {"success": success}
    tasks = meta.tasks()
    trials = []
    with reading(folder, "a LeRobot dataset"):
        files = list(dict.fromkeys(meta.data_file(index) for index in meta.lengths))
        for _, index, table in listed_episodes(meta, files, list(columns.values())):
            where = f"{folder}, episode {index}"
            values = {
                role: np.asarray(values_of(f"{where}: {one}", table[one])).ravel() for role, one in columns.items()
            }
            if not np.isin(values["success"], (0, 1)).all():
                raise InputError(f"{where}: {success} should be true or false at each step.")
            has_succeeded = values["success"].any() and not np.any(values.get("intervened", False))
            task = tasks.get(int(values["task"][0]), "") if len(tasks) > 1 and "task" in values else ""
            trials.append(Trial(name, float(has_succeeded), None, where, task=task))
    return trials


def _evaluated(path: Path, name: str) -> list[Trial]:
    with reading(path, "LeRobot's eval_info.json"):
        record = load_json(path)
        if "per_episode" in record:
            outcomes = [(one["success"], one.get("seed"), "") for one in record["per_episode"]]
        elif "per_task" in record:
            outcomes = [
                (flag, None, _task(task, at) if len(record["per_task"]) > 1 else "")
                for at, task in enumerate(record["per_task"])
                for flag in task["metrics"]["successes"]
            ]
        else:
            raise ValueError("it has neither per_episode nor per_task")
        if not all(flag in (True, False) for flag, _, _ in outcomes):
            raise ValueError("a success is not true or false")
    return [
        Trial(name, float(flag), None if seed is None else str(seed), f"{path}, episode {at}", task=task)
        for at, (flag, seed, task) in enumerate(outcomes)
    ]


def _task(task: Json, position: int) -> str:
    return f"{task.get('task_group', 'task')} {task.get('task_id', position)}"
