"""Several imitators on the same episodes, in words and tables."""

import itertools

from bcnoise.core.numbers import MISSING, interval, number, percent, plural, rounded_down, rounded_up, score
from bcnoise.evaluation.ranking import trainings_among
from bcnoise.evaluation.results import Comparison, Ranked
from bcnoise.evaluation.verdict import both_counts
from bcnoise.reporting.bounds_text import marked, marked_bound, unchecked
from bcnoise.reporting.document import Block, Table, filled_table, pairing, setting
from bcnoise.reporting.footprint_text import footprint_table
from bcnoise.reporting.held_out_text import ONLY_ROUGHLY, against_baselines, held_out_ranking
from bcnoise.reporting.outcome_text import decision, guard_caveat
from bcnoise.reporting.parts import clean_of, noisy_of
from bcnoise.reporting.run_text import changed_conditions, on_episodes, rate
from bcnoise.sim.environment import family

_MOST_ROWS = 6
_AT_ONCE = "With 95% confidence each column holds for all policies at once, which lowers its figures."


def in_order(result: Comparison) -> list[Ranked]:
    """Snapshots in the order of their training, and other policies from the first in rank down."""
    return list(itertools.chain(*trainings_among(result.runs))) or result.runs


def finding(result: Comparison) -> list[str]:
    """Which is better or what training changed, what is guaranteed, and how this differs from the runs' own pages."""
    trainings = trainings_among(result.runs)
    subject = trainings[0][-1] if len(trainings) == 1 else result.runs[0]
    answers = [_training(trainings[0])] if len(trainings) == 1 else [_leader(result)]
    guarantee = [decision(subject.metrics, subject.name) or ""]
    opening = guarantee + answers if subject.metrics.guarded else answers + guarantee
    opening += [_other_counts(run) for run in result.runs if run is not subject or run.metrics.verdict]
    changes = dict.fromkeys(changed_conditions(run.metrics, run.name) or "" for run in result.runs)
    return list(filter(None, [*opening, " ".join(filter(None, changes)), _other_noise(result)]))


def _other_counts(run: Ranked) -> str:
    own = run.metrics.own_outcome
    counts = both_counts(own) if own else None
    return f"{run.name}: {counts}" if counts else ""


def _successes(run: Ranked) -> str | None:
    """As in "28 of 30", where success is defined."""
    counted = run.metrics.counted
    if counted is None or counted.successes is None:
        return None
    return f"{counted.successes:,} of {counted.episodes:,}"


def _error(run: Ranked) -> float | None:
    return (run.metrics.clean or noisy_of(run.metrics)).rmse


def _training(snapshots: list[Ranked]) -> str:
    first = snapshots[0]
    last = snapshots[-1]
    span = f"From update {first.settings['updates']:,} to {last.settings['updates']:,}, training"
    error = f"took the root MSE of the actions from {number(_error(first))} to {number(_error(last))}"
    if (change := last.since_first_snapshot) is None:
        return f"{span} {error}. No imitator was run{' alone' if last.metrics.guarded else ''}."
    effect = f"made no difference to the return that these episodes can show: the change is {interval(change)}"
    if change.low is None:
        effect = f"changed the return from the one start by {interval(change)}, which says nothing of other starts"
    elif change.excludes_zero:
        effect = f"{'raised' if change.mean > 0 else 'lowered'} the return: the change is {interval(change)}"
    if _successes(first) != _successes(last):
        effect = f"took the successes from {_successes(first)} to {_successes(last)}, and {effect}"
    return f"{span} {effect}." + ("" if _error(last) is None else f" It {error}.")


def _leader(result: Comparison) -> str:
    best, *others = result.runs
    returns = clean_of(best.metrics).imitator
    successes = _successes(best)
    if best.distinguishable is None:
        return (
            f"On {plural(result.evaluation.episodes, 'held-out episode')}, {best.name} has the lowest error, "
            f"{number(_error(best))}. No imitator was run{' alone' if best.metrics.guarded else ''}."
        )
    opening = on_episodes(best.metrics)
    merits = [f"succeeds in {successes}{' with no takeover' if best.metrics.guarded else ''}"] if successes else []
    merits += [f"returns {number(returns.mean)}"] if returns else []
    merit = " and ".join(merits)
    tied = [run.name for run in others if not run.distinguishable]
    if all(run.firmly_behind for run in others):
        return f"{opening}, {best.name} is the best: it {merit}, and every other policy is measurably behind."
    if not tied:
        return (
            f"{opening}, {best.name} did best: it {merit}, and every other policy was measurably behind. Failures too "
            "rare to show in so few episodes could still reverse that."
        )
    named = " or ".join(tied) if len(tied) <= 2 else f"{len(tied)} of the {len(others)} others"
    return (
        f"{opening}, no policy is shown to be the best. {best.name} ranks first, since it {merit}, but these "
        f"episodes do not show it to be ahead of {named}."
    )


