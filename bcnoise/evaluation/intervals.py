"""Means and their differences are estimated with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from bcnoise.core.notices import warn
from bcnoise.core.records import Interval
from bcnoise.core.spaces import Array

CONFIDENCE = 0.95
_RESAMPLES = 4000
_FEW = 30


@dataclass(frozen=True)
class Sample:
    """A sample has a number for each episode, with what decides how those numbers may be compared and counted."""

    values: Array
    starts: Sequence[str] = ()  # digests, if they are known
    courses: Sequence[str] = ()

    @property
    def identical(self) -> bool:
        """Say whether it is one episode over and over, which is no more evidence than that episode once."""
        return len(set(self.courses)) == 1

    def paired_with(self, other: "Sample") -> bool:
        return not self.starts or not other.starts or list(self.starts) == list(other.starts)


def mean_interval(sample: Sample) -> Interval:
    return student_interval(sample.values[:1]) if sample.identical else bootstrap_interval(sample.values)


def difference_interval(first: Sample, second: Sample) -> Interval:
    """Estimate the first mean less the second, paired if the episodes have the same starts and else unpaired."""
    if first.identical and second.identical:
        return student_interval(first.values[:1] - second.values[:1])
    if first.paired_with(second):
        return bootstrap_interval(first.values - second.values)
    return _unpaired_interval(first.values, second.values)


def _unpaired_interval(first: Array, second: Array) -> Interval:
    """Join each side's own interval as independent errors are joined (the method of variance estimates recovery)."""
    ours = bootstrap_interval(first)
    theirs = bootstrap_interval(second)
    our_low, our_high = ours.limits
    their_low, their_high = theirs.limits
    mean = ours.mean - theirs.mean
    below = np.hypot(ours.mean - our_low, their_high - theirs.mean)
    above = np.hypot(our_high - ours.mean, theirs.mean - their_low)
    return Interval(mean=mean, low=mean - below, high=mean + above)


def bootstrap_interval(values: Array) -> Interval:
    """Estimate the mean by a percentile bootstrap over episodes. For a paired comparison, pass the differences."""
    mean = float(np.mean(values))
    if np.ptp(values) == 0:
        return Interval(mean=mean, low=mean, high=mean)
    resampled = scipy.stats.bootstrap(
        (values,),
        np.mean,
        n_resamples=_RESAMPLES,
        batch=max(2_000_000 // len(values), 1),
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    low, high = map(float, resampled.confidence_interval)
    if len(values) < _FEW:  # the bootstrap alone would miss the mean of five values 15% of the time
        student_low, student_high = student_interval(values).limits
        low = min(low, student_low)
        high = max(high, student_high)
    return Interval(mean=mean, low=low, high=high)


def student_interval(values: Array) -> Interval:
    """Estimate the mean by Student's t, for a handful of training seeds, where a bootstrap is far too narrow."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Interval(mean=mean)
    half = float(scipy.stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * scipy.stats.sem(values))
    return Interval(mean=mean, low=mean - half, high=mean + half)


def within(interval: Interval, lowest: float, highest: float) -> Interval:
    """Cut from the interval the values that its quantity cannot take."""
    if interval.low is None:
        return interval
    low, high = interval.limits
    return interval.replace(low=max(low, lowest), high=min(high, highest))


def normalized_score(achieved: float, expert: float, random: float | None) -> float | None:
    """Scale a return so that uniformly random actions get 0 and the expert 1, if the expert is the better."""
    if random is not None and expert < random:
        warn("Random actions return more than the expert here, so there is no score.")
    return None if random is None or expert <= random else float((achieved - random) / (expert - random))
