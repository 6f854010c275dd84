"""`bcnoise eval` holds one policy or several against the same episodes, and reports."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bcnoise.config.folders import repeating_command
from bcnoise.config.runs import METRICS
from bcnoise.config.settings import EvalSettings
from bcnoise.config.yaml_files import python_objects, stored_settings, write_config
from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.files import new_folder, working_in, write_json
from bcnoise.core.notices import warnings_so_far
from bcnoise.core.policy import Policy
from bcnoise.core.progress import progress
from bcnoise.core.records import Finding, Requirement
from bcnoise.evaluation.gate import episodes_for_a_gate, purpose_of
from bcnoise.evaluation.measurement import Measurement, footprint, measure
from bcnoise.evaluation.ranking import changes_in_training, differing, rank
from bcnoise.evaluation.recorded import open_recorded, with_error_on
from bcnoise.evaluation.recorded_conditions import changed_conditions
from bcnoise.evaluation.reference import Reference
from bcnoise.evaluation.results import Comparison, Heading, PolicyMetrics, Ranked, RunResult, Variation
from bcnoise.evaluation.variation import reference_for_variations, variation_of, variation_row
from bcnoise.experts.candidates import Candidate, open_candidates
from bcnoise.experts.lineup import line_up
from bcnoise.experts.run_settings import settings_from_runs
from bcnoise.imitator.own_code import Confirmed
from bcnoise.reporting.frames import frames_as_seen
from bcnoise.reporting.replays import Replayed
from bcnoise.reporting.run_charts import ReportedPolicy
from bcnoise.reporting.run_report import write_comparison_report, write_run_report
from bcnoise.reporting.video import check_renders, film_pair
from bcnoise.sim.plan import EpisodePlan, ImitatorRuns
from bcnoise.sim.running import run_expert, run_imitator, run_until_decided
from bcnoise.sim.timing import experts_microseconds, microseconds
from bcnoise.sim.variations import Varied, varied_environments, varied_plan
from bcnoise.sim.workers import Workers

_WHAT_IS_FILMED = "--video films one policy on the gymnasium engine, and not with --data."


@dataclass(frozen=True)
class _Evaluated:
    heading: Heading
    reference: Reference
    measurements: list[Measurement]  # of the candidates
    varied: list[Variation] | None = None
    film: Callable[[Path], None] | None = None  # writes the videos into a folder
    findings: Sequence[Finding] = ()
    replayed: Replayed | None = None  # of a single policy along a recording


def evaluate(named: EvalSettings) -> RunResult | Comparison:
    candidates = open_candidates(named.runs, Confirmed.by(named), named.snapshots)
    candidates = [candidate.for_task(named.task) for candidate in candidates]
    if named.execute:
        candidates = [candidate.executing(named.execute) for candidate in candidates]
    settings = _settings_for(named, candidates)

    if settings.data:
        evaluated = _on_stored_episodes(named, settings, candidates)
    else:
        with Workers(settings.workers) as workers:
            evaluated = _on_new_episodes(settings, candidates, workers)
    heading = evaluated.heading
    evaluated.measurements[0].warn_of_few_starts(heading.conditions.env)

    reported = [_reported(*pair, evaluated) for pair in zip(candidates, evaluated.measurements, strict=True)]
    name = "compare" if len(candidates) > 1 else f"eval-{candidates[0].name}"
    folder = new_folder(settings.out, "checkpoints", name)
    with working_in(folder):
        result = _report(folder, _as_used(settings, heading), candidates, reported, evaluated)
        if evaluated.film:
            evaluated.film(folder)
    return result


def _settings_for(named: EvalSettings, candidates: list[Candidate]) -> EvalSettings:
    settings = settings_from_runs(named, candidates)
    if settings.video and (settings.data or len(candidates) > 1):
        raise InputError(_WHAT_IS_FILMED)
    if settings.vary and len(candidates) > 1:
        raise InputError("--vary takes one policy.")
    if settings.require_success is None or settings.data or "episodes" in named.model_fields_set:
        return settings
    episodes = episodes_for_a_gate(settings.require_success, len(candidates), settings.episodes)
    return settings.model_copy(update={"episodes": episodes})


def _on_stored_episodes(named: EvalSettings, settings: EvalSettings, candidates: list[Candidate]) -> _Evaluated:
    recorded = open_recorded(named, settings, candidates)
    reference = recorded.reference
    measurements = []
    for candidate, policy in zip(candidates, recorded.policies, strict=True):
        measurement = with_error_on(recorded, candidate, measure(policy, reference, ImitatorRuns()))
        measurements.append(measurement.with_footprint(footprint(policy, microseconds(policy, reference.episodes))))
    replayed = None
    if len(candidates) == 1:
        replayed = Replayed.of(recorded.policies[0], reference.episodes, measurements[0].metrics.held_out)
    return _Evaluated(recorded.heading, reference, measurements, findings=recorded.findings, replayed=replayed)


def _on_new_episodes(settings: EvalSettings, candidates: list[Candidate], workers: Workers) -> _Evaluated:
    lineup = line_up(candidates, settings)
    env = lineup.env
    expert = lineup.expert
    policies = lineup.policies
    if settings.video:
        if not env.engine.films:
            raise InputError(_WHAT_IS_FILMED)
        if expert is None:
            raise InputError("--video shows the imitator beside its expert: give --expert.")
        check_renders(env, expert.policy)
    environments = varied_environments(env, settings)

    purpose = purpose_of(settings, len(policies))
    plan = EpisodePlan(env, settings.seed, settings.episodes, purpose, settings.noise_at(settings.sigma))
    if expert:
        plan = expert.in_plan(plan, settings.guard, settings.alpha)
    reference = Reference.on(plan, settings, len(policies), [candidate.origin.starts for candidate in candidates])
    plan, reference, measurements = _run(plan, reference, policies, settings.require_success, workers)
    varied = _varied(environments, plan, reference, policies[0], measurements[0], settings, workers)

    # The policies are timed last, when no worker is busy. Under a guard, none may have an episode of its own.
    experts_time = experts_microseconds(plan, reference.episodes)
    for at, policy in enumerate(policies):
        episodes = reference.episodes or measurements[at].first_episode
        time = microseconds(policy, episodes, plan if plan.guard is None else None)
        measurements[at] = measurements[at].with_footprint(footprint(policy, time, experts_time))

    heading = Heading(
        env=env.id,
        expert=expert.record if expert else None,
        conditions=env.conditions,
        gamma=settings.gamma,
        evaluation=reference.record(plan).replace(repeated=settings.repeat),
    )
    film = None
    if settings.video and expert:
        film = partial(film_pair, plan=plan, expert=expert.policy, imitator=policies[0], measurement=measurements[0])
    return _Evaluated(heading, reference, measurements, varied or None, film)


def _run(
    plan: EpisodePlan, reference: Reference, policies: Sequence[Policy], required: float | None, workers: Workers
) -> tuple[EpisodePlan, Reference, list[Measurement]]:
    """Run the expert and each policy. A gate for a `required` success rate comes first, and may shorten the plan."""
    gated: list[list[Episode]] = [[] for _ in policies]
    if required is not None:
        rollouts = [plan.guarded_rollout(policy) for policy in policies]
        gated = run_until_decided(rollouts, partial(reference.deciding_count, required), workers)
        plan = replace(plan, episodes=len(gated[0]))
        reference = reference.after_a_gate()
    reference = reference.with_expert(run_expert(plan, workers))

    def measured(at: int, against: Reference) -> Measurement:
        description = f"Running policy {at + 1}/{len(policies)}"
        return measure(policies[at], against, run_imitator(plan, policies[at], workers, description, gated[at]))

    found = [measured(at, reference) for at in range(len(policies))]
    # A flag that is set only on success shows in the episodes of only some policies, and then counts for them all.
    rule = next((one.rule for one in found if one.rule.by_flag), found[0].rule)
    settled = replace(reference, rule=rule)
    return plan, reference, [one if one.rule == rule else measured(at, settled) for at, one in enumerate(found)]


def _varied(
    environments: Varied,
    plan: EpisodePlan,
    reference: Reference,
    policy: Policy,
    unvaried: Measurement,
    settings: EvalSettings,
    workers: Workers,
) -> list[Variation]:
    """Evaluate the policy without noise again, under each value of --vary."""
    variations = []
    shared = reference_for_variations(reference, unvaried)
    with progress("Varying", sum(map(len, environments.values())), "values") as advance:
        for name, values in environments.items():
            rows = []
            for value, env in values:
                own_plan = varied_plan(plan, env, settings.episodes)
                _, own, (measurement,) = _run(own_plan, shared, [policy], settings.require_success, workers)
                rows.append(variation_row(value, own, measurement, unvaried))
                advance(1)
            variations.append(variation_of(name, rows))
    return variations


def _reported(candidate: Candidate, measurement: Measurement, evaluated: _Evaluated) -> ReportedPolicy:
    heading = evaluated.heading
    origin = candidate.origin
    own_sigma = candidate.own_sigma()
    evaluation = heading.evaluation.replace(
        run_conditions=changed_conditions(candidate, heading.conditions),
        run_sigma=None if own_sigma == heading.evaluation.noise.sigma else own_sigma,
    )
    about = heading.replace(evaluation=evaluation)
    metrics = PolicyMetrics(**dict(about), train=origin.train, recipe=origin.recipe, **dict(measurement.metrics))
    if candidate.imitator is None:
        return ReportedPolicy(candidate.name, metrics, measurement, [], {}, replayed=evaluated.replayed)
    frames = frames_as_seen(candidate.imitator, evaluated.reference.episodes or measurement.first_episode)
    settings = origin.settings | {"updates": origin.updates}
    task = next(iter(candidate.imitator.window.tasks), None)
    history = candidate.history()
    return ReportedPolicy(candidate.name, metrics, measurement, history, settings, frames, evaluated.replayed, task)


def _as_used(settings: EvalSettings, heading: Heading) -> EvalSettings:
    """Return settings that repeat the evaluation from any directory."""
    noise = heading.evaluation.noise
    used = {
        "sigma": noise.sigma,
        "noise": noise.law,
        "sigma_scale": noise.scale or (),
        "episodes": settings.episodes if heading.evaluation.gate else heading.evaluation.episodes,
    }
    if settings.data:
        used |= heading.conditions.model_dump(exclude={"device"}, exclude_none=True)
        used["data"] = settings.data.absolute()
    paths = {spec: Path(spec).expanduser().absolute() for spec in settings.runs}
    runs = tuple(str(path) if path.exists() else spec for spec, path in paths.items())
    return settings.model_copy(update=used | {"runs": runs})


def _report(
    folder: Path,
    settings: EvalSettings,
    candidates: list[Candidate],
    reported: list[ReportedPolicy],
    evaluated: _Evaluated,
) -> RunResult | Comparison:
    varied = evaluated.varied
    write_config(folder, settings)
    command = repeating_command("eval", folder, settings)
    values = stored_settings(settings)
    guarantees = [one.metrics.guaranteed_success for one in reported]
    outcomes = [row.outcomes.imitator for variation in varied or () for row in variation.rows]
    guarantees += [outcome.success_at_least for outcome in outcomes if outcome]
    closing = {
        "requirement": Requirement.of(settings.require_success, guarantees),
        "findings": list(evaluated.findings),
        "warnings": warnings_so_far(),
        "python_objects": python_objects(values),
        "path": str(folder),
    }
    result: RunResult | Comparison
    if len(reported) == 1:
        result = RunResult(**dict(reported[0].metrics), varied=varied).replace(**closing)
        write_run_report(folder, result, reported[0], command, values, filmed=settings.video)
    else:
        runs, reported = _ranked(candidates, reported)
        result = Comparison(**dict(evaluated.heading), runs=runs).replace(**closing)
        write_comparison_report(folder, result, reported, command, values)
    write_json(folder / METRICS, result.to_json())
    return result


def _ranked(candidates: list[Candidate], reported: list[ReportedPolicy]) -> tuple[list[Ranked], list[ReportedPolicy]]:
    """Return the policies' ranks and their reports, both from the best down."""
    standings = rank([one.measurement for one in reported])
    trained = [one.settings for one in reported if one.settings]
    keys = differing(trained)
    if all(settings["updates"] == settings.get("steps") for settings in trained):
        keys = [key for key in keys if key != "updates"]  # it says something only of snapshots
    settings = [{key: one.settings.get(key) for key in keys} for one in reported]
    changes = changes_in_training([one.measurement for one in reported], settings)
    runs = [
        Ranked(
            rank=place,
            name=candidates[at].name,
            policy=candidates[at].spec.text,
            settings=settings[at],
            since_first_snapshot=changes.get(at),
            metrics=reported[at].metrics,
            **dict(standing),
        )
        for place, (at, standing) in enumerate(standings, 1)
    ]
    return runs, [reported[at] for at, _ in standings]
