"""Put one imitator's metrics into words and tables."""

from collections.abc import Sequence

from bcnoise.core.numbers import MISSING, interval, number
from bcnoise.evaluation.quantities import Quantity, listed_in, quantity
from bcnoise.evaluation.results import Footprint, PolicyMetrics
from bcnoise.reporting.bounds_text import certificate, certified_claim, kind_in_words, why_no_bounds
from bcnoise.reporting.document import Block, Table, filled_table, pairing, paragraph, recipe_note, unless_empty
from bcnoise.reporting.held_out_text import ONLY_ROUGHLY, against_baselines, held_out_table
from bcnoise.reporting.outcome_text import (
    conditions_that_differ,
    costs,
    episodes_needed,
    guarantee_text,
    guard_caveat,
    outcome_tables,
)
from bcnoise.sim.conditions import all_in_words

_ON_ONE_SCREEN = ("clean.expert", "clean.imitator", "clean.gap", "clean.epsilon")


def finding(metrics: PolicyMetrics) -> list[str]:
    """Word the guarantee and the verdict, and then what was measured."""
    return [*_headline(metrics), paragraph(_measured(metrics), changed_conditions(metrics))]


def is_it_good_enough(metrics: PolicyMetrics) -> str:
    """Word the verdict, or where there is none what was measured."""
    return metrics.verdict.text if metrics.verdict else _measured(metrics)


def how_sure(metrics: PolicyMetrics) -> str:
    """Word the guarantee, or why there is none."""
    return guarantee_text(metrics) or _without_acting(metrics)


def details(metrics: PolicyMetrics) -> str:
    """Word what those two answers leave out."""
    return paragraph(_measured(metrics) if metrics.verdict else None, costs(metrics), guard_caveat(metrics))


def _headline(metrics: PolicyMetrics) -> list[str]:
    """Put the guarantee first, unless the imitator is worse than its expert or has not acted."""
    guarantee = how_sure(metrics)
    verdict = metrics.verdict
    if verdict is None:
        return [guarantee]
    leads = verdict.is_ == "worse" or (verdict.against != "expert" and not metrics.certificate)
    return [verdict.text, guarantee] if leads else [guarantee, verdict.text]


def _without_acting(metrics: PolicyMetrics) -> str:
    if certified := certified_claim(metrics):
        return f"{certified} Nothing is guaranteed without that noise."
    if metrics.certificate and metrics.certificate.no_guarantee:
        return f"Nothing is guaranteed, since {metrics.certificate.no_guarantee}."
    cause = (
        "its certificate is empty or has no definition of success"
        if metrics.certificate
        else "there are no episodes with Gaussian noise to certify it from"
    )
    return f"Nothing is guaranteed, since the imitator has not acted, and {cause}."


def changed_conditions(metrics: PolicyMetrics, name: str = "the run") -> str | None:
    """Say how the conditions of this evaluation differ from the run's, if they do."""
    if not (theirs := metrics.evaluation.run_conditions):
        return None
    return f"These results are for {conditions_that_differ(metrics)}, whereas {name} had {all_in_words(theirs)}."


def on_episodes(metrics: PolicyMetrics) -> str:
    """Open a sentence about the episodes without noise."""
    clean = metrics.without_noise
    episodes = metrics.evaluation.episodes
    counted = f"{episodes:,} episodes" if metrics.evaluation.repeated else f"{episodes:,} new episodes"
    if clean.starts != 1:
        drawn = ", drawn as in a run's own evaluation" if metrics.evaluation.repeated else ""
        return f"On {counted} of {metrics.env}{drawn}"
    if clean.imitator and clean.imitator.low is None:
        return f"In the one episode that follows from the one start of {metrics.env}"
    return f"On {counted} from the one start of {metrics.env}"


def _measured(metrics: PolicyMetrics) -> str:
    clean = metrics.without_noise
    if clean.gap and clean.imitator and clean.expert:
        return (
            f"{on_episodes(metrics)}, the imitator returns {number(clean.imitator.mean)} and the expert "
            f"{number(clean.expert.mean)}."
        )
    error = "" if metrics.verdict else _error(metrics)  # a verdict has it
    if clean.imitator:
        return (
            f"{on_episodes(metrics)}, the imitator returns {interval(clean.imitator)}. There is no expert to run "
            f"beside it.{error}"
        )
    alone = " alone" if metrics.guarded else ""
    return f"The imitator was not run{alone}, so its return is not measured.{error}"


def _error(metrics: PolicyMetrics) -> str:
    opening = " Its root mean squared error"
    if metrics.held_out:
        return f"{opening} on held-out episodes is {against_baselines(metrics.held_out)}"
    for part in (metrics.without_noise, metrics.with_noise):
        if part.rmse is not None:
            return f"{opening} along the expert's episodes is {number(part.rmse)}."
    if metrics.train and metrics.train.validation_rmse is not None:
        return f"{opening} on held-out episodes is {number(metrics.train.validation_rmse)}."
    return ""


def results(metrics: PolicyMetrics) -> list[Block]:
    """Show the outcomes, then the returns, gaps and errors with and without noise, and then the policy's size."""
    rows = [_with_and_without_noise(row, metrics) for row in listed_in("estimates")]
    return [
        *outcome_tables(metrics),
        *episodes_needed(metrics),
        *_table_of_estimates(metrics, rows),
        *_about_alpha(metrics),
        *_parts_of_the_gap(metrics),
        *held_out_table(metrics.held_out, has_acted=metrics.without_noise.imitator is not None),
        *footprint_text(metrics.policy),
    ]


