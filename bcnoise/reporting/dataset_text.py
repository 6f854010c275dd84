"""Show what a dataset holds, and what an import took, as tables."""

from collections.abc import Sequence

from bcnoise.core.numbers import MISSING, plural
from bcnoise.core.records import Finding
from bcnoise.datasets.audit.agreement import OddEpisode
from bcnoise.datasets.audit.view import listed as in_words
from bcnoise.datasets.summary import DatasetInfo, DatasetSummary, ImportSummary, Spread
from bcnoise.reporting.document import Block, Table, setting

_FIELD_NAMES = {
    "observations": "Observations, in order",
    "images": "Images",
    "labels": "Actions, in order",
    "executed": "Executed actions",
    "noise": "Noise draws",
    "rewards": "Rewards",
    "final_observation": "Last observations",
    "terminated": "Termination",
    "success": "Success",
    "cost": "Costs",
    "times": "Times",
    "intervened": "Interventions",
    "task": "Tasks",
}
NO_FINDINGS = "The audit has found nothing to repair."
DISAGREEMENT = (
    "An episode's disagreement is how far its actions lie from what the other episodes did in the nearest states, "
    "where the median episode has 1. It shows which to look at, and not that one is wrong. Leave one out with "
    "`bcnoise data select --drop`."
)
_BARS = "▁▂▃▄▅▆▇█"
_BAR_COUNT = 24


def findings_text(findings: Sequence[Finding]) -> list[str]:
    return [f"{finding.text} ({finding.kind})" for finding in findings]


def describe_dataset(result: DatasetSummary) -> list[Block]:
    return [dataset_table(result), *findings_text(result.findings)]


def describe_info(result: DatasetInfo) -> list[Block]:
    blocks = describe_dataset(result)
    if odd := result.least_agreeing:
        highest = max(max(one.distances) for one in odd)
        rows = [[str(one.episode), f"{one.disagreement:.1f}", one.action, _bars(one, highest)] for one in odd]
        blocks += [
            Table(["Episode", "disagreement", "most in", "from its start to its end"], rows, (2, 3)),
            DISAGREEMENT,
        ]
    if result.report:
        return [*blocks, f"The page is {result.report}."]
    return [*blocks, "With --out FOLDER, a page plots the actions of each."] if odd else blocks


def _bars(odd: OddEpisode, highest: float) -> str:
    """Draw the disagreement along an episode as a line of text."""
    stride = -(-len(odd.distances) // _BAR_COUNT)
    peaks = [max(odd.distances[at : at + stride]) for at in range(0, len(odd.distances), stride)]
    return "".join(_BARS[round(peak / highest * (len(_BARS) - 1))] for peak in peaks)


def describe_import(result: ImportSummary) -> list[Block]:
    return [_taken(result), *describe_dataset(result)]


def dataset_table(result: DatasetSummary) -> Table:
    def spread(values: Spread | None) -> str:
        return MISSING if values is None else f"mean {values.mean:,.5g}, from {values.min:,.5g} to {values.max:,.5g}"

    conditions = {"Arguments": result.conditions.env_kwargs, "Time limit": result.conditions.max_episode_steps}
    rows = [
        ("Environment", result.env or "unknown"),
        *((name, setting(value)) for name, value in conditions.items() if value),
        ("Expert", result.expert.spec if result.expert else "unknown"),
        ("Episodes", f"{result.episodes:,}" + ("" if result.complete else " (unfinished)")),
        ("Steps", f"{result.steps:,}"),
        ("Sizes", f"{plural(result.observation_size, 'observation')}, {plural(result.action_size, 'action')}"),
        *_spaces(result),
        ("Length", spread(result.length)),
        ("Return", spread(result.return_)),
        ("Terminated", MISSING if result.terminated is None else f"{result.terminated:,}"),
        ("Fields", ", ".join(result.fields)),
    ]
    for group in result.groups:
        noise = "unknown noise" if group.noise is None else str(group.noise)
        about = ", ".join(filter(None, (group.actor, group.purpose, noise)))
        rows.append((plural(group.episodes, "episode"), about))
    return Table(["Dataset", result.path], rows, (0, 1))


def _spaces(result: DatasetSummary) -> list[tuple[str, str]]:
    def shapes(parts: dict[str, list[int]]) -> str:
        return ", ".join(f"{name} ({'×'.join(map(str, shape))})" for name, shape in parts.items())

    def limits(values: list[float | None]) -> str:
        words = ["none" if value is None else f"{value:.6g}" for value in values]
        return words[0] if len(set(words)) == 1 else ", ".join(words)

    limited = any(value is not None for value in (*result.action_low, *result.action_high))
    rows = {
        "Keys": shapes(result.vectors),
        "Images": shapes(result.images),
        "Steps a second": f"{result.fps:g}" if result.fps else "",
        "Tasks": in_words([f"{name} ({count:,})" for name, count in result.tasks.items()]) if result.tasks else "",
        "Action names": ", ".join(result.action_names or ()),
        "Action limits": f"low {limits(result.action_low)}; high {limits(result.action_high)}" if limited else "",
    }
    return [(name, text) for name, text in rows.items() if text]


def _taken(result: ImportSummary) -> Table:
    taken = result.taken
    contents = {key.name: key.contents for key in taken.available if key.contents != "1"}

    def listed(names: list[str]) -> str:
        return ", ".join(f"{name} ({contents[name]})" if name in contents else name for name in names)

    fields = dict(taken.fields)
    observations = result.observation_columns or taken.fields["observations"]
    if taken.keys:
        fields["observations"] = [f"{name} as {key}" for name, key in zip(observations, taken.keys, strict=True)]
    rows = [(_FIELD_NAMES[field], listed(names)) for field, names in fields.items() if names]
    if taken.constant:
        named = len(observations) == result.observation_size
        constant = [observations[at] if named else f"observation {at}" for at in taken.constant]
        rows.append(("Constant", ", ".join(constant)))
    rows += [("Episode ends", taken.episode_ends), ("Not used", listed(taken.unused) or "nothing")]
    return Table(["Taken", "from the source's"], rows, (0, 1))
