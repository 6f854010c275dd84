"""Rank imitators that ran on the same episodes."""

from collections.abc import Sequence

import numpy as np

from bcnoise.core.files import Json
from bcnoise.core.records import Interval
from bcnoise.evaluation.intervals import difference_interval
from bcnoise.evaluation.measurement import Measurement
from bcnoise.evaluation.results import Standing
from bcnoise.evaluation.samples import rmse


def rank(measurements: Sequence[Measurement]) -> list[tuple[int, Standing]]:
    """Positions from the best down, each with its difference from the best.

    The order is by return without noise or, if the imitators were not run, by their error.
    """
    returns = [one.clean.imitator.sample() for one in measurements if one.clean.imitator is not None]
    if not returns:
        order = np.argsort([rmse(one.noisy.errors or one.clean.errors) for one in measurements], kind="stable").tolist()
        return [(at, Standing()) for at in order]
    order = np.argsort([-sample.values.mean() for sample in returns], kind="stable").tolist()
    best = returns[order[0]]
    paired = all(sample.paired_with(best) for sample in returns)
    differences = [Interval(mean=0, low=0, high=0), *(difference_interval(returns[at], best) for at in order[1:])]
    return [
        (at, Standing(difference_from_best=difference, distinguishable=difference.excludes_zero, paired=paired))
        for at, difference in zip(order, differences, strict=True)
    ]


def differing(settings: Sequence[Json]) -> list[str]:
    """The keys whose values are not the same in all of `settings`."""
    keys = dict.fromkeys(key for one in settings for key in one)
    return [key for key in keys if any(one.get(key) != settings[0].get(key) for one in settings)]
