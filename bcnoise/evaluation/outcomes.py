"""A policy's own episodes show, and give guarantees for, its success, its lowest returns and its costs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.records import Interval
from bcnoise.core.spaces import Array
from bcnoise.core.success import When
from bcnoise.evaluation.intervals import CONFIDENCE, Sample, difference_interval, mean_interval
from bcnoise.evaluation.results import Guarded, Outcome
from bcnoise.evaluation.sampling import AS_PLANNED, Sampling
from bcnoise.evaluation.scores import Scores
from bcnoise.sim.environment import Environment
from bcnoise.sim.info import NONE
from bcnoise.theory import trials
from bcnoise.theory.gate import success_at_least_at_any_time

DELTA = 1 - CONFIDENCE
SHARE_OF_EPISODES = 0.9  # that reach `return_at_least`


@dataclass(frozen=True)
class SuccessRule:
    """A success rule is the one definition of success for all of an evaluation's episodes."""

    by_flag: bool = False  # whether it is each episode's own `success`
    least_return: float | None = None
    when: When | None = None  # the rule by which the episodes got their `success`
    presumed: bool = False  # whether nobody has chosen that rule

    def __bool__(self) -> bool:
        return self.by_flag or self.least_return is not None

    def met_by(self, episodes: Sequence[Episode]) -> Array:
        return self.met((episode.success for episode in episodes), (episode.total_reward for episode in episodes))

    def met(self, flags: Iterable[bool | None], returns: Iterable[float | None]) -> Array:
        """Say which episodes succeeded. Some environments set the flag only on success, so one without it failed."""
        if self.by_flag:
            return np.array([bool(flag) for flag in flags])
        return np.array(list(returns)) >= self.least_return


@dataclass(frozen=True)
class SuccessChoice:
    """A success choice is what the user and the environment say, before any episode shows whether there is a flag."""

    key: str | None = None  # --success-key
    when: When | None = None  # --success-when
    asked_return: float | None = None  # --success-return
    suite_rule: When = "last"
    threshold: float | None = None  # the environment's

    @classmethod
    def of(cls, env: Environment, asked_return: float | None) -> Self:
        keys = env.info_keys
        return cls(keys.success, keys.when, asked_return, env.suite_rule, env.registration.reward_threshold)

    def rule(self, flags: Iterable[bool | None]) -> SuccessRule:
        """Settle the rule: the user's word wins over a flag that the episodes have, and that over the threshold."""
        when = self.when or self.suite_rule
        by_flag = SuccessRule(by_flag=True, when=when, presumed=self.when is None)
        if self.when or self.key not in (None, NONE):
            return by_flag
        if self.asked_return is not None:
            return SuccessRule(least_return=self.asked_return)
        if self.key is None and any(flag is not None for flag in flags):
            return by_flag
        return SuccessRule(least_return=self.threshold)

    def rule_for(self, episodes: Iterable[Episode]) -> SuccessRule:
        return self.rule(episode.flag for episode in episodes)


def sample_of(values: Sequence[float] | Array, episodes: Sequence[Episode]) -> Sample:
    return Sample(np.array(values, float), [e.start_digest for e in episodes], [e.course_digest for e in episodes])


def returns_of(episodes: Sequence[Episode]) -> Sample:
    return sample_of([episode.total_reward or 0.0 for episode in episodes], episodes)


