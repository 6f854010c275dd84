"""The part of `bcnoise train` that needs Lightning fits the imitator, evaluates it and reports."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from lightning.pytorch import Callback

from bcnoise.config.folders import repeating_command
from bcnoise.config.runs import METRICS, Run
from bcnoise.config.yaml_files import python_objects, stored_settings
from bcnoise.core.errors import InputError
from bcnoise.core.files import write_json
from bcnoise.core.notices import warnings_so_far
from bcnoise.core.policy import Policy, action_errors
from bcnoise.datasets.store import Dataset
from bcnoise.evaluation.held_out import Unseen, beside_a_blind_one, beside_holding_still, held_out_error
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
from bcnoise.reporting.next_commands import Subject
from bcnoise.reporting.replays import Replayed
from bcnoise.reporting.run_charts import ReportedPolicy
from bcnoise.reporting.run_report import write_run_report
from bcnoise.reporting.tensorboard import Board
from bcnoise.sim.plan import ExpertRuns
from bcnoise.sim.running import run_expert, run_expert_ahead, run_imitator
from bcnoise.sim.timing import experts_microseconds, microseconds
from bcnoise.sim.workers import Later, Workers
from bcnoise.training.blind import blind_imitator
from bcnoise.training.checkpoints import Checkpoint
from bcnoise.training.cloning import Clone, clone
from bcnoise.training.data import TrainingData
from bcnoise.training.learner import Learner
from bcnoise.training.monitor import Monitor, Values
from bcnoise.training.origins import origin_of
from bcnoise.training.selection import selected_checkpoint
from bcnoise.training.sources import Sources
from bcnoise.workflows.until import Pursuit, Tested


@dataclass(frozen=True)
class Started:
    """A started run has its folder, its sources and its dataset, and may have got as far as a checkpoint."""

    run: Run
    sources: Sources
    dataset: Dataset
    checkpoint: Checkpoint | None
    score: Callable[[Policy], Later[Values]] | None  # of a snapshot


def fit_and_report(started: Started, workers: Workers, board: Board, callbacks: Sequence[Callback]) -> RunResult:
    run = started.run
    sources = started.sources
    dataset = started.dataset
    checkpoint = started.checkpoint
    settings = sources.settings

    # Fit, while the expert's side of the evaluation runs.
    experts = _experts_side(sources, workers)
    board.arrange()
    monitor = Monitor(run, sources, dataset, checkpoint.updates if checkpoint else 0, started.score, board.add_scalars)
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
    if held_out and (blind := blind_imitator(sources, workers)):
        held_out = beside_a_blind_one(held_out, imitator, blind, _unseen(cloned, sources, dataset))

    # Evaluate and report.
    reported = _evaluate(run, imitator, held_out, cloned.data, sources, workers, tested, experts, monitor)
    objects = python_objects(reported.settings) + (["callbacks"] if callbacks else [])
    result = RunResult(
        **dict(reported.metrics),
        until=until,
        findings=sources.lessons.findings if sources.lessons else [],
        warnings=warnings_so_far(),
        python_objects=objects,
        path=str(run.folder),
    )
    board.add_run(reported.settings, result)
    write_run_report(run.folder, result, reported, repeating_command("train", run.folder, settings))
    write_json(run.folder / METRICS, result.to_json())  # last, so that it marks a finished run
    shutil.rmtree(run.rounds, ignore_errors=True)
    return result


def _experts_side(sources: Sources, workers: Workers) -> Later[ExpertRuns]:
    """Start the expert's episodes of the evaluation, unless queries will have this process call it meanwhile."""
    settings = sources.settings
    plan = sources.plan("evaluation", settings.eval_episodes)
    if plan is None or settings.has_target:
        return Later(ExpertRuns)
    return Later(partial(run_expert, plan, workers)) if settings.queries else run_expert_ahead(plan, workers)


def _unseen(cloned: Clone, sources: Sources, dataset: Dataset) -> Unseen:
    """Return the validation episodes, with what is known of their actions."""
    unseen = Unseen(list(cloned.data.held_out()), dataset.manifest.action_names, cloned.fit.policy.window.acted)
    if lessons := sources.lessons:
        unseen = replace(unseen, joints=lessons.view.joints)
        if len(lessons.view.positions) > 1:
            unseen = replace(unseen, recordings=[lessons.view.pieces[at].position for at in lessons.split.validation])
    return unseen


def _described(which: str, cloned: Clone, sources: Sources, dataset: Dataset) -> tuple[Imitator, HeldOut | None]:
    """Return the "last" or the "best" checkpoint with its origin, and its error on the validation episodes."""
    imitator, updates = cloned.fit.checkpoints[which]
    origin = origin_of(imitator, sources, dataset, cloned.noise, updates, cloned.share)
    held_out = None
    unseen = _unseen(cloned, sources, dataset)
    training_episodes = len(cloned.data.training)
    lessons = sources.lessons
    if lessons and len(lessons.view.positions) > 1:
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
    experts: Later[ExpertRuns],
    monitor: Monitor,
) -> ReportedPolicy:
    """Evaluate the policy on new episodes, or on those of its last test, and so within that test's confidence."""
    settings = sources.settings
    values = stored_settings(settings)
    origin = Origin.model_validate(imitator.origin)
    plan = tested.plan if tested else sources.plan("evaluation", settings.eval_episodes)
    acting = given_everything(imitator)
    sample = next(iter(data.episodes_of(0)))
    try:
        reference = Reference.for_errors(settings, sources.evaluation_noise)
        if tested:
            reference = tested.reference.with_expert(run_expert(tested.plan, workers, tested.experts))
        elif plan:
            reference = Reference.on(plan, settings, trained_on=[origin.starts]).with_expert(experts.result())
        # The end of a single episode is no episode, and ε is about whole ones.
        if sources.lessons and sources.expert is None and len(sources.lessons.view) > 1:
            floor = sources.lessons.view.dataset.manifest.expert_scatter
            side = ExpertEpisodes(list(data.held_out()), floor=floor, circles=imitator.window.acted)
            reference = reference.with_validation(side, sources.stored_noise)
        runs = run_imitator(plan, acting, workers, already_run=tested.own if tested else ())
        monitor.finish()
        measurement = measure(acting, reference, runs)
        timed_on = reference.episodes or [sample]
        found = footprint(acting, microseconds(acting, timed_on), experts_microseconds(plan, timed_on))
    except InputError as error:
        error.add_note(f"The imitator is saved. Evaluate it with: {Subject(run.folder, values).evaluated()}")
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
    replayed = Replayed.of(acting, data.held_out(), held_out) if sources.lessons else None
    task = next(iter(imitator.window.tasks), None)
    return ReportedPolicy(run.folder.name, metrics, measurement, run.history(), values, seen, replayed, task)
