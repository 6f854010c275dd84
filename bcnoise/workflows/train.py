"""`bcnoise train` collects demonstrations, fits an imitator, evaluates it and reports."""

import shlex
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from lightning.pytorch import Callback

from bcnoise.config.folders import repeating_command, resumable_folder
from bcnoise.config.runs import METRICS, Run
from bcnoise.config.settings import TrainSettings
from bcnoise.config.trust import code_flags
from bcnoise.config.yaml_files import python_objects, stored_settings
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import read_json, write_json
from bcnoise.core.formats import RESULT
from bcnoise.core.notices import warnings_so_far
from bcnoise.core.policy import Policy, action_errors
from bcnoise.core.progress import hidden_progress
from bcnoise.datasets.store import Dataset
from bcnoise.evaluation.held_out import Unseen, beside_holding_still, held_out_error
from bcnoise.evaluation.measurement import footprint, is_ahead, measure
from bcnoise.evaluation.outcomes import SuccessChoice
from bcnoise.evaluation.reference import ExpertEpisodes, Reference
from bcnoise.evaluation.results import HeldOut, PolicyMetrics, RunResult
from bcnoise.evaluation.samples import rmse
from bcnoise.evaluation.verdict import with_held_out
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.origin import Origin
from bcnoise.imitator.policy import Imitator
from bcnoise.reporting.frames import frames_as_seen
from bcnoise.reporting.run_charts import ReportedPolicy
from bcnoise.reporting.run_report import write_run_report
from bcnoise.reporting.tensorboard import Board, curve_values
from bcnoise.sim.running import run_expert, run_imitator
from bcnoise.sim.timing import experts_microseconds, microseconds
from bcnoise.sim.workers import Workers
from bcnoise.training.checkpoints import read_checkpoint
from bcnoise.training.cloning import Clone, clone
from bcnoise.training.data import TrainingData
from bcnoise.training.job import check_callbacks
from bcnoise.training.learner import Learner
from bcnoise.training.monitor import Monitor, Values
from bcnoise.training.origins import origin_of
from bcnoise.training.run_dataset import check_same_sources, dataset_of, fingerprints_of, with_starts_reserved
from bcnoise.training.selection import selected_checkpoint
from bcnoise.training.sources import Sources, open_sources
from bcnoise.workflows.until import Pursuit, Tested, most_tested


def train(given: TrainSettings, callbacks: Sequence[Callback] = ()) -> RunResult:
    if given.resume and (given.resume / METRICS).exists():
        return _finished(given.resume)
    check_callbacks(callbacks)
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
        checkpoint = read_checkpoint(run.latest_checkpoint) if run.latest_checkpoint else None
        dataset = dataset_of(run, sources, checkpoint)
        sources = with_starts_reserved(run, sources, dataset, most_tested(settings))

        # Collect and fit.
        score = _scorer_of_snapshots(sources, workers, resumed=checkpoint is not None)
        board.arrange()
        monitor = Monitor(run, sources, dataset, checkpoint.updates if checkpoint else 0, score, board.add_scalars)
        tested = None
        until = None
        if settings.has_target:
            learner = Learner(run, sources, dataset, workers, callbacks, monitor)
            cloned, tested, until = Pursuit(learner, board.add_scalars).run()
        else:
            cloned = clone(sources, dataset, workers, callbacks, monitor, checkpoint, run.read_record().held_out)
        if sources.stored is None:
            dataset.finish()

        # Keep the last and the best checkpoint, and make one of them the policy.
        success = SuccessChoice.of(sources.env, settings.success_return) if sources.env else SuccessChoice()
        selected = selected_checkpoint(cloned.fit, sources, partial(is_ahead, success), workers)
        kept = {which: _described(which, cloned, sources, dataset) for which in cloned.fit.checkpoints}
        for which, (imitator, _) in kept.items():
            imitator.save(run.kept(which))
        imitator, held_out = kept[selected]
        imitator.save(run.policy)

        # Evaluate and report.
        reported = _evaluate(run, imitator, held_out, cloned.data, sources, workers, tested)
        objects = python_objects(reported.settings) + (["callbacks"] if callbacks else [])
        result = RunResult(
            **dict(reported.metrics),
            until=until,
            findings=sources.lessons.findings if sources.lessons else [],
            warnings=warnings_so_far(),
            python_objects=objects,
            path=str(folder),
        )
        board.add_run(reported.settings, result)
        write_run_report(folder, result, reported, repeating_command("train", folder, settings))
        write_json(folder / METRICS, result.to_json())  # last, so that it marks a finished run
        shutil.rmtree(run.rounds, ignore_errors=True)
    return result


