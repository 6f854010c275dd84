"""One imitator's metrics, in words and tables."""

from bcnoise.conditions import all_in_words
from bcnoise.evaluation.intervals import excludes_zero
from bcnoise.files import Json
from bcnoise.noise import Noise
from bcnoise.reporting.document import (
    MISSING,
    Block,
    Table,
    filled_table,
    interval,
    lookup,
    number,
    pairing,
    percent,
    rounded_up,
    score,
)

_EMPTY_BELOW = 0.001  # a certified share that would print as 0%
_WEAK_BELOW = 0.8  # of what the expert's own success would allow


def evaluation_noise(metrics: Json) -> Noise:
    return Noise.from_json(metrics["evaluation"]["noise"])


def finding(metrics: Json) -> str:
    return " ".join(filter(None, (_measured(metrics), changed_conditions(metrics))))


def changed_conditions(metrics: Json, name: str = "the run") -> str | None:
    if not (theirs := metrics["evaluation"]["run_conditions"]):
        return None
    return f"These results are for {_own_conditions(metrics)}, whereas {name} had {all_in_words(theirs)}."


def _own_conditions(metrics: Json) -> str:
    return all_in_words({name: metrics["conditions"][name] for name in metrics["evaluation"]["run_conditions"]})


def on_episodes(metrics: Json) -> str:
    """The opening of a sentence about the episodes without noise."""
    clean, episodes = metrics["clean"], metrics["evaluation"]["episodes"]
    if clean["starts"] != 1:
        return f"On {episodes:,} new episodes of {metrics['env']}"
    if clean["imitator"]["low"] is None:
        return f"In the one episode that follows from the one start of {metrics['env']}"
    return f"On {episodes:,} new episodes from the one start of {metrics['env']}"


def _measured(metrics: Json) -> str:
    clean = metrics["clean"] or {}
    if gap := clean.get("gap"):
        verdict = "these episodes cannot tell the two apart"
        if excludes_zero(gap):
            verdict = f"the {'expert' if gap['low'] > 0 else 'imitator'} is ahead by {number(abs(gap['mean']))}"
        elif gap["low"] is None:
            verdict = "that says nothing of other starts"
        return (
            f"{on_episodes(metrics)}, the imitator returns "
            f"{number(clean['imitator']['mean'])} and the expert {number(clean['expert']['mean'])}: {verdict}."
        )
    error = clean.get("rmse") if clean.get("rmse") is not None else lookup(metrics, "noisy.rmse")
    error = lookup(metrics, "train.validation_rmse") if error is None else error
    held_out = "" if error is None else f"Its root mean squared error on held-out episodes is {number(error)}."
    if clean.get("imitator"):
        return (
            f"{on_episodes(metrics)}, the imitator returns "
            f"{interval(clean['imitator'])}. There is no expert to run beside it. {held_out}"
        ).strip()
    return f"The imitator was not run, so its return is not measured. {held_out}".strip()


def results(metrics: Json) -> list[Block]:
    """Returns, gaps and errors, with and without noise."""
    paired = pairing(lookup(metrics, f"{part}.paired") for part in ("clean", "noisy"))
    rows = [
        [label, *(show(lookup(metrics, f"{part}.{key}")) for part in ("clean", "noisy"))]
        for label, key, show in (
            ("Expert's return J_E", "expert", interval),
            ("Imitator's return J_I", "imitator", interval),
            (f"Gap J_E − J_I, {paired}", "gap", interval),
            (f"Discounted gap, γ = {metrics['gamma']:g}", "discounted_gap", interval),
            ("Score: 0 random, 1 expert", "normalized_score", score),
            ("Root MSE over all steps", "rmse", number),
            ("Its floor: the expert's own scatter", "rmse_floor", number),
            ("Action error ε", "epsilon", number),
        )
    ]
    alpha = metrics["alpha"]
    if alpha:
        label = f"ε^α, α {'=' if alpha['source'] == 'given' else '≤'} {number(alpha['value'])}"
        rows.append([label, number(metrics["epsilon_alpha"]), MISSING])
    header = ["Mean [95% interval]", "without noise", f"with {evaluation_noise(metrics)}"]
    table = filled_table(header, rows)
    blocks: list[Block] = [table] if table.rows else []
    if metrics["epsilon_alpha"] is not None:
        blocks.append(_about_alpha(alpha))
    if lookup(metrics, "clean.gap") and lookup(metrics, "noisy.gap"):
        blocks.append(_split(metrics["clean"], metrics["noisy"]))
    return blocks


