"""One imitator's metrics, in words and tables."""

from collections.abc import Callable

from bcnoise.core.numbers import MISSING, interval, number, rounded_up, score
from bcnoise.evaluation.results import Clean, Measured, Noisy, PolicyMetrics
from bcnoise.reporting.bounds_text import certificate, claim, ladder, marked_bound
from bcnoise.reporting.document import Block, filled_table, pairing
from bcnoise.reporting.footprint_text import footprint_text
from bcnoise.reporting.held_out_text import ONLY_ROUGHLY, against_baselines
from bcnoise.reporting.outcome_text import costs, decision, episodes_needed, guard_caveat, outcome_tables
from bcnoise.reporting.parts import clean_of, noisy_of, own_conditions
from bcnoise.sim.conditions import all_in_words


def finding(metrics: PolicyMetrics) -> list[str]:
    """The guarantee and the verdict, and then what was measured."""
    measured = " ".join(filter(None, (_measured(metrics), changed_conditions(metrics))))
    return [*_headline(metrics), measured]


def _headline(metrics: PolicyMetrics) -> list[str]:
    """The guarantee comes first, unless the imitator is worse than what it is held against."""
    guarantee = decision(metrics) or _without_acting(metrics)
    verdict = metrics.verdict
    if verdict is None:
        return [guarantee]
    return [verdict.text, guarantee] if verdict.is_ == "worse" else [guarantee, verdict.text]


def _without_acting(metrics: PolicyMetrics) -> str:
    if certified := claim(metrics):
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
    if not (theirs := metrics.evaluation.run_conditions):
        return None
    return f"These results are for {own_conditions(metrics)}, whereas {name} had {all_in_words(theirs)}."


def on_episodes(metrics: PolicyMetrics) -> str:
    """The opening of a sentence about the episodes without noise."""
    clean = clean_of(metrics)
    episodes = metrics.evaluation.episodes
    counted = f"{episodes:,} episodes" if metrics.evaluation.repeated else f"{episodes:,} new episodes"
    if clean.starts != 1:
        drawn = ", drawn as in a run's own evaluation" if metrics.evaluation.repeated else ""
        return f"On {counted} of {metrics.env}{drawn}"
    if clean.imitator and clean.imitator.low is None:
        return f"In the one episode that follows from the one start of {metrics.env}"
    return f"On {counted} from the one start of {metrics.env}"


def _measured(metrics: PolicyMetrics) -> str:
    clean = clean_of(metrics)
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
    return f"The imitator was not run{' alone' if metrics.guarded else ''}, so its return is not measured.{error}"


def _error(metrics: PolicyMetrics) -> str:
    opening = " Its root mean squared error"
    if metrics.held_out:
        return f"{opening} on held-out episodes is {against_baselines(metrics.held_out)}"
    for part in (clean_of(metrics), noisy_of(metrics)):
        if part.rmse is not None:
            return f"{opening} along the expert's episodes is {number(part.rmse)}."
    if metrics.train and metrics.train.validation_rmse is not None:
        return f"{opening} on held-out episodes is {number(metrics.train.validation_rmse)}."
    return ""


def outcomes(metrics: PolicyMetrics) -> list[Block]:
    return [*outcome_tables(metrics.outcomes, metrics.guarded), *episodes_needed(metrics)]


def results(metrics: PolicyMetrics) -> list[Block]:
    """Returns, gaps and errors, with and without noise."""
    clean = clean_of(metrics)
    noisy = noisy_of(metrics)
    rows = [
        *_returns(metrics),
        ["Gap at most, with one unseen failure", rounded_up(clean.gap_at_most), MISSING],
        _row(metrics, f"Discounted gap, γ = {metrics.gamma:g}", lambda part: interval(part.discounted_gap)),
        ["Score: 0 random, 1 expert", score(clean.normalized_score), MISSING],
        _row(metrics, "Root MSE over all steps", lambda part: number(part.rmse)),
        _row(metrics, "Its floor: the expert's own scatter", lambda part: number(part.rmse_floor)),
        _row(metrics, "Action error ε", lambda part: number(part.epsilon)),
    ]
    return [*_with_and_without_noise(metrics, rows), *_about_alpha(metrics), *_split(clean, noisy)]


