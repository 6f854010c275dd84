"""Put an imitator's results under other conditions into words and tables."""

from bcnoise.core.numbers import number, percent
from bcnoise.core.records import Interval
from bcnoise.evaluation.conclusions import conclude_variation
from bcnoise.evaluation.quantities import quantity
from bcnoise.evaluation.results import Outcome, Variation, VariationRow
from bcnoise.reporting.document import Block, Column, column_of, paragraph, setting, table_of


def variation_tables(varied: list[Variation] | None) -> list[Block]:
    """Show the returns and successes of expert and imitator, with a row for each value."""
    if not varied:
        return []
    rows = [row for variation in varied for row in variation.rows]
    names = [f"{variation.name} = {setting(row.value)}" for variation in varied for row in variation.rows]
    gap = quantity("clean.gap")
    columns = [
        Column("Varied", names),
        Column("expert's return", [_mean(row.clean.expert) for row in rows]),
        Column("return", [_mean(row.clean.imitator) for row in rows]),
        column_of(gap, rows, gap.short),
        Column("expert's success", [_success_rate(row.outcomes.expert) for row in rows]),
        Column("success", [_success_rate(row.outcomes.imitator) for row in rows]),
        column_of(quantity("outcomes.imitator.success_at_least"), rows),
    ]
    return [table_of(columns), "Each interval and guarantee holds at 95% on its own, without noise on the actions."]


def _mean(returns: Interval | None) -> str:
    return number(returns.mean if returns else None)


def _success_rate(outcome: Outcome | None) -> str:
    return percent(outcome.success.mean if outcome and outcome.success else None)


def weak_spots(varied: list[Variation] | None) -> list[str]:
    """Say, for each varied condition, where the imitator falls behind the expert or fails."""
    return [paragraph(*map(_weak_spot, varied))] if varied else []


def _weak_spot(variation: Variation) -> str:
    name = variation.name
    conclusion = conclude_variation(variation)
    if conclusion.fault:
        return f"The episodes over {name} decide nothing, since {conclusion.fault}."
    sentences = []
    if not conclusion.has_expert:
        sentences.append(f"There is no expert to hold the imitator against over {name}.")
    elif conclusion.falls_behind:
        value = setting(variation.first_behind)
        sentences.append(f"The imitator first falls measurably behind the expert at {name} = {value}.")
    if failing := conclusion.first_failing:
        value = setting(failing.value)
        sentences.append(f"The imitator fails or loses return at {name} = {value}: {_results_of(failing)}.")
    elif not conclusion.falls_behind:
        lowest = conclusion.lowest
        compared = "not measurably behind the expert, and " if conclusion.has_expert else ""
        sentences.append(
            f"Over {name}, the imitator is {compared}at its lowest at {setting(lowest.value)}: {_results_of(lowest)}."
        )
    return paragraph(*sentences)


def _results_of(row: VariationRow) -> str:
    ours = row.outcomes.imitator
    theirs = row.outcomes.expert
    assert ours and row.clean.imitator
    if ours.successes is not None:
        text = f"it succeeds in {ours.successes:,} of {ours.episodes:,} episodes"
        text += f" and returns {number(row.clean.imitator.mean)}"
        if theirs and row.clean.expert:
            text += f", against the expert's {theirs.successes:,} and {number(row.clean.expert.mean)}"
        return text
    text = f"it returns {number(row.clean.imitator.mean)}"
    return f"{text}, against the expert's {number(row.clean.expert.mean)}" if row.clean.expert else text
