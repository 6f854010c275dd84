"""Write the page and the CSV tables of a run or a comparison."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bcnoise.core.files import Json
from bcnoise.core.numbers import MISSING, number
from bcnoise.evaluation.quantities import POLICY, quantities_of
from bcnoise.evaluation.ranking import differing, trainings_among
from bcnoise.evaluation.results import Comparison, PolicyMetrics, Ranked, RunResult
from bcnoise.reporting import comparison_text, run_charts, run_text
from bcnoise.reporting.bounds_text import certificate, ladder
from bcnoise.reporting.charts import Chart, house_style
from bcnoise.reporting.dataset_text import NO_FINDINGS, findings_text
from bcnoise.reporting.document import Block, Table, filled_table, pairing, paragraph, recipe_settings
from bcnoise.reporting.frames import frames_chart
from bcnoise.reporting.held_out_text import ONLY_ROUGHLY
from bcnoise.reporting.next_commands import Subject, after_a_comparison, after_a_run
from bcnoise.reporting.outcome_text import requirement_text
from bcnoise.reporting.page import Answers, Sections, Video, write_page
from bcnoise.reporting.replays import replay_chart
from bcnoise.reporting.run_charts import ReportedPolicy
from bcnoise.reporting.table_files import write_csv
from bcnoise.reporting.until_text import rounds_table, until_answer, until_cost, until_estimate
from bcnoise.reporting.variation_text import variation_tables, weak_spots

_HOW_SURE = "How sure is that?"
_OF_THE_EVALUATION = "Settings of this evaluation"
_NOT_IN_A_ROW: Json = {"varied": True, "findings": True, "until": {"history", "last_test"}}
_VIDEOS = [
    Video("typical.mp4", "The expert and the imitator from the same start, in the imitator's median episode."),
    Video("worst.mp4", "The same, in the imitator's worst episode."),
]


class _Tables(NamedTuple):
    """These are the parts of the page that a run and a comparison each lay out in their own way."""

    results: list[Block]
    further: list[Block]
    bounds: list[Block]


def write_run_report(
    folder: Path,
    result: RunResult,
    policy: ReportedPolicy,
    command: str,
    evaluation: Json | None = None,
    filmed: bool = False,
) -> None:
    """Write one policy's page and CSV tables into `folder`.

    `evaluation` has the settings of an evaluation that was made apart from the training.
    """
    alone = [replace(policy, name="imitator")]
    write_csv(folder, [{"name": policy.name} | result.model_dump(mode="json", by_alias=True, exclude=_NOT_IN_A_ROW)])
    _write_episodes(folder, alone)
    if result.varied:
        rows = [{"name": one.name} | row.to_json() for one in result.varied for row in one.rows]
        write_csv(folder, rows, "varied.csv")
    answers = _answers(result, Subject(folder, policy.settings, evaluation, policy.task))
    gaps = [("without noise", result.without_noise.gap), (f"with {result.evaluation.noise}", result.with_noise.gap)]
    paired = pairing([result.without_noise.paired, result.with_noise.paired])
    tables = _Tables(
        run_text.results(result), run_text.further_results(result), [*ladder(result), *certificate(result)]
    )
    settings = {"Settings": policy.settings}
    if evaluation is not None:
        settings = {_OF_THE_EVALUATION: evaluation, "Settings of the training run": policy.settings}
    settings |= recipe_settings(result.recipe)
    with house_style():
        differences = run_charts.differences("return lost to the expert", gaps, paired)
        sections: Sections = {
            "Findings in the recordings": findings_text(result.findings)
            or _none_found(evaluation or policy.settings, policy.settings),
            "Predicted beside demonstrated actions": replay_chart(policy.replayed),
            "Videos": _VIDEOS if filmed else [],
            "Rounds": [*run_charts.rounds(result.until), *rounds_table(result.until)],
            "Under other conditions": [*variation_tables(result.varied), *run_charts.variations(result.varied)],
            **_sections(alone, tables, differences, worst=5),
        }
        write_page(folder, policy.name, result.warnings, answers, sections, settings, command, quantities_of(POLICY))


def _none_found(own: Json, training: Json) -> list[Block]:
    """Say so where the command's `own` settings name stored episodes, and those were audited."""
    return [NO_FINDINGS] if own.get("data") and training.get("as_recorded") is False else []


def _answers(result: RunResult, subject: Subject) -> Answers:
    """What the user asked for, a target or a required rate, decides what is good enough. Otherwise the verdict does."""
    asked = [until_answer(result.until)] if result.until else requirement_text(result.requirement)
    verdict = run_text.is_it_good_enough(result)
    sure = paragraph(until_estimate(result.until), run_text.how_sure(result), run_text.changed_conditions(result))
    details = [verdict if asked else "", run_text.details(result), until_cost(result.until) if result.until else ""]
    by_question = {"Is it good enough?": [*(asked or [verdict]), *weak_spots(result.varied)], _HOW_SURE: [sure]}
    return Answers(by_question, after_a_run(result, subject), details)


