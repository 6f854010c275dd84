"""Put a sweep's results into words and tables."""

from bcnoise.core.numbers import MISSING, number
from bcnoise.evaluation.conclusions import SweepConclusion, conclude_sweep
from bcnoise.evaluation.quantities import SWEEP_LEVEL, listed_in, quantity
from bcnoise.evaluation.summaries import Curve, Sweep, SweepPoint
from bcnoise.reporting.document import (
    Block,
    Column,
    Table,
    abridged,
    column_of,
    failed_tasks,
    incomplete,
    pairing,
    paragraph,
    scale_note,
    setting,
    table_of,
    unless_empty,
)

_MOST_ROWS = 12
_SCORE = "A score is 0 for random actions, and 1 for the expert without noise."


def curve_names(result: Sweep) -> list[str]:
    """Return each expert's short name, or its spec where two on one environment would share the name."""
    keys = [(curve.env, curve.name) for curve in result.curves]
    return [c.name if keys.count(key) == 1 else c.expert for c, key in zip(result.curves, keys, strict=True)]


def sweep_finding(result: Sweep) -> list[str]:
    """Say how much noise the experts can take, and how far the intervals bear that out."""
    conclusion = conclude_sweep(result)
    if conclusion is None:
        unnamed = (
            "No σ is named: that needs the returns of the expert without noise and of random actions. Those need a "
            "bounded action box, and with --parallel-episodes 1 also --open-loop."
        )
        return [unnamed, *incomplete(result.failed)]
    finding = [_tolerance(conclusion, result), _support(conclusion, result)]
    if result.failed:  # a level that is missing would read as one that the expert cannot take
        caveat = paragraph(*incomplete(result.failed), "It shows too little tolerance where a level is missing.")
        return [caveat, *finding]
    return finding


def _tolerance(conclusion: SweepConclusion, result: Sweep) -> str:
    keeps = f"the expert keeps {100 * result.keep:g}% of its lead over random actions"
    weakest = conclusion.least_tolerant
    reach = _reach(weakest.largest_sigma)
    if len(result.curves) == 1:
        remark = ", the largest tried" if conclusion.all_fully_tolerant else ""
        return f"On {weakest.env}, {keeps} {reach}{remark}."
    text = (
        f"In {conclusion.fully_tolerant} of {len(result.curves)} cases, {keeps} up to σ = {conclusion.highest_sigma:g}."
    )
    if not conclusion.all_fully_tolerant:
        text += f" The least tolerant, {weakest.name} on {weakest.env}, does so {reach}."
    return text


def _support(conclusion: SweepConclusion, result: Sweep) -> str:
    names = _experts_on_environments(result)
    shown = []
    for at, sigma in conclusion.lower_by_intervals.items():
        shown.append(f"for {names[at]} {_reach(sigma)}" if len(names) > 1 else _reach(sigma))
    text = "That goes by the mean returns."
    if shown:
        text += f" With the 95% intervals of the drops, it is shown {'; '.join(shown)}."
    elif conclusion.takes_some_noise:
        text += " The 95% intervals of the drops agree that it is kept that far."
    return text


def _experts_on_environments(result: Sweep) -> list[str]:
    return [f"{name} on {curve.env}" for curve, name in zip(result.curves, curve_names(result), strict=True)]


def _reach(sigma: float | None) -> str:
    if not sigma:
        return "at none of the levels tried" if sigma is None else "at no level of noise above 0"
    return f"up to σ = {sigma:g}"


def sweep_brief(result: Sweep) -> list[Block]:
    """Fit the sweep on one screen, with a row for each level or, with several experts, for each expert."""
    names = _experts_on_environments(result)
    if len(result.curves) == 1:
        table = _table(result.curves[0], names[0])
    else:
        score = quantity("curves[].points[].normalized_score")
        rows = [
            [name, setting(curve.largest_sigma), score.text(curve.points[-1])]
            for curve, name in zip(result.curves, names, strict=True)
            if curve.points
        ]
        table = Table(["Expert", "largest σ that keeps", "score at the most noise"], rows)
    opening = paragraph(*sweep_finding(result))
    return [opening, *abridged(table, _MOST_ROWS), _SCORE, *scale_note(result.evaluation.sigma_scale)]


def _table(curve: Curve, title: str) -> Table:
    """Make a table with a row for each level, and a last one for random actions."""
    points = [point if point.sigma else point.replace(drop=None) for point in curve.points]
    columns = [Column(title, [*(_level(point, curve) for point in points), "Random actions"])]
    for row in [*listed_in("levels", SWEEP_LEVEL), *listed_in("further", SWEEP_LEVEL)]:
        heading, cells = column_of(row, points)
        if row.field == "drop":
            heading += f", {pairing(point.paired for point in points)}"
        random = number(curve.random_return) if row.field == "return" else MISSING
        columns.append(Column(heading, [*cells, random]))
    return table_of(columns)


def _level(point: SweepPoint, curve: Curve) -> str:
    remark = " (largest that keeps)" if point.sigma == curve.largest_sigma else ""
    return f"σ = {point.sigma:g}{remark}"


def sweep_tables(result: Sweep) -> list[Block]:
    """Make a table for each expert on each environment."""
    blocks: list[Block] = []
    for curve, name in zip(result.curves, _experts_on_environments(result), strict=True):
        blocks += unless_empty(_table(curve, name))
    count = result.evaluation.episodes * result.evaluation.seeds
    drop = quantity("curves[].points[].drop")
    blocks.append(f"These are estimates from {count:,} episodes at each level. {drop.meaning}")
    return [*blocks, *scale_note(result.evaluation.sigma_scale), *failed_tasks(result.failed)]
