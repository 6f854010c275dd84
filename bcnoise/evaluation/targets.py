"""A target says how a few episodes are screened, and when the episodes of a test show it or are given up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
import scipy

from bcnoise.config.settings import TrainSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.records import Interval
from bcnoise.core.spaces import Array
from bcnoise.evaluation import gate
from bcnoise.evaluation.outcomes import DELTA, SuccessRule, returns_of, unaided_successes
from bcnoise.theory.gate import episodes_to_pass, is_refuted, mean_at_least_at_any_time, would_show, would_show_a_mean
from bcnoise.training.course import Estimate

Groups = Sequence[Sequence[Episode]]  # the imitator's episodes of a test, and for a score then the expert's

_LIKELY = 0.8  # the confidence with which a test is given up, which costs only time if it is wrong
RANDOM_EPISODES = 8  # that give a score its zero
_MOST_RETRIED = 4
_SCORED_AT_ONCE = 16
_PATIENCE = 4  # times as many episodes, for a policy whose score more training could hardly raise


def shares_of(test: int) -> int:
    """Return n, where the test with this number, from 1 up, may err with the chance δ / n. Those add up to δ."""
    return test * (test + 1)


@cache
def most_test_episodes(level: float, is_a_rate: bool) -> int:
    """Return the most episodes that a test takes: several times the fewest that a flawless imitator would need."""
    fewest = episodes_to_pass(min(level, 0.999 if is_a_rate else 0.99), 1, DELTA / shares_of(1)) or 0
    return 8 * max(fewest, gate.FEWEST_TO_PASS) if is_a_rate else _PATIENCE * max(3 * fewest, 128)


@dataclass(frozen=True)
class Target(ABC):
    """A target is a level that a success rate or a score is to reach."""

    level: float
    runs_the_expert: ClassVar[bool] = False  # whether a test needs the expert's episodes from the same starts

    @property
    def most_episodes(self) -> int:
        return most_test_episodes(self.level, not self.runs_the_expert)

    def stops(self, most: int) -> Sequence[int]:
        """Give the numbers of episodes at which a test is judged, unless it is after each one."""
        return ()

    @abstractmethod
    def screened(self, episodes: Sequence[Episode]) -> Estimate:
        """Estimate the level of a policy from a few episodes."""

    @abstractmethod
    def is_worth_a_test(self, screened: Estimate) -> bool: ...

    @abstractmethod
    def deciding_count(self, groups: Groups, delta: float, least: int = 0) -> int | None:
        """Say after how many episodes a test is over, if it is. It is not given up before `least`."""

    @abstractmethod
    def is_shown(self, groups: Groups, delta: float) -> bool: ...

    @abstractmethod
    def tested(self, groups: Groups) -> Estimate:
        """Estimate the level of a policy from a test's episodes."""

    @abstractmethod
    def worst(self, groups: Groups) -> list[Episode]:
        """Return those few of a test's episodes that there is most to learn from."""


@dataclass(frozen=True)
class SuccessTarget(Target):
    """A success rate is shown by the gate's bound, which holds after every episode at once."""

    rule: SuccessRule

    def screened(self, episodes: Sequence[Episode]) -> Estimate:
        successes = int(unaided_successes(episodes, self.rule).sum())
        count = len(episodes)
        error = scipy.stats.beta.std(successes + 1, count - successes + 1)  # which is not zero where all succeed
        return Estimate(value=successes / count, error=error, episodes=count)

    def is_worth_a_test(self, screened: Estimate) -> bool:
        return screened.value >= self.level

    def deciding_count(self, groups: Groups, delta: float, least: int = 0) -> int | None:
        (episodes,) = groups
        counts = np.arange(1, len(episodes) + 1)
        successes = np.cumsum(unaided_successes(episodes, self.rule))
        most = max(self.most_episodes, least)
        hoped_for = successes + (most - counts) * (1 - _rate_at_least(counts - successes, counts))
        is_hopeless = ~would_show(hoped_for, most - hoped_for, self.level, delta)
        is_hopeless |= counts <= gate.identical_at_first(episodes)
        given_up = is_hopeless & (counts >= max(least, gate.FEWEST_TO_PASS))
        return _first(gate.shown_along(episodes, self.rule, self.level, delta) | given_up)

    def is_shown(self, groups: Groups, delta: float) -> bool:
        return bool(gate.shown_along(groups[0], self.rule, self.level, delta)[-1])

    def tested(self, groups: Groups) -> Estimate:
        return self.screened(groups[0])

    def worst(self, groups: Groups) -> list[Episode]:
        (episodes,) = groups
        (failed,) = np.nonzero(~unaided_successes(episodes, self.rule))
        return [episodes[at] for at in failed[:_MOST_RETRIED]]

    def experts_deciding_count(self, groups: Groups) -> int | None:
        """Say after how many episodes the expert is shown to fall short of the level, or is likely to reach it."""
        (episodes,) = groups
        succeeded = self.rule.met_by(episodes)
        is_likely = _rate_at_least(np.cumsum(succeeded), np.arange(1, len(episodes) + 1)) >= self.level
        return _first(is_likely | is_refuted(succeeded, self.level, DELTA))

    def is_refuted(self, episodes: Sequence[Episode]) -> bool:
        return bool(is_refuted(self.rule.met_by(episodes), self.level, DELTA)[-1])