def write_comparison_report(
    folder: Path, result: Comparison, policies: Sequence[ReportedPolicy], command: str, evaluation: Json
) -> None:
    """Write a comparison's page and CSV tables into `folder`. `policies` are in the order of the result's `runs`."""
    runs = result.runs
    records = [run.model_dump(mode="json", exclude={"metrics"}) | _columns_of(run.metrics) for run in runs]
    write_csv(folder, records)
    _write_episodes(folder, policies)
    in_order = comparison_text.in_order(result)
    shown = [replace(policies[run.rank - 1], name=comparison_text.label(run)) for run in in_order]
    tables = _Tables(
        comparison_text.results(result), comparison_text.further_results(result), comparison_text.bounds(result)
    )
    trained = [one.settings for one in policies if one.settings]
    shared = {key: value for key, value in next(iter(trained), {}).items() if key not in differing(trained)}
    settings = {_OF_THE_EVALUATION: evaluation, "Settings that the training runs share": shared}
    answer, guarantee, *details = comparison_text.parts_of_the_finding(result)
    by_question = {
        "Which is the best?": [answer, *requirement_text(result.requirement)],
        _HOW_SURE: [guarantee or ONLY_ROUGHLY],
    }
    answers = Answers(by_question, after_a_comparison(result, folder, evaluation), details)
    with house_style():
        sections = _sections(shown, tables, _differences(in_order), worst=max(6 // len(runs), 1))
        sections = {"Over the course of training": run_charts.snapshots(trainings_among(runs)), **sections}
        title = f"{len(runs)} policies compared"
        write_page(folder, title, result.warnings, answers, sections, settings, command, quantities_of(POLICY))


def _differences(runs: Sequence[Ranked]) -> list[Chart]:
    """Draw each snapshot's difference from the first, or each policy's from the first in rank."""
    paired = pairing(run.paired for run in runs)
    if len(trainings_among(runs)) == 1:
        changes = [(comparison_text.label(run), run.since_first_snapshot) for run in runs]
        return run_charts.differences("return less the first snapshot's", changes, paired)
    behind = [(comparison_text.label(run), run.difference_from_best) for run in runs if run.rank > 1]
    return run_charts.differences("return less the first in rank's", behind, paired)


def _columns_of(metrics: PolicyMetrics) -> Json:
    """Rename the policy's size and speed, since in a comparison's table the column `policy` is the path."""
    return {"footprint" if key == "policy" else key: value for key, value in metrics.to_json().items()}


def _write_episodes(folder: Path, policies: Sequence[ReportedPolicy]) -> None:
    rows = [row for row in policies[0].measurement.rows if row.policy == "expert"]
    for one in policies:
        rows += [row._replace(policy=one.name) for row in one.measurement.rows if row.policy != "expert"]
    records = [{"return" if name == "total_reward" else name: x for name, x in row._asdict().items()} for row in rows]
    if records:
        write_csv(folder, records, "episodes.csv")


def _sections(
    policies: Sequence[ReportedPolicy], tables: _Tables, differences: Sequence[Chart], worst: int
) -> Sections:
    return {
        "Results": [*differences, *run_charts.distributions(policies), *tables.results],
        "Further results": tables.further,
        "What the imitator sees": frames_chart(next((one.frames for one in policies if one.frames), {})),
        "The gap against the error": [
            *run_charts.gap_against_epsilon(policies),
            *run_charts.gap_against_bound(policies),
        ],
        "Bounds and certificate": tables.bounds,
        "Learning": [
            *run_charts.losses(policies),
            *run_charts.monitored_returns(policies),
            *run_charts.error_along_episode(policies),
        ],
        "Worst episodes": _worst_episodes(policies, worst),
    }


def _worst_episodes(policies: Sequence[ReportedPolicy], count: int) -> list[Block]:
    rows = []
    for policy in policies:
        pair = policy.measurement.clean
        if pair.imitator is None:
            return []
        for at in np.argsort(pair.imitator.total, kind="stable")[:count]:
            expert = number(pair.expert.total[at]) if pair.expert else MISSING
            rows.append([policy.name, str(pair.seeds[at]), number(pair.imitator.total[at]), expert])
    if any(policy.metrics.without_noise.paired is False for policy in policies):
        unpaired = Table(["Policy", "return"], [[name, total] for name, _, total, _ in rows])
        return [unpaired, "Without noise. The environment ignores its seed, so they cannot be replayed."]
    table = filled_table(["Policy", "seed", "return", "expert's return"], rows)
    return [table, "Without noise. To replay one, give its seed to the reset of a new environment."]
