"""Put a comparison of several imitators on the same episodes into words and tables."""

import itertools
from collections.abc import Sequence

from bcnoise.core.numbers import MISSING, interval, number, percent, plural
from bcnoise.evaluation.quantities import Quantity, TableName, listed_in, quantity
from bcnoise.evaluation.ranking import effect_of_training, lead_among, trainings_among
from bcnoise.evaluation.results import Comparison, PolicyMetrics, Ranked
from bcnoise.evaluation.verdict import success_counts_at_either_step
from bcnoise.reporting.bounds_text import unchecked_assumptions
from bcnoise.reporting.document import (
    Block,
    Column,
    Table,
    column_of,
    more_rows,
    pairing,
    paragraph,
    setting,
    table_of,
    unless_empty,
)
from bcnoise.reporting.held_out_text import ONLY_ROUGHLY, against_baselines, held_out_ranking
from bcnoise.reporting.outcome_text import guarantee_text, guard_caveat, imitators_outcome
from bcnoise.reporting.run_text import changed_conditions, on_episodes, rate
from bcnoise.sim.ids import family

_MOST_ROWS = 6
_AT_ONCE = "With 95% confidence each column holds for all policies at once, which lowers its figures."


def in_order(result: Comparison) -> list[Ranked]:
    """Return snapshots in the order of their training, and other policies from the first in rank down."""
    return list(itertools.chain(*trainings_among(result.runs))) or result.runs


def label(run: Ranked) -> str:
    """Name a policy without the environment's name, with which every default folder starts."""
    if list(run.settings) == ["updates"] and run.settings["updates"] is not None:
        return f"Update {run.settings['updates']:,}"
    name = run.name.removeprefix(f"{family(run.metrics.env or '')}-")
    return name if "updates" in run.settings else f"{run.rank}. {name}"


def finding(result: Comparison) -> list[str]:
    """Say which is better or what training changed, what is guaranteed, and how the runs' own pages differ."""
    answer, guarantee, *details = parts_of_the_finding(result)
    opening = [guarantee, answer] if result.runs[0].metrics.guarded else [answer, guarantee]
    return list(filter(None, [*opening, *details]))


def parts_of_the_finding(result: Comparison) -> list[str]:
    """Give the answer, the guarantee and then the details. Any but the first may be empty."""
    trainings = trainings_among(result.runs)
    if len(trainings) == 1:
        subject = trainings[0][-1]
        answer = _what_training_changed(trainings[0])
    else:
        subject = result.runs[0]
        answer = _who_leads(result)
    guarantee = guarantee_text(subject.metrics, subject.name) or ""
    counts = [_success_counts(run) for run in result.runs if run is not subject or run.metrics.verdict]
    changes = dict.fromkeys(changed_conditions(run.metrics, run.name) for run in result.runs)
    return [answer, guarantee, *counts, paragraph(*changes), _other_noise(result)]


def _success_counts(run: Ranked) -> str:
    own = run.metrics.own_outcome
    counts = success_counts_at_either_step(own) if own else None
    return f"{run.name}: {counts}" if counts else ""


def _successes(run: Ranked) -> str | None:
    """Word the successes as in "28 of 30", where success is defined."""
    counted = run.metrics.counted
    if counted is None or counted.successes is None:
        return None
    return f"{counted.successes:,} of {counted.episodes:,}"


def _error(run: Ranked) -> float | None:
    return (run.metrics.clean or run.metrics.with_noise).rmse


def _none_was_run(run: Ranked) -> str:
    return "No imitator was run alone." if run.metrics.guarded else "No imitator was run."


def _what_training_changed(snapshots: list[Ranked]) -> str:
    first = snapshots[0]
    last = snapshots[-1]
    span = f"From update {first.settings['updates']:,} to {last.settings['updates']:,}, training"
    error = f"took the root MSE of the actions from {number(_error(first))} to {number(_error(last))}"
    if last.since_first_snapshot is None:
        return f"{span} {error}. {_none_was_run(last)}"
    change = interval(last.since_first_snapshot)
    effects = {
        "raised": f"raised the return: the change is {change}",
        "lowered": f"lowered the return: the change is {change}",
        "not shown": f"made no difference to the return that these episodes can show: the change is {change}",
        "one start": f"changed the return from the one start by {change}, which says nothing of other starts",
    }
    effect = effects[effect_of_training(last.since_first_snapshot)]
    if _successes(first) != _successes(last):
        effect = f"took the successes from {_successes(first)} to {_successes(last)}, and {effect}"
    return paragraph(f"{span} {effect}.", None if _error(last) is None else f"It {error}.")


