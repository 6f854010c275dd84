"""`bcnoise sweep` runs each expert under each level of noise, and reports what the noise costs it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from bcnoise.config.folders import repeating_command
from bcnoise.config.runs import METRICS
from bcnoise.config.settings import SweepSettings
from bcnoise.config.yaml_files import stored_settings
from bcnoise.core.errors import InputError
from bcnoise.core.files import write_json
from bcnoise.core.notices import warnings_so_far
from bcnoise.core.objects import is_label
from bcnoise.evaluation.scores import Scores
from bcnoise.evaluation.summaries import Curve, Sweep, SweepEvaluation
from bcnoise.evaluation.sweeps import curve_of
from bcnoise.experts.checks import checked_expert
from bcnoise.experts.loading import Expert
from bcnoise.experts.specs import parse_spec
from bcnoise.reporting.sweep_report import write_sweep_report
from bcnoise.sim.actors import RandomActor
from bcnoise.sim.conditions import Conditions
from bcnoise.sim.environment import Environment
from bcnoise.sim.experiments import check_repeats_its_task, finished_tasks, past_interrupted_starts
from bcnoise.sim.from_settings import environment_for
from bcnoise.sim.ids import family
from bcnoise.sim.loop import Rollout
from bcnoise.sim.running import run_and_record
from bcnoise.sim.tasks import Task

Cell = tuple[Environment, Expert]


def sweep(given: SweepSettings) -> Sweep:
    opened = [environment_for(env_id, given) for env_id in given.env]
    envs = list({env.id: env for env in opened}.values())  # each only once
    episodes = given.episodes * (1 + given.seeds * (len(given.sigmas) + 1))
    cells = [(past_interrupted_starts(env, given.resume, episodes), expert) for env, expert in _pair_up(envs, given)]
    specs = tuple(parse_spec(spec).absolute for spec in given.expert)
    settings = given.model_copy(update={"env": tuple(env.id for env in envs), "expert": specs})

    name = f"sweep-{envs[0].name}" if len(envs) == 1 else "sweep"
    engine = ", ".join(dict.fromkeys(env.engine.name for env in envs))
    checked = [env for env, _ in cells]
    fingerprints = [expert.fingerprint for _, expert in cells]
    tasks = dict(_tasks(cells, settings))
    with finished_tasks("sweep", name, settings, checked, fingerprints, tasks) as (folder, outcomes):
        scores = {task: Scores.model_validate(result) for task, result in outcomes.results.items()}
        curves = [_curve(number, cell, scores, settings) for number, cell in enumerate(cells)]
        result = Sweep(
            conditions=curves[0].conditions if len(envs) == 1 else Conditions(engine=engine),
            evaluation=SweepEvaluation.model_validate(
                settings.model_dump(include=set(SweepEvaluation.model_fields)) | {"engine": engine}
            ),
            keep=settings.keep,
            curves=curves,
            failed=sorted(outcomes.failures),
            warnings=warnings_so_far(),
            path=str(folder),
        )
        write_sweep_report(folder, result, stored_settings(settings), repeating_command("sweep", folder, settings))
        write_json(folder / METRICS, result.to_json())
    return result


def _pair_up(envs: list[Environment], settings: SweepSettings) -> Iterator[Cell]:
    """Pair every expert with every environment, except that one made for a listed environment runs only there."""
    specs = settings.expert
    if settings.statistics not in (None, "none") and len(specs) > 1:
        raise InputError("--statistics FILE belongs to one agent, so give one --expert.")
    families = {family(env.id) for env in envs}
    homes = {spec: family(parse_spec(spec).made_for() or "") for spec in specs}
    for env in envs:
        own = [spec for spec in specs if homes[spec] == family(env.id) or homes[spec] not in families]
        if not own:
            raise InputError(f"Each --expert was made for another environment than {env.id}. Add one for it.")
        yield from (checked_expert(spec, env, settings) for spec in own)


def _tasks(cells: list[Cell], settings: SweepSettings) -> Iterator[tuple[str, Task]]:
    """Yield the named tasks. All levels share their episodes, and σ = 0 and random actions always set the scale."""
    for number, (env, expert) in enumerate(cells):
        base = Rollout(env, expert.policy, settings.seed, "evaluation", range(settings.episodes))
        if is_label(expert.spec) and expert.can_be_asked_again:
            check_repeats_its_task(settings.resume, _task_name(number, 0.0, 0), base)
        if env.takes_random_actions:
            at_random = replace(base, actor=RandomActor(env.spaces))
            yield f"curve{number}-random", partial(run_and_record, at_random, Scores.of)
        for sigma in sorted({0.0, *settings.sigmas}):
            for repeat in range(settings.seeds):
                indices = range(repeat * settings.episodes, (repeat + 1) * settings.episodes)
                rollout = replace(base, indices=indices, noise=settings.noise_at(sigma))
                yield _task_name(number, sigma, repeat), partial(run_and_record, rollout, Scores.of)


def _task_name(curve: int, sigma: float, repeat: int) -> str:
    return f"curve{curve}-sigma{sigma!r}-seed{repeat}"


def _curve(number: int, cell: Cell, scores: Mapping[str, Scores], settings: SweepSettings) -> Curve:
    levels = {
        sigma: [scores.get(_task_name(number, sigma, repeat)) for repeat in range(settings.seeds)]
        for sigma in (0.0, *settings.sigmas)
    }
    return curve_of(*cell, levels, scores.get(f"curve{number}-random"), settings)
