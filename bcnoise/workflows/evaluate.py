"""`bcnoise eval`: hold one policy or several against the same episodes, and report."""

from dataclasses import replace

from bcnoise.config_file import CONFIG, stored_settings, write_config
from bcnoise.configuration import command_line
from bcnoise.errors import InputError
from bcnoise.evaluation.ranking import differing, rank
from bcnoise.experts.loading import fitted_to
from bcnoise.files import Json, new_folder, working_in, write_json
from bcnoise.notices import warnings_so_far
from bcnoise.processes import Workers
from bcnoise.reporting.run_charts import Candidate
from bcnoise.reporting.run_report import write_comparison_report, write_run_report
from bcnoise.reporting.video import film_pair
from bcnoise.runs import METRICS
from bcnoise.settings import EvalSettings
from bcnoise.workflows.candidates import Stored, inherit_settings, open_policies
from bcnoise.workflows.trials import Trial, open_trial


def evaluate(given: EvalSettings) -> Json:
    policies = open_policies(given.runs, given.snapshots)
    settings = inherit_settings(given, policies)
    if settings.video and (settings.data or len(policies) > 1 or settings.engine != "gymnasium"):
        raise InputError("--video films one policy on the gymnasium engine, and not with --data.")

    with Workers(settings.workers) as workers:
        trial = open_trial(given, settings, policies, workers)
        if trial.env:
            policies = [replace(p, policy=fitted_to(p.policy, trial.env.spaces)) for p in policies]
        candidates = [
            _assess(stored, trial, workers, f"Running policy {number}/{len(policies)}")
            for number, stored in enumerate(policies, 1)
        ]
    candidates[0].assessment.warn_of_few_starts(trial.conditions.env)

    folder = new_folder(settings.out, "checkpoints", f"eval-{policies[0].name}" if len(policies) == 1 else "compare")
    with working_in(folder):
        settings = _as_used(settings, trial)
        write_config(folder, settings)
        command = command_line("eval", "--config", folder / CONFIG, settings)
        if len(candidates) == 1:
            result = candidates[0].metrics | {"warnings": warnings_so_far()}
            write_run_report(folder, replace(candidates[0], metrics=result), command, stored_settings(settings))
        else:
            result, candidates = _compare(candidates, policies, trial)
            result["warnings"] = warnings_so_far()
            write_comparison_report(folder, result, candidates, command, stored_settings(settings))
        write_json(folder / METRICS, result)
        if settings.video and trial.benchmark.protocol and trial.expert:
            film_pair(
                folder, trial.benchmark.protocol, trial.expert.policy, policies[0].policy, candidates[0].assessment
            )
    return result | {"path": str(folder)}


def _as_used(settings: EvalSettings, trial: Trial) -> EvalSettings:
    """Settings that repeat the trial from any directory."""
    noise, runs = trial.benchmark.noise, tuple(path.absolute() for path in settings.runs)
    used = {"sigma": noise.sigma, "noise": noise.law, "episodes": trial.evaluation["episodes"]}
    if settings.data:
        used |= trial.conditions.model_dump(exclude={"device"}, exclude_none=True)
    return settings.model_copy(update=used | {"runs": runs, "data": settings.data and settings.data.absolute()})


def _assess(stored: Stored, trial: Trial, workers: Workers, description: str) -> Candidate:
    assessment = trial.benchmark.assess(stored.policy, workers, description)
    changed = stored.conditions().values_unlike(trial.conditions)
    if not stored.knows_time_limit():
        changed.pop("max_episode_steps", None)
    about = {"conditions": trial.conditions.model_dump(), "train": stored.origin.train}
    metrics = (
        trial.heading | about | {"evaluation": trial.evaluation | {"run_conditions": changed}} | assessment.metrics
    )
    settings = stored.origin.settings | {"updates": stored.origin.updates}
    return Candidate(stored.name, metrics, assessment, stored.history(), settings)


def _compare(candidates: list[Candidate], policies: list[Stored], trial: Trial) -> tuple[Json, list[Candidate]]:
    """The result, and the candidates in its order."""
    ranked = rank([candidate.assessment for candidate in candidates])
    keys = differing([candidate.settings for candidate in candidates])
    if all(candidate.settings["updates"] == candidate.settings.get("steps") for candidate in candidates):
        keys = [key for key in keys if key != "updates"]  # it says something only of snapshots
    runs = [
        {"rank": place, "name": candidates[at].name, "policy": str(policies[at].path)}
        | standing
        | {"settings": {key: candidates[at].settings.get(key) for key in keys}, "metrics": candidates[at].metrics}
        for place, (at, standing) in enumerate(ranked, 1)
    ]
    about = {"conditions": trial.conditions.model_dump(), "evaluation": trial.evaluation}
    return trial.heading | about | {"runs": runs}, [candidates[at] for at, _ in ranked]
