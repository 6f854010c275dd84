"""`bcnoise eval`: hold one policy or several against the same episodes, and report."""

from pathlib import Path

from bcnoise.config.settings import EvalSettings
from bcnoise.config.trust import command_line
from bcnoise.config.yaml_files import CONFIG, python_objects, stored_settings, write_config
from bcnoise.core.errors import InputError
from bcnoise.core.files import new_folder, working_in, write_json
from bcnoise.core.notices import warnings_so_far
from bcnoise.core.records import Requirement
from bcnoise.core.runs import METRICS
from bcnoise.evaluation.certifiable import is_among
from bcnoise.evaluation.held_out import held_out_error
from bcnoise.evaluation.measurement import Measurement
from bcnoise.evaluation.ranking import changes_in_training, differing, rank
from bcnoise.evaluation.results import Comparison, Heading, PolicyMetrics, Ranked, RunResult, Variation
from bcnoise.evaluation.verdict import with_held_out
from bcnoise.reporting.frames import frames_as_seen
from bcnoise.reporting.run_charts import ReportedPolicy
from bcnoise.reporting.run_report import write_comparison_report, write_run_report
from bcnoise.reporting.video import film_pair
from bcnoise.sim.workers import Workers
from bcnoise.workflows.steps.evaluation_source import EvaluationSource, open_source, with_room_for_the_gate
from bcnoise.workflows.steps.evaluator import Evaluator
from bcnoise.workflows.steps.given_policies import GivenPolicy, executing, open_policies
from bcnoise.workflows.steps.inheriting import inherit_settings
from bcnoise.workflows.steps.varying import vary


def evaluate(named: EvalSettings) -> RunResult | Comparison:
    given = open_policies(named.runs, named.model, named.snapshots)
    given = executing(given, named.execute) if named.execute else given
    settings = with_room_for_the_gate(named, inherit_settings(named, given), len(given))
    if settings.video and (settings.data or len(given) > 1 or settings.engine != "gymnasium"):
        raise InputError("--video films one policy on the gymnasium engine, and not with --data.")

    if settings.vary and len(given) > 1:
        raise InputError("--vary takes one policy.")

    with Workers(settings.workers) as workers:
        source = open_source(named, settings, given, workers)
        measurements = _measured(source, workers)
        evaluator = source.evaluator
        expert = source.expert.policy if source.expert else None
        varied = None
        if source.varied:
            varied = vary(source.varied, evaluator, settings, expert, source.policies[0], measurements[0], workers)
    measurements = evaluator.with_footprints(measurements, source.policies, expert)
    measurements[0].warn_of_few_starts(source.heading.conditions.env)
    reported = [_reported(*pair, source) for pair in zip(given, measurements, strict=True)]

    folder = new_folder(settings.out, "checkpoints", f"eval-{given[0].name}" if len(given) == 1 else "compare")
    with working_in(folder):
        result = _report(folder, _as_used(settings, source.heading), source.heading, given, reported, varied)
        if settings.video and source.evaluator.plan and source.expert:
            film_pair(folder, source.evaluator.plan, source.expert.policy, source.policies[0], measurements[0])
    return result


def _measured(source: EvaluationSource, workers: Workers) -> list[Measurement]:
    """Each policy's measurement, by one definition of success."""

    def measure(evaluator: Evaluator, at: int) -> Measurement:
        description = f"Running policy {at + 1}/{len(source.policies)}"
        already_run = source.already_run[at] if source.already_run else ()
        return evaluator.measure(source.policies[at], workers, description, already_run)

    found = [measure(source.evaluator, at) for at in range(len(source.policies))]
    # A flag that is set only on success shows in the episodes of only some policies.
    rule = next((one.rule for one in found if one.rule.by_flag), found[0].rule)
    return [one if one.rule == rule else measure(source.evaluator.with_rule(rule), at) for at, one in enumerate(found)]


