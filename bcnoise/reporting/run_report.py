"""The page and the CSV table of a run or a comparison."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcnoise.files import Json
from bcnoise.reporting import comparison_text, run_charts, run_text
from bcnoise.reporting.charts import house_style
from bcnoise.reporting.document import MISSING, Block, Table, filled_table, lookup, number
from bcnoise.reporting.page import Sections, write_csv, write_page
from bcnoise.reporting.run_charts import Candidate

_OF_THE_EVALUATION = "Settings of this evaluation"


def write_run_report(folder: Path, candidate: Candidate, command: str, evaluation: Json | None = None) -> None:
    """`evaluation` has the settings of an evaluation that was made apart from the training."""
    metrics = candidate.metrics
    finding = " ".join(filter(None, (run_text.finding(metrics), run_text.claim(metrics))))
    settings = {"Settings": candidate.settings}
    if evaluation is not None:
        settings = {_OF_THE_EVALUATION: evaluation, "Settings of the training run": candidate.settings}
    bounds = [*run_text.ladder(metrics), *run_text.certificate(metrics)]
    with house_style():
        sections = _sections([replace(candidate, name="imitator")], run_text.results(metrics), bounds, 5)
        write_page(folder, candidate.name, metrics["warnings"], finding, sections, settings, command)
    write_csv(folder, [{"name": candidate.name} | metrics])


def write_comparison_report(
    folder: Path, result: Json, candidates: Sequence[Candidate], command: str, evaluation: Json
) -> None:
    """`candidates` are in the order of the result's `runs`."""
    runs = result["runs"]
    ranked = [replace(c, name=comparison_text.label(run)) for c, run in zip(candidates, runs, strict=True)]
    results = [*comparison_text.ranking(result), *comparison_text.errors(result), *comparison_text.differences(result)]
    shared = {key: value for key, value in candidates[0].settings.items() if key not in runs[0]["settings"]}
    with house_style():
        sections = _sections(ranked, results, comparison_text.bounds(result), max(6 // len(runs), 1))
        title = f"{len(runs)} policies compared"
        settings = {_OF_THE_EVALUATION: evaluation, "Settings that the training runs share": shared}
        write_page(folder, title, result["warnings"], comparison_text.finding(result), sections, settings, command)
    write_csv(folder, [{k: v for k, v in run.items() if k != "metrics"} | run["metrics"] for run in runs])


def _sections(candidates: Sequence[Candidate], results: list[Block], bounds: list[Block], worst: int) -> Sections:
    return {
        "Results": [*results, *run_charts.distributions(candidates)],
        "The gap against the error": [
            *run_charts.gap_against_epsilon(candidates),
            *run_charts.gap_against_bound(candidates),
        ],
        "Bounds and certificate": bounds,
        "Learning": [*run_charts.learning_curves(candidates), *run_charts.error_along_episode(candidates)],
        "Worst episodes": _worst_episodes(candidates, worst),
    }


def _worst_episodes(candidates: Sequence[Candidate], count: int) -> list[Block]:
    rows = []
    for candidate in candidates:
        pair = candidate.assessment.clean
        if pair.imitator is None:
            return []
        for at in np.argsort(pair.imitator.total, kind="stable")[:count]:
            expert = number(pair.expert.total[at]) if pair.expert else MISSING
            rows.append([candidate.name, str(pair.seeds[at]), number(pair.imitator.total[at]), expert])
    table = filled_table(["Policy", "seed", "return", "expert's return"], rows)
    if any(lookup(candidate.metrics, "clean.paired") is False for candidate in candidates):
        unpaired = Table(["Policy", "return"], [[row[0], row[2]] for row in rows])
        return [unpaired, "Without noise. The environment ignores its seed, so they cannot be replayed."]
    return [table, "Without noise. To replay one, give its seed to the reset of a new environment."]
