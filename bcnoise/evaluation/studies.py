"""A study's arms are compared from the results of its tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bcnoise import migrations
from bcnoise.config.settings import StudySettings
from bcnoise.core.files import Json
from bcnoise.core.notices import warn
from bcnoise.core.records import Interval
from bcnoise.datasets.checks import warn_of_few_starts
from bcnoise.evaluation.intervals import mean_interval, normalized_score, student_interval, within
from bcnoise.evaluation.outcomes import DELTA, SuccessChoice, SuccessRule, success_in
from bcnoise.evaluation.ranking import difference_by_seed, success_by_seed
from bcnoise.evaluation.scores import Scores, returns_in
from bcnoise.evaluation.summaries import Arm, Study, StudyEvaluation, StudyRun
from bcnoise.experts.loading import Expert
from bcnoise.sim.environment import Environment
from bcnoise.training.arms import Treatment


class FinishedRun(StudyRun):
    """A finished run is what the task of one run gives back."""

    selected: str | None = None  # the checkpoint
    measured: Scores | None = None


@dataclass(frozen=True)
class StudyResults:
    """A study's results are those of the tasks that have finished."""

    expert: Scores | None
    random: Scores | None
    runs: dict[str, FinishedRun]  # by the name of the task

    @classmethod
    def read(cls, tasks: Mapping[str, Json], treatments: Sequence[Treatment], settings: StudySettings) -> Self:
        stored = [
            (treatment, name)
            for treatment in treatments
            for name in map(treatment.task_name, range(settings.seeds))
            if name in tasks
        ]
        migrations.warn_of_two_kinds_of_dart([(one.method, one.sigma, tasks[name]) for one, name in stored])
        runs = {
            name: FinishedRun.model_validate(
                migrations.study_run(tasks[name], one.method, one.episodes, settings.rounds)
            )
            for one, name in stored
        }
        expert = Scores.model_validate(tasks["expert"]) if "expert" in tasks else None
        random = Scores.model_validate(tasks["random"]) if "random" in tasks else None
        return cls(expert, random, runs)

    def rule(self, success: SuccessChoice) -> SuccessRule:
        """Return one definition of success for all of the study's episodes."""
        everyone = [self.expert, self.random, *(run.measured for run in self.runs.values())]
        return success.rule(flag for scores in everyone if scores for flag in scores.flags)


def summarise_study(
    env: Environment, expert: Expert, treatments: Sequence[Treatment], settings: StudySettings, results: StudyResults
) -> Study:
    rule = results.rule(SuccessChoice.of(env, settings.success_return))
    random = results.random.mean_return if results.random else None
    expert_return = None
    expert_success = None
    if results.expert:
        returns = returns_in([results.expert])
        warn_of_few_starts(env.id, returns.starts, returns.courses)
        expert_return = mean_interval(returns)
        expert_success = success_in(results.expert, rule, DELTA).rate if rule and results.expert.flags else None

    def judged_run(finished: FinishedRun) -> StudyRun:
        run = StudyRun(**{name: getattr(finished, name) for name in StudyRun.model_fields})
        if rule and finished.measured:
            success = success_in(finished.measured, rule, DELTA)
            run = run.replace(success=success.rate, success_at_least=success.at_least)
        return run.replace(normalized_score=expert_return and normalized_score(run.return_, expert_return.mean, random))

    def runs_of(treatment: Treatment) -> list[StudyRun]:
        names = map(treatment.task_name, range(settings.seeds))
        return [judged_run(results.runs[name]) for name in names if name in results.runs]

    arms = []
    for treatment in treatments:
        if runs := runs_of(treatment):
            arms.append(_arm(treatment, runs, runs_of(treatment.plain()), runs_of(treatment.undisturbed())))
    if len({(arm.episodes, arm.training_episodes) for arm in arms}) > len({arm.episodes for arm in arms}):
        warn("Arms of one size trained on different numbers of episodes. Start anew with --config to make them equal.")
    return Study(
        env=env.id,
        conditions=env.conditions,
        expert=expert.record,
        evaluation=StudyEvaluation(
            episodes=settings.eval_episodes, seed=settings.seed, engine=env.engine.name, one_instance=env.one_instance
        ),
        recipe=settings.recipe_record,
        sigma_scale=settings.sigma_scale,
        expert_return=expert_return,
        expert_success=expert_success,
        random_return=random,
        arms=arms,
    )


def _arm(treatment: Treatment, runs: list[StudyRun], plain: list[StudyRun], undisturbed: list[StudyRun]) -> Arm:
    scores = [run.normalized_score for run in runs]
    arm = Arm(
        **vars(treatment),
        policy=min((run.policy for run in runs if run.policy), key=lambda one: one.microseconds or 0, default=None),
        success=_share([run.success for run in runs]),
        training_episodes=min(run.training_episodes or 0 for run in runs),
        labels=float(np.mean([run.labels for run in runs])),
        normalized_score=None if None in scores else student_interval(np.array(scores)),
        return_=student_interval(np.array([run.return_ for run in runs])),
        demonstration_return=None,
        collection_return=None,
        gain=None if treatment == treatment.plain() else difference_by_seed(runs, plain),
        success_gain=None if treatment == treatment.plain() else success_by_seed(runs, plain),
        runs=runs,
    )
    if runs[0].demonstration_return is None:
        return arm
    return arm.replace(
        demonstration_return=student_interval(np.array([run.demonstration_return for run in runs])),
        collection_return=student_interval(np.array([run.collection_return for run in runs])),
        demonstration_cost=difference_by_seed(undisturbed, runs, lambda run: run.demonstration_return or 0),
    )


def _share(rates: list[float | None]) -> Interval | None:
    if None in rates:
        return None
    return within(student_interval(np.array(rates)), 0, 1)
