"""The error on held-out episodes beside its two baselines, in words and tables."""

from collections.abc import Mapping

from bcnoise.core.numbers import MISSING, number, plural
from bcnoise.evaluation.results import HeldOut
from bcnoise.reporting.document import Block, Table, filled_table

_BASELINES = (
    "Errors are root mean squares, in the actions' own units. The baselines have learnt nothing: one always gives the "
    "mean action, and the other repeats the recording's previous action, which a policy is not told, and which is hard "
    "to beat where actions change slowly."
)
ONLY_ROUGHLY = (
    "This error ranks policies only roughly, since it does not show how mistakes add up once a policy acts. To know "
    "which is better, run trials and give their outcomes to `bcnoise trials`."
)
_FLATTERED = "These episodes also chose the best checkpoint, so its error on new ones may be a little higher."


def against_baselines(held_out: HeldOut) -> str:
    baselines = held_out.baselines
    previous = "" if baselines.previous is None else f" and {number(baselines.previous)} for repeating the previous one"
    text = f"{number(held_out.rmse)}, against {number(baselines.mean)} for always giving the mean action{previous}."
    return text if held_out.rmse < baselines.mean or not held_out.rmse else f"{text} It is no better than the mean."


def held_out_table(held_out: HeldOut | None, has_acted: bool = False) -> list[Block]:
    if held_out is None:
        return []
    each = held_out.baselines_by_action
    whole = held_out.baselines
    previous = [number(x) for x in each.previous] if each.previous else len(each.mean) * [MISSING]
    columns = _names(held_out), map(number, held_out.by_action), map(number, each.mean), previous
    rows = [list(row) for row in zip(*columns, strict=True)]
    if len(rows) > 1:
        rows.append(["All together", number(held_out.rmse), number(whole.mean), number(whole.previous)])
    table = filled_table([_title(held_out), "imitator", "mean action", "previous action"], rows)
    return [
        table,
        " ".join([_BASELINES, *[_FLATTERED] * held_out.chose_the_checkpoint, *[ONLY_ROUGHLY] * (not has_acted)]),
    ]


def held_out_ranking(by_rank: Mapping[int, tuple[str, HeldOut | None]]) -> list[Block]:
    """All of the policies' names and errors, and then each action's for the lowest."""
    errors = [(label, error) for label, error in by_rank.values() if error]
    name, lowest = by_rank[1]
    if lowest is None:
        return []
    rows = [[label, number(error.rmse)] for label, error in errors]
    rows += [["Baseline: the mean action", number(lowest.baselines.mean)]]
    rows += [["Baseline: the previous action", number(lowest.baselines.previous)]]
    flattered = any(error.chose_the_checkpoint for _, error in errors)
    by_action, note = held_out_table(lowest.replace(chose_the_checkpoint=flattered))
    assert isinstance(by_action, Table)
    header = [name if title == "imitator" else title for title in by_action.header]
    return [filled_table(["Policy", "held-out error"], rows), Table(header, by_action.rows), note]


def _names(held_out: HeldOut) -> list[str]:
    count = len(held_out.by_action)
    return held_out.names if held_out.names and len(held_out.names) == count else [f"Action {n}" for n in range(count)]


def _title(held_out: HeldOut) -> str:
    return f"Error on {plural(held_out.episodes, 'held-out episode')}"
