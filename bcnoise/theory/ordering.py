"""This module tests whether values come in an order that independent draws would not have."""

from collections.abc import Sequence

import numpy as np
import scipy

from bcnoise.core.spaces import Array

_SHUFFLES = 2000
_CHANCE = 1e-3  # that independent draws are taken for ordered ones
_MOST_ROWS = 1000
_MOST_COLUMNS = 16


def neighbours_are_alike(sequences: Sequence[Array]) -> bool:
    """Say whether successive rows are nearer in rank than shuffling makes them, as in a sorted or drifting list.

    This is a permutation test of von Neumann's ratio. Each sequence has a number or a row for each draw.
    """
    rng = np.random.default_rng(0)
    seen = 0.0
    shuffled = np.zeros(_SHUFFLES)
    for sequence in sequences:
        first_draws = sequence[:_MOST_ROWS]
        rows = first_draws.reshape(len(first_draws), -1).astype(float)
        varying = np.flatnonzero(np.ptp(rows, axis=0))[:_MOST_COLUMNS]
        orders = rng.permuted(np.tile(np.arange(len(rows)), (_SHUFFLES, 1)), axis=1)
        for column in varying:
            ranks = scipy.stats.rankdata(rows[:, column]) / len(rows)
            seen += float(np.square(np.diff(ranks)).sum())
            shuffled += np.square(np.diff(ranks[orders])).sum(axis=1)
    as_alike = np.sum(shuffled <= seen * (1 + 1e-9))
    p_value = (1 + as_alike) / (1 + _SHUFFLES)
    return bool(p_value < _CHANCE)
