"""Sweeps, studies and the paper's examples, in words and tables."""

from bcnoise.files import Json
from bcnoise.reporting.document import MISSING, Block, Table, filled_table, interval, number, score

METHODS = {"bc": "BC", "dart": "DART", "dagger": "DAgger"}


def curve_names(result: Json) -> list[str]:
    """Each expert's short name, or its spec where two on one environment would share it."""
    keys = [(curve["env"], curve["name"]) for curve in result["curves"]]
    return [c["name"] if keys.count(key) == 1 else c["expert"] for c, key in zip(result["curves"], keys, strict=True)]


def sweep_finding(result: Json) -> str:
    share = f"{100 * result['keep']:g}% of its normalised return"
    scored = [c for c in result["curves"] if c["points"] and c["points"][0]["normalized_score"] is not None]
    if not scored:
        return "No σ is named: a normalised return needs the returns of the clean expert and of random actions."
    weakest = min(scored, key=lambda curve: -1 if curve["largest_sigma"] is None else curve["largest_sigma"])
    limit, levels = weakest["largest_sigma"], {point["sigma"] for curve in scored for point in curve["points"]}
    reach = "at none of the levels tried" if limit is None else f"up to σ = {limit:g}"
    if len(result["curves"]) == 1:
        return f"On {weakest['env']}, the expert keeps {share} {reach}{', the largest tried' * (limit == max(levels))}."
    whole = sum(curve["largest_sigma"] == max(levels) for curve in scored)
    return (
        f"In {whole} of {len(result['curves'])} cases, the expert keeps {share} up to σ = {max(levels):g}. The least "
        f"tolerant, {weakest['name']} on {weakest['env']}, does so {reach}."
    )


def sweep_tables(result: Json) -> list[Block]:
    blocks: list[Block] = []
    for curve, name in zip(result["curves"], curve_names(result), strict=True):
        rows = [
            [
                f"σ = {point['sigma']:g}" + " (largest that keeps)" * (point["sigma"] == curve["largest_sigma"]),
                interval(point["return"]),
                interval(point["drop"]) if point["sigma"] else MISSING,
                score(point["normalized_score"]),
            ]
            for point in curve["points"]
        ]
        blocks.append(filled_table([f"{name} on {curve['env']}", "return", "drop, paired", "score"], rows))
    count = result["evaluation"]["episodes"] * result["evaluation"]["seeds"]
    note = f"Estimates from {count:,} episodes at each level, with 95% bootstrap intervals. The score is 0 for "
    return [*blocks, note + "random actions and 1 for the expert without noise.", *_failures(result)]


def arm_name(arm: Json) -> str:
    return f"{METHODS[arm['method']]}, σ = {arm['sigma']:g}"


def study_finding(result: Json) -> str:
    if not result["arms"]:
        return "No training run finished."
    smallest = min(arm["episodes"] for arm in result["arms"])
    best = max((arm for arm in result["arms"] if arm["episodes"] == smallest), key=lambda a: a["return"]["mean"])
    text = (
        f"With {smallest:,} demonstrations of {result['env']}, the highest return is that of {arm_name(best)}: "
        f"{number(best['return']['mean'])}"
    )
    text += f", against the expert's {number(result['expert_return']['mean'])}." if result["expert_return"] else "."
    gains = [arm["gain"] for arm in result["arms"] if arm["gain"] and arm["gain"]["low"] is not None]
    if gains:
        better, worse = sum(gain["low"] > 0 for gain in gains), sum(gain["high"] < 0 for gain in gains)
        text += (
            f" Against plain cloning, {better} of {len(gains)} arms are measurably better, {worse} are worse, "
            f"and the seeds cannot tell for {len(gains) - better - worse}."
        )
    return text


def study_tables(result: Json) -> list[Block]:
    blocks: list[Block] = []
    for size in sorted({arm["episodes"] for arm in result["arms"]}):
        rows = [
            [
                arm_name(arm),
                f"{arm['labels']:,.0f}",
                interval(arm["normalized_score"] or arm["return"]),
                interval(arm["gain"]),
                number(arm["demonstration_return"]["mean"]),
            ]
            for arm in result["arms"]
            if arm["episodes"] == size
        ]
        measure = "score" if result["arms"][0]["normalized_score"] else "return"
        header = [f"{size:,} episodes", "labels", measure, "return less plain BC's", "demo return"]
        blocks.append(filled_table(header, rows))
    note = (
        "Estimates, with 95% Student intervals across training seeds, each on its own. The score is 0 for "
        "random actions and 1 for the expert. The demo return is the expert's, while it demonstrated."
    )
    return [*blocks, note, *_failures(result)]


def _failures(result: Json) -> list[Block]:
    return [f"These tasks failed and are left out: {', '.join(result['failed'])}."] if result["failed"] else []


def theory_finding(result: Json) -> str:
    return (
        f"In Theorem 4's MDP the gap falls as ε^{result['clean_slope']:.3f} without noise, near the critical "
        f"exponent {result['critical_exponent']:.3f}, and as ε^{result['noisy_slope']:.3f} with "
        f"σ = {result['sigma']:g}. That noise takes the expert's value from 0 to {interval(result['noisy_expert'])}."
    )


def theory_tables(result: Json) -> list[Block]:
    rows = [
        [
            f"{point['epsilon']:.0e}",
            *map(number, (point["clean_gap"], point["theorem7"], point["noisy_gap"]["mean"])),
            *map(number, (point["exact_tv"], point["theorem8"])),
        ]
        for point in result["points"]
    ]
    header = ["ε", "clean gap", "Theorem 7", "noisy gap", "exact TV", "Theorem 8"]
    note = f"Gaps are discounted with γ = {result['gamma']:g}, and Theorem 7 uses α = {result['alpha']:g}."
    return [Table(header, rows), f"{note} The noisy gap is a mean over {result['episodes']:,} episodes."]
