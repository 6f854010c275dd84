"""A verdict says in words whether an imitator is better than what it is held against, close to it or worse."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import scipy

from bcnoise.core.episodes import Episode
from bcnoise.core.numbers import number, rounded_up
from bcnoise.core.records import Interval
from bcnoise.core.spaces import Array
from bcnoise.evaluation.intervals import Sample, difference_interval
from bcnoise.evaluation.outcomes import DELTA, SuccessRule, returns_of, unaided_successes
from bcnoise.evaluation.results import HeldOut, Metrics, Outcome, Verdict
from bcnoise.theory.unseen import mean_at_most

Judgement = Literal["better", "close", "worse", "undecided"]

MARGIN = 0.05  # of the expert's lead over random actions, or of the success rate: a smaller gap does not matter


@dataclass(frozen=True)
class Side:
    """A side holds the returns and successes of one policy's episodes. Under a guard, a takeover is a failure."""

    returns: Sample
    succeeded: Array | None = None

    @classmethod
    def of(cls, episodes: Sequence[Episode], rule: SuccessRule) -> Self:
        return cls(returns_of(episodes), unaided_successes(episodes, rule) if rule else None)

    def first(self, count: int) -> "Side":
        """Return the side with only its first `count` episodes."""
        returns = Sample(self.returns.values[:count], self.returns.starts[:count], self.returns.courses[:count])
        return Side(returns, None if self.succeeded is None else self.succeeded[:count])


@dataclass(frozen=True)
class Contest:
    """A contest holds an imitator against the expert, or against any other policy that ran as many episodes."""

    expert: Side
    imitator: Side
    random_returns: Array | None = None
    return_range: tuple[float, float] | None = None
    delta: float = DELTA

    @cached_property
    def gap(self) -> Interval:
        return difference_interval(self.expert.returns, self.imitator.returns)

    @property
    def one_episode(self) -> bool:
        """Say whether each side ran one episode over and over, which decides nothing."""
        return self.expert.returns.identical and self.imitator.returns.identical

    @cached_property
    def gap_at_most(self) -> float | None:
        """Limit the gap, allowing for one unseen failure, or return None if nothing shows how bad that can be."""
        theirs = self.expert.returns.values
        ours = self.imitator.returns.values
        if self.one_episode:
            return None
        if self.return_range is not None:
            worst_gap = self.return_range[1] - self.return_range[0]
        elif self.random_returns is not None:
            worst_gap = theirs.max() - min(theirs.min(), ours.min(), self.random_returns.min())
        else:
            return None
        return mean_at_most(theirs - ours, worst_gap, self.delta)

    @property
    def margin(self) -> float | None:
        """Return the largest gap in return that does not matter, or None if random actions give no scale for it."""
        if self.random_returns is None:
            return None
        return MARGIN * abs(float(self.expert.returns.values.mean() - self.random_returns.mean()))

    @cached_property
    def success_differences(self) -> Array | None:
        """Return 1 where only the expert succeeded, and -1 where only the imitator did."""
        if self.expert.succeeded is None or self.imitator.succeeded is None:
            return None
        return np.asarray(self.expert.succeeded.astype(float) - self.imitator.succeeded)

    @property
    def success_gap(self) -> float:
        return 0.0 if self.success_differences is None else float(self.success_differences.mean())

    @cached_property
    def successes_differ(self) -> bool:
        """Decide by the exact sign test, on the episodes in which only one of the two succeeded."""
        differences = self.success_differences
        if differences is None or not differences.any() or self.one_episode:
            return False
        lost = int((differences > 0).sum())
        return bool(scipy.stats.binomtest(lost, int(np.count_nonzero(differences))).pvalue <= self.delta)

    @property
    def measurably_behind(self) -> bool:
        """Say whether the imitator is shown to be behind, by however little. Success decides first."""
        if self.successes_differ:
            return self.success_gap > 0
        return self.gap.excludes_zero and self.gap.mean > 0

    @property
    def firmly_behind(self) -> bool:
        """Say whether the imitator stays behind even if the other has a failure too rare to have appeared."""
        swapped = replace(self, expert=self.imitator, imitator=self.expert)
        return self.measurably_behind and swapped.firmly_ahead

    @property
    def firmly_ahead(self) -> bool:
        """Say whether the imitator stays ahead even if it has a failure too rare to have appeared."""
        if self.successes_differ:
            return self.success_gap < 0
        return self.gap_at_most is not None and self.gap_at_most < 0 and self._succeeds_nearly_as_often()

    @cached_property
    def standing(self) -> Judgement:
        """Choose the verdict's word. A difference must be both measurable and above the margin to count."""
        if self.one_episode:
            return "undecided"
        if self.successes_differ and abs(self.success_gap) > MARGIN:
            return "worse" if self.success_gap > 0 else "better"
        if self.gap.excludes_zero and abs(self.gap.mean) > (self.margin or 0):
            if self.gap.mean > 0:
                return "worse"
            if self.success_gap <= 0 and self.gap_at_most is not None and self.gap_at_most < 0:
                return "better"
        return "close" if self._is_close() else "undecided"

    def _succeeds_nearly_as_often(self) -> bool:
        differences = self.success_differences
        return differences is None or mean_at_most(differences, 1, self.delta) <= MARGIN

    def _is_close(self) -> bool:
        if self.gap_at_most is None or self.margin is None:
            return False
        return self.gap_at_most <= self.margin and self._succeeds_nearly_as_often()


