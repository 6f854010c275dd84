"""`eval --vary` holds the imitator against its expert, and against itself, under each of several conditions."""

from pydantic import JsonValue

from bcnoise.core.noise import Noise
from bcnoise.evaluation.measurement import Measurement
from bcnoise.evaluation.reference import Reference
from bcnoise.evaluation.results import Variation, VariationRow
from bcnoise.evaluation.verdict import Contest, Side


def reference_for_variations(reference: Reference, unvaried: Measurement) -> Reference:
    """Make a reference with no noise and the same rule of success. It drops the range of the unvaried returns."""
    premises = reference.without_return_range().premises
    return Reference(premises, Noise(), None, rule=unvaried.rule, sampling=reference.sampling)


def variation_row(value: JsonValue, reference: Reference, varied: Measurement, unvaried: Measurement) -> VariationRow:
    """Judge the imitator at one value. `reference` has the expert's episodes at that value, if there is an expert."""
    metrics = varied.metrics
    assert metrics.clean and metrics.outcomes and varied.side and unvaried.side
    row = VariationRow(value=value, clean=metrics.clean, outcomes=metrics.outcomes, behind=None)
    if row.fault:
        return row
    behind = None
    if episodes := reference.clean.episodes:
        contest = Contest(Side.of(episodes, unvaried.rule), varied.side)
        behind = contest.measurably_behind or (contest.gap.excludes_zero and contest.gap.mean > 0)
    count = min(len(side.returns.values) for side in (unvaried.side, varied.side))
    change = Contest(unvaried.side.first(count), varied.side.first(count), unvaried.random_returns)
    return row.replace(behind=behind, worse_than_unvaried=change.standing == "worse")


def variation_of(name: str, rows: list[VariationRow]) -> Variation:
    return Variation(name=name, rows=rows, first_behind=next((row.value for row in rows if row.behind), None))
