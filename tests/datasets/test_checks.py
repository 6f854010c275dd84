"""Recorded draws are held against the noise that is declared for them."""

import numpy as np

from bcnoise.datasets.checks import unlike_gaussian


def test_draws_that_are_not_independent_gaussians_are_told_apart():
    rng = np.random.default_rng(0)
    z = rng.standard_normal((5000, 2))
    assert not any(unlike_gaussian(0.3 * rng.standard_normal((n, 2)), 0.3) for n in (1, 50, 1000, 100_000))
    for draws, fault in (
        (z * [0.6, 1.28], "σ = "),
        (np.ones((100, 1)), "mean"),
        ((z[1:] + z[:-1]) / 2**0.5, "in time"),
        (z[:, [0, 0]], "between actions"),
        (rng.uniform(-(3**0.5), 3**0.5, (5000, 2)), "tails"),
    ):
        assert fault in unlike_gaussian(draws, 1)
