"""`bcnoise sweep`: what noise costs the expert."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bcnoise.datasets.doubts import warn_of_few_starts
from bcnoise.envs import Environment, family
from bcnoise.errors import InputError
from bcnoise.evaluation.intervals import Sample, difference_interval, mean_interval, normalized_score
from bcnoise.experts.loading import Expert, absolute_spec, recorded_environment
from bcnoise.files import Json
from bcnoise.noise import Noise
from bcnoise.reporting.sweep_report import write_sweep_report
from bcnoise.rollout.actors import RandomActor
from bcnoise.rollout.loop import Rollout
from bcnoise.rollout.parallel import measure_returns
from bcnoise.settings import SweepSettings
from bcnoise.tasks import Task
from bcnoise.workflows.experiments import Experiment, run_experiment
from bcnoise.workflows.setting_up import checked_expert, environment_for

Cell = tuple[Environment, Expert]


def sweep(given: SweepSettings) -> Json:
    envs = list({env.id: env for env in (environment_for(env_id, given) for env_id in given.env)}.values())
    cells = list(_pair_up(envs, given))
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
        if env.spaces.bounded:
            yield (f"curve{number}-random", partial(measure_returns, replace(base, actor=RandomActor(env.spaces))))
        for sigma in sorted({0.0, *settings.sigmas}):
            for repeat in range(settings.seeds):
                indices = range(repeat * settings.episodes, (repeat + 1) * settings.episodes)
                rollout = replace(base, indices=indices, noise=Noise(settings.noise, sigma))
                yield _task_name(number, sigma, repeat), partial(measure_returns, rollout)


def _task_name(curve: int, sigma: float, repeat: int) -> str:
    return f"curve{curve}-sigma{sigma!r}-seed{repeat}"


def _summarise(cells: list[Cell], settings: SweepSettings, results: dict[str, Json]) -> Json:
    return {
        "evaluation": {key: getattr(settings, key) for key in ("noise", "episodes", "seeds", "seed", "engine")},
        "keep": settings.keep,
        "curves": [_curve(number, cell, results, settings) for number, cell in enumerate(cells)],
    }


def _curve(number: int, cell: Cell, results: dict[str, Json], settings: SweepSettings) -> Json:
    def returns_at(sigma: float) -> Sample | None:
        """None if a task failed, since the episodes that are left would be a biased sample."""
        names = [_task_name(number, sigma, repeat) for repeat in range(settings.seeds)]
        return Sample.of_tasks([results[n] for n in names]) if results.keys() >= set(names) else None

    clean, baseline = returns_at(0.0), results.get(f"curve{number}-random")
    random = float(np.mean(baseline["returns"])) if baseline else None
    points: list[Json] = [
        {
            "sigma": sigma,
            "return": mean_interval(returns),
            "drop": None if clean is None else difference_interval(clean, returns),
            "paired": None if clean is None else clean.paired_with(returns),
            "normalized_score": None
            if clean is None
            else normalized_score(returns.values.mean(), clean.values.mean(), random),
            "episodes": len(returns.values),
        }
        for sigma in sorted(settings.sigmas)
        if (returns := returns_at(sigma)) is not None
    ]
    failed = min(set(settings.sigmas) - {point["sigma"] for point in points}, default=np.inf)
    env, expert = cell
    if clean is not None:
        warn_of_few_starts(env.id, clean.starts, clean.courses)
    return {
        "env": env.id,
        "conditions": env.conditions.model_dump(),
        "statistics": expert.statistics,
        "expert": expert.spec,
        "name": expert.name,
        "fingerprint": expert.fingerprint,
        "random_return": random,
        "largest_sigma": largest_sigma([point for point in points if point["sigma"] < failed], settings.keep),
        "points": points,
    }


def largest_sigma(points: list[Json], keep: float) -> float | None:
    """The largest σ up to which every mean keeps that share of the normalised return."""
    largest = None
    for point in points:
        if point["normalized_score"] is None or point["normalized_score"] < keep:
            break
        largest = point["sigma"]
    return largest
