"""Trials give guarantees for a policy, and say which of two is better. Each claim fails with probability `delta`."""

import math
from typing import Literal

import numpy as np
import scipy

from bcnoise.core.spaces import Array
from bcnoise.theory.tighter import lower_confidence_bound

Verdict = Literal["first", "second", "undecided"]

_STAKES = np.arange(1, 10) / 10
_MOST_EPISODES = 100_000


def success_at_least(successes: int, episodes: int, delta: float) -> float:
    """Return the one-sided Clopper-Pearson bound, which needs a number of episodes that was fixed beforehand."""
    if successes == 0:
        return 0.0
    return float(scipy.stats.beta.ppf(delta, successes, episodes - successes + 1))


def episodes_to_show(target: float, rate: float, delta: float) -> int | None:
    """Return the fewest episodes that guarantee `target` if the share `rate` succeeds, or None if infeasible."""
    if rate <= target:
        return None
    if rate == 1:
        return math.ceil(math.log(delta) / math.log(target))
    counts = np.unique(np.geomspace(2, _MOST_EPISODES, 1000).astype(int))
    enough = scipy.stats.beta.ppf(delta, rate * counts, (1 - rate) * counts + 1) >= target
    return int(counts[np.argmax(enough)]) if enough.any() else None


def return_at_least(returns: Array, share: float, delta: float) -> float | None:
    """Find a return that `share` of episodes reach: the k-th lowest, for the largest safe k, or None if none is."""
    ranks = np.arange(1, len(returns) + 1)
    coverage = scipy.stats.binom.sf(ranks - 1, len(returns), 1 - share)
    safe = int(np.sum(coverage >= 1 - delta))
    return float(np.sort(returns)[safe - 1]) if safe else None


def score_at_least(scores: Array, delta: float) -> float:
    """Bound the mean of scores in [0, 1] from below after every trial at once, so that the user may stop at will."""
    with np.errstate(divide="ignore"):
        return lower_confidence_bound(np.log(scores.astype(float)), delta)


def wealth(differences: Array) -> Array:
    """Return the wealth after each pair of a bet on positive differences, the mean over λ of Π (1 + λ D_i).

    Unless the mean difference is positive it is a supermartingale, so it ever reaches 1 / δ with probability δ at most.
    """
    growth = np.cumsum(np.log1p(np.outer(differences, _STAKES)), axis=0)
    return np.asarray(np.exp(np.minimum(growth, 700)).mean(axis=1))


def verdict(differences: Array, delta: float) -> tuple[Verdict, int | None]:
    """Return which policy is better, and the number of the pair that decided it.

    `differences` are the first policy's scores less the second's, in the order of the trials.
    """
    first_wins = wealth(differences) >= 2 / delta
    second_wins = wealth(-differences) >= 2 / delta
    decided = first_wins | second_wins
    if not decided.any():
        return "undecided", None
    at = int(np.argmax(decided))
    winner: Verdict = "first" if first_wins[at] else "second"
    return winner, at + 1


def verdict_of_all(differences: Array, delta: float) -> Verdict:
    """Decide by the wealth after the last pair, which does not depend on the order of the pairs."""
    if len(differences) == 0:
        return "undecided"
    if wealth(differences)[-1] >= 2 / delta:
        return "first"
    return "second" if wealth(-differences)[-1] >= 2 / delta else "undecided"


def pairs_still_needed(differences: Array, delta: float) -> int | None:
    """Estimate how many more pairs would decide, if they are like these. It is None if neither policy leads."""
    if len(differences) == 0 or differences.sum() == 0:
        return None
    leads = np.sign(differences.sum()) * differences
    growth = np.log1p(np.outer(leads, _STAKES))
    more = np.unique(np.geomspace(1, _MOST_EPISODES, 1000).astype(int))
    expected = np.logaddexp.reduce(np.outer(len(differences) + more, growth.mean(axis=0)), axis=1)
    enough = expected >= math.log(2 / delta * len(_STAKES))
    return int(more[np.argmax(enough)]) if enough.any() else None
