"""Word what the bounds and the certificate say of one imitator, and what would improve them."""

from bcnoise.core.numbers import number, percent, rounded_up
from bcnoise.core.records import Interval
from bcnoise.evaluation.advice import Shortfall, certifies_success, error_is_large, explain_shortfall, judge_bound
from bcnoise.evaluation.quantities import Quantity, listed_in, quantity, value_at
from bcnoise.evaluation.results import Certificate, PolicyMetrics, Theorem8
from bcnoise.reporting.document import Block, Table, paragraph
from bcnoise.reporting.outcome_text import conditions_that_differ


def ladder(metrics: PolicyMetrics) -> list[Block]:
    """Show each bound above the one gap that it bounds, or say what is missing for them."""
    if metrics.theorem8 is None:
        return [why_no_bounds(metrics)]
    rungs = [
        (row.name, row.text(metrics), kind_in_words(row, metrics))
        for row in listed_in("bounds")
        if _is_rung(row, metrics)
    ]
    blocks: list[Block] = [
        Table([f"Both run with {metrics.evaluation.noise}", "value", "kind"], rungs, (0, 2)),
        _about_theorem8(metrics.theorem8, metrics.with_noise.discounted_gap),
    ]
    if (own := metrics.evaluation.run_sigma) is not None:
        blocks.append(f"The run's own evaluation had σ = {own:g}, so its page does not have these bounds.")
    return blocks


def _is_rung(row: Quantity, metrics: PolicyMetrics) -> bool:
    if row.only_with and value_at(metrics, row.only_with) is None:
        return False
    return row.value(metrics) is not None


def kind_in_words(row: Quantity, metrics: PolicyMetrics) -> str:
    if row.kind == "guarantee":
        return "guarantee, 95%"
    return "estimate, vacuous" if row.is_vacuous(metrics) else "estimate"


def why_no_bounds(metrics: PolicyMetrics) -> str:
    if metrics.with_noise.expert and metrics.with_noise.rmse is None:
        return "There is no ε, bound or certificate: this policy asks for info or env, so it cannot be replayed."
    if not metrics.evaluation.noise and metrics.without_noise.expert:
        return "Theorem 8 and the certificate need noise: give --eval-sigma to train, or --sigma to eval."
    return (
        "Theorem 8 and the certificate need the noisy expert's episodes: give eval an --expert and a "
        "--sigma, or held-out --data."
    )


def _about_theorem8(theorem8: Theorem8, gap: Interval | None) -> str:
    judgement = judge_bound(theorem8, gap)
    sentences = [f"The Theorem 8 bound is {number(theorem8.bound)}."]
    if gap and judgement.loose:
        sentences.append(
            f"The measured discounted gap's interval ends at {rounded_up(gap.high)}, so the bound is loose. That is "
            "usual, since it assumes the worst of every error."
        )
    if judgement.vacuous:
        sentences.append("Here it exceeds the whole range of the discounted return, so it says nothing.")
    if judgement.may_be_too_low:
        sentences.append(f"Its Q_max of {number(theorem8.q_max)} is observed, and may be too low (see --r-max).")
    return paragraph(*sentences)


def certified_claim(metrics: PolicyMetrics) -> str | None:
    """Word the certificate as a sentence, if it says anything."""
    found = metrics.certificate
    if found is None:
        return None
    claims = []
    if certifies_success(found):
        deed = "succeeds" if found.success_return is None else f"reaches a return of {found.success_return:g}"
        claims.append(f"{deed} in at least {quantity('certificate.success_at_least').text(metrics)} of episodes")
    if found.gap_at_most is not None:
        limit = quantity("certificate.gap_at_most").text(metrics)
        claims.append(f"trails the noisy expert's mean return by at most {limit}")
    if not claims:
        return None
    opening = f"With 95% confidence, this imitator, run with {_certified_conditions(metrics, found)}, "
    if metrics.own_outcome:  # whose guarantee has come first
        opening = f"The certificate is a second guarantee, from the expert's episodes alone. {opening}"
    return opening + ". With 95% confidence, taken on its own, it ".join(claims) + "."


