"""Rank imitators that ran on the same episodes."""

from collections.abc import Sequence

import numpy as np

from bcnoise.evaluation.assessment import Assessment
from bcnoise.evaluation.intervals import difference_interval, excludes_zero
from bcnoise.files import Json


def rank(assessments: Sequence[Assessment]) -> list[tuple[int, Json]]:
    """Positions from the best down, each with its difference from the best.

    The order is by return without noise or, if the imitators were not run, by their error.
    """
    returns = [a.clean.imitator.sample() for a in assessments if a.clean.imitator is not None]
    if not returns:
        order = np.argsort([a.metrics["noisy"]["rmse"] for a in assessments], kind="stable").tolist()
        return [(at, {"difference_from_best": None, "distinguishable": None, "paired": None}) for at in order]
    order = np.argsort([-sample.values.mean() for sample in returns], kind="stable").tolist()
    differences = {at: difference_interval(returns[at], returns[order[0]]) for at in order}
    paired = all(sample.paired_with(returns[0]) for sample in returns)
    if not paired:  # the best is no sample apart from itself
        differences[order[0]] = dict.fromkeys(("mean", "low", "high"), 0.0)
    return [
        (at, {"difference_from_best": d, "distinguishable": excludes_zero(d), "paired": paired})
        for at, d in differences.items()
    ]


def differing(settings: Sequence[Json]) -> list[str]:
    """The keys whose values are not the same in all of `settings`."""
    keys = dict.fromkeys(key for one in settings for key in one)
    return [key for key in keys if any(one.get(key) != settings[0].get(key) for one in settings)]