def _finished(folder: Path) -> RunResult:
    with reading(folder / METRICS, RESULT.what):
        return RunResult.model_validate(read_json(folder / METRICS, RESULT) | {"path": str(folder)})


def _scorer_of_snapshots(sources: Sources, workers: Workers, resumed: bool) -> Callable[[Policy], Values] | None:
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

    def score(snapshot: Policy) -> Values:
        measurement = measure(snapshot, reference, run_imitator(plan, snapshot, workers))
        return curve_values(measurement.metrics, settings.monitor_episodes)

    return score


def _described(which: str, cloned: Clone, sources: Sources, dataset: Dataset) -> tuple[Imitator, HeldOut | None]:
    """Return the "last" or the "best" checkpoint with its origin, and its error on the validation episodes."""
    imitator, updates = cloned.fit.checkpoints[which]
    origin = origin_of(imitator, sources, dataset, cloned.noise, updates, cloned.share)
    held_out = None
    unseen = Unseen(list(cloned.data.held_out()), dataset.manifest.action_names, imitator.window.acted)
    training_episodes = len(cloned.data.training)
    if lessons := sources.lessons:
        unseen = replace(unseen, joints=lessons.view.joints)
        if len(lessons.view.positions) > 1:
            unseen = replace(unseen, recordings=[lessons.view.pieces[at].position for at in lessons.split.validation])
            training_episodes = len(lessons.episodes_among(lessons.split.training))
    if errors := action_errors(given_everything(imitator), unseen.episodes, unseen.circles):
        held_out = beside_holding_still(held_out_error(errors, unseen, origin.mean_action), imitator, unseen)
        held_out = held_out.replace(chose_the_checkpoint=which == "best")
    assert origin.train is not None
    training = origin.train.replace(
        validation_rmse=rmse(errors) if errors else None,
        training_episodes=training_episodes,
        selected=which,
        best_update=cloned.fit.best.update if cloned.fit.best else None,
    )
    return replace(imitator, origin=origin.replace(train=training).to_json()), held_out


def _evaluate(
    run: Run,
    imitator: Imitator,
    held_out: HeldOut | None,
    data: TrainingData,
    sources: Sources,
    workers: Workers,
    tested: Tested | None,
) -> ReportedPolicy:
    """Evaluate the policy on new episodes, or on those of its last test, and so within that test's confidence."""
    settings = sources.settings
    origin = Origin.model_validate(imitator.origin)
    plan = tested.plan if tested else sources.plan("evaluation", settings.eval_episodes)
    acting = given_everything(imitator)
    sample = next(iter(data.episodes_of(0)))
    try:
        reference = Reference.for_errors(settings, sources.evaluation_noise)
        if tested:
            reference = tested.reference.with_expert(run_expert(tested.plan, workers, tested.experts))
        elif plan:
            reference = Reference.on(plan, settings, trained_on=[origin.starts]).with_expert(run_expert(plan, workers))
        # The end of a single episode is no episode, and ε is about whole ones.
        if sources.lessons and sources.expert is None and len(sources.lessons.view) > 1:
            floor = sources.lessons.view.dataset.manifest.expert_scatter
            side = ExpertEpisodes(list(data.held_out()), floor=floor, circles=imitator.window.acted)
            reference = reference.with_validation(side, sources.stored_noise)
        runs = run_imitator(plan, acting, workers, already_run=tested.own if tested else ())
        measurement = measure(acting, reference, runs)
        timed_on = reference.episodes or [sample]
        found = footprint(acting, microseconds(acting, timed_on), experts_microseconds(plan, timed_on))
    except InputError as error:
        words = shlex.join([str(run.folder), *code_flags(stored_settings(settings))])
        error.add_note(f"The imitator is saved. Evaluate it with: bcnoise eval {words}")
        raise
    measurement = measurement.with_footprint(found)
    measurement.warn_of_few_starts(settings.env)
    metrics = PolicyMetrics(
        env=settings.env,
        expert=origin.expert,
        conditions=sources.conditions,
        gamma=settings.gamma,
        train=origin.train,
        recipe=origin.recipe,
        evaluation=reference.record(plan),
        **dict(with_held_out(measurement.metrics, held_out)),
    )
    seen = frames_as_seen(imitator, [sample])
    return ReportedPolicy(run.folder.name, metrics, measurement, run.history(), stored_settings(settings), seen)