def _certified_conditions(metrics: PolicyMetrics, found: Certificate) -> str:
    text = str(metrics.evaluation.noise)
    if metrics.evaluation.one_instance:
        text += " on one instance"
    starts = metrics.with_noise.starts or found.episodes
    if starts < found.episodes:
        text += " from the one start" if starts == 1 else f" from the environment's few starts ({starts:,} were seen)"
    if metrics.evaluation.run_conditions:
        text += f" and with {conditions_that_differ(metrics)}"
    return text


def unchecked_assumptions(metrics: PolicyMetrics) -> list[str]:
    assumed = metrics.evaluation.unchecked
    return [f"This assumes what the data cannot show: {'; and '.join(assumed)}."] if assumed else []


def certificate(metrics: PolicyMetrics, most_causes: int | None = None) -> list[str]:
    """Word the certificate's claim, what limits it, and what would help."""
    found = metrics.certificate
    if found is None:
        return ["Uniform noise has an infinite KL, so it certifies nothing."] if metrics.theorem8 else []
    if found.no_guarantee:
        return [f"There is no certificate, since {found.no_guarantee}."]
    if found.success_at_least is None and found.gap_at_most is None:
        return ["For a certificate, give --success-return (a success rate) or --return-range (the gap)."]
    claim = certified_claim(metrics)
    paragraphs = [claim, *unchecked_assumptions(metrics)] if claim else []
    if found.success_at_least is not None:
        empty = "" if certifies_success(found) else "The certificate of success is empty."
        paragraphs.append(paragraph(empty, *_advice(metrics, found)[:most_causes]))
    elif error_is_large(metrics):
        paragraphs.append(f"That says little. {_about_the_error(metrics, more_noise=True)}")
    return [text for text in paragraphs if text]


def _advice(metrics: PolicyMetrics, found: Certificate) -> list[str]:
    shortfall = explain_shortfall(metrics, found)
    sentences = {
        "noise": _about_the_noise(shortfall),
        "error": _about_the_error(metrics, shortfall.more_noise_helps),
        "expert": _about_the_expert(shortfall.clean_success, found.success_return),
        "episodes": _about_the_episodes(shortfall, found.episodes),
    }
    return [sentences[cause] for cause in shortfall.causes]


def _about_the_noise(shortfall: Shortfall) -> str:
    noisy = percent(shortfall.noisy_success)
    if shortfall.clean_success is None:
        return f"The noisy expert itself succeeds in only {noisy}. If it does better without, use less noise."
    clean = percent(shortfall.clean_success)
    return f"The noise itself takes the expert's success from {clean} to {noisy}: use less noise."


def _about_the_error(metrics: PolicyMetrics, more_noise: bool) -> str:
    noisy = metrics.with_noise
    large = f"The imitator's error is large beside the noise: the KL is {number(noisy.kl)}, and should be near 0."
    if noisy.rmse_floor is not None:
        alternative = ", or use noise well above its scatter" if more_noise else ""
        return (
            f"{large} The expert's own scatter, about {number(noisy.rmse_floor)}, is a floor under the root MSE of "
            f"{number(noisy.rmse)}. Make the expert deterministic{alternative}."
        )
    means = " (more --steps, a wider --hidden, more data)" if metrics.train else ""
    alternative = " or more noise" if more_noise else ""
    return f"{large} A lower error{means}{alternative} would help."


def _about_the_expert(success: float | None, least_return: float | None) -> str:
    deed = "succeeded" if least_return is None else f"reached {least_return:g}"
    how_often = f"{deed} in only {percent(success)} of episodes" if success else f"never {deed}"
    remedy = "" if least_return is None else " Check that --success-return is right."
    return f"Even without noise, the expert {how_often}.{remedy}"


def _about_the_episodes(shortfall: Shortfall, count: int) -> str:
    return (
        f"Even for a perfect copy, these {count:,} episodes would show only about {percent(shortfall.perfect_copy)}, "
        f"where the noisy expert succeeds in {percent(shortfall.noisy_success)}: more episodes would help."
    )