def _rate_at_least(events: Array, counts: Array) -> Array:
    """Return the rates that these numbers of events make likely, by Clopper and Pearson's bound."""
    return np.where(events > 0, scipy.stats.beta.ppf(1 - _LIKELY, np.maximum(events, 1), counts - events + 1), 0)


def _first(decided: Array) -> int | None:
    return int(np.argmax(decided)) + 1 if decided.any() else None


@dataclass(frozen=True)
class ScoreTarget(Target):
    """A score has no known range, so the gate's bound must assume one, and gives only an estimate."""

    random_return: float
    demonstrated: Array  # the returns of a few episodes of the expert without noise, which screening goes by
    runs_the_expert = True

    def stops(self, most: int) -> Sequence[int]:
        return range(_SCORED_AT_ONCE, most, _SCORED_AT_ONCE)

    def screened(self, episodes: Sequence[Episode]) -> Estimate:
        return self._estimate(returns_of(episodes).values, self.demonstrated, paired=False)

    def is_worth_a_test(self, screened: Estimate) -> bool:
        """Allow for how much the starts alone move a return, since the expert has not run these episodes."""
        spread = float(self.demonstrated.std()) / (self.demonstrated.mean() - self.random_return)
        return bool(
            screened.value + spread * math.sqrt(1 / screened.episodes + 1 / len(self.demonstrated)) >= self.level
        )

    def deciding_count(self, groups: Groups, delta: float, least: int = 0) -> int | None:
        estimate = self.tested(groups)
        scores, floor = self._scores(groups)

        def would_show_within(count: int, hope: float) -> bool:
            return estimate.episodes < count and would_show_a_mean(
                scores - floor + hope, count, self.level - floor, delta
            )

        is_nearer_the_expert = estimate.value >= (1 + self.level) / 2
        goes_on = (
            estimate.episodes < least
            or would_show_within(max(self.most_episodes // _PATIENCE, least), estimate.error)
            or (is_nearer_the_expert and would_show_within(self.most_episodes, 0))
        )
        return None if goes_on and not self.is_shown(groups, delta) else estimate.episodes

    def is_shown(self, groups: Groups, delta: float) -> bool:
        return self.interval(groups, delta).limits[0] >= self.level

    def interval(self, groups: Groups, delta: float) -> Interval:
        """Return the score's interval. Its lower end allows for a failure that is too rare to have appeared."""
        estimate = self.tested(groups)
        scores, floor = self._scores(groups)
        low = min(floor + mean_at_least_at_any_time(scores - floor, delta), estimate.value)
        high = estimate.value + scipy.stats.t.isf(delta, estimate.episodes - 1) * estimate.error
        return Interval(mean=estimate.value, low=low, high=high)

    def _scores(self, groups: Groups) -> tuple[Array, float]:
        """Score each episode, less what its start gives the expert too, and say how low such a score is taken to go.

        Their mean reaches the level exactly where the score does. The floor is an episode that returns as little as
        random actions from the expert's best start, or a worse one if that was seen.
        """
        own, experts = (returns_of(group).values - self.random_return for group in groups)
        if experts.mean() <= 0:
            return np.zeros(len(own)), 0
        luck = self.level * (experts / experts.mean() - 1)
        scores = own / experts.mean() - luck
        return scores, min(float(-luck.max()), float(scores.min()), 0)

    def tested(self, groups: Groups) -> Estimate:
        own, experts = map(returns_of, groups)
        return self._estimate(own.values, experts.values, own.paired_with(experts))

    def worst(self, groups: Groups) -> list[Episode]:
        own, experts = map(returns_of, groups)
        theirs = experts.values if own.paired_with(experts) else experts.values.mean()
        shortfalls = self.level * (theirs - self.random_return) - (own.values - self.random_return)
        order = np.argsort(-shortfalls, kind="stable")
        return [groups[0][at] for at in order[:_MOST_RETRIED] if shortfalls[at] > 0]

    def _estimate(self, own: Array, experts: Array, paired: bool) -> Estimate:
        """Estimate the ratio of the two leads over random actions, with its error to first order."""
        lead = float(experts.mean()) - self.random_return
        if lead <= 0:  # nothing can be shown on such a scale
            return Estimate(value=0, error=1, episodes=len(own))
        score = (float(own.mean()) - self.random_return) / lead
        error = _error(own - score * experts) if paired else math.hypot(_error(own), score * _error(experts))
        return Estimate(value=score, error=error / lead, episodes=len(own))


def _error(values: Array) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else 0.0


def most_tested(settings: TrainSettings) -> int:
    """Count the episodes that all tests together can take, with the expert's and those of the evaluation."""
    if not settings.has_target:
        return 0
    return (2 * settings.rounds + 6) * longest_test(settings) + RANDOM_EPISODES


def longest_test(settings: TrainSettings) -> int:
    return max(most_test_episodes(settings.target, settings.until_success is not None), settings.eval_episodes)