def _other_noise(result: Comparison) -> str:
    count = sum(run.metrics.evaluation.run_sigma is not None for run in result.runs)
    if not count or result.runs[0].metrics.theorem8 is None:
        return ""
    return (
        f"All bounds and certificates here are for {result.evaluation.noise}. For {count} of the {len(result.runs)} "
        "policies that is not the σ of their own reports, so the numbers differ from those."
    )


def label(run: Ranked) -> str:
    """Without the environment's name, with which every default folder starts."""
    if list(run.settings) == ["updates"] and run.settings["updates"] is not None:
        return f"Update {run.settings['updates']:,}"
    name = run.name.removeprefix(f"{family(run.metrics.env or '')}-")
    return name if "updates" in run.settings else f"{run.rank}. {name}"


def _standing(run: Ranked, result: Comparison) -> str:
    if run.distinguishable is None:
        return MISSING
    if run.distinguishable:
        return "behind"
    return "best" if all(other.firmly_behind for other in result.runs[1:]) else "may be best"


def ranking(result: Comparison) -> list[Block]:
    runs = in_order(result)
    paired = pairing(run.paired for run in result.runs)
    note = "Brackets are 95% intervals, each on its own."
    if len(trainings_among(runs)) == 1:
        header = [f"less the first's, {paired}"]
        cells = [[interval(run.since_first_snapshot)] for run in runs]
    else:
        header = [f"less the first in rank, {paired}", "standing"]
        cells = [
            [MISSING if run.rank == 1 else interval(run.difference_from_best), _standing(run, result)] for run in runs
        ]
        note += " The first of several is flattered by the choice: evaluate it alone, which draws other episodes."
    rows = [
        [label(run), _successes(run) or MISSING, interval(clean_of(run.metrics).imitator), *own]
        for run, own in zip(runs, cells, strict=True)
    ]
    table = filled_table(["Policy", "successes", "return J_I", *header], rows, (0, 4) if len(header) > 1 else (0,))
    if expert := clean_of(runs[0].metrics).expert:
        note = f"The expert returns {interval(expert)}. {note}"
    return [table, note] if table.rows else []


def outcomes(result: Comparison) -> list[Block]:
    rows = []
    for run in in_order(result):
        alone = run.metrics.outcomes and run.metrics.outcomes.imitator
        guarded = run.metrics.guarded
        if counted := guarded or alone:
            counts = [counted.successes, guarded and guarded.takeovers, alone and alone.violations]
            successes, takeovers, violations = (
                MISSING if n is None else f"{n:,} of {counted.episodes:,}" for n in counts
            )
            lowest = [rounded_down(alone.return_at_least), number(alone.worst_return)] if alone else 2 * [MISSING]
            rows.append([label(run), successes, percent(counted.success_at_least), *lowest, takeovers, violations])
    header = ["Without noise", "successes", "at least", "return in 90%", "worst return", "takeovers", "with a cost"]
    note = f'The columns "at least" and "return in 90%" are guarantees. {_AT_ONCE}'
    if caveat := guard_caveat(result.runs[0].metrics):
        note = " ".join([note, "Only successes with no takeover count.", *caveat])
    return [filled_table(header, rows), note] if rows else []


def _against_the_expert(run: Ranked) -> str:
    verdict = run.metrics.verdict
    return verdict.is_ if verdict and verdict.against == "expert" else MISSING


def errors(result: Comparison) -> list[Block]:
    rows = []
    for run in in_order(result):
        clean = clean_of(run.metrics)
        noisy_error = MISSING if run.metrics.clean or run.metrics.held_out else number(noisy_of(run.metrics).rmse)
        cells = [
            _against_the_expert(run),
            interval(clean.gap),
            rounded_up(clean.gap_at_most),
            score(clean.normalized_score),
            number(clean.epsilon),
        ]
        rows.append([label(run), *cells, rate(run.metrics), noisy_error])
    table = filled_table(
        [
            "Policy",
            "beside the expert",
            "gap J_E − J_I",
            "gap at most",
            "score",
            "action error ε",
            "rate ε^α (not a score)",
            "root MSE",
        ],
        rows,
    )
    return [table] if table.rows else []


def held_out(result: Comparison) -> list[Block]:
    return held_out_ranking({run.rank: (label(run), run.metrics.held_out) for run in in_order(result)})


