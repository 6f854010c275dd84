"""A study's arms, from the results of its tasks."""

import numpy as np

from bcnoise.config.settings import StudySettings
from bcnoise.core.files import Json
from bcnoise.core.notices import warn
from bcnoise.core.records import Interval
from bcnoise.core.spaces import Array
from bcnoise.datasets.audit import warn_of_few_starts
from bcnoise.evaluation.intervals import Sample, mean_interval, normalized_score, student_interval, within
from bcnoise.evaluation.outcomes import DELTA, SuccessChoice, SuccessRule
from bcnoise.evaluation.ranking import difference_by_seed, success_by_seed
from bcnoise.evaluation.summaries import Arm, Study, StudyEvaluation, StudyRun
from bcnoise.experts.loading import Expert
from bcnoise.sim.environment import Environment
from bcnoise.theory.trials import success_at_least
from bcnoise.training.rounds import plan_rounds
from bcnoise.workflows.steps.arms import Treatment


def rule_of(env: Environment, settings: StudySettings, results: dict[str, Json]) -> SuccessRule:
    """One definition of success for all of the study's episodes."""
    flags = (flag for result in results.values() for flag in result.get("measured", result).get("flags", ()))
    return SuccessChoice.of(env, settings.success_return).rule(flags)


def successes_in(measured: Json, rule: SuccessRule) -> Array:
    """Of what `measure_returns` gave. One episode over and over counts once."""
    met = rule.met(measured["flags"], measured["returns"])
    return met[:1] if len(set(zip(measured["courses"], met.tolist(), strict=True))) == 1 else met


def summarise(
    env: Environment, expert: Expert, treatments: list[Treatment], settings: StudySettings, results: dict[str, Json]
) -> Study:
    expert_return = None
    rule = rule_of(env, settings, results)
    if "expert" in results:
        sample = Sample.of_tasks([results["expert"]])
        warn_of_few_starts(env.id, sample.starts, sample.courses)
        expert_return = mean_interval(sample)
    has_successes = rule and "flags" in results.get("expert", {})
    expert_success = float(successes_in(results["expert"], rule).mean()) if has_successes else None
    random = float(np.mean(results["random"]["returns"])) if "random" in results else None

    def run_of(treatment: Treatment, result: Json) -> StudyRun:
        run = StudyRun.model_validate(result)
        if rule and "measured" in result:  # which the first release did not keep
            succeeded = successes_in(result["measured"], rule)
            guarantee = success_at_least(int(succeeded.sum()), len(succeeded), DELTA)
            run = run.replace(success=float(succeeded.mean()), success_at_least=guarantee)
        return run.replace(
            training_episodes=run.training_episodes or _trained_on_in_the_first_release(treatment, settings),
            normalized_score=expert_return and normalized_score(run.return_, expert_return.mean, random),
        )

    def runs_of(treatment: Treatment) -> list[StudyRun]:
        names = map(treatment.task_name, range(settings.seeds))
        return [run_of(treatment, results[name]) for name in names if name in results]

    arms = [
        _arm(one, runs, runs_of(one.plain()), runs_of(one.undisturbed()))
        for one in treatments
        if (runs := runs_of(one))
    ]
    if len({(arm.episodes, arm.training_episodes) for arm in arms}) > len({arm.episodes for arm in arms}):
        warn("Arms of one size trained on different numbers of episodes. Start anew with --config to make them equal.")
    _warn_of_two_kinds_of_dart(treatments, settings, results)
    return Study(
        env=env.id,
        conditions=env.conditions,
        expert=expert.record,
        evaluation=StudyEvaluation(
            episodes=settings.eval_episodes, seed=settings.seed, engine=env.engine, one_instance=env.one_instance
        ),
        sigma_scale=settings.sigma_scale,
        expert_return=expert_return,
        expert_success=expert_success,
        random_return=random,
        arms=arms,
    )


def _warn_of_two_kinds_of_dart(treatments: list[Treatment], settings: StudySettings, results: dict[str, Json]) -> None:
    """The release whose tasks lack `selected` gave DART without a σ a clean first round."""
    arms = [one for one in treatments if one.method == "dart" and not one.sigma]
    names = [one.task_name(repeat) for one in arms for repeat in range(settings.seeds)]
    if len({"selected" in results[name] for name in names if name in results}) > 1:
        warn("Two releases ran DART without a σ here, and their first rounds differ. Start anew with --config.")


def _arm(treatment: Treatment, runs: list[StudyRun], plain: list[StudyRun], undisturbed: list[StudyRun]) -> Arm:
    scores = [run.normalized_score for run in runs]
    return Arm(
        **vars(treatment),
        policy=min((run.policy for run in runs if run.policy), key=lambda one: one.microseconds or 0, default=None),
        success=_share([run.success for run in runs]),
        training_episodes=min(run.training_episodes or 0 for run in runs),
        labels=float(np.mean([run.labels for run in runs])),
        normalized_score=None if None in scores else student_interval(np.array(scores)),
        return_=student_interval(np.array([run.return_ for run in runs])),
        demonstration_return=student_interval(np.array([run.demonstration_return for run in runs])),
        collection_return=student_interval(np.array([run.collection_return for run in runs])),
        demonstration_cost=difference_by_seed(undisturbed, runs, lambda run: run.demonstration_return),
        gain=None if treatment == treatment.plain() else difference_by_seed(runs, plain),
        success_gain=None if treatment == treatment.plain() else success_by_seed(runs, plain),
        runs=runs,
    )


def _share(rates: list[float | None]) -> Interval | None:
    if None in rates:
        return None
    return within(student_interval(np.array(rates)), 0, 1)


def _trained_on_in_the_first_release(treatment: Treatment, settings: StudySettings) -> int:
    """Its tasks do not say."""
    rounds = plan_rounds(treatment.settings(0, settings), first_release=True)
    return sum(slot.purpose == "training" for round_ in rounds for slot in round_.slots)
