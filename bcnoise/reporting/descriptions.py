"""What each command's result says, for the terminal and the notebook alike. A report says more."""

from bcnoise.config.yaml_files import cannot_rebuild
from bcnoise.core.numbers import MISSING, interval, number, plural
from bcnoise.core.records import Result
from bcnoise.datasets.summary import DatasetSummary, ImportSummary, Spread
from bcnoise.evaluation.results import Comparison, RunResult
from bcnoise.evaluation.summaries import DatasetExport, PolicyExport, Study, Sweep, Theory, TrainedExpert, Trials
from bcnoise.reporting import comparison_text, run_text
from bcnoise.reporting.document import Block, Table, setting
from bcnoise.reporting.footprint_text import footprint_text
from bcnoise.reporting.outcome_text import gate_outlook, requirement_text
from bcnoise.reporting.study_text import study_brief
from bcnoise.reporting.sweep_text import sweep_brief
from bcnoise.reporting.theory_text import theory_finding, theory_tables
from bcnoise.reporting.trials_text import describe_trials
from bcnoise.reporting.variation_text import variation_tables, where_behind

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
}


def describe(result: Result) -> list[Block]:
    match result:
        case RunResult():
            return [
                *(_varied(result) if result.varied else run_text.brief(result)),
                *_requirement(result),
                *_objects(result.python_objects),
            ]
        case Comparison():
            return [
                *comparison_text.brief(result),
                *requirement_text(result.requirement),
                *_objects(result.python_objects),
            ]
        case ImportSummary():
            return [_taken(result), _dataset(result)]
        case DatasetSummary():
            return [_dataset(result)]
        case Trials():
            return describe_trials(result)
        case Sweep():
            return sweep_brief(result)
        case Study():
            return study_brief(result)
        case Theory():
            return [" ".join(theory_finding(result)), *theory_tables(result)]
        case TrainedExpert():
            return [
                f"On {result.episodes:,} new episodes of {result.env}, the {result.algo.upper()} expert returns "
                f"{interval(result.return_)} (mean and 95% interval). It is the checkpoint {result.checkpoint}, "
                "chosen on other episodes. Give its folder as --expert."
            ]
        case PolicyExport(max_difference=None):
            return ["The code is written, and has not been checked against the policy."]
        case PolicyExport():
            return [
                f"On {result.observations:,} observations, the exported actions differ from the policy's by at most "
                f"{number(result.max_difference)}.",
                *footprint_text(result.policy),
            ]
        case DatasetExport():
            return [f"Wrote {plural(result.episodes, 'episode')} for Minari."]
    raise TypeError(f"There is no description of a {type(result).__name__}.")


def _requirement(result: RunResult) -> list[Block]:
    if result.requirement is None:
        return []
    outlook = [] if result.requirement.met or result.varied else gate_outlook(result, result.requirement.success)
    return [" ".join([*requirement_text(result.requirement), *outlook])]


def _varied(result: RunResult) -> list[Block]:
    return [" ".join([*run_text.finding(result), *where_behind(result.varied)]), *variation_tables(result.varied)]


def _objects(names: list[str]) -> list[Block]:
    return [cannot_rebuild(names)] if names else []


def _dataset(result: DatasetSummary) -> Table:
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
        rows.append((plural(group.episodes, "episode"), ", ".join(filter(None, (group.actor, group.purpose, noise)))))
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
        rows.append(
            ("Constant", ", ".join(observations[at] if named else f"observation {at}" for at in taken.constant))
        )
    rows += [("Episode ends", taken.episode_ends), ("Not used", listed(taken.unused) or "nothing")]
    return Table(["Taken", "from the source's"], rows, (0, 1))
