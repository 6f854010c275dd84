"""`bcnoise train`: collect, fit, evaluate, report."""

import shlex
from dataclasses import replace

from bcnoise.config_file import CONFIG, stored_settings
from bcnoise.configuration import code_flags, command_line
from bcnoise.datasets.episode import Episode
from bcnoise.datasets.store import Dataset
from bcnoise.errors import InputError
from bcnoise.evaluation.assessment import Assessment
from bcnoise.evaluation.benchmark import Benchmark, Protocol, premises_for
from bcnoise.files import FORMAT, Json, read_json, write_json
from bcnoise.noise import Noise
from bcnoise.notices import warnings_so_far
from bcnoise.policy import MLP
from bcnoise.processes import Workers
from bcnoise.progress import hidden_progress
from bcnoise.reporting.run_charts import Candidate
from bcnoise.reporting.run_report import write_run_report
from bcnoise.reporting.tensorboard import Board
from bcnoise.runs import METRICS, Run
from bcnoise.seeds import Purpose
from bcnoise.settings import TrainSettings
from bcnoise.training.data import with_its_end_held_out
from bcnoise.training.fit import check_accelerator, read_checkpoint, snapshot_updates
from bcnoise.workflows.cloning import Clone, clone
from bcnoise.workflows.monitoring import Monitor
from bcnoise.workflows.origin import origin_of, with_origin
from bcnoise.workflows.run_dataset import dataset_of, follows_first_release
from bcnoise.workflows.setting_up import resumable_folder
from bcnoise.workflows.sources import Sources, open_sources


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
        dataset = dataset_of(run, sources, name, checkpoint)
        sources = _avoiding_starts_of(dataset, sources)
        monitor = _monitor(run, board, sources, dataset, checkpoint, workers)

        cloned = _clone(run, sources, dataset, monitor, checkpoint, workers)
        if sources.stored is None:
            dataset.finish()
        imitator = with_origin(cloned, sources, dataset)
        imitator.save(run.policy)

        benchmark, assessment = _evaluate(run, imitator, cloned, _avoiding_starts_of(dataset, sources), workers)
        assessment.warn_of_few_starts(settings.env)
        metrics = {"format": FORMAT, **{key: imitator.origin[key] for key in ("env", "expert", "conditions")}}
        metrics |= {"gamma": settings.gamma, "train": imitator.origin["train"]}
        metrics |= {"evaluation": benchmark.to_json(), **assessment.metrics, "warnings": warnings_so_far()}

        board.add_run(stored_settings(settings), metrics)
        candidate = Candidate(folder.name, metrics, assessment, monitor.history, stored_settings(settings))
        write_run_report(folder, candidate, command_line("train", "--config", folder / CONFIG, settings))
        write_json(folder / METRICS, metrics)  # last, so that it marks a finished run
    return metrics | {"path": str(folder)}


def _clone(
    run: Run, sources: Sources, dataset: Dataset, monitor: Monitor, checkpoint: Json | None, workers: Workers
) -> Clone:
    settings, first_release = sources.settings, follows_first_release(run)
    episodes: Dataset | list[Episode] = dataset
    if sources.stored is not None and settings.episodes == 1 and not first_release:
        episodes = with_its_end_held_out(dataset[0])
        settings = settings.model_copy(update={"episodes": len(episodes)})
    collector, observer = sources.collector, monitor.observer
    return clone(settings, sources.spaces, episodes, collector, workers, observer, checkpoint, first_release)


def _avoiding_starts_of(dataset: Dataset, sources: Sources) -> Sources:
    if sources.env is None:
        return sources
    return replace(sources, env=sources.env.passing_over(episode.start_digest for episode in dataset))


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
    expert = sources.expert
    return benchmark.with_expert(expert.policy, workers, expert.scatter is not None) if expert else benchmark


def _evaluate(
    run: Run, imitator: MLP, cloned: Clone, sources: Sources, workers: Workers
) -> tuple[Benchmark, Assessment]:
    try:
        benchmark = _benchmark(sources, "evaluation", sources.settings.eval_episodes, workers)
        # With no expert to ask, the error is measured on the validation episodes.
        # The end of a single episode is no episode, and ε is about whole ones.
        held_out = [] if sources.expert or sources.settings.episodes == 1 else list(cloned.data.held_out())
        floor = None if sources.stored is None else sources.stored.manifest.expert_scatter
        if held_out and all(episode.undisturbed for episode in held_out):
            benchmark = replace(benchmark, clean=held_out, clean_floor=floor)
        elif held_out and benchmark.noise and sources.stored_noise == benchmark.noise:
            benchmark = replace(benchmark, noisy=held_out, noisy_floor=floor)
        return benchmark, benchmark.assess(imitator, workers)
    except InputError as error:
        words = shlex.join([str(run.folder), *code_flags(stored_settings(sources.settings))])
        error.add_note(f"The imitator is saved. Evaluate it with: bcnoise eval {words}")
        raise