def outcome(
    episodes: Sequence[Episode], rule: SuccessRule, delta: float, has_costs: bool, sampling: Sampling = AS_PLANNED
) -> Outcome:
    """Sum up one policy's episodes, with guarantees that fail with a chance of at most `delta`."""
    scores = Scores.of(episodes, sampling)
    fault = scores.no_guarantee
    episodes = _distinct_evidence(episodes)
    number_is_fixed = not (fault or sampling.may_stop)
    returns = returns_of(episodes)
    highest = np.array([episode.max_reward for episode in episodes])
    found = Outcome(
        episodes=len(episodes),
        starts=len(set(returns.starts)),
        no_guarantee=fault,
        return_at_least=trials.return_at_least(returns.values, SHARE_OF_EPISODES, delta) if number_is_fixed else None,
        worst_return=returns.values.min(),
        max_reward=mean_interval(replace(returns, values=highest)),
    )
    if has_costs:
        costs = np.array([episode.cost or 0.0 for episode in episodes])
        found = found.replace(cost=mean_interval(replace(returns, values=costs)), violations=int((costs > 0).sum()))
    if not rule:
        return found
    success = success_in(scores, rule, delta, sampling)
    at_any_step = sum(bool(episode.ever_flagged) for episode in episodes)
    return found.replace(
        successes=success.successes,
        successes_at_any_step=at_any_step if rule.presumed and at_any_step > success.successes else None,
        success=_rate(success.successes, success.episodes) if number_is_fixed else Interval(mean=success.rate),
        success_at_least=success.at_least,
    )


class Success(NamedTuple):
    """A success count says how many episodes succeeded, and what rate that guarantees."""

    successes: int
    episodes: int
    at_least: float | None  # the guaranteed rate

    @property
    def rate(self) -> float:
        return self.successes / self.episodes


def success_in(scores: Scores, rule: SuccessRule, delta: float, sampling: Sampling = AS_PLANNED) -> Success:
    """Count the successes, as every command does here. One episode over and over counts once."""
    succeeded = rule.met(scores.flags, scores.returns)
    if len(set(zip(scores.courses, succeeded.tolist(), strict=True))) == 1:
        succeeded = succeeded[:1]
    at_least = None if scores.no_guarantee else _guarantee(succeeded, delta, sampling)
    return Success(int(succeeded.sum()), len(succeeded), at_least)


def _guarantee(succeeded: Array, delta: float, sampling: Sampling) -> float:
    if sampling.may_stop:
        return success_at_least_at_any_time(succeeded, delta)
    return trials.success_at_least(int(succeeded.sum()), len(succeeded), delta)


def unaided_successes(episodes: Sequence[Episode], rule: SuccessRule) -> Array:
    """Say which episodes succeeded with no takeover, since the imitator would have had only those alone."""
    return np.asarray(rule.met_by(episodes) & np.array([episode.takeover is None for episode in episodes]))


def success_gap(expert: Sequence[Episode], imitator: Sequence[Episode], rule: SuccessRule) -> Interval | None:
    if not (rule and expert and imitator):
        return None
    return difference_interval(sample_of(rule.met_by(expert), expert), sample_of(rule.met_by(imitator), imitator))


def guarded(
    episodes: Sequence[Episode],
    threshold: float,
    rule: SuccessRule,
    delta: float,
    has_costs: bool,
    sampling: Sampling = AS_PLANNED,
) -> Guarded:
    """Sum up the episodes under a guard, for the imitator alone and together with the expert."""
    counted = _distinct_evidence(episodes)
    together = outcome(episodes, rule, delta, has_costs, sampling)
    succeeded = unaided_successes(counted, rule) if rule else None
    return Guarded(
        threshold=threshold,
        episodes=len(counted),
        takeovers=sum(episode.takeover is not None for episode in counted),
        successes=None if succeeded is None else int(succeeded.sum()),
        success_at_least=None if succeeded is None or together.no_guarantee else _guarantee(succeeded, delta, sampling),
        with_the_expert=together,
    )


def _distinct_evidence(episodes: Sequence[Episode]) -> Sequence[Episode]:
    """Keep only the first episode if they are all one episode over and over."""
    identical = len({(episode.course_digest, episode.success) for episode in episodes}) == 1
    return episodes[:1] if identical else episodes


def _rate(successes: int, episodes: int) -> Interval:
    """Return the success rate with its two-sided Clopper-Pearson interval."""
    if episodes == 1:
        return Interval(mean=successes)
    low = trials.success_at_least(successes, episodes, DELTA / 2)
    high = 1 - trials.success_at_least(episodes - successes, episodes, DELTA / 2)
    return Interval(mean=successes / episodes, low=low, high=high)
