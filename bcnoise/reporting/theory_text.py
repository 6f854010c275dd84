"""Put the results of the paper's examples into words and tables."""

from bcnoise.core.numbers import interval, number
from bcnoise.evaluation.summaries import Theory
from bcnoise.reporting.document import Block, Table


def theory_finding(result: Theory) -> list[str]:
    """Say what noise does to the gap, first in general and then in the paper's example."""
    return [
        "Without noise, the gap to the expert can shrink more slowly than the action error ε. With noise, "
        "it shrinks in proportion to ε.",
        f"In the paper's example for Theorem 4, the gap falls as ε^{result.clean_slope:.3f} without noise, near the "
        f"exponent {result.critical_exponent:.3f} that theory predicts, and as ε^{result.noisy_slope:.3f} with "
        f"σ = {result.sigma:g}. That noise takes the expert's value from 0 to {interval(result.noisy_expert)}.",
    ]


def theory_tables(result: Theory) -> list[Block]:
    rows = [
        [
            f"{point.epsilon:.0e}",
            *map(number, (point.clean_gap, point.theorem7, point.noisy_gap.mean)),
            *map(number, (point.exact_tv, point.theorem8)),
        ]
        for point in result.points
    ]
    header = ["ε", "clean gap", "Theorem 7", "noisy gap", "exact TV", "Theorem 8"]
    note = f"Gaps are discounted with γ = {result.gamma:g}, and Theorem 7 uses α = {result.alpha:g}."
    return [Table(header, rows), f"{note} The noisy gap is a mean over {result.episodes:,} episodes."]
