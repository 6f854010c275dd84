"""`bcnoise runs` lists the runs in a folder, from their records alone."""

import os

from bcnoise.config.runs import METRICS, Run
from bcnoise.config.settings import RunsSettings
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import read_json
from bcnoise.core.formats import RESULT
from bcnoise.core.notices import warn
from bcnoise.evaluation.ranking import over_tasks
from bcnoise.evaluation.results import RunResult
from bcnoise.evaluation.summaries import ListedRun, RunList


def list_runs(settings: RunsSettings) -> RunList:
    folder = settings.folder
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name the one that holds the runs.")
    runs = [Run(path) for path in (folder, *sorted(folder.iterdir())) if Run(path).record.is_file()]
    listed = list(map(_listed, runs))
    return RunList(runs=listed, over_tasks=over_tasks(listed), path=str(folder))


def _listed(run: Run) -> ListedRun:
    name = run.folder.resolve().name
    try:
        record = run.read_record()
        folders = [os.path.normpath(run.folder / path) for path in (record.dataset, *record.further_datasets) if path]
        listed = ListedRun(name=name, state="unfinished", data=", ".join(folders) or None)
        if not (run.folder / METRICS).exists():
            return listed
        with reading(run.folder / METRICS, RESULT.what):
            result = RunResult.model_validate(read_json(run.folder / METRICS, RESULT))
    except InputError as error:  # one damaged run must not hide the others
        warn(str(error))
        return ListedRun(name=name, state="unreadable")
    counted = result.counted
    return listed.replace(
        state="finished",
        env=result.env,
        episodes=result.train.episodes if result.train else None,
        recipe=result.recipe.name if result.recipe else None,
        held_out_rmse=result.held_out.rmse if result.held_out else None,
        verdict=result.verdict,
        score=result.without_noise.normalized_score,
        success=counted.successes / counted.episodes if counted and counted.successes is not None else None,
    )
