"""`bcnoise train` collects demonstrations, fits an imitator, evaluates it and reports.

Lightning takes seconds to import. So this module does without it, and the first episodes run while it loads.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from bcnoise.config.folders import resumable_folder
from bcnoise.config.runs import METRICS, Run
from bcnoise.config.settings import TrainSettings
from bcnoise.config.trust import code_flags
from bcnoise.config.yaml_files import stored_settings
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import read_json
from bcnoise.core.formats import RESULT
from bcnoise.core.importing import is_own_process, without_garbage_collection
from bcnoise.core.policy import Policy
from bcnoise.core.progress import hidden_progress
from bcnoise.evaluation.measurement import measure
from bcnoise.evaluation.reference import Reference
from bcnoise.evaluation.results import RunResult
from bcnoise.evaluation.targets import most_tested
from bcnoise.reporting.tensorboard import Board, curve_values
from bcnoise.sim.running import run_expert, run_imitator_ahead
from bcnoise.sim.workers import Later, Workers
from bcnoise.training.collecting import collect_round
from bcnoise.training.methods import method_for
from bcnoise.training.rounds import plan_rounds
from bcnoise.training.run_dataset import check_same_sources, dataset_of, fingerprints_of, with_starts_reserved
from bcnoise.training.sources import Sources, open_sources

if TYPE_CHECKING:
    from lightning.pytorch import Callback

    from bcnoise.training.checkpoints import Checkpoint
    from bcnoise.training.monitor import Values


def train(given: TrainSettings, callbacks: Sequence[Callback] = ()) -> RunResult:
    if given.resume and (given.resume / METRICS).exists():
        return _finished(given.resume)
    _check_callbacks(callbacks)
    sources = open_sources(given)
    check_same_sources(given.provenance, sources)
    settings = sources.settings

    with (
        resumable_folder("train", settings, "checkpoints", sources.name, fingerprints_of(sources)) as folder,
        Workers(settings.workers) as workers,
        Board(folder) as board,
    ):
        # Find out how far an interrupted run had come.
        run = Run(folder)
        checkpoint = _latest_checkpoint(run, sources)
        dataset = dataset_of(run, sources, checkpoint)
        sources = with_starts_reserved(run, sources, dataset, most_tested(settings))

        load = partial(_import_lightning, sources)
        score = _scorer_of_snapshots(sources, workers, resumed=checkpoint is not None)
        if sources.demonstration and not (settings.has_target or checkpoint):
            method = method_for(settings)
            first = plan_rounds(method, run.read_record().held_out)[:1]
            collect_round(method, sources.demonstration, first, None, dataset, workers, meanwhile=load)

        load()
        from bcnoise.workflows.fitting import Started, fit_and_report

        return fit_and_report(Started(run, sources, dataset, checkpoint, score), workers, board, callbacks)


def _import_lightning(sources: Sources) -> None:
    has_users_code = code_flags(stored_settings(sources.settings)) or (sources.env and not sources.env.well_known)
    with without_garbage_collection(keep_frozen=is_own_process() and not has_users_code):
        importlib.import_module("bcnoise.workflows.fitting")


def _check_callbacks(callbacks: Sequence[object]) -> None:
    if not callbacks:
        return
    from lightning.pytorch import Callback

    if not all(isinstance(callback, Callback) for callback in callbacks):
        raise InputError("callbacks should be a list of lightning.pytorch.Callback objects.")


def _latest_checkpoint(run: Run, sources: Sources) -> Checkpoint | None:
    if run.latest_checkpoint is None:
        return None
    _import_lightning(sources)
    from bcnoise.training.checkpoints import read_checkpoint

    return read_checkpoint(run.latest_checkpoint)


def _finished(folder: Path) -> RunResult:
    with reading(folder / METRICS, RESULT.what):
        return RunResult.model_validate(read_json(folder / METRICS, RESULT) | {"path": str(folder)})


def _scorer_of_snapshots(sources: Sources, workers: Workers, resumed: bool) -> Callable[[Policy], Later[Values]] | None:
    """Run the expert on the monitoring episodes, and give the function that holds a snapshot against it."""
    settings = sources.settings
    plan = sources.plan("monitoring", settings.monitor_episodes)
    if settings.has_target or not (plan and settings.monitor_episodes and settings.snapshots):
        return None
    try:
        with hidden_progress():
            reference = Reference.on(plan, settings).with_expert(run_expert(plan, workers))
    except InputError as error:
        if not resumed:
            error.add_note("Nothing is trained yet, so start again when that is mended.")
        raise
    # Monitoring certifies nothing, and an early snapshot may fall outside the range.
    reference = reference.without_return_range()

    def score(snapshot: Policy) -> Later[Values]:
        runs = run_imitator_ahead(plan, snapshot, workers)
        return runs.then(lambda own: curve_values(measure(snapshot, reference, own).metrics, settings.monitor_episodes))

    return score