def against_the_expert(contest: Contest, own: Outcome, fault: str | None, limit_is_guaranteed: bool) -> Verdict:
    """Return the verdict on a contest, where `own` is the imitator's outcome.

    With a `fault` the episodes are not independent draws, and decide nothing.
    """
    if fault:
        text = (
            "These episodes cannot be taken for independent draws, so they do not compare the imitator with the expert."
        )
        return Verdict(against="expert", is_="undecided", text=text)
    standing = contest.standing
    sentences = [_standing_in_words(contest)]
    if contest.expert.succeeded is not None and contest.imitator.succeeded is not None and contest.success_gap:
        theirs = int(contest.expert.succeeded.sum())
        ours = int(contest.imitator.succeeded.sum())
        count = len(contest.expert.succeeded)
        sentences.append(f"It succeeded in {ours:,} of {count:,} episodes, and the expert in {theirs:,}.")
    sentences.append(_measured_gap(contest))
    if not (contest.one_episode or standing == "worse"):
        sentences.append(_limit_in_words(contest, standing, limit_is_guaranteed))
    if contest.margin is None and contest.gap.mean > 0 and not (contest.one_episode or contest.successes_differ):
        sentences.append("No random actions were run, so there is no scale for whether such a gap matters.")
    if counts := success_counts_at_either_step(own):
        sentences.append(counts)
    return Verdict(against="expert", is_=standing, text=" ".join(sentences))


def _standing_in_words(contest: Contest) -> str:
    match contest.standing:
        case "better" if contest.firmly_ahead:
            return "The imitator is better than the expert."
        case "better":
            return "The imitator is better than the expert in return, but is not shown to succeed as often."
        case "worse" if contest.firmly_behind:
            return "The imitator is worse than the expert."
        case "worse":
            return "The imitator is worse than the expert in these episodes."
        case "close":
            return "The imitator is close to the expert."
        case "undecided":
            return "The imitator is not shown to be close to the expert."


def success_counts_at_either_step(outcome: Outcome) -> str | None:
    """Word both counts of successes, if nobody has said at which step the flag counts and they differ."""
    if outcome.successes_at_any_step is None:
        return None
    return (
        f"Its success flag was set at some step in {outcome.successes_at_any_step:,} of {outcome.episodes:,} "
        f"episodes, and at the last step in {outcome.successes:,}. To count the first, give --success-when any."
    )


def _measured_gap(contest: Contest) -> str:
    gap = contest.gap
    subject = "From the one start, its return" if contest.one_episode else "Its mean return"
    if gap.mean == 0:
        return f"{subject} was the same."
    how = "measurably " if gap.excludes_zero else ""
    side = "lower" if gap.mean > 0 else "higher"
    return f"{subject} was {how}{side} by {number(abs(gap.mean))}."


def _limit_in_words(contest: Contest, standing: Judgement, guaranteed: bool) -> str:
    if contest.gap_at_most is None:
        return "Nothing shows how bad a rare failure would be, so the gap has no limit: give --return-range."
    kind = "with 95% confidence" if guaranteed else "by an estimate"
    text = f"Allowing for a rare failure, the gap is at most {rounded_up(contest.gap_at_most)} {kind}"
    if standing == "undecided" and contest.margin is not None and contest.gap_at_most > contest.margin:
        return f"{text}, and close is {number(contest.margin)} or less."
    return f"{text}."


def with_held_out(metrics: Metrics, held_out: HeldOut | None) -> Metrics:
    """Add the held-out error to the metrics. It gives the verdict on an imitator that has not acted."""
    has_acted = metrics.guarded or (metrics.clean and metrics.clean.imitator)
    if held_out is None or has_acted:
        return metrics.replace(held_out=held_out)
    verdict = _against_a_baseline(held_out)
    if held_out.cameras_help is not None:
        verdict = verdict.replace(text=f"{verdict.text} {_of_the_cameras(held_out)}")
    return metrics.replace(held_out=held_out, verdict=verdict)


def _of_the_cameras(held_out: HeldOut) -> str:
    blind = held_out.baselines.without_cameras
    errors = f"its error is {number(held_out.rmse)} with them, and that of an imitator without them is {number(blind)}"
    if held_out.cameras_help:
        return f"The cameras help: {errors}."
    how = " measurably" if blind and held_out.rmse < blind else ""
    return f"The cameras do not help{how} to predict these recordings: {errors}."


def error_beside_baselines(held_out: HeldOut) -> str:
    """Word the held-out error and those of its baselines, for the end of a sentence."""
    baselines = held_out.baselines
    text = f"{number(held_out.rmse)}, against {number(baselines.mean)} for always giving the mean action"
    if baselines.previous is not None:
        text += f" and {number(baselines.previous)} for repeating the previous one"
    return text


def _against_a_baseline(held_out: HeldOut) -> Verdict:
    """Hold the imitator against the better of the two baselines that a robot could run."""
    still = held_out.baselines.still
    errors = f"Its root mean squared error on held-out episodes is {error_beside_baselines(held_out)}."
    against: Literal["holding still", "the mean action"] = "the mean action"
    gains = held_out.gain_over_mean
    is_ahead = held_out.beats_the_mean
    if still is not None and still < held_out.baselines.mean:
        against = "holding still"
        gains = held_out.gain_over_still
        is_ahead = (held_out.chunk_rmse or 0) < still
        errors = (
            f"Over all the actions that it plans, its root mean squared error on held-out episodes is "
            f"{number(held_out.chunk_rmse)}, against {number(still)} for keeping the joints where they are."
        )
    if gains is None or not gains.excludes_zero or is_ahead != (gains.mean > 0):
        text = f"These episodes do not decide whether the imitator predicts better than {against}. {errors}"
        return Verdict(against=against, is_="undecided", text=text)
    standing: Judgement = "better" if is_ahead else "worse"
    text = f"The imitator predicts the recordings {standing} than {against} does. {errors}"
    return Verdict(against=against, is_=standing, text=text)
