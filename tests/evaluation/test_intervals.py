"""Confidence intervals and their coverage."""

import numpy as np
from pytest import approx
from scipy import stats

from bcnoise.evaluation.intervals import (
    Sample,
    bootstrap_interval,
    difference_interval,
    student_interval,
)


def test_unpaired_intervals_keep_their_coverage():
    rng = np.random.default_rng(0)
    intervals = [
        difference_interval(Sample(rng.normal(1, 3, 8), "a", "ab"), Sample(rng.normal(0, 1, 8), "b", "ab"))
        for _ in range(300)
    ]
    assert 0.92 < np.mean([found.low < 1 < found.high for found in intervals]) < 0.99


def test_intervals():
    skewed = np.random.default_rng(0).exponential(size=400)
    found, half = bootstrap_interval(skewed).to_json(), 1.96 * stats.sem(skewed)
    assert found == approx({"mean": skewed.mean(), "low": skewed.mean() - half, "high": skewed.mean() + half}, abs=0.01)
    assert student_interval(np.array([1.0, 2, 6])).to_json() == approx(
        {"mean": 3, "low": -3.5724, "high": 9.5724}, abs=1e-4
    )


def test_intervals_of_a_few_episodes_keep_their_coverage():
    intervals = map(bootstrap_interval, np.random.default_rng(0).normal(size=(300, 3)))
    assert np.mean([found.low < 0 < found.high for found in intervals]) > 0.92