def _about_alpha(alpha: Json) -> str:
    rate = "the rate that you assumed" if alpha["source"] == "given" else "the best rate that theory could promise"
    text = f"ε^α is {rate} for the gap without noise, if the dynamics are Lipschitz. It is not a bound."
    if alpha["value"] < 0.2:
        text += " With α this small it hardly falls with ε, which is the paper's argument for noise."
    return text


def _split(clean: Json, noisy: Json) -> str:
    cost = clean["expert"]["mean"] - noisy["expert"]["mean"]
    regained = noisy["imitator"]["mean"] - clean["imitator"]["mean"]
    return (
        f"The gap without noise, {number(clean['gap']['mean'])}, is what noise costs the expert "
        f"({number(cost)}), plus the gap with noise ({number(noisy['gap']['mean'])}), plus what noise changes "
        f"for the imitator ({number(regained)})."
    )


def ladder(metrics: Json) -> list[Block]:
    """Each bound above the one gap that it bounds."""
    noise, theorem8 = evaluation_noise(metrics), metrics["theorem8"]
    if theorem8 is None:
        if not noise and lookup(metrics, "clean.expert"):
            return ["Theorem 8 and the certificate need noise: give --eval-sigma to train, or --sigma to eval."]
        return [
            "Theorem 8 and the certificate need the noisy expert's episodes: give eval an --expert and a "
            "--sigma, or held-out --data."
        ]
    certified = lookup(metrics, "certificate.gap_at_most")
    discounted = [
        ("Discounted gap ≤ (Theorem 8)", number(theorem8["bound"]), "estimate" + ", vacuous" * theorem8["vacuous"]),
        ("Discounted gap ≤ (exact TV)", number(lookup(metrics, "bounds.exact_tv")), "estimate"),
        ("Discounted gap, measured", interval(lookup(metrics, "noisy.discounted_gap")), "estimate"),
    ]
    whole = [
        ("Gap ≤ (episode KL)", number(lookup(metrics, "bounds.episode_kl")), "estimate"),
        ("Gap ≤ (certificate)", MISSING if certified is None else rounded_up(certified), "guarantee, 95%"),
        ("Gap, measured", interval(lookup(metrics, "noisy.gap")), "estimate"),
    ]
    at_least, measured = (lookup(metrics, f"certificate.{key}") for key in ("success_at_least", "imitator_success"))
    success = [
        ("Success ≥ (certificate)", MISSING if at_least is None else percent(at_least), "guarantee, 95%"),
        ("Success, measured", MISSING if measured is None else percent(measured), "estimate"),
    ]
    rungs = [*discounted, *(whole if certified is not None else []), *success]
    table = Table([f"Both run with {noise}", "value", "kind"], [r for r in rungs if r[1] != MISSING], (0, 2))
    return [table, _about_theorem8(metrics)]


