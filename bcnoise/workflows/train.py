"""`bcnoise train`: collect, fit, evaluate, report."""

import logging
import os
import shlex
from dataclasses import replace

from bcnoise.config_file import CONFIG, stored_settings
from bcnoise.configuration import code_flags, command_line
from bcnoise.datasets.store import MANIFEST, Dataset, new_manifest
from bcnoise.errors import InputError
from bcnoise.evaluation.assessment import Assessment
from bcnoise.evaluation.benchmark import Benchmark, Protocol, premises_for
from bcnoise.files import FORMAT, Json, library_versions, new_folder, read_json, write_json
from bcnoise.noise import Noise
from bcnoise.policy import MLP
from bcnoise.processes import Workers
from bcnoise.progress import hidden_progress
from bcnoise.reporting.run_charts import Candidate
from bcnoise.reporting.run_report import write_run_report
from bcnoise.reporting.tensorboard import Board
from bcnoise.runs import METRICS, Run
from bcnoise.seeds import Purpose
from bcnoise.settings import TrainSettings
from bcnoise.training.fit import check_accelerator, read_checkpoint, snapshot_updates
from bcnoise.workflows.cloning import Clone, clone
from bcnoise.workflows.monitoring import Monitor
from bcnoise.workflows.origin import origin_of, with_origin
from bcnoise.workflows.setting_up import check_same_expert, resumable_folder
from bcnoise.workflows.sources import Sources, open_sources

log = logging.getLogger(__name__)


def train(given: TrainSettings) -> Json:
    if given.resume and (given.resume / METRICS).exists():
        return read_json(given.resume / METRICS, "a run's metrics") | {"path": str(given.resume)}
    sources = open_sources(given)
    settings = sources.settings
    check_accelerator(settings.accelerator)
    name = f"{sources.env.name if sources.env else 'data'}-{settings.method}-sigma{settings.sigma:g}"
    with (
        resumable_folder("train", settings, "checkpoints", name) as folder,
        Workers(settings.workers) as workers,
        Board(folder) as board,
    ):
        run = Run(folder)
        checkpoint = read_checkpoint(run.checkpoint) if run.checkpoint.exists() else None
        dataset = _dataset_of(run, sources, name, checkpoint)
        monitor = _monitor(run, board, sources, dataset, checkpoint, workers)

        cloned = clone(settings, sources.spaces, dataset, sources.collector, workers, monitor.observer, checkpoint)
        if sources.stored is None:
            dataset.finish()
        imitator = with_origin(cloned, sources, dataset)
        imitator.save(run.policy)

        benchmark, assessment = _evaluate(run, imitator, cloned, sources, workers)
        metrics = {"format": FORMAT, **{key: imitator.origin[key] for key in ("env", "expert")}}
        metrics |= {"gamma": settings.gamma, "train": imitator.origin["train"]}
        metrics |= {"evaluation": benchmark.to_json(), **assessment.metrics}

        board.add_run(stored_settings(settings), metrics)
        candidate = Candidate(folder.name, metrics, assessment, monitor.history, stored_settings(settings))
        write_run_report(folder, candidate, command_line("train", "--config", folder / CONFIG, settings))
        write_json(folder / METRICS, metrics)  # last, so that it marks a finished run
    return metrics | {"path": str(folder)}


def _dataset_of(run: Run, sources: Sources, name: str, checkpoint: Json | None) -> Dataset:
    """The stored dataset, the one that an interrupted run was collecting, or a new one."""
    run.snapshots.mkdir(exist_ok=True)
    record = run.read_record() if run.record.exists() else {}
    dataset = sources.stored
    if record:
        check_same_expert(run.folder, record.get("expert"), sources.expert_record)
        earlier = (run.folder / str(record.get("dataset"))).resolve()
        if dataset is None and (earlier / MANIFEST).exists():
            dataset = Dataset(earlier)
        elif dataset is None and checkpoint and checkpoint["bcnoise"]["round"] > 0:
            raise InputError(f"The episodes of the earlier rounds are missing: restore {earlier}.")
    if dataset is None:
        manifest = new_manifest(sources.spaces, sources.env, sources.expert_record)
        dataset = Dataset.create(new_folder(None, "data", name), manifest)
        log.info("The demonstrations go to %s.", dataset.folder)
    where = os.path.relpath(dataset.folder.resolve(), run.folder.resolve())
    run.write_record(record | {"dataset": where, "expert": sources.expert_record, "versions": library_versions()})
    return dataset


def _monitor(
    run: Run, board: Board, sources: Sources, dataset: Dataset, checkpoint: Json | None, workers: Workers
) -> Monitor:
    settings, benchmark = sources.settings, None
    if sources.env and settings.monitor_episodes and settings.snapshots:
        try:
            with hidden_progress():
                benchmark = _benchmark(sources, "monitoring", settings.monitor_episodes, workers)
        except InputError as error:
            if checkpoint is None:
                error.add_note("Nothing is trained yet, so start again when that is mended.")
            raise
        # Monitoring certifies nothing, and an early snapshot may fall outside the range.
        benchmark = replace(benchmark, premises=replace(benchmark.premises, return_range=None))
    done = checkpoint["bcnoise"]["updates"] if checkpoint else 0
    snapshots = snapshot_updates(settings.steps, settings.snapshots)
    return Monitor(
        run, board, done, snapshots, lambda state: origin_of(sources, dataset, state["noise"]), benchmark, workers
    )


def _benchmark(sources: Sources, purpose: Purpose, episodes: int, workers: Workers) -> Benchmark:
    settings, env = sources.settings, sources.env
    noise = Noise(settings.noise, settings.sigma if settings.eval_sigma is None else settings.eval_sigma)
    if env is None:
        return Benchmark(premises_for(settings, None, None, None), noise, settings.alpha)
    premises = premises_for(settings, env.id, env.horizon, env.registration.reward_threshold)
    benchmark = Benchmark(premises, noise, settings.alpha, Protocol(env, settings.seed, episodes, purpose))
    return benchmark.with_expert(sources.expert.policy, workers) if sources.expert else benchmark


def _evaluate(
    run: Run, imitator: MLP, cloned: Clone, sources: Sources, workers: Workers
) -> tuple[Benchmark, Assessment]:
    try:
        benchmark = _benchmark(sources, "evaluation", sources.settings.eval_episodes, workers)
        # With no expert to ask, the error is measured on the validation episodes.
        held_out = [] if sources.expert else list(cloned.data.held_out())
        if held_out and all(episode.undisturbed for episode in held_out):
            benchmark = replace(benchmark, clean=held_out)
        elif held_out and benchmark.noise and sources.stored_noise == benchmark.noise:
            benchmark = replace(benchmark, noisy=held_out)
        return benchmark, benchmark.assess(imitator, workers)
    except InputError as error:
        words = shlex.join([str(run.folder), *code_flags(stored_settings(sources.settings))])
        error.add_note(f"The imitator is saved. Evaluate it with: bcnoise eval {words}")
        raise
