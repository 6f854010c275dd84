"""What the bounds and the certificate say of one imitator, and what would improve them."""

import numpy as np

from bcnoise.core.numbers import MISSING, interval, number, percent, rounded_up
from bcnoise.core.records import Interval
from bcnoise.evaluation.outcomes import DELTA
from bcnoise.evaluation.results import Certificate, PolicyMetrics, Theorem8
from bcnoise.reporting.document import Block, Table
from bcnoise.reporting.parts import clean_of, noisy_of, own_conditions
from bcnoise.theory.tighter import certified_score

_EMPTY_BELOW = 0.001  # a certified share that would print as 0%
_WORTH_ADVICE = 0.1  # what one cause takes from the certified success rate


def ladder(metrics: PolicyMetrics) -> list[Block]:
    """Each bound above the one gap that it bounds."""
    noise = metrics.evaluation.noise
    noisy = noisy_of(metrics)
    theorem8 = metrics.theorem8
    bounds = metrics.bounds
    found = metrics.certificate
    if theorem8 is None:
        if noisy.expert and noisy.rmse is None:
            return ["There is no ε, bound or certificate: this policy asks for info or env, so it cannot be replayed."]
        if not noise and clean_of(metrics).expert:
            return ["Theorem 8 and the certificate need noise: give --eval-sigma to train, or --sigma to eval."]
        return [
            "Theorem 8 and the certificate need the noisy expert's episodes: give eval an --expert and a "
            "--sigma, or held-out --data."
        ]
    rungs = [
        (
            "Discounted gap ≤ (Theorem 8)",
            number(theorem8.bound),
            _estimate(theorem8.vacuous),
        ),
        (
            "Discounted gap ≤ (exact TV)",
            number(bounds.exact_tv if bounds else None),
            _estimate(bounds and bounds.exact_tv_vacuous),
        ),
        ("Discounted gap, measured", interval(noisy.discounted_gap), "estimate"),
    ]
    if bounds and found and found.gap_at_most is not None:
        rungs += [
            ("Gap ≤ (episode KL)", number(bounds.episode_kl), _estimate(bounds.episode_kl_vacuous)),
            ("Gap ≤ (certificate)", rounded_up(found.gap_at_most), "guarantee, 95%"),
            ("Gap, measured", interval(noisy.gap), "estimate"),
        ]
    if found:
        rungs += [
            ("Success ≥ (certificate)", percent(found.success_at_least), "guarantee, 95%"),
            ("Success, measured", percent(found.imitator_success), "estimate"),
        ]
    table = Table([f"Both run with {noise}", "value", "kind"], [rung for rung in rungs if rung[1] != MISSING], (0, 2))
    blocks: list[Block] = [table, _about_theorem8(theorem8, noisy.discounted_gap)]
    if (own := metrics.evaluation.run_sigma) is not None:
        blocks.append(f"The run's own evaluation had σ = {own:g}, so its page does not have these bounds.")
    return blocks


def _estimate(vacuous: object) -> str:
    return "estimate, vacuous" if vacuous else "estimate"


def _about_theorem8(theorem8: Theorem8, gap: Interval | None) -> str:
    sentences = [f"The Theorem 8 bound is {number(theorem8.bound)}."]
    if gap and gap.high is not None and theorem8.bound > 10 * max(map(abs, gap.limits)):
        sentences.append(
            f"The measured discounted gap's interval ends at {rounded_up(gap.high)}, so the bound is loose. That is "
            "usual, since it assumes the worst of every error."
        )
    if theorem8.vacuous:
        sentences.append("Here it exceeds the whole range of the discounted return, so it says nothing.")
    if theorem8.q_max_source == "observed":
        sentences.append(f"Its Q_max of {number(theorem8.q_max)} is observed, and may be too low (see --r-max).")
    return " ".join(sentences)


def claim(metrics: PolicyMetrics) -> str | None:
    """The certificate as a sentence, if it says anything."""
    found = metrics.certificate
    claims = []
    if found and (found.success_at_least or 0) >= _EMPTY_BELOW:
        deed = "succeeds" if found.success_return is None else f"reaches a return of {found.success_return:g}"
        claims.append(f"{deed} in at least {percent(found.success_at_least)} of episodes")
    if found and found.gap_at_most is not None:
        claims.append(f"trails the noisy expert's mean return by at most {rounded_up(found.gap_at_most)}")
    if not claims:
        return None
    assert found is not None
    starts = noisy_of(metrics).starts or found.episodes
    where = " on one instance" if metrics.evaluation.one_instance else ""
    if starts < found.episodes:
        where += " from the one start" if starts == 1 else f" from the environment's few starts ({starts:,} were seen)"
    if metrics.evaluation.run_conditions:
        where += f" and with {own_conditions(metrics)}"
    opening = f"With 95% confidence, this imitator, run with {metrics.evaluation.noise}{where}, "
    if metrics.own_outcome:  # whose guarantee has come first
        opening = f"The certificate is a second guarantee, from the expert's episodes alone. {opening}"
    return opening + ". With 95% confidence, taken on its own, it ".join(claims) + "."


