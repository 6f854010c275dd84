"""`eval --vary`: the evaluation without noise again, under each of several other conditions."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import JsonValue

from bcnoise.config.settings import EvalSettings, variations
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.policy import Policy
from bcnoise.core.progress import progress
from bcnoise.evaluation.measurement import Measurement, Reference
from bcnoise.evaluation.results import Variation, VariationRow
from bcnoise.evaluation.verdict import Contest, Side
from bcnoise.sim.environment import Environment, open_environment
from bcnoise.sim.workers import Workers
from bcnoise.workflows.steps.evaluator import Evaluator

_DISTURBANCES = {"observation-noise": "observation_noise", "action-delay": "action_delay"}

Varied = dict[str, list[tuple[JsonValue, Environment]]]  # by name: each value, and the environment that has it


def varied_environments(env: Environment, settings: EvalSettings) -> Varied:
    """Each name is varied on its own. A value that the environment refuses is found before any long work."""
    return {name: [(x, _changed(env, name, x)) for x in values] for name, values in variations(settings.vary).items()}


def _changed(env: Environment, name: str, value: JsonValue) -> Environment:
    field = _DISTURBANCES.get(name.replace("_", "-"))
    if name.replace("-", "_") == "max_episode_steps":
        raise InputError("--vary cannot change the time limit. Give --max-episode-steps in an evaluation of its own.")
    if field is None:
        kwargs = env.kwargs | {name: value}
        other = open_environment(env.id, kwargs, env.horizon, env.engine, env.parallel_episodes, env.filmed)
        if other.spaces.to_json() != env.without_camera().spaces.to_json():
            raise InputError(f"--vary {name}={value} changes the observations or the action box of {env.id}.")
        return replace(env, kwargs=kwargs)
    if field == "observation_noise" and env.spaces.images:
        raise InputError(f"--vary {name} adds noise to vectors, and not to images.")
    kinds = (int,) if field == "action_delay" else (int, float)
    if type(value) not in kinds or not isinstance(value, int | float) or not 0 <= value <= 1e6:
        unit = "a whole number of steps" if field == "action_delay" else "a standard deviation"
        raise InputError(f"--vary {name} cannot be {value}: it should be {unit}, from 0 up.")
    return replace(env, action_delay=int(value)) if field == "action_delay" else replace(env, observation_noise=value)


def vary(
    varied: Varied,
    evaluator: Evaluator,
    settings: EvalSettings,
    expert: Policy | None,
    imitator: Policy,
    unvaried: Measurement,
    workers: Workers,
) -> list[Variation]:
    """`evaluator` is the one that measured the imitator as `unvaried`."""
    assert evaluator.plan is not None
    plan = replace(evaluator.plan, episodes=settings.episodes)
    random_returns = evaluator.reference.random_returns
    # The range that the user knows of is that of the unvaried returns.
    premises = replace(evaluator.reference.premises, return_range=None)
    reference = Reference(premises, Noise(), None, rule=unvaried.rule, sampling=evaluator.reference.sampling)

    def row(value: JsonValue, env: Environment) -> VariationRow:
        if env.one_instance and env.used_starts and env.kwargs != plan.env.kwargs:  # a new instance starts over
            env.discard_starts(env.used_starts.count)
        own = Evaluator(reference, replace(plan, env=replace(env, open_loop=False)))
        already_run: Sequence[Episode] = ()
        if settings.require_success is not None:
            own, (already_run,) = own.until_decided([imitator], settings.require_success, workers)
        own = own.with_expert(expert, workers) if expert else own
        measurement = own.measure(imitator, workers, already_run=already_run)
        metrics = measurement.metrics
        assert metrics.clean and metrics.outcomes and measurement.side and unvaried.side
        found = VariationRow(value=value, clean=metrics.clean, outcomes=metrics.outcomes, behind=None)
        if found.fault:
            return found
        behind = None
        if episodes := own.reference.clean.episodes:
            contest = Contest(Side.of(episodes, unvaried.rule), measurement.side)
            behind = contest.measurably_behind or (contest.gap.excludes_zero and contest.gap.mean > 0)
        count = min(len(side.returns.values) for side in (unvaried.side, measurement.side))
        change = Contest(unvaried.side.first(count), measurement.side.first(count), random_returns)
        return found.replace(behind=behind, worse_than_unvaried=change.standing == "worse")

    found = []
    with progress("Varying", sum(map(len, varied.values())), "values") as advance:
        for name, environments in varied.items():
            rows = []
            for value, env in environments:
                rows.append(row(value, env))
                advance(1)
            found.append(Variation(name=name, rows=rows, first_behind=_first_behind(rows)))
    return found


def _first_behind(rows: Sequence[VariationRow]) -> JsonValue:
    return next((row.value for row in rows if row.behind), None)
