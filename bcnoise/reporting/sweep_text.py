"""A sweep, in words and tables."""

from bcnoise.evaluation.summaries import Sweep
from bcnoise.reporting.document import MISSING, Block, failed_tasks, filled_table, interval, pairing, scale_note, score


def curve_names(result: Sweep) -> list[str]:
    """Each expert's short name, or its spec where two on one environment would share it."""
    keys = [(curve.env, curve.name) for curve in result.curves]
    return [c.name if keys.count(key) == 1 else c.expert for c, key in zip(result.curves, keys, strict=True)]


def sweep_finding(result: Sweep) -> str:
    share = f"{100 * result.keep:g}% of its normalised return"
    scored = [c for c in result.curves if c.points and c.points[0].normalized_score is not None]
    if not scored:
        return "No σ is named: a normalised return needs the returns of the clean expert and of random actions."
    weakest = min(scored, key=lambda curve: -1 if curve.largest_sigma is None else curve.largest_sigma)
    limit, levels = weakest.largest_sigma, {point.sigma for curve in scored for point in curve.points}
    reach = "at none of the levels tried" if limit is None else f"up to σ = {limit:g}"
    if len(result.curves) == 1:
        return f"On {weakest.env}, the expert keeps {share} {reach}{', the largest tried' * (limit == max(levels))}."
    whole = sum(curve.largest_sigma == max(levels) for curve in scored)
    return (
        f"In {whole} of {len(result.curves)} cases, the expert keeps {share} up to σ = {max(levels):g}. The least "
        f"tolerant, {weakest.name} on {weakest.env}, does so {reach}."
    )


def sweep_tables(result: Sweep) -> list[Block]:
    blocks: list[Block] = []
    for curve, name in zip(result.curves, curve_names(result), strict=True):
        rows = [
            [
                f"σ = {point.sigma:g}" + " (largest that keeps)" * (point.sigma == curve.largest_sigma),
                interval(point.return_),
                interval(point.drop) if point.sigma else MISSING,
                score(point.normalized_score),
            ]
            for point in curve.points
        ]
        drop = f"drop, {pairing(point.paired for point in curve.points)}"
        blocks.append(filled_table([f"{name} on {curve.env}", "return", drop, "score"], rows))
    count = result.evaluation.episodes * result.evaluation.seeds
    note = f"Estimates from {count:,} episodes at each level, with 95% intervals. The score is 0 for "
    return [
        *blocks,
        note + "random actions and 1 for the expert without noise.",
        *scale_note(result.evaluation.sigma_scale),
        *failed_tasks(result.failed),
    ]
