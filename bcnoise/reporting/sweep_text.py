"""A sweep, in words and tables."""

from bcnoise.core.numbers import MISSING, interval, number, score
from bcnoise.evaluation.summaries import Curve, Sweep
from bcnoise.reporting.document import (
    Block,
    Table,
    abridged,
    failed_tasks,
    filled_table,
    incomplete,
    pairing,
    scale_note,
    setting,
)

_SCORE = "A score is 0 for random actions, and 1 for the expert without noise."


def curve_names(result: Sweep) -> list[str]:
    """Each expert's short name, or its spec where two on one environment would share it."""
    keys = [(curve.env, curve.name) for curve in result.curves]
    return [c.name if keys.count(key) == 1 else c.expert for c, key in zip(result.curves, keys, strict=True)]


def sweep_finding(result: Sweep) -> list[str]:
    share = f"{100 * result.keep:g}% of its lead over random actions"
    scored = [c for c in result.curves if c.points and c.points[0].normalized_score is not None]
    if not scored:
        unnamed = (
            "No σ is named: that needs the returns of the expert without noise and of random actions. Those need a "
            "bounded action box, and with --parallel-episodes 1 also --open-loop."
        )
        return [unnamed, *incomplete(result.failed)]
    weakest = min(scored, key=lambda curve: -1 if curve.largest_sigma is None else curve.largest_sigma)
    limit = weakest.largest_sigma
    highest = max(point.sigma for curve in scored for point in curve.points)
    if len(result.curves) == 1:
        answer = (
            f"On {weakest.env}, the expert keeps {share} {_reach(limit)}{', the largest tried' * (limit == highest)}."
        )
    else:
        whole = sum(curve.largest_sigma == highest for curve in scored)
        answer = f"In {whole} of {len(result.curves)} cases, the expert keeps {share} up to σ = {highest:g}."
        if whole < len(scored):
            answer += f" The least tolerant, {weakest.name} on {weakest.env}, does so {_reach(limit)}."
    warnings = [
        f"{f'for {name} on {curve.env} ' * (len(result.curves) > 1)}{_reach(sure)}"
        for curve, name in zip(result.curves, curve_names(result), strict=True)
        if (sure := curve.surely_keeps_up_to(result.keep)) != curve.largest_sigma
    ]
    support = "That goes by the mean returns."
    if warnings:
        support += f" With the 95% intervals of the drops, it is shown {'; '.join(warnings)}."
    elif any(curve.largest_sigma for curve in scored):
        support += " The 95% intervals of the drops agree that it is kept that far."
    if result.failed:  # a level that is missing would read as one that the expert cannot take
        return [
            f"{incomplete(result.failed)[0]} It shows too little tolerance where a level is missing.",
            answer,
            support,
        ]
    return [answer, support]


def _reach(sigma: float | None) -> str:
    if not sigma:
        return "at none of the levels tried" if sigma is None else "at no level of noise above 0"
    return f"up to σ = {sigma:g}"


def sweep_brief(result: Sweep) -> list[Block]:
    """For one screen: a row for each level or, with several experts, for each expert."""
    if len(result.curves) == 1:
        table = _table(result.curves[0], result.curves[0].name)
    else:
        rows = [
            [f"{name} on {curve.env}", setting(curve.largest_sigma), score(curve.points[-1].normalized_score)]
            for curve, name in zip(result.curves, curve_names(result), strict=True)
            if curve.points
        ]
        table = Table(["Expert", "largest σ that keeps", "score at the most noise"], rows)
    blocks = [" ".join(sweep_finding(result)), *abridged(table, 12), _SCORE]
    return [*blocks, *scale_note(result.evaluation.sigma_scale)]


def _table(curve: Curve, name: str) -> Table:
    rows = [
        [
            f"σ = {point.sigma:g}" + " (largest that keeps)" * (point.sigma == curve.largest_sigma),
            interval(point.return_),
            interval(point.drop) if point.sigma else MISSING,
            score(point.normalized_score),
        ]
        for point in curve.points
    ]
    rows.append(["Random actions", number(curve.random_return), MISSING, MISSING])
    drop = f"drop, {pairing(point.paired for point in curve.points)}"
    return filled_table([f"{name} on {curve.env}", "return", drop, "score"], rows)


def sweep_tables(result: Sweep) -> list[Block]:
    count = result.evaluation.episodes * result.evaluation.seeds
    note = f"These are estimates from {count:,} episodes at each level. A drop is the return that the noise costs."
    return [
        *(table for table in map(_table, result.curves, curve_names(result)) if table.rows),
        note,
        *scale_note(result.evaluation.sigma_scale),
        *failed_tasks(result.failed),
    ]
