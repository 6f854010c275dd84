"""A gate runs episodes until they decide whether the policies reach a required success rate."""

from collections.abc import Sequence

import numpy as np

from bcnoise.config.settings import MAX_EVALUATION_EPISODES, EvalSettings
from bcnoise.core.episodes import Episode
from bcnoise.core.seeds import Purpose
from bcnoise.core.spaces import Array
from bcnoise.evaluation.outcomes import DELTA, SuccessRule, unaided_successes
from bcnoise.theory.gate import episodes_to_pass, is_refuted, is_shown

FEWEST_TO_PASS = 10  # with fewer, starts that come in an order could not be told from random ones
_FEWEST_TO_FAIL = 2
_SPARE = 3  # times the fewest episodes that could pass a gate, so that a few may fail


def deciding_count(groups: Sequence[Sequence[Episode]], rule: SuccessRule, required: float, delta: float) -> int | None:
    """Find after how many episodes of each policy all are shown to reach the rate, or one is shown not to."""
    if not rule:
        return None
    counts = np.arange(1, len(groups[0]) + 1)
    all_shown = np.ones(len(counts), bool)
    any_refuted = np.zeros(len(counts), bool)
    for episodes in groups:
        all_shown &= shown_along(episodes, rule, required, delta)
        any_refuted |= is_refuted(unaided_successes(episodes, rule), required, delta)
    decided = all_shown | (any_refuted & (counts >= _FEWEST_TO_FAIL))
    return int(counts[np.argmax(decided)]) if decided.any() else None


def shown_along(episodes: Sequence[Episode], rule: SuccessRule, required: float, delta: float) -> Array:
    """Say, after each of a policy's episodes, whether they show that it reaches the rate."""
    counts = np.arange(1, len(episodes) + 1)
    are_enough = (counts >= FEWEST_TO_PASS) & (counts > identical_at_first(episodes))
    return np.asarray(are_enough & is_shown(unaided_successes(episodes, rule), required, delta))


def identical_at_first(episodes: Sequence[Episode]) -> int:
    """Count the first episodes that are one episode over and over, which is evidence only once."""
    first = episodes[0].course_digest
    return next((at for at, episode in enumerate(episodes) if episode.course_digest != first), len(episodes))


def episodes_for_a_gate(required: float, policies: int, least: int) -> int:
    """Return enough episodes for a gate to be passed, and no fewer than `least`."""
    fewest = episodes_to_pass(required, 1, DELTA / policies) or 0
    return min(max(least, _SPARE * fewest), MAX_EVALUATION_EPISODES)


def purpose_of(settings: EvalSettings, policies: int) -> Purpose:
    """Choose the evaluation's stream of episodes.

    Episodes that have chosen a policy flatter it, so each step from choosing to deploying has its own.
    """
    if settings.repeat:
        return "evaluation"
    if settings.require_success is None:
        return "reevaluation" if policies == 1 else "comparison"
    return "gate" if policies == 1 else "joint gate"