def _who_leads(result: Comparison) -> str:
    best, *others = result.runs
    lead = lead_among(result.runs)
    if lead.strength == "not run":
        episodes = plural(result.evaluation.episodes, "held-out episode")
        return f"On {episodes}, {best.name} has the lowest error, {number(_error(best))}. {_none_was_run(best)}"
    opening = on_episodes(best.metrics)
    merits = _merits(best)
    if lead.strength == "firm":
        return f"{opening}, {best.name} is the best: it {merits}, and every other policy is measurably behind."
    if lead.strength == "measurable":
        return (
            f"{opening}, {best.name} did best: it {merits}, and every other policy was measurably behind. Failures "
            "too rare to show in so few episodes could still reverse that."
        )
    names = [run.name for run in lead.tied]
    tied = " or ".join(names) if len(names) <= 2 else f"{len(names)} of the {len(others)} others"
    return (
        f"{opening}, no policy is shown to be the best. {best.name} ranks first, since it {merits}, but these "
        f"episodes do not show it to be ahead of {tied}."
    )


def _merits(run: Ranked) -> str:
    merits = []
    if successes := _successes(run):
        unaided = " with no takeover" if run.metrics.guarded else ""
        merits.append(f"succeeds in {successes}{unaided}")
    if returns := run.metrics.without_noise.imitator:
        merits.append(f"returns {number(returns.mean)}")
    return " and ".join(merits)


def _other_noise(result: Comparison) -> str:
    count = sum(run.metrics.evaluation.run_sigma is not None for run in result.runs)
    if not count or result.runs[0].metrics.theorem8 is None:
        return ""
    return (
        f"All bounds and certificates here are for {result.evaluation.noise}. For {count} of the {len(result.runs)} "
        "policies that is not the σ of their own reports, so the numbers differ from those."
    )


def _labels(runs: Sequence[Ranked], heading: str = "Policy") -> Column:
    return Column(heading, [label(run) for run in runs])


def _successes_column(runs: Sequence[Ranked]) -> Column:
    return Column("successes", [_successes(run) or MISSING for run in runs])


def _column(row: Quantity, runs: Sequence[Ranked], heading: str = "") -> Column:
    return column_of(row, [run.metrics for run in runs], heading)


def _compared_in(table: TableName) -> list[Quantity]:
    return [row for row in listed_in(table) if row.compared]


def results(result: Comparison) -> list[Block]:
    """Make all of the report's tables but those of the bounds."""
    runs = in_order(result)
    return [
        *_ranking(result, runs),
        *_outcomes(runs),
        *_estimates(runs),
        *held_out_ranking({run.rank: (label(run), run.metrics.held_out) for run in runs}),
        *_sizes(runs),
        *_differing_settings(result, runs),
    ]


def _ranking(result: Comparison, runs: Sequence[Ranked]) -> list[Block]:
    paired = pairing(run.paired for run in runs)
    columns = [_labels(runs), _successes_column(runs), _column(quantity("clean.imitator"), runs)]
    note = "Brackets are 95% intervals, each on its own."
    if len(trainings_among(runs)) == 1:
        columns.append(Column(f"less the first's, {paired}", [interval(run.since_first_snapshot) for run in runs]))
    else:
        lead = lead_among(result.runs)
        differences = [MISSING if run.rank == 1 else interval(run.difference_from_best) for run in runs]
        columns.append(Column(f"less the first in rank, {paired}", differences))
        columns.append(Column("standing", [lead.place_of(run) or MISSING for run in runs]))
        note += " The first of several is flattered by the choice: evaluate it alone, which draws other episodes."
    if expert := runs[0].metrics.without_noise.expert:
        note = f"The expert returns {interval(expert)}. {note}"
    return unless_empty(table_of(columns, text=(0, 4)), note)


def _outcomes(runs: Sequence[Ranked]) -> list[Block]:
    columns = [_labels(runs, "Without noise"), _successes_column(runs)]
    for row in _compared_in("outcomes"):
        columns.append(Column(row.heading, [imitators_outcome(row, run.metrics) for run in runs]))
    columns.append(_column(quantity("guarded.takeovers"), runs))
    columns.append(_column(quantity("outcomes.imitator.violations"), runs))
    note = f'The columns "at least" and "return in 90%" are guarantees. {_AT_ONCE}'
    if caveat := guard_caveat(runs[0].metrics):
        note = paragraph(note, "Only successes with no takeover count.", caveat)
    return unless_empty(table_of(columns), note)


def _estimates(runs: Sequence[Ranked]) -> list[Block]:
    columns = [
        _labels(runs),
        Column("beside the expert", [_verdict_on_the_expert(run.metrics) for run in runs]),
        *(_column(row, runs) for row in _compared_in("estimates")),
        Column(quantity("epsilon_alpha").heading, [rate(run.metrics) for run in runs]),
        Column(quantity("clean.rmse").heading, [_error_shown_nowhere_else(run.metrics) for run in runs]),
    ]
    return unless_empty(table_of(columns))


def _verdict_on_the_expert(metrics: PolicyMetrics) -> str:
    verdict = metrics.verdict
    return verdict.is_ if verdict and verdict.against == "expert" else MISSING


def _error_shown_nowhere_else(metrics: PolicyMetrics) -> str:
    if metrics.clean or metrics.held_out:
        return MISSING
    return quantity("clean.rmse").within("noisy").text(metrics)


