"""An imitator under other conditions, in words and tables."""

from bcnoise.core.numbers import interval, number, percent
from bcnoise.evaluation.results import Variation, VariationRow
from bcnoise.reporting.document import Block, filled_table, setting


def variation_tables(varied: list[Variation] | None) -> list[Block]:
    if not varied:
        return []
    rows = [
        [
            f"{variation.name} = {setting(row.value)}",
            *(number(side.mean if side else None) for side in (row.clean.expert, row.clean.imitator)),
            interval(row.clean.gap),
            *(
                percent(side.success.mean if side and side.success else None)
                for side in (row.outcomes.expert, row.outcomes.imitator)
            ),
            percent(row.outcomes.imitator.success_at_least if row.outcomes.imitator else None),
        ]
        for variation in varied
        for row in variation.rows
    ]
    header = ["Varied", "expert's return", "return", "gap", "expert's success", "success", "at least"]
    note = "Each interval and guarantee holds at 95% on its own, without noise on the actions."
    return [filled_table(header, rows), note]


def where_behind(varied: list[Variation] | None) -> list[str]:
    return [" ".join(map(_where_behind, varied))] if varied else []


def _where_behind(variation: Variation) -> str:
    """Keeping up with an expert that fails is no all-clear, so the imitator's own results come too."""
    name = variation.name
    rows = variation.rows
    if fault := next(filter(None, (row.fault for row in rows)), None):
        return f"The episodes over {name} decide nothing, since {fault}."
    sentences = []
    if rows[0].behind is None:
        sentences.append(f"There is no expert to hold the imitator against over {name}.")
    elif any(row.behind for row in rows):
        value = setting(variation.first_behind)
        sentences.append(f"The imitator first falls measurably behind the expert at {name} = {value}.")
    if failing := next((row for row in rows if _fails(row)), None):
        value = setting(failing.value)
        sentences.append(f"The imitator fails or loses return at {name} = {value}: {_results_of(failing)}.")
    elif not any(row.behind for row in rows):
        lowest = min(rows, key=_own_merit)
        compared = "" if lowest.behind is None else "not measurably behind the expert, and "
        sentences.append(
            f"Over {name}, the imitator is {compared}at its lowest at {setting(lowest.value)}: {_results_of(lowest)}."
        )
    return " ".join(sentences)


def _own_merit(row: VariationRow) -> tuple[float, float]:
    own = row.outcomes.imitator
    return own.success.mean if own and own.success else 0.0, row.clean.imitator.mean if row.clean.imitator else 0.0


def _fails(row: VariationRow) -> bool:
    """Whether the imitator does worse than without the change, or never succeeds."""
    own = row.outcomes.imitator
    return bool(row.worse_than_unvaried or (own and own.successes == 0))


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
