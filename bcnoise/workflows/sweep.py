"""`bcnoise sweep`: what noise costs the expert."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bcnoise.config.settings import SweepSettings
from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.datasets.audit import warn_of_few_starts
from bcnoise.evaluation.intervals import Sample, difference_interval, mean_interval, normalized_score
from bcnoise.evaluation.summaries import Curve, Sweep, SweepEvaluation, SweepPoint
from bcnoise.experts.loading import Expert, absolute_spec, recorded_environment
from bcnoise.reporting.sweep_report import write_sweep_report
from bcnoise.sim.actors import RandomActor
from bcnoise.sim.conditions import Conditions
from bcnoise.sim.environment import Environment, family
from bcnoise.sim.loop import Rollout
from bcnoise.sim.parallel import measure_returns
from bcnoise.sim.tasks import Task
from bcnoise.workflows.steps.experiments import Experiment, run_experiment, with_new_starts
from bcnoise.workflows.steps.opening import checked_expert, environment_for

Cell = tuple[Environment, Expert]


def sweep(given: SweepSettings) -> Sweep:
    envs = list({env.id: env for env in (environment_for(env_id, given) for env_id in given.env)}.values())
    episodes = given.episodes * (1 + given.seeds * (len(given.sigmas) + 1))
    cells = [(with_new_starts(env, given.resume, episodes), expert) for env, expert in _pair_up(envs, given)]
    filled = {"env": tuple(env.id for env in envs), "expert": tuple(map(absolute_spec, given.expert))}
    settings = given.model_copy(update=filled)
    name = f"sweep-{envs[0].name}" if len(envs) == 1 else "sweep"
    checked, experts = zip(*cells, strict=True)
    tasks = dict(_tasks(cells, settings))
    summarise = partial(_summarise, cells, settings)
    return run_experiment(Experiment("sweep", name, checked, experts, tasks, summarise, write_sweep_report), settings)


def _pair_up(envs: list[Environment], settings: SweepSettings) -> Iterator[Cell]:
    """Every expert on every environment, except that one made for a listed environment runs only there."""
    specs = settings.expert
    if settings.statistics not in (None, "none") and len(specs) > 1:
        raise InputError("--statistics FILE belongs to one agent, so give one --expert.")
    families = {family(env.id) for env in envs}
    homes = {spec: family(recorded_environment(spec) or "") for spec in specs}
    for env in envs:
        own = [spec for spec in specs if homes[spec] == family(env.id) or homes[spec] not in families]
        if not own:
            raise InputError(f"Each --expert was made for another environment than {env.id}. Add one for it.")
        yield from (checked_expert(spec, env, settings) for spec in own)


def _tasks(cells: list[Cell], settings: SweepSettings) -> Iterator[tuple[str, Task]]:
    """Every level runs on the same episodes. σ = 0 and random actions are always run, to set the scale."""
    for number, (env, expert) in enumerate(cells):
        base = Rollout(env, expert.policy, settings.seed, "evaluation", range(settings.episodes))
        if env.takes_random_actions:
            yield (f"curve{number}-random", partial(measure_returns, replace(base, actor=RandomActor(env.spaces))))
        for sigma in sorted({0.0, *settings.sigmas}):
            for repeat in range(settings.seeds):
                indices = range(repeat * settings.episodes, (repeat + 1) * settings.episodes)
                rollout = replace(base, indices=indices, noise=settings.noise_at(sigma))
                yield _task_name(number, sigma, repeat), partial(measure_returns, rollout)


def _task_name(curve: int, sigma: float, repeat: int) -> str:
    return f"curve{curve}-sigma{sigma!r}-seed{repeat}"


def _summarise(cells: list[Cell], settings: SweepSettings, results: dict[str, Json], folder: Path) -> Sweep:
    curves = [_curve(number, cell, results, settings) for number, cell in enumerate(cells)]
    return Sweep(
        conditions=curves[0].conditions if len(settings.env) == 1 else Conditions(engine=settings.engine),
        evaluation=SweepEvaluation(**settings.model_dump(include=set(SweepEvaluation.model_fields))),
        keep=settings.keep,
        curves=curves,
    )


def _curve(number: int, cell: Cell, results: dict[str, Json], settings: SweepSettings) -> Curve:
    def returns_at(sigma: float) -> Sample | None:
        """None if a task failed, since the episodes that are left would be a biased sample."""
        names = [_task_name(number, sigma, repeat) for repeat in range(settings.seeds)]
        return Sample.of_tasks([results[name] for name in names]) if results.keys() >= set(names) else None

    env, expert = cell
    clean = returns_at(0.0)
    baseline = results.get(f"curve{number}-random")
    if clean is not None:
        warn_of_few_starts(env.id, clean.starts, clean.courses)
    random = float(np.mean(baseline["returns"])) if baseline else None
    samples = {sigma: returns_at(sigma) for sigma in sorted(settings.sigmas)}
    points = [_point(sigma, returns, clean, random) for sigma, returns in samples.items() if returns is not None]
    first_failed = min((sigma for sigma, returns in samples.items() if returns is None), default=np.inf)
    return Curve(
        env=env.id,
        conditions=env.conditions,
        expert=expert.spec,
        statistics=expert.statistics,
        name=expert.name,
        fingerprint=expert.fingerprint,
        random_return=random,
        largest_sigma=largest_sigma([point for point in points if point.sigma < first_failed], settings.keep),
        points=points,
    )


def _point(sigma: float, returns: Sample, clean: Sample | None, random: float | None) -> SweepPoint:
    return SweepPoint(
        sigma=sigma,
        return_=mean_interval(returns),
        drop=difference_interval(clean, returns) if clean else None,
        paired=clean.paired_with(returns) if clean else None,
        normalized_score=normalized_score(returns.values.mean(), clean.values.mean(), random) if clean else None,
        episodes=len(returns.values),
    )


def largest_sigma(points: list[SweepPoint], keep: float) -> float | None:
    """The largest σ up to which every mean keeps that share of the normalised return."""
    largest = None
    for point in points:
        if point.normalized_score is None or point.normalized_score < keep:
            break
        largest = point.sigma
    return largest
