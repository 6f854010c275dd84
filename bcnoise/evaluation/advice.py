"""The advice says what one imitator's bounds and guarantees are worth, and what would improve them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bcnoise.core.records import Interval
from bcnoise.evaluation.outcomes import DELTA
from bcnoise.evaluation.results import Certificate, Metrics, PolicyMetrics, Theorem8
from bcnoise.theory.gate import episodes_to_pass
from bcnoise.theory.tighter import certified_score
from bcnoise.theory.trials import episodes_to_show

_LOOSE_RATIO = 10  # of a bound to the far end of the measured gap's interval
_EMPTY_BELOW = 0.001  # a certified share that would print as 0%
_LARGE_KL = 1
_WORTH_ADVICE = 0.1  # what one cause takes from the certified success rate
_TARGETS = (0.95, 0.99)  # the success rates that people most often want to show

Cause = Literal["noise", "error", "expert", "episodes"]


@dataclass(frozen=True)
class BoundJudgement:
    """A judgement says in which ways the Theorem 8 bound is less than it seems."""

    loose: bool  # it is far above the measured gap
    vacuous: bool
    may_be_too_low: bool  # its Q_max was only observed


def judge_bound(theorem8: Theorem8, gap: Interval | None) -> BoundJudgement:
    """Hold the bound against the measured discounted gap, where that has an interval."""
    loose = False
    if gap and gap.high is not None:
        loose = theorem8.bound > _LOOSE_RATIO * max(map(abs, gap.limits))
    return BoundJudgement(loose, theorem8.vacuous, may_be_too_low=theorem8.q_max_source == "observed")


def certifies_success(certificate: Certificate) -> bool:
    """Say whether the certified success rate is large enough to be worth stating."""
    return (certificate.success_at_least or 0) >= _EMPTY_BELOW


def error_is_large(metrics: Metrics) -> bool:
    """Say whether the imitator's error is so large beside the noise that a certificate says little."""
    return (metrics.with_noise.kl or 0) > _LARGE_KL


@dataclass(frozen=True)
class Shortfall:
    """A shortfall says why the certified success rate is below 1."""

    causes: list[Cause]  # those that take much, the largest first
    more_noise_helps: bool
    clean_success: float | None  # the expert's without noise, if it ran so
    noisy_success: float  # the expert's with noise
    perfect_copy: float  # what these episodes would certify for an imitator with no error


def explain_shortfall(metrics: Metrics, certificate: Certificate) -> Shortfall:
    """Divide what the certified success rate lacks among its four causes. An empty certificate gets at least one."""
    noisy = certificate.expert_success or 0.0
    expert = metrics.outcomes.expert if metrics.outcomes else None
    clean = expert.success.mean if expert and expert.success else None
    count = certificate.episodes
    succeeded = np.arange(count) < round(noisy * count)
    perfect_copy = certified_score(succeeded, np.zeros(count), DELTA)
    empty = not certifies_success(certificate)

    losses: dict[Cause, float] = {
        "noise": (1 if clean is None else clean) - noisy,
        "error": perfect_copy - (certificate.success_at_least or 0.0),
    }
    if clean is not None:
        losses["expert"] = 1 - clean
    if not (empty and error_is_large(metrics)):  # or else more episodes would change nothing
        losses["episodes"] = noisy - perfect_copy
    ordered = sorted(losses, key=losses.__getitem__, reverse=True)
    causes = [cause for cause in ordered if losses[cause] >= _WORTH_ADVICE]
    if empty and not causes:
        causes = ordered[:1]
    return Shortfall(causes, losses["noise"] < _WORTH_ADVICE, clean, noisy, perfect_copy)


@dataclass(frozen=True)
class Outlook:
    """An outlook says how many new episodes would show a success rate that these episodes do not."""

    target: float
    seen_rate: float
    at_this_rate: int | None  # None if no feasible number would
    if_none_fails: int | None = None


def gate_outlook(metrics: Metrics, required: float) -> Outlook | None:
    """Work out what it would take to pass a gate that was not passed."""
    rate = _rate_to_go_by(metrics)
    return None if rate is None else Outlook(required, rate, episodes_to_pass(required, rate, DELTA))


def outlooks(metrics: PolicyMetrics) -> list[Outlook]:
    """Work out what it would take to show each of the usual targets that is not yet shown."""
    rate = _rate_to_go_by(metrics)
    if rate is None or metrics.evaluation.gate:
        return []
    return [
        Outlook(target, rate, episodes_to_show(target, rate, DELTA), episodes_to_show(target, 1, DELTA))
        for target in _TARGETS
        if (metrics.guaranteed_success or 0) < target
    ]


def _rate_to_go_by(metrics: Metrics) -> float | None:
    """Return the success rate that was seen, unless the episodes say nothing of further ones."""
    counted = metrics.counted
    if not counted or not counted.successes or counted.episodes == 1 or metrics.no_guarantee:
        return None
    return counted.successes / counted.episodes