def unchecked(metrics: PolicyMetrics) -> list[str]:
    assumed = metrics.evaluation.unchecked
    return [f"This assumes what the data cannot show: {'; and '.join(assumed)}."] if assumed else []


def certificate(metrics: PolicyMetrics, most_causes: int | None = None) -> list[str]:
    """The claim, what limits it, and what would help."""
    found = metrics.certificate
    if found is None:
        return ["Uniform noise has an infinite KL, so it certifies nothing."] if metrics.theorem8 else []
    if found.no_guarantee:
        return [f"There is no certificate, since {found.no_guarantee}."]
    claims = [sentence, *unchecked(metrics)] if (sentence := claim(metrics)) else []
    if found.success_at_least is None:
        if found.gap_at_most is None:
            return ["For a certificate, give --success-return (a success rate) or --return-range (the gap)."]
        large = (noisy_of(metrics).kl or 0) > 1
        return [*claims, f"That says little. {_of_the_error(metrics, more_noise=True)}"] if large else claims
    empty = ["The certificate of success is empty."] if found.success_at_least < _EMPTY_BELOW else []
    advice = " ".join([*empty, *_advice(metrics, found)[:most_causes]])
    return [*claims, advice] if advice else claims


def _advice(metrics: PolicyMetrics, found: Certificate) -> list[str]:
    """Four causes take the certified success rate below 1. Those that take much are named, the largest first."""
    noisy = found.expert_success or 0.0
    certified = found.success_at_least or 0.0
    count = found.episodes
    outcome = metrics.outcomes.expert if metrics.outcomes else None
    clean = outcome.success.mean if outcome and outcome.success else None
    with_no_error = certified_score(np.arange(count) < round(noisy * count), np.zeros(count), DELTA)
    if clean is None:
        lost_to_noise = 1 - noisy
        noise = f"The noisy expert itself succeeds in only {percent(noisy)}. If it does better without, use less noise."
    else:
        lost_to_noise = clean - noisy
        noise = (
            f"The noise itself takes the expert's success from {percent(clean)} to {percent(noisy)}: use less noise."
        )
    causes = {
        noise: lost_to_noise,
        _of_the_error(metrics, more_noise=lost_to_noise < _WORTH_ADVICE): with_no_error - certified,
    }
    if clean is not None:
        causes[_of_the_expert(clean, found.success_return)] = 1 - clean
    if certified >= _EMPTY_BELOW or (noisy_of(metrics).kl or 0) <= 1:  # or else more episodes would change nothing
        few = (
            f"Even for a perfect copy, these {count:,} episodes would show only about {percent(with_no_error)}, where "
            f"the noisy expert succeeds in {percent(noisy)}: more episodes would help."
        )
        causes[few] = noisy - with_no_error
    ordered = sorted(causes, key=causes.__getitem__, reverse=True)
    large = [text for text in ordered if causes[text] >= _WORTH_ADVICE]
    return large or (ordered[:1] if certified < _EMPTY_BELOW else [])


def _of_the_expert(success: float, least_return: float | None) -> str:
    deed = "succeeded" if least_return is None else f"reached {least_return:g}"
    how_often = f"{deed} in only {percent(success)} of episodes" if success else f"never {deed}"
    remedy = "" if least_return is None else " Check that --success-return is right."
    return f"Even without noise, the expert {how_often}.{remedy}"


def _of_the_error(metrics: PolicyMetrics, more_noise: bool) -> str:
    noisy = noisy_of(metrics)
    large = f"The imitator's error is large beside the noise: the KL is {number(noisy.kl)}, and should be near 0."
    if noisy.rmse_floor is not None:
        return (
            f"{large} The expert's own scatter, about {number(noisy.rmse_floor)}, is a floor under the root MSE of "
            f"{number(noisy.rmse)}. Make the expert "
            f"deterministic{', or use noise well above its scatter' * more_noise}."
        )
    means = " (more --steps, a wider --hidden, more data)" if metrics.train else ""
    return f"{large} A lower error{means}{' or more noise' * more_noise} would help."


def marked(bound: float | None, vacuous: bool | None) -> str:
    return f"{number(bound)} (vacuous)" if vacuous else number(bound)


def marked_bound(theorem8: Theorem8 | None) -> str:
    return MISSING if theorem8 is None else marked(theorem8.bound, theorem8.vacuous)