def _reported(given: GivenPolicy, measurement: Measurement, source: EvaluationSource) -> ReportedPolicy:
    heading = source.heading
    episodes = source.expert_episodes or measurement.first_episode
    changed = given.conditions().values_unlike(heading.conditions)
    if not given.knows_time_limit():
        changed.pop("max_episode_steps", None)
    own_sigma = given.own_sigma() if given.own_sigma() != heading.evaluation.noise.sigma else None
    heading = heading.replace(evaluation=heading.evaluation.replace(run_conditions=changed, run_sigma=own_sigma))
    measured = measurement.metrics
    if source.dataset is not None:
        errors = measurement.clean.errors or measurement.noisy.errors
        labels = [episode.labels for episode in episodes]
        held_out = held_out_error(errors, labels, given.origin.mean_action, source.dataset.manifest.action_names)
        was_chosen = given.origin.train is not None and given.origin.train.selected == "best"
        chose = was_chosen and any(is_among(episode, given.origin.validated_on) for episode in episodes)
        measured = with_held_out(measured, held_out.replace(chose_the_checkpoint=chose))
    metrics = PolicyMetrics(**dict(heading), train=given.origin.train, **dict(measured))
    frames = frames_as_seen(given.network, episodes) if given.network else {}
    settings = given.origin.settings | {"updates": given.origin.updates} if given.network else {}
    return ReportedPolicy(given.name, metrics, measurement, given.history(), settings, frames)


def _as_used(settings: EvalSettings, heading: Heading) -> EvalSettings:
    """Settings that repeat the evaluation from any directory."""
    noise = heading.evaluation.noise
    used = {
        "sigma": noise.sigma,
        "noise": noise.law,
        "sigma_scale": noise.scale or (),
        "episodes": settings.episodes if heading.evaluation.gate else heading.evaluation.episodes,
    }
    if settings.data:
        used |= heading.conditions.model_dump(exclude={"device"}, exclude_none=True) | {
            "data": settings.data.absolute()
        }
    paths = {spec: Path(spec).expanduser().absolute() for spec in settings.runs}
    runs = tuple(str(path) if path.exists() else spec for spec, path in paths.items())
    return settings.model_copy(update=used | {"runs": runs})


def _report(
    folder: Path,
    settings: EvalSettings,
    heading: Heading,
    given: list[GivenPolicy],
    reported: list[ReportedPolicy],
    varied: list[Variation] | None,
) -> RunResult | Comparison:
    write_config(folder, settings)
    command = command_line("eval", "--config", folder / CONFIG, settings)
    values = stored_settings(settings)
    guarantees = [one.metrics.guaranteed_success for one in reported]
    outcomes = [row.outcomes.imitator for variation in varied or () for row in variation.rows]
    guarantees += [outcome.success_at_least for outcome in outcomes if outcome]
    closing = {
        "requirement": Requirement.of(settings.require_success, guarantees),
        "warnings": warnings_so_far(),
        "python_objects": python_objects(values),
        "path": str(folder),
    }
    result: RunResult | Comparison
    if len(reported) == 1:
        result = RunResult(**dict(reported[0].metrics), varied=varied).replace(**closing)
        write_run_report(folder, result, reported[0], command, values, filmed=settings.video)
    else:
        runs, reported = _ranked(given, reported)
        result = Comparison(**dict(heading), runs=runs).replace(**closing)
        write_comparison_report(folder, result, reported, command, values)
    write_json(folder / METRICS, result.to_json())
    return result


def _ranked(given: list[GivenPolicy], reported: list[ReportedPolicy]) -> tuple[list[Ranked], list[ReportedPolicy]]:
    """Both from the best down."""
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
            name=given[at].name,
            policy=given[at].spec,
            settings=settings[at],
            since_first_snapshot=changes.get(at),
            metrics=reported[at].metrics,
            **dict(standing),
        )
        for place, (at, standing) in enumerate(standings, 1)
    ]
    return runs, [reported[at] for at, _ in standings]
