"""A conclusion says which arm of a study or σ of a sweep the evidence supports, or where a variation finds fault."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bcnoise.core.records import Interval
from bcnoise.evaluation.ranking import difference_by_seed, success_by_seed
from bcnoise.evaluation.results import Variation, VariationRow
from bcnoise.evaluation.summaries import Arm, Curve, Study, Sweep
from bcnoise.evaluation.verdict import MARGIN

StudyFinding = Literal["no baseline", "supported", "only beaten arms gain", "no gain"]


@dataclass(frozen=True)
class LeadingArm:
    """The leading arm ranks first among those with one number of demonstrations."""

    arm: Arm
    standing: Literal["alone", "one seed", "best", "tied"]
    others: int
    tied: int  # how many of the others are not measurably behind it


@dataclass(frozen=True)
class SupportedArm:
    """A supported arm is the one to use, and measurably beats plain cloning in success or in return."""

    arm: Arm
    gains_in: Literal["success", "return"]


@dataclass(frozen=True)
class StudyConclusion:
    """A conclusion says what a study's arms show. Its lists have at most one arm for each number of demonstrations."""

    finding: StudyFinding
    supported: list[SupportedArm]
    leaders: list[LeadingArm]
    comparisons: int  # with plain cloning, of which `better` and `worse` came out measurably so
    better: int
    worse: int
    gain_at_most: float  # the largest gain in return that any interval leaves room for


def conclude_study(study: Study) -> StudyConclusion:
    """Decide which arms the evidence supports. Only a gain with an interval counts as a comparison."""
    by_size = study.arms_by_size.values()
    compared = [arm for arm in study.arms if arm.gain and arm.gain.low is not None]
    directions = [_direction(arm.success_gain, arm.gain) for arm in compared]
    supported = [found for arms in by_size if (found := _supported_arm(arms))]
    finding: StudyFinding
    if not compared:
        finding = "no baseline"
    elif supported:
        finding = "supported"
    elif 1 in directions:
        finding = "only beaten arms gain"
    else:
        finding = "no gain"
    upper_limits = [arm.gain.limits[1] for arm in compared if arm.gain]
    return StudyConclusion(
        finding=finding,
        supported=supported,
        leaders=[_leading_arm(arms) for arms in by_size],
        comparisons=len(compared),
        better=directions.count(1),
        worse=directions.count(-1),
        gain_at_most=max([0, *upper_limits]),
    )


def merit_of(arm: Arm) -> tuple[float, float]:
    """Return the key that ranks arms: success first, and then return."""
    success = arm.success.mean if arm.success else 0.0
    return success, arm.return_.mean


def _direction(success: Interval | None, returns: Interval | None) -> int:
    """Return 1 if these differences show a lead, -1 if they show the reverse, and else 0. Success decides first.

    A higher return is no lead for an arm that succeeds less often.
    """
    success_lead = success.mean if success else 0.0
    if success and success.excludes_zero and abs(success_lead) > MARGIN:
        return int(np.sign(success_lead))
    if returns and returns.excludes_zero and np.sign(returns.mean) * success_lead >= -MARGIN:
        return int(np.sign(returns.mean))
    return 0


def _is_measurably_behind(arm: Arm, other: Arm) -> bool:
    return _direction(success_by_seed(other.runs, arm.runs), difference_by_seed(other.runs, arm.runs)) > 0


def _supported_arm(arms: Sequence[Arm]) -> SupportedArm | None:
    """Find, of the arms that measurably beat plain cloning, the one with the least noise that no arm at all beats.

    Plain cloning has the arm's own varied settings, so an arm can gain on it and still be among the worst.
    """
    better = [arm for arm in arms if _direction(arm.success_gain, arm.gain) > 0]
    unbeaten = [arm for arm in better if not any(_is_measurably_behind(arm, other) for other in arms)]
    if not unbeaten:
        return None
    chosen = max(unbeaten, key=lambda arm: (-arm.sigma, merit_of(arm)))
    succeeds_more = chosen.success and _direction(chosen.success_gain, None) > 0
    return SupportedArm(chosen, "success" if succeeds_more else "return")


def _leading_arm(arms: Sequence[Arm]) -> LeadingArm:
    first = max(arms, key=merit_of)
    others = [arm for arm in arms if arm is not first]
    if not others:
        return LeadingArm(first, "alone", others=0, tied=0)
    if first.return_.low is None:
        return LeadingArm(first, "one seed", len(others), tied=len(others))
    tied = sum(not _is_measurably_behind(arm, first) for arm in others)
    return LeadingArm(first, "tied" if tied else "best", len(others), tied)


@dataclass(frozen=True)
class SweepConclusion:
    """A conclusion says how much noise a sweep's experts can take and still keep their lead over random actions."""

    least_tolerant: Curve
    highest_sigma: float  # that was tried
    fully_tolerant: int  # how many experts keep their lead up to that σ
    all_fully_tolerant: bool  # of those that have scores
    takes_some_noise: bool  # whether any expert keeps it at a σ above 0
    lower_by_intervals: dict[int, float | None]  # by a curve's position, its σ where the intervals show less


def conclude_sweep(sweep: Sweep) -> SweepConclusion | None:
    """Decide which σ the experts can take. There is no answer without scores, which need random actions."""
    scored = [curve for curve in sweep.curves if curve.points and curve.points[0].normalized_score is not None]
    if not scored:
        return None
    highest = max(point.sigma for curve in scored for point in curve.points)
    fully_tolerant = sum(curve.largest_sigma == highest for curve in scored)
    lower_by_intervals = {}
    for at, curve in enumerate(sweep.curves):
        shown = curve.surely_keeps_up_to(sweep.keep)
        if shown != curve.largest_sigma:
            lower_by_intervals[at] = shown
    return SweepConclusion(
        least_tolerant=min(scored, key=lambda curve: -1 if curve.largest_sigma is None else curve.largest_sigma),
        highest_sigma=highest,
        fully_tolerant=fully_tolerant,
        all_fully_tolerant=fully_tolerant == len(scored),
        takes_some_noise=any(curve.largest_sigma for curve in scored),
        lower_by_intervals=lower_by_intervals,
    )


@dataclass(frozen=True)
class VariationConclusion:
    """A conclusion says where an imitator is weak as one condition varies.

    Keeping up with an expert that fails is no all-clear, so the imitator's own results count too.
    """

    fault: str | None  # why the episodes decide nothing, if they do not
    has_expert: bool
    falls_behind: bool
    first_failing: VariationRow | None  # where it never succeeds, or does worse than without the change
    lowest: VariationRow


def conclude_variation(variation: Variation) -> VariationConclusion:
    """Decide at which values the imitator falls behind the expert or fails."""
    rows = variation.rows
    return VariationConclusion(
        fault=next((row.fault for row in rows if row.fault), None),
        has_expert=rows[0].behind is not None,
        falls_behind=any(row.behind for row in rows),
        first_failing=next(filter(_fails, rows), None),
        lowest=min(rows, key=_merit_of_row),
    )


def _fails(row: VariationRow) -> bool:
    own = row.outcomes.imitator
    return bool(row.worse_than_unvaried or (own and own.successes == 0))


def _merit_of_row(row: VariationRow) -> tuple[float, float]:
    own = row.outcomes.imitator
    success = own.success.mean if own and own.success else 0.0
    mean_return = row.clean.imitator.mean if row.clean.imitator else 0.0
    return success, mean_return