def _row(metrics: PolicyMetrics, label: str, cell: Callable[[Measured], str]) -> list[str]:
    return [label, cell(clean_of(metrics)), cell(noisy_of(metrics))]


def _returns(metrics: PolicyMetrics) -> list[list[str]]:
    paired = pairing([clean_of(metrics).paired, noisy_of(metrics).paired])
    return [
        _row(metrics, "Expert's return J_E", lambda part: interval(part.expert)),
        _row(metrics, "Imitator's return J_I", lambda part: interval(part.imitator)),
        _row(metrics, f"Gap J_E − J_I, {paired}", lambda part: interval(part.gap)),
    ]


def _with_and_without_noise(metrics: PolicyMetrics, rows: list[list[str]]) -> list[Block]:
    table = filled_table(["Estimate [95% interval]", "without noise", f"with {metrics.evaluation.noise}"], rows)
    return [table] if table.rows else []


def rate(metrics: PolicyMetrics) -> str:
    """ε^α with its exponent, so that a number near 1 is not taken for a score."""
    if metrics.alpha is None or metrics.epsilon_alpha is None:
        return MISSING
    return f"ε^{number(metrics.alpha.value)} = {number(metrics.epsilon_alpha)}"


def _about_alpha(metrics: PolicyMetrics) -> list[Block]:
    if (alpha := metrics.alpha) is None or metrics.epsilon_alpha is None:
        return []
    source = "the one that you assumed" if alpha.source == "given" else "the best that theory could promise here"
    text = (
        f"Theory's rate ε^α is {rate(metrics)}. It is not a score or a bound: it says how fast the gap without noise "
        f"must fall with ε, if the dynamics are smooth. This α is {source}."
    )
    if alpha.value < 0.2:
        text += " With α this small the rate hardly falls at all, which is the paper's argument for noise."
    return [text]


def _split(clean: Clean, noisy: Noisy) -> list[Block]:
    if not (clean.gap and clean.expert and clean.imitator and noisy.gap and noisy.expert and noisy.imitator):
        return []
    cost = clean.expert.mean - noisy.expert.mean
    regained = noisy.imitator.mean - clean.imitator.mean
    return [
        f"The gap without noise, {number(clean.gap.mean)}, is what noise costs the expert ({number(cost)}), plus "
        f"the gap with noise ({number(noisy.gap.mean)}), plus what noise changes for the imitator "
        f"({number(regained)})."
    ]


def brief(metrics: PolicyMetrics) -> list[Block]:
    """For one screen: the decision, the gap beside the error and the bound, and the certificate."""
    theorem8 = metrics.theorem8
    acted = clean_of(metrics).imitator is not None
    rows = [
        *_returns(metrics),
        _row(metrics, "Action error ε", lambda part: number(part.epsilon)),
        ["Rate ε^α (not a score)", rate(metrics), MISSING],
    ]
    if theorem8:
        rows.append(["Discounted gap", MISSING, interval(noisy_of(metrics).discounted_gap)])
        rows.append(["Its Theorem 8 bound", MISSING, marked_bound(theorem8)])
    *headline, measured = finding(metrics)
    if clean_of(metrics).gap:  # the table has the two returns
        measured = changed_conditions(metrics) or ""
    opening = " ".join(filter(None, [*headline, measured, *costs(metrics), *guard_caveat(metrics)]))
    blocks: list[Block] = [
        opening,
        *_with_and_without_noise(metrics, rows),
    ]
    if metrics.held_out and not (acted or metrics.guarded) and theorem8 is None:
        blocks.append(ONLY_ROUGHLY)
    elif theorem8 is None and not metrics.guarded:
        blocks += ladder(metrics)  # which says what is missing for it
    certified = [text for text in certificate(metrics, most_causes=1) if text not in opening]
    if metrics.evaluation.gate:  # a gate prints its own bound alone
        certified = []
    compiled = footprint_text(metrics.policy) if metrics.policy and metrics.policy.compiled else []
    return [*blocks, *([" ".join(certified)] if certified else []), *compiled]
