"""Put the error on held-out episodes, beside its two baselines, into words and tables."""

from collections.abc import Mapping

from bcnoise.core.numbers import number, plural
from bcnoise.evaluation.quantities import quantity
from bcnoise.evaluation.results import HeldOut
from bcnoise.evaluation.verdict import error_beside_baselines
from bcnoise.reporting.document import Block, Table, filled_table, paragraph

_BASELINES = (
    "Errors are root mean squares, in the actions' own units. The baselines have learnt nothing: one always gives the "
    "mean action, and the other repeats the recording's previous action, which a policy is not told, and which is hard "
    "to beat where actions change slowly."
)
ONLY_ROUGHLY = (
    "This error ranks policies only roughly, since it does not show how mistakes add up once a policy acts. To know "
    "which is better, run trials and give their outcomes to the command bcnoise trials."
)
_FLATTERED = "These episodes also chose the best checkpoint, so its error on new ones may be a little higher."


def against_baselines(held_out: HeldOut) -> str:
    """End a sentence with the error and those of its baselines."""
    text = f"{error_beside_baselines(held_out)}."
    return text if held_out.beats_the_mean else f"{text} It is no better than the mean."


def held_out_table(held_out: HeldOut | None, has_acted: bool) -> list[Block]:
    """Show one imitator's error in each action, beside those of the baselines."""
    if held_out is None:
        return []
    return [_by_action(held_out, "imitator"), _note(held_out.chose_the_checkpoint, has_acted)]


def held_out_ranking(by_rank: Mapping[int, tuple[str, HeldOut | None]]) -> list[Block]:
    """Show all of the policies' names and errors, and then each action's error for the first in rank."""
    name, lowest = by_rank[1]
    if lowest is None:
        return []
    shown = quantity("held_out.rmse")
    errors = [(label, error) for label, error in by_rank.values() if error]
    rows = [[label, shown.rounding(error.rmse)] for label, error in errors]
    rows.append(["Baseline: the mean action", number(lowest.baselines.mean)])
    rows.append(["Baseline: the previous action", number(lowest.baselines.previous)])
    flattered = any(error.chose_the_checkpoint for _, error in errors)
    return [filled_table(["Policy", shown.heading], rows), _by_action(lowest, name), _note(flattered, has_acted=False)]


def _by_action(held_out: HeldOut, policy_name: str) -> Table:
    each = held_out.baselines_by_action
    rows = []
    for at, name in enumerate(action_names(held_out)):
        previous = each.previous[at] if each.previous else None
        rows.append([name, number(held_out.by_action[at]), number(each.mean[at]), number(previous)])
    if len(rows) > 1:
        whole = held_out.baselines
        rows.append(["All together", number(held_out.rmse), number(whole.mean), number(whole.previous)])
    title = f"Error on {plural(held_out.episodes, 'held-out episode')}"
    return filled_table([title, policy_name, "mean action", "previous action"], rows)


def _note(flattered: bool, has_acted: bool) -> str:
    return paragraph(_BASELINES, _FLATTERED if flattered else None, None if has_acted else ONLY_ROUGHLY)


def action_names(held_out: HeldOut) -> list[str]:
    count = len(held_out.by_action)
    if held_out.names and len(held_out.names) == count:
        return held_out.names
    return [f"Action {n}" for n in range(count)]