def _about_theorem8(metrics: Json) -> str:
    theorem8, gap = metrics["theorem8"], lookup(metrics, "noisy.discounted_gap")
    sentences = []
    if gap and gap["low"] is not None and (size := max(abs(gap["low"]), abs(gap["high"]))) > 0:
        sentences.append(
            f"The Theorem 8 bound is {number(theorem8['bound'] / size)} times the far end of the measured "
            "discounted gap's interval."
        )
    sentences.append("Hundreds or thousands of times is usual, since it assumes the worst of every error.")
    if theorem8["vacuous"]:
        sentences.append("Here it exceeds the whole range of the discounted return, so it says nothing.")
    if theorem8["q_max_source"] == "observed":
        sentences.append(f"Its Q_max of {number(theorem8['q_max'])} is observed, and may be too low (see --r-max).")
    return " ".join(sentences)


def claim(metrics: Json) -> str | None:
    """The certificate as a sentence, if it says anything."""
    found = metrics["certificate"] or {}
    claims = []
    if (found.get("success_at_least") or 0) >= _EMPTY_BELOW:
        claims.append(
            f"reaches a return of {found['success_return']:g} in at least "
            f"{percent(found['success_at_least'])} of episodes"
        )
    if found.get("gap_at_most") is not None:
        claims.append(f"trails the noisy expert's mean return by at most {rounded_up(found['gap_at_most'])}")
    if not claims:
        return None
    where = " from the one start" if metrics["noisy"]["starts"] == 1 else ""
    if metrics["evaluation"]["run_conditions"]:
        where += f" and with {_own_conditions(metrics)}"
    opening = f"With 95% confidence, this imitator, run with {evaluation_noise(metrics)}{where}, "
    return opening + ". With 95% confidence, taken on its own, it ".join(claims) + "."


def unchecked(metrics: Json) -> list[Block]:
    assumed = metrics["evaluation"]["unchecked"]
    return [f"This assumes what the data cannot show: {'; and '.join(assumed)}."] if assumed else []


def certificate(metrics: Json) -> list[Block]:
    """The claim, what limits it, and what would help."""
    found = metrics["certificate"]
    if found is None:
        return ["Uniform noise has an infinite KL, so it certifies nothing."] if metrics["theorem8"] else []
    blocks: list[Block] = [sentence, *unchecked(metrics)] if (sentence := claim(metrics)) else []
    at_least = found["success_at_least"]
    if at_least is None:
        if found["gap_at_most"] is None:
            return ["For a certificate, give --success-return (a success rate) or --return-range (the gap)."]
        return [*blocks, f"That says little. {_advice(metrics)}"] if metrics["noisy"]["kl"] > 1 else blocks
    limits = (
        f"The noisy expert itself succeeds in {percent(found['expert_success'])}, and {found['episodes']:,} "
        f"episodes can show about {percent(found['ceiling'])} at best."
    )
    if at_least < _EMPTY_BELOW:
        return [*blocks, f"The certificate of success is empty. {_advice(metrics)} {limits}"]
    weak = at_least < _WEAK_BELOW * found["expert_success"]
    return [*blocks, f"{limits} {_advice(metrics)}" if weak else limits]


def _advice(metrics: Json) -> str:
    found, kl = metrics["certificate"], metrics["noisy"]["kl"]
    if found["expert_success"] == 0:
        return (
            f"The noisy expert never reached {found['success_return']:g}: use less noise, or a lower --success-return."
        )
    if kl > 1 and (floor := metrics["noisy"]["rmse_floor"]) is not None:
        return (
            f"The error is large beside the noise (KL {number(kl)} in an episode; about 1 or less is needed). The "
            f"expert's own scatter, about {number(floor)}, is a floor under the root MSE of "
            f"{number(metrics['noisy']['rmse'])}. Make the expert deterministic, or use noise well above its scatter."
        )
    if kl > 1:
        return (
            f"The imitator's error is large beside the noise (KL {number(kl)} in an episode; about 1 or less "
            "is needed). A lower error (more --steps, a wider --hidden, more data) or more noise would help."
        )
    return "There are few successes to go on: more episodes would help."


def describe_run(metrics: Json) -> list[Block]:
    return [finding(metrics), *results(metrics), *ladder(metrics), *certificate(metrics)]
