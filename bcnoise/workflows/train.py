"""`bcnoise train`: collect, fit, evaluate, report."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lightning.pytorch import Callback

from bcnoise.config.merging import Repeated
from bcnoise.config.settings import Fitting, TrainSettings
from bcnoise.config.trust import code_flags, command_line
from bcnoise.config.yaml_files import CONFIG, python_objects, stored_settings
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError, reading
from bcnoise.core.files import read_json, write_json
from bcnoise.core.formats import RESULT
from bcnoise.core.notices import tell, warnings_so_far
from bcnoise.core.policy import action_errors
from bcnoise.core.progress import hidden_progress
from bcnoise.core.runs import METRICS, Run
from bcnoise.core.seeds import Purpose
from bcnoise.datasets.store import Dataset
from bcnoise.evaluation.bounds import premises_for
from bcnoise.evaluation.held_out import held_out_error
from bcnoise.evaluation.measurement import ExpertEpisodes, Reference
from bcnoise.evaluation.results import HeldOut, PolicyMetrics, RunResult
from bcnoise.evaluation.samples import rmse
from bcnoise.evaluation.verdict import with_held_out
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.files import Network
from bcnoise.imitator.origin import Origin
from bcnoise.reporting.frames import frames_as_seen
from bcnoise.reporting.run_charts import ReportedPolicy
from bcnoise.reporting.run_report import write_run_report
from bcnoise.reporting.tensorboard import Board
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.workers import Workers
from bcnoise.training.checkpoints import Checkpoint, read_checkpoint
from bcnoise.training.data import with_its_end_held_out
from bcnoise.training.devices import device_for
from bcnoise.training.methods import Clone, clone
from bcnoise.training.recipe import Recipe, checked_model
from bcnoise.workflows.steps.demonstrations import Sources, open_sources
from bcnoise.workflows.steps.evaluator import Evaluator
from bcnoise.workflows.steps.monitoring import Monitor
from bcnoise.workflows.steps.opening import resumable_folder
from bcnoise.workflows.steps.run_dataset import (
    check_same_sources,
    dataset_of,
    follows_first_release,
    origin_of,
    with_new_starts,
)
from bcnoise.workflows.steps.selecting import selected_checkpoint


def train(given: TrainSettings, callbacks: Sequence[Callback] = (), repeats: Repeated | None = None) -> RunResult:
    if given.resume and (given.resume / METRICS).exists():
        return _finished(given.resume)
    sources = open_sources(given)
    if repeats:
        check_same_sources(repeats, sources)
    settings = sources.settings
    recipe = _recipe(sources, callbacks)
    name = f"{sources.env.name if sources.env else 'data'}-{settings.method}-sigma{settings.sigma:g}"
    with (
        resumable_folder("train", settings, "checkpoints", name) as folder,
        Workers(settings.workers) as workers,
        Board(folder) as board,
    ):
        run = Run(folder)
        checkpoint = read_checkpoint(run.checkpoint) if run.checkpoint.exists() else None
        dataset = dataset_of(run, sources, name, checkpoint)
        sources = with_new_starts(run, sources, dataset)
        cloned = _collect_and_fit(run, sources, dataset, recipe, checkpoint, board, workers)
        imitator, held_out = _save(run, cloned, selected_checkpoint(cloned.fit, sources, workers), sources, dataset)
        reported = _evaluate(run, cloned, imitator, held_out, sources, workers)
        objects = python_objects(reported.settings) + (["callbacks"] if callbacks else [])
        result = RunResult(
            **dict(reported.metrics), warnings=warnings_so_far(), python_objects=objects, path=str(folder)
        )

        board.add_run(reported.settings, result)
        write_run_report(folder, result, reported, command_line("train", "--config", folder / CONFIG, settings))
        write_json(folder / METRICS, result.to_json())  # last, so that it marks a finished run
    return result


def _finished(folder: Path) -> RunResult:
    with reading(folder / METRICS, RESULT.what):
        return RunResult.model_validate(read_json(folder / METRICS, RESULT) | {"path": str(folder)})


def _recipe(sources: Sources, callbacks: Sequence[Callback]) -> Recipe:
    """Whatever would stop the training is refused here, before any episode is collected."""
    settings = sources.settings
    device_for(settings.accelerator)
    sources.oracle()
    if not all(isinstance(callback, Callback) for callback in callbacks):
        raise InputError("callbacks should be a list of lightning.pytorch.Callback objects.")
    shaped = any(getattr(settings, name) != Fitting.model_fields[name].default for name in ("hidden", "activation"))
    if settings.model and shaped:
        tell("--hidden and --activation shape the built-in MLP, and are not used with --model.")
    if settings.guard is not None and sources.expert is None:
        raise InputError("--guard needs an expert to take over: give --env and --expert.")
    model = checked_model(settings.model, sources.view)
    return Recipe(settings, settings.seed, model, callbacks, sources.view.window, confined=sources.env is None)


def _collect_and_fit(
    run: Run,
    sources: Sources,
    dataset: Dataset,
    recipe: Recipe,
    checkpoint: Checkpoint | None,
    board: Board,
    workers: Workers,
) -> Clone:
    settings = sources.settings
    first_release = follows_first_release(run)
    evaluator = _monitoring_evaluator(sources, workers, resumed=checkpoint is not None)
    monitor = Monitor(run, board, sources, dataset, checkpoint.updates if checkpoint else 0, evaluator, workers)

    episodes: Dataset | list[Episode] = dataset
    if sources.stored is not None and settings.episodes == 1 and not first_release:
        episodes = with_its_end_held_out(dataset[0])
        settings = settings.model_copy(update={"episodes": len(episodes)})
    collector = sources.collector
    observe = monitor.observer
    oracle = sources.oracle()
    cloned = clone(
        settings, recipe, sources.view.spaces, episodes, collector, workers, observe, checkpoint, first_release, oracle
    )
    if sources.stored is None:
        dataset.finish()
    return cloned


def _save(run: Run, cloned: Clone, selected: str, sources: Sources, dataset: Dataset) -> tuple[Network, HeldOut | None]:
    """Keep the last and the best checkpoint, and make the selected one the run's policy."""
    described = {}
    for which, (imitator, updates) in cloned.fit.checkpoints.items():
        origin = origin_of(imitator, sources, dataset, cloned.noise, updates)
        described[which] = _with_its_error(imitator, origin, which, cloned, dataset)
        described[which][0].save(run.kept(which))
    described[selected][0].save(run.policy)
    return described[selected]