def _sizes(runs: Sequence[Ranked]) -> list[Block]:
    footprints = [run.metrics.policy for run in runs if run.metrics.policy]
    experts_time = number(footprints[0].expert_microseconds if footprints else None)
    columns = [Column("Size and speed", [*map(label, runs), "The expert"])]
    for row in _compared_in("size"):
        experts = experts_time if row.key == "policy.microseconds" else MISSING
        columns.append(Column(row.heading, [*_column(row, runs).cells, experts]))
    return unless_empty(table_of(columns))


def _differing_settings(result: Comparison, runs: Sequence[Ranked]) -> list[Block]:
    keys = list(result.runs[0].settings)
    if not keys:
        all_trained_here = all(run.metrics.train for run in runs)
        return ["The policies were made with the same settings."] if all_trained_here else []
    if keys == ["updates"]:  # which their labels give
        return []
    rows = [[label(run), *(setting(run.settings[key]) for key in keys)] for run in runs]
    return [Table(["Settings that differ", *keys], rows, range(len(keys) + 1))]


def further_results(result: Comparison) -> list[Block]:
    """Show the quantities that belong to no other table."""
    runs = in_order(result)
    columns = [_column(row, runs, row.heading_with_kind) for row in _compared_in("further")]
    return unless_empty(table_of([_labels(runs), *columns]))


def bounds(result: Comparison) -> list[Block]:
    """Show the bounds with a row for each policy, and the guarantees apart from the estimates."""
    first = result.runs[0].metrics
    if first.theorem8 is None:
        return ["Theorem 8 and the certificate need an expert and noise: see --expert and --sigma."]
    runs = in_order(result)
    noise = result.evaluation.noise
    own_sigmas = [run.metrics.evaluation.run_sigma for run in runs]
    estimates = [
        _labels(runs, f"Estimates, {noise}"),
        *(_column(row, runs) for row in _compared_in("bounds") if row.kind == "estimate"),
        Column("its own report has", [MISSING if sigma is None else f"σ = {sigma:g}" for sigma in own_sigmas]),
    ]
    if first.certificate is None:
        return [table_of(estimates)]
    guarantees = [
        _labels(runs, f"Guarantees, {noise}"),
        _column(quantity("certificate.success_at_least"), runs),
        _column(quantity("certificate.imitator_success"), runs),
        *(_column(row, runs) for row in _compared_in("bounds") if row.kind == "guarantee"),
    ]
    note = f"These are the policies' certificates. {_AT_ONCE}"
    if (target := first.certificate.success_return) is not None:
        note += f" Success is a return of {target:g}."
    return [table_of(estimates), *unless_empty(table_of(guarantees), note, *unchecked_assumptions(first))]


def brief(result: Comparison) -> list[Block]:
    """Fit the answer on one screen, with each policy's gap beside its error and its bound."""
    runs = _those_that_fit(result)
    gap = quantity("clean.gap")
    paired = pairing(run.metrics.without_noise.paired for run in result.runs)
    errors = [quantity(key) for key in ("held_out.rmse", "clean.epsilon", "epsilon_alpha", "theorem8.bound")]
    columns = [
        _labels(runs),
        _successes_column(runs),
        Column("return", [_return_without_a_gap(run.metrics) for run in runs]),
        _column(gap, runs, f"{gap.short}, {paired}"),
        Column(quantity("outcomes.imitator.success_at_least").short, [_brief_guarantee(run.metrics) for run in runs]),
        *(_column(row, runs, row.short) for row in errors),
    ]
    blocks: list[Block] = [paragraph(*finding(result)), table_of(columns)]
    if left_out := len(result.runs) - len(runs):
        blocks.append(more_rows(left_out))
    return [*blocks, *_brief_notes(result)]


def _those_that_fit(result: Comparison) -> list[Ranked]:
    """Choose, of too many policies, snapshots from each stage of one run, or else the first in rank."""
    runs = in_order(result)
    if len(runs) <= _MOST_ROWS:
        return runs
    if len(trainings_among(runs)) != 1:
        return result.runs[:_MOST_ROWS]
    return [runs[at * (len(runs) - 1) // (_MOST_ROWS - 1)] for at in range(_MOST_ROWS)]


def _return_without_a_gap(metrics: PolicyMetrics) -> str:
    return MISSING if metrics.without_noise.gap else quantity("clean.imitator").text(metrics)


def _brief_guarantee(metrics: PolicyMetrics) -> str:
    """Word the guaranteed success, unless the gap takes its room on the screen."""
    return MISSING if metrics.without_noise.gap and not metrics.guarded else percent(metrics.guaranteed_success)


def _brief_notes(result: Comparison) -> list[str]:
    first = result.runs[0].metrics
    if first.held_out and not first.theorem8:
        return [f"The lowest error is {against_baselines(first.held_out)} {ONLY_ROUGHLY}"]
    notes = [guard_caveat(first)]
    if first.guaranteed_success:
        notes.append("Guarantees hold for all policies at once, which lowers them.")
    if first.epsilon_alpha is not None:
        notes.append("ε^α is a rate from theory, and not a score.")
    if first.theorem8:
        notes.append(f"Theorem 8 bounds the discounted gap with {result.evaluation.noise}.")
    return list(filter(None, [paragraph(*notes), *unchecked_assumptions(first)]))
