"""Means with 95% intervals."""

import numpy as np
from scipy import stats

from bcnoise.files import Json
from bcnoise.spaces import Array

CONFIDENCE = 0.95
_RESAMPLES = 4000
_FEW = 30


def bootstrap_interval(values: Array) -> Json:
    """A percentile bootstrap over episodes. For a paired comparison, pass the differences."""
    mean = float(np.mean(values))
    if np.ptp(values) == 0:
        return {"mean": mean, "low": mean, "high": mean}
    low, high = stats.bootstrap(
        (values,),
        np.mean,
        n_resamples=_RESAMPLES,
        batch=max(2_000_000 // len(values), 1),
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=np.random.default_rng(0),
    ).confidence_interval
    if len(values) < _FEW:  # the bootstrap alone would miss the mean of five values 15% of the time
        student = student_interval(values)
        low, high = min(low, student["low"]), max(high, student["high"])
    return {"mean": mean, "low": float(low), "high": float(high)}


def student_interval(values: Array) -> Json:
    """Student's t, for a handful of training seeds, where a bootstrap is far too narrow."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return {"mean": mean, "low": None, "high": None}
    half = float(stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1) * stats.sem(values))
    return {"mean": mean, "low": mean - half, "high": mean + half}


def excludes_zero(interval: Json) -> bool:
    return interval["low"] is not None and bool(interval["low"] > 0 or interval["high"] < 0)


def normalized_score(achieved: float, expert: float, random: float | None) -> float | None:
    """0 for uniformly random actions and 1 for the expert."""
    return None if random is None or expert == random else float((achieved - random) / (expert - random))
