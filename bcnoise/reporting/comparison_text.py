"""Several imitators on the same episodes, in words and tables."""

from bcnoise.envs import family
from bcnoise.files import Json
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
    setting,
)
from bcnoise.reporting.run_text import changed_conditions, evaluation_noise, on_episodes, unchecked


def finding(result: Json) -> str:
    changes = [changed_conditions(run["metrics"], run["name"]) for run in result["runs"]]
    return " ".join([_leader(result), *filter(None, changes)])


def _leader(result: Json) -> str:
    best, *others = result["runs"]
    episodes = result["evaluation"]["episodes"]
    if best["distinguishable"] is None:
        return (
            f"On {episodes:,} held-out episodes, {best['name']} has the lowest error, "
            f"{number(best['metrics']['noisy']['rmse'])}. No imitator was run."
        )
    tied = [run["name"] for run in others if not run["distinguishable"]]
    verdict = "Every other policy is measurably behind it."
    if tied:
        named = " or ".join(tied) if len(tied) <= 2 else f"{len(tied)} of the {len(others)} others"
        verdict = f"These episodes cannot tell it apart from {named}."
    mean = number(best["metrics"]["clean"]["imitator"]["mean"])
    return f"{on_episodes(best['metrics'])}, {best['name']} has the highest return, {mean}. {verdict}"


def label(run: Json) -> str:
    """Without the environment's name, with which every default folder starts."""
    prefix = f"{family(run['metrics']['env'] or '')}-"
    return f"{run['rank']}. {run['name'].removeprefix(prefix)}"


def ranking(result: Json) -> list[Block]:
    def standing(run: Json) -> str:
        if run["distinguishable"] is None:
            return MISSING
        return "best" if run["rank"] == 1 else "behind" if run["distinguishable"] else "can't tell"

    rows = [
        [
            label(run),
            interval(lookup(run, "metrics.clean.imitator")),
            MISSING if run["rank"] == 1 else interval(run["difference_from_best"]),
            standing(run),
        ]
        for run in result["runs"]
    ]
    table = filled_table(
        ["Policy", "return J_I", f"less the best's, {pairing(run['paired'] for run in result['runs'])}", "verdict"],
        rows,
        (0, 3),
    )
    if not table.rows:
        return []
    note = "Brackets are 95% intervals, each on its own. The best of several is flattered by the choice: "
    note += "evaluate it again with another --seed."
    if expert := lookup(result["runs"][0], "metrics.clean.expert"):
        note = f"The expert returns {interval(expert)}. {note}"
    return [table, note]


def errors(result: Json) -> list[Block]:
    rows = [
        [
            label(run),
            interval(lookup(run, "metrics.clean.gap")),
            score(lookup(run, "metrics.clean.normalized_score")),
            number(lookup(run, "metrics.clean.epsilon")),
            number(lookup(run, "metrics.epsilon_alpha")),
            MISSING if run["metrics"]["clean"] else number(lookup(run, "metrics.noisy.rmse")),
        ]
        for run in result["runs"]
    ]
    table = filled_table(["Policy", "gap J_E − J_I", "score", "ε", "ε^α", "root MSE"], rows)
    return [table] if table.rows else []


def bounds(result: Json) -> list[Block]:
    """The ladder, with a row for each policy."""
    runs, noise = result["runs"], evaluation_noise(result)
    if runs[0]["metrics"]["theorem8"] is None:
        return ["Theorem 8 and the certificate need an expert and noise: see --expert and --sigma."]
    estimates = [
        [
            label(run),
            number(lookup(run, "metrics.theorem8.bound")),
            number(lookup(run, "metrics.bounds.exact_tv")),
            interval(lookup(run, "metrics.noisy.discounted_gap")),
            number(lookup(run, "metrics.bounds.episode_kl")),
        ]
        for run in runs
    ]
    blocks: list[Block] = [
        filled_table(
            [f"Estimates, {noise}", "Theorem 8", "exact TV", "discounted gap", "gap ≤ (episode KL)"], estimates
        )
    ]
    guarantees = []
    for run in runs:
        found = run["metrics"]["certificate"] or {}
        shares = [found.get(key) for key in ("success_at_least", "imitator_success")]
        gap = found.get("gap_at_most")
        cells = [MISSING if share is None else percent(share) for share in shares]
        guarantees.append([label(run), *cells, MISSING if gap is None else rounded_up(gap)])
    header = [f"Guarantees, {noise}", "success ≥", "measured (estimate)", "gap ≤"]
    if (table := filled_table(header, guarantees)).rows:
        target = lookup(runs[0], "metrics.certificate.success_return")
        meaning = "" if target is None else f" Success is a return of {target:g}."
        blocks += [table, f"Each column of guarantees holds for all policies at once, with 95% confidence.{meaning}"]
        blocks += unchecked(result)
    return blocks


def differences(result: Json) -> list[Block]:
    runs = result["runs"]
    if not (keys := list(runs[0]["settings"])):
        return ["The policies were made with the same settings."]
    rows = [[label(run), *(setting(run["settings"][key]) for key in keys)] for run in runs]
    return [Table(["Settings that differ", *keys], rows, range(len(keys) + 1))]


def describe_comparison(result: Json) -> list[Block]:
    return [finding(result), *ranking(result), *errors(result), *bounds(result), *differences(result)]