def _with_its_error(
    imitator: Network, origin: Origin, which: str, cloned: Clone, dataset: Dataset
) -> tuple[Network, HeldOut | None]:
    held_out = None
    best = cloned.fit.best
    if errors := action_errors(given_everything(imitator), cloned.data.held_out()):
        labels = [episode.labels for episode in cloned.data.held_out()]
        held_out = held_out_error(errors, labels, origin.mean_action, dataset.manifest.action_names)
        held_out = held_out.replace(chose_the_checkpoint=which == "best")
    assert origin.train is not None
    training = origin.train.replace(
        validation_rmse=rmse(errors) if errors else None,
        training_episodes=len(cloned.data.training),
        selected=which,
        best_update=best.update if best else None,
    )
    return replace(imitator, origin=origin.replace(train=training).to_json()), held_out


def _evaluate(
    run: Run, cloned: Clone, imitator: Network, held_out: HeldOut | None, sources: Sources, workers: Workers
) -> ReportedPolicy:
    settings = sources.settings
    origin = Origin.model_validate(imitator.origin)
    sample = next(iter(cloned.data.episodes_of(0)))
    try:
        evaluator = _evaluator(sources, "evaluation", settings.eval_episodes, workers, origin.starts)
        # The end of a single episode is no episode, and ε is about whole ones.
        if sources.expert is None and settings.episodes != 1:
            evaluator = _on_validation_episodes(evaluator, list(cloned.data.held_out()), sources)
        acting = given_everything(imitator)
        expert = sources.expert.policy if sources.expert else None
        (measurement,) = evaluator.with_footprints([evaluator.measure(acting, workers)], [acting], expert, [sample])
    except InputError as error:
        words = shlex.join([str(run.folder), *code_flags(stored_settings(settings))])
        error.add_note(f"The imitator is saved. Evaluate it with: bcnoise eval {words}")
        raise
    measurement.warn_of_few_starts(settings.env)
    metrics = PolicyMetrics(
        env=settings.env,
        expert=origin.expert,
        conditions=sources.conditions,
        gamma=settings.gamma,
        train=origin.train,
        evaluation=evaluator.record,
        **dict(with_held_out(measurement.metrics, held_out)),
    )
    seen = frames_as_seen(imitator, [sample])
    return ReportedPolicy(run.folder.name, metrics, measurement, run.history(), stored_settings(settings), seen)


def _evaluator(
    sources: Sources, purpose: Purpose, episodes: int, workers: Workers, trained_on: Sequence[str] = ()
) -> Evaluator:
    settings = sources.settings
    env = sources.env
    expert = sources.expert
    noise = settings.noise_at(settings.sigma if settings.eval_sigma is None else settings.eval_sigma)
    if env is None:
        return Evaluator(Reference(premises_for(settings, None, None, None), noise, settings.alpha))
    evaluator = Evaluator.on(
        EpisodePlan(env, settings.seed, episodes, purpose), noise, settings, trained_on=[trained_on]
    )
    if expert is None:
        return evaluator
    return evaluator.guarded_by(expert.policy, settings.guard).with_expert(
        expert.policy, workers, expert.scatter is not None
    )


def _monitoring_evaluator(sources: Sources, workers: Workers, resumed: bool) -> Evaluator | None:
    settings = sources.settings
    if not (sources.env and settings.monitor_episodes and settings.snapshots):
        return None
    try:
        with hidden_progress():
            evaluator = _evaluator(sources, "monitoring", settings.monitor_episodes, workers)
    except InputError as error:
        if not resumed:
            error.add_note("Nothing is trained yet, so start again when that is mended.")
        raise
    # Monitoring certifies nothing, and an early snapshot may fall outside the range.
    premises = replace(evaluator.reference.premises, return_range=None)
    return evaluator.with_reference(replace(evaluator.reference, premises=premises))


def _on_validation_episodes(evaluator: Evaluator, held_out: list[Episode], sources: Sources) -> Evaluator:
    """With no expert to ask, the error is measured on these, under the noise that they have."""
    reference = evaluator.reference
    floor = None if sources.stored is None else sources.stored.manifest.expert_scatter
    if all(episode.undisturbed for episode in held_out):
        return evaluator.with_reference(replace(reference, clean=ExpertEpisodes(held_out, floor=floor)))
    if reference.noise and sources.stored_noise == reference.noise:
        return evaluator.with_reference(replace(reference, noisy=ExpertEpisodes(held_out, floor=floor)))
    return evaluator
