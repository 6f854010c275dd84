"""The course of a run with a target is summed up, with what most likely limits it if the target was not shown."""

from collections.abc import Sequence

from bcnoise.config.settings import TrainSettings
from bcnoise.core.records import Interval
from bcnoise.evaluation.results import Limit, Until
from bcnoise.training.course import Course, Test

_SMALL_ERROR = 0.1  # of that of the mean action


def sum_up(
    course: Course, kept: int, last: Test, score: Interval | None, settings: TrainSettings, unseen: Sequence[str]
) -> Until:
    """`last` is the test of the `kept` round's policy, and `unseen` what the expert goes by and the imitator lacks."""
    rounds = course.rounds
    tests = [round_.test for round_ in rounds if round_.test]
    if not any(test is last for test in tests):
        tests.append(last)
    return Until(
        reached=last.shown,
        success=settings.until_success,
        score=settings.until_score,
        rounds=len(rounds),
        episodes=course.episodes,
        steps=sum(round_.steps for round_ in rounds),
        labels=sum(round_.labels for round_ in rounds),
        tests=len(tests),
        test_episodes=sum(test.estimate.episodes for test in tests),
        kept_round=kept + 1,
        last_test=last,
        tested_score=score,
        expert=course.expert,
        limit=None if last.shown else _limit(course, kept, last, settings, bool(unseen)),
        unseen=list(unseen),
        history=rounds,
    )


def _limit(course: Course, kept: int, last: Test, settings: TrainSettings, sees_less: bool) -> Limit:
    level = settings.target
    round_ = course.rounds[kept]
    if last.no_guarantee:
        return "episodes"
    if course.expert_falls_short or (course.expert and course.expert.value < level):
        return "expert"
    if last.estimate.value >= level:
        return "margin"
    if sees_less and (round_.new_rmse or round_.trained_rmse) > _SMALL_ERROR * round_.mean_action_rmse:
        return "observations"
    return "training" if round_.underfits and course.episodes < (settings.episodes or 0) else "data"
