"""The schedule plans each round of a run with a target, from what the earlier ones measured."""

import math
from dataclasses import dataclass

from bcnoise.config.settings import DEFAULT_EPISODES, TrainSettings
from bcnoise.training.course import Course, Plan, Round, Trial

_FIRST_DEMONSTRATIONS = 4
_FIRST_DEMONSTRATIONS_WITHOUT_QUERIES = 10
_FIRST_QUERIES = 20_000
_FIRST_UPDATES = 1500
_MOST_QUERIES = 100_000  # in one round
_MOST_UPDATES = 8000
_FEWEST_SCREENED = 3
_MOST_SCREENED = 24
_GROWTH = 1.5
_ROUNDS_BEFORE_A_TRIAL = 3
_ROUNDS_WITHOUT_EPISODES = 3  # that go on with queries and updates alone, once --episodes is used up
_ROUNDS_AFTER_A_WEAK_EXPERT = 3
_WIDEST = 512


@dataclass(frozen=True)
class Schedule:
    """A schedule keeps to the limits and the remedies in `settings`, on its way to a success rate or a score."""

    settings: TrainSettings

    def next_plan(self, course: Course) -> Plan | None:
        """Plan the next round, or return None if there is to be none."""
        if course.rounds and self._is_over(course):
            return None
        return self._within_limits(self._later(course) if course.rounds else self._first(), course)

    def _may(self, remedy: str) -> bool:
        return remedy in (self.settings.remedies or ())

    @property
    def _episodes(self) -> int:
        return self.settings.episodes or DEFAULT_EPISODES

    def _is_over(self, course: Course) -> bool:
        rounds = course.rounds
        if len(rounds) >= self.settings.rounds or course.updates_before(len(rounds)) >= self.settings.steps:
            return True
        if course.expert_falls_short:
            best = rounds[course.best].estimate
            matches = best is not None and best.value >= (course.expert.value if course.expert else 1)
            return matches or len(rounds) >= _ROUNDS_AFTER_A_WEAK_EXPERT
        return sum(not round_.plan.screening for round_ in rounds) > _ROUNDS_WITHOUT_EPISODES

    def _first(self) -> Plan:
        asks = self._may("queries")
        demonstrations = _FIRST_DEMONSTRATIONS if asks else _FIRST_DEMONSTRATIONS_WITHOUT_QUERIES
        return Plan(
            demonstrations=min(demonstrations, max(math.ceil(self._episodes / 2), 2)),
            queries=_FIRST_QUERIES if asks else 0,
            with_queries=asks,
            updates=min(_FIRST_UPDATES, math.ceil(self.settings.steps / min(self.settings.rounds, 4))),
            hidden=list(self.settings.hidden),
            screening=_FEWEST_SCREENED,
        )

    def _later(self, course: Course) -> Plan:
        """Go on from the last round that was not undone: with more updates if it underfits, and else more labels."""
        rounds = course.rounds
        last = rounds[-1]
        after = last.plan.after if last.is_undone else len(rounds) - 1
        assert after is not None
        base = rounds[after].plan
        underfits = rounds[after].underfits
        asks = base.with_queries and not any(round_.query_failed for round_ in rounds)
        trial = self._trial(course, asks)
        asks = asks and trial != "no queries"

        # Rare failures take more episodes to meet, and without queries episodes are all that there is to learn from.
        failed_tests = sum(round_.test is not None for round_ in rounds)
        screening = _FEWEST_SCREENED + failed_tests if asks else math.ceil(_GROWTH * max(base.screening, 1))
        screening = min(screening, _MOST_SCREENED)
        noisy = trial == "noise" or base.noisy or (self.settings.method == "dart" and self._may("noise"))
        demonstrates = noisy or not (asks and self._may("own-states"))
        return Plan(
            after=after,
            demonstrations=screening if demonstrates else 0,
            noisy=noisy,
            retried=last.test.worst if last.test and self._may("own-states") else [],
            queries=min(round(base.queries * (1 if underfits else _GROWTH)), _MOST_QUERIES) if asks else 0,
            with_queries=asks,
            updates=min(round(base.updates * (_GROWTH if underfits else 1.2)), _MOST_UPDATES),
            hidden=[2 * width for width in base.hidden] if trial == "width" else base.hidden,
            screening=screening,
            trial=trial,
        )

    def _trial(self, course: Course, asks: bool) -> Trial | None:
        """Choose something new to try, if the last round was an ordinary one and brought no gain."""
        *earlier, last = course.rounds
        estimates = [round_.estimate.value for round_ in earlier if round_.estimate]
        reached = last.estimate.value if last.estimate else 0
        has_gained = reached > max(estimates, default=0)
        if last.plan.trial or (asks and (has_gained or len(course.rounds) < _ROUNDS_BEFORE_A_TRIAL)):
            return None
        trials: list[Trial] = []
        if asks and max([reached, *estimates]) < self.settings.target / 2 and last.underfits:
            trials.append("no queries")
        if self._may("width") and last.underfits and not has_gained and 2 * max(last.plan.hidden) <= _WIDEST:
            trials.append("width")
        if self._may("noise") and not last.plan.noisy and course.episodes < self._episodes:
            trials.append("noise")
        tried = {round_.plan.trial for round_ in course.rounds}
        return next((trial for trial in trials if trial not in tried), None)

    def _within_limits(self, plan: Plan, course: Course) -> Plan:
        number = len(course.rounds)
        left = self._episodes - course.episodes
        retried = plan.retried[:left]
        demonstrations = min(plan.demonstrations, left - len(retried))
        return plan.replace(
            retried=retried,
            demonstrations=demonstrations,
            screening=min(plan.screening, left - len(retried) - demonstrations),
            queries=min(plan.queries, self.settings.queries - course.queries_before(number)),
            updates=min(plan.updates, self.settings.steps - course.updates_before(number)),
        )


def is_to_be_undone(round_: Round, course: Course) -> bool:
    """Say whether a round's trial has failed. Queries are given up only for a policy that is clearly better."""
    plan = round_.plan
    if plan.trial is None or plan.after is None:
        return False
    ours = round_.estimate
    before = course.rounds[plan.after].estimate
    if ours is None or before is None:
        return ours is None
    return not before.is_below(ours) if plan.trial == "no queries" else ours.is_below(before)
