"""Describe each command's result, for the terminal and the notebook alike. A report says more."""

from collections.abc import Callable
from typing import Any

from bcnoise.config.yaml_files import cannot_rebuild
from bcnoise.core.numbers import MISSING, interval, number, percent, plural, score
from bcnoise.core.records import Result
from bcnoise.datasets.summary import DatasetInfo, DatasetSummary, ImportSummary
from bcnoise.evaluation.quantities import quantity
from bcnoise.evaluation.results import Comparison, RunResult
from bcnoise.evaluation.summaries import (
    DatasetExport,
    PolicyExport,
    RunList,
    Study,
    Sweep,
    Theory,
    TrainedExpert,
    Trials,
)
from bcnoise.reporting import comparison_text, run_text
from bcnoise.reporting.dataset_text import describe_dataset, describe_import, describe_info, findings_text
from bcnoise.reporting.document import Block, filled_table, paragraph, recipe_note, setting
from bcnoise.reporting.outcome_text import episodes_to_pass_the_gate, requirement_text
from bcnoise.reporting.study_text import study_brief
from bcnoise.reporting.sweep_text import sweep_brief
from bcnoise.reporting.theory_text import theory_finding, theory_tables
from bcnoise.reporting.trials_text import describe_trials
from bcnoise.reporting.until_text import until_text
from bcnoise.reporting.variation_text import variation_tables, weak_spots

_OVER_TASKS = (
    "Each task counts once, as the mean of its finished runs. The brackets are 95% intervals for the mean over tasks "
    "like these. They are estimates, and a test that stopped at its target flatters its run."
)


def describe(result: Result) -> list[Block]:
    """Return the paragraphs and tables that say a result on one screen."""
    return _DESCRIPTIONS[type(result)](result)


def _run(result: RunResult) -> list[Block]:
    if result.varied:
        opening = paragraph(*run_text.finding(result), *weak_spots(result.varied), recipe_note(result.recipe))
        blocks = [opening, *variation_tables(result.varied)]
    else:
        blocks = run_text.brief(result)
    if requirement := result.requirement:
        sentences = requirement_text(requirement)
        if not (requirement.met or result.varied):
            sentences.append(episodes_to_pass_the_gate(result, requirement.success))
        blocks.append(paragraph(*sentences))
    return [
        *until_text(result.until),
        *blocks,
        *findings_text(result.findings),
        *_python_objects(result.python_objects),
    ]


def _comparison(result: Comparison) -> list[Block]:
    requirement = requirement_text(result.requirement)
    return [
        *comparison_text.brief(result),
        *requirement,
        *findings_text(result.findings),
        *_python_objects(result.python_objects),
    ]


def _python_objects(names: list[str]) -> list[Block]:
    return [cannot_rebuild(names)] if names else []


def _theory(result: Theory) -> list[Block]:
    return [paragraph(*theory_finding(result)), *theory_tables(result)]


def _trained_expert(result: TrainedExpert) -> list[Block]:
    return [
        f"On {result.episodes:,} new episodes of {result.env}, the {result.algo.upper()} expert returns "
        f"{interval(result.return_)} (mean and 95% interval). It is the checkpoint {result.checkpoint}, "
        "chosen on other episodes. Give its folder as --expert."
    ]


def _policy_export(result: PolicyExport) -> list[Block]:
    if result.max_difference is None:
        return ["The code is written, and has not been checked against the policy."]
    check = (
        f"On {result.observations:,} observations, the exported actions differ from the policy's by at most "
        f"{number(result.max_difference)}."
    )
    return [check, *run_text.footprint_text(result.policy)]


def _run_list(result: RunList) -> list[Block]:
    rows = []
    for run in result.runs:
        verdict = f"{run.verdict.is_}, against {run.verdict.against}" if run.verdict else MISSING
        about = [run.data or MISSING, setting(run.episodes), run.recipe or MISSING, number(run.held_out_rmse)]
        measured = [MISSING if run.score is None else score(run.score), percent(run.success)]
        rows.append([run.name, *about, *measured, verdict if run.state == "finished" else run.state])
    if not rows:
        return [f"There are no runs in {result.path}."]
    notes = []
    if (mean := result.over_tasks) and (mean.score or mean.success):
        success = quantity("outcomes.imitator.success").rounding(mean.success) if mean.success else MISSING
        rows.append([f"Mean of {mean.tasks:,} tasks", *4 * [MISSING], interval(mean.score), success, MISSING])
        notes.append(_OVER_TASKS)
    header = ["Run", "data", "episodes", "recipe", "held-out error", "score", "success", "verdict"]
    return [filled_table(header, rows, (0, 1, 3, 7)), *notes]


def _dataset_export(result: DatasetExport) -> list[Block]:
    return [f"Wrote {plural(result.episodes, 'episode')} for Minari."]


_DESCRIPTIONS: dict[type[Result], Callable[[Any], list[Block]]] = {
    RunResult: _run,
    Comparison: _comparison,
    RunList: _run_list,
    ImportSummary: describe_import,
    DatasetSummary: describe_dataset,
    DatasetInfo: describe_info,
    Trials: describe_trials,
    Sweep: sweep_brief,
    Study: study_brief,
    Theory: _theory,
    TrainedExpert: _trained_expert,
    PolicyExport: _policy_export,
    DatasetExport: _dataset_export,
}
