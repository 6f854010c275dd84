"""Put the results of a sheet of trials into words and tables."""

from collections.abc import Sequence

from bcnoise.core.numbers import number, percent, plural
from bcnoise.evaluation.summaries import TrialComparison, TrialPolicy, Trials
from bcnoise.reporting.document import Block, Table
from bcnoise.reporting.outcome_text import requirement_text

_ASSUMED = (
    "The guarantees hold together at a confidence of 95%, and so do the verdicts, however often you look and whenever "
    "you stop. They assume independent trials, all of them listed, and policies that did not change meanwhile."
)


def describe_trials(result: Trials) -> list[Block]:
    """Word the verdicts on a sheet of trials, and show each policy's guarantee, over all tasks and for each."""
    counted = all(policy.successes is not None for policy in result.policies)
    measures = ["successes", "success at least"] if counted else ["mean score", "mean score at least"]
    required = requirement_text(result.requirement, "success rate" if counted else "mean score")
    if not result.tasks:
        table = Table(["Policy", "trials", *measures], _rows(result.policies, counted))
        return [*map(_verdict, result.comparisons), table, *required, _ASSUMED]
    overall = [f"{_shared_tasks(comparison, result)}, {_verdict(comparison)}" for comparison in result.comparisons]
    by_task = [
        f"On {task.task}, {_verdict(comparison)}"
        for task in result.tasks
        for comparison in task.comparisons
        if comparison.verdict != "undecided"
    ]
    rows = [["All tasks", *row] for row in _rows(result.policies, counted)]
    rows += [[task.task, *row] for task in result.tasks for row in _rows(task.policies, counted)]
    table = Table(["Task", "Policy", "trials", *measures], rows, (0, 1))
    return [*overall, *by_task, table, *required, _ASSUMED]


def _shared_tasks(comparison: TrialComparison, result: Trials) -> str:
    both = {comparison.first.casefold(), comparison.second.casefold()}
    shared = sum(both <= {policy.name.casefold() for policy in task.policies} for task in result.tasks)
    if shared == len(result.tasks):
        return f"Over all {shared} tasks, in the mix that was tried"
    return f"Over the {shared} of {len(result.tasks)} tasks on which both were tried"


def _rows(policies: Sequence[TrialPolicy], counted: bool) -> list[list[str]]:
    return [
        [
            one.name,
            f"{one.trials:,}",
            f"{one.successes:,}" if counted else number(one.mean),
            percent(one.success_at_least),
        ]
        for one in policies
    ]


def _verdict(one: TrialComparison) -> str:
    if one.verdict != "undecided":
        better = one.first if one.verdict == "first" else one.second
        worse = one.second if one.verdict == "first" else one.first
        return f"{better} is better than {worse}, as decided at pair {one.decided_at} of {one.pairs}."
    outlook = "Neither leads by enough to say how many more it would take."
    if one.more_pairs:
        outlook = f"If the results go on like this, about {one.more_pairs:,} more of each would decide it."
    return f"{one.first} against {one.second} is undecided after {plural(one.pairs, 'pair')} of trials. {outlook}"