def further_results(metrics: PolicyMetrics) -> list[Block]:
    """Show the quantities that belong to no other table."""
    rows = [
        [row.name, row.text(metrics), row.unit, kind_in_words(row, metrics)]
        for row in listed_in("further")
        if row.value(metrics) is not None
    ]
    return unless_empty(Table(["Quantity", "value", "unit", "kind"], rows, (0, 2, 3)))


def _with_and_without_noise(row: Quantity, metrics: PolicyMetrics) -> list[str]:
    details = {
        "clean.gap": pairing([metrics.without_noise.paired, metrics.with_noise.paired]),
        "clean.discounted_gap": f"γ = {metrics.gamma:g}",
    }
    name = f"{row.name}, {details[row.key]}" if row.key in details else row.name
    return [name, row.within("clean").text(metrics), row.within("noisy").text(metrics)]


def _table_of_estimates(metrics: PolicyMetrics, rows: Sequence[Sequence[str]]) -> list[Block]:
    header = ["Estimate [95% interval]", "without noise", f"with {metrics.evaluation.noise}"]
    return unless_empty(filled_table(header, rows))


def rate(metrics: PolicyMetrics) -> str:
    """Show ε^α with its exponent, so that a number near 1 is not taken for a score."""
    if metrics.alpha is None or metrics.epsilon_alpha is None:
        return MISSING
    return f"ε^{quantity('alpha.value').text(metrics)} = {quantity('epsilon_alpha').text(metrics)}"


def _about_alpha(metrics: PolicyMetrics) -> list[Block]:
    if (alpha := metrics.alpha) is None or metrics.epsilon_alpha is None:
        return []
    source = "the one that you assumed" if alpha.source == "given" else "the best that theory could promise here"
    text = (
        f"Theory's rate ε^α is {rate(metrics)}. It is not a score or a bound: it says how fast the gap without noise "
        f"must fall with ε, if the dynamics are smooth. This α is {source}."
    )
    if alpha.is_small:
        text += " With α this small the rate hardly falls at all, which is the paper's argument for noise."
    return [text]


def _parts_of_the_gap(metrics: PolicyMetrics) -> list[Block]:
    clean = metrics.without_noise
    noisy = metrics.with_noise
    if not (clean.gap and clean.expert and clean.imitator and noisy.gap and noisy.expert and noisy.imitator):
        return []
    cost = clean.expert.mean - noisy.expert.mean
    regained = noisy.imitator.mean - clean.imitator.mean
    return [
        f"The gap without noise, {number(clean.gap.mean)}, is what noise costs the expert ({number(cost)}), plus "
        f"the gap with noise ({number(noisy.gap.mean)}), plus what noise changes for the imitator "
        f"({number(regained)})."
    ]


def footprint_text(found: Footprint | None) -> list[Block]:
    """Word a policy's size, and its time for an action."""
    if found is None:
        return []
    sentences = []
    if found.parameters is not None:
        sentences.append(f"The policy has {found.parameters:,} parameters in {found.bytes:,} bytes.")
    if found.microseconds is not None:
        how = "in C" if found.compiled else "from Python"
        if found.expert_microseconds is not None:
            how += f", against the expert's {number(found.expert_microseconds)} µs"
        sentences.append(f"On this machine an action takes {number(found.microseconds)} µs {how}.")
    return [paragraph(*sentences)] if sentences else []


def brief(metrics: PolicyMetrics) -> list[Block]:
    """Fit the guarantee and the verdict, the gap beside the error and the bound, and the certificate on one screen."""
    has_gap = metrics.without_noise.gap is not None  # and so the table has the two returns
    opening = paragraph(
        *_headline(metrics),
        None if has_gap else _measured(metrics),
        changed_conditions(metrics),
        costs(metrics),
        guard_caveat(metrics),
        recipe_note(metrics.recipe),
    )
    blocks: list[Block] = [opening, *_brief_table(metrics)]
    if metrics.theorem8 is None and not metrics.guarded:
        has_only_an_error = metrics.held_out and metrics.without_noise.imitator is None
        blocks.append(ONLY_ROUGHLY if has_only_an_error else why_no_bounds(metrics))
    certified = [text for text in certificate(metrics, most_causes=1) if text not in opening]
    if certified and not metrics.evaluation.gate:  # a gate prints its own bound alone
        blocks.append(paragraph(*certified))
    if metrics.policy and metrics.policy.compiled:
        blocks += footprint_text(metrics.policy)
    return blocks


def _brief_table(metrics: PolicyMetrics) -> list[Block]:
    rows = [_with_and_without_noise(quantity(key), metrics) for key in _ON_ONE_SCREEN]
    rows.append([quantity("epsilon_alpha").name, rate(metrics), MISSING])
    if metrics.theorem8:
        gap = quantity("clean.discounted_gap").within("noisy")
        bound = quantity("theorem8.bound")
        rows.append([gap.name, MISSING, gap.text(metrics)])
        rows.append([f"Its {bound.heading}", MISSING, bound.marked_text(metrics)])
    return _table_of_estimates(metrics, rows)
