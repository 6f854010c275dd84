"""Guarantees from running a policy, and which of two policies is better. Each fails with probability `delta`."""

import math
from typing import Literal

import numpy as np
from scipy import stats

from bcnoise.core.spaces import Array
from bcnoise.theory.tighter import lower_confidence_bound

Verdict = Literal["first", "second", "undecided"]

_STAKES = np.arange(1, 10) / 10
_MOST_EPISODES = 100_000


def success_at_least(successes: int, episodes: int, delta: float) -> float:
    """The one-sided Clopper-Pearson bound, for a number of episodes that was fixed beforehand."""
    return 0.0 if successes == 0 else float(stats.beta.ppf(delta, successes, episodes - successes + 1))


def episodes_to_show(target: float, rate: float, delta: float) -> int | None:
    """The fewest that guarantee `target` if the share `rate` of them succeeds. None if no feasible number does."""
    if rate <= target:
        return None
    if rate == 1:
        return math.ceil(math.log(delta) / math.log(target))
    counts = np.unique(np.geomspace(2, _MOST_EPISODES, 1000).astype(int))
    enough = stats.beta.ppf(delta, rate * counts, (1 - rate) * counts + 1) >= target
    return int(counts[np.argmax(enough)]) if enough.any() else None


def return_at_least(returns: Array, share: float, delta: float) -> float | None:
    """A return that `share` of episodes reach: the k-th lowest, for the largest k that is safe. None if none is."""
    ranks = np.arange(1, len(returns) + 1)
    safe = int(np.sum(stats.binom.sf(ranks - 1, len(returns), 1 - share) >= 1 - delta))
    return float(np.sort(returns)[safe - 1]) if safe else None


def score_at_least(scores: Array, delta: float) -> float:
    """A bound on the mean of scores in [0, 1] that holds after every trial at once, so the user may stop at will."""
    with np.errstate(divide="ignore"):
        return lower_confidence_bound(np.log(scores.astype(float)), delta)


def wealth(differences: Array) -> Array:
    """After each pair, that of a gambler who bets on positive differences: the mean over λ of Π (1 + λ D_i).

    Unless the mean difference is positive it is a supermartingale, so it ever reaches 1 / δ with probability δ at most.
    """
    growth = np.cumsum(np.log1p(np.outer(differences, _STAKES)), axis=0)
    return np.asarray(np.exp(np.minimum(growth, 700)).mean(axis=1))


def verdict(differences: Array, delta: float) -> tuple[Verdict, int | None]:
    """From the first policy's scores less the second's, in the order of the trials; and the pair that decided."""
    first, second = (wealth(sign * differences) >= 2 / delta for sign in (1, -1))
    if not (first | second).any():
        return "undecided", None
    at = int(np.argmax(first | second))
    return "first" if first[at] else "second", at + 1


def verdict_of_all(differences: Array, delta: float) -> Verdict:
    """By the wealth after the last pair, which does not depend on the order of the pairs."""
    if len(differences) == 0:
        return "undecided"
    if wealth(differences)[-1] >= 2 / delta:
        return "first"
    return "second" if wealth(-differences)[-1] >= 2 / delta else "undecided"


def pairs_still_needed(differences: Array, delta: float) -> int | None:
    """An estimate, if further pairs are like these. None if neither policy leads."""
    if len(differences) == 0 or differences.sum() == 0:
        return None
    growth = np.log1p(np.outer(np.sign(differences.sum()) * differences, _STAKES))
    more = np.unique(np.geomspace(1, _MOST_EPISODES, 1000).astype(int))
    expected = np.logaddexp.reduce(np.outer(len(differences) + more, growth.mean(axis=0)), axis=1)
    enough = expected >= math.log(2 / delta * len(_STAKES))
    return int(more[np.argmax(enough)]) if enough.any() else None