def footprints(result: Comparison) -> list[Block]:
    return footprint_table([label(run) for run in in_order(result)], [run.metrics.policy for run in in_order(result)])


def bounds(result: Comparison) -> list[Block]:
    """The ladder, with a row for each policy."""
    first = result.runs[0].metrics
    noise = result.evaluation.noise
    if first.theorem8 is None:
        return ["Theorem 8 and the certificate need an expert and noise: see --expert and --sigma."]
    estimates = []
    guarantees = []
    for run in in_order(result):
        theorem8 = run.metrics.theorem8
        tighter = run.metrics.bounds
        found = run.metrics.certificate
        exact_tv = marked(tighter.exact_tv, tighter.exact_tv_vacuous) if tighter else MISSING
        by_kl = marked(tighter.episode_kl, tighter.episode_kl_vacuous) if tighter else MISSING
        gap = interval(noisy_of(run.metrics).discounted_gap)
        own = run.metrics.evaluation.run_sigma
        own_noise = MISSING if own is None else f"σ = {own:g}"
        estimates.append([label(run), marked_bound(theorem8), exact_tv, gap, by_kl, own_noise])
        if found:
            shares = [percent(found.success_at_least), percent(found.imitator_success)]
            guarantees.append([label(run), *shares, rounded_up(found.gap_at_most)])
    header = [
        f"Estimates, {noise}",
        "Theorem 8 bound",
        "exact TV bound",
        "discounted gap",
        "gap ≤ (episode KL)",
        "its own report has",
    ]
    blocks: list[Block] = [filled_table(header, estimates)]
    table = filled_table([f"Guarantees, {noise}", "success ≥", "measured (estimate)", "gap ≤"], guarantees)
    if table.rows and first.certificate:
        target = first.certificate.success_return
        meaning = "" if target is None else f" Success is a return of {target:g}."
        blocks += [table, f"These are the policies' certificates. {_AT_ONCE}{meaning}"]
        blocks += unchecked(first)
    return blocks


def differences(result: Comparison) -> list[Block]:
    if not (keys := list(result.runs[0].settings)):
        all_trained_here = all(run.metrics.train for run in result.runs)
        return ["The policies were made with the same settings."] if all_trained_here else []
    if keys == ["updates"]:  # which their labels give
        return []
    rows = [[label(run), *(setting(run.settings[key]) for key in keys)] for run in in_order(result)]
    return [Table(["Settings that differ", *keys], rows, range(len(keys) + 1))]


def brief(result: Comparison) -> list[Block]:
    """For one screen: the answer, and each policy's gap beside its error and its bound."""
    rows = []
    runs = in_order(result)
    if len(runs) > _MOST_ROWS:  # of too many snapshots, some from each stage of one run, or else the first in rank
        evenly = [runs[at * (len(runs) - 1) // (_MOST_ROWS - 1)] for at in range(_MOST_ROWS)]
        runs = evenly if len(trainings_among(runs)) == 1 else result.runs[:_MOST_ROWS]
    for run in runs:
        metrics = run.metrics
        clean = clean_of(run.metrics)
        returns = [_successes(run) or MISSING, MISSING if clean.gap else interval(clean.imitator), interval(clean.gap)]
        theory = [number(clean.epsilon), number(metrics.epsilon_alpha), marked_bound(metrics.theorem8)]
        guarantee = MISSING if clean.gap and not metrics.guarded else percent(metrics.guaranteed_success)
        rows.append(
            [label(run), *returns, guarantee, number(metrics.held_out.rmse if metrics.held_out else None), *theory]
        )
    gap = f"gap, {pairing(clean_of(run.metrics).paired for run in result.runs)}"
    header = ["Policy", "successes", "return", gap, "success ≥", "held-out error", "ε", "rate ε^α", "Theorem 8"]
    blocks: list[Block] = [" ".join(finding(result)), filled_table(header, rows)]
    if left_out := len(result.runs) - len(runs):
        blocks.append(f"The report has {plural(left_out, 'more row')}.")
    first = result.runs[0].metrics
    if first.held_out and not first.theorem8:
        return [*blocks, f"The lowest error is {against_baselines(first.held_out)} {ONLY_ROUGHLY}"]
    notes = guard_caveat(first)
    if first.guaranteed_success:
        notes.append("Guarantees hold for all policies at once, which lowers them.")
    if first.epsilon_alpha is not None:
        notes.append("ε^α is a rate from theory, and not a score.")
    if first.theorem8:
        notes.append(f"Theorem 8 bounds the discounted gap with {result.evaluation.noise}.")
    return [*blocks, *([" ".join(notes)] if notes else []), *unchecked(first)]
