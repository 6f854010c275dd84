"""Write the page that plots the episodes of a dataset that agree least with the rest."""

import shlex
from pathlib import Path

from bcnoise.config.runs import METRICS
from bcnoise.core.files import write_json
from bcnoise.datasets.audit.agreement import OddEpisode
from bcnoise.datasets.summary import DatasetInfo
from bcnoise.reporting.charts import GREY, Chart, house_style, legend_below, panel, series_style, short
from bcnoise.reporting.dataset_text import DISAGREEMENT, NO_FINDINGS, dataset_table, findings_text
from bcnoise.reporting.page import Answers, Sections, write_page


def write_dataset_report(folder: Path, result: DatasetInfo) -> Path:
    findings = findings_text(result.findings) or [NO_FINDINGS]
    command = shlex.join(["bcnoise", "data", "info", result.path, "--out", str(folder)])
    with house_style():
        charts = [_chart(episode) for episode in result.least_agreeing]
        sections: Sections = {
            "Episodes that agree least with the rest": [DISAGREEMENT, *charts] if charts else [],
            "Contents": [dataset_table(result)],
        }
        write_page(
            folder, Path(result.path).resolve().name, result.warnings, Answers.of(findings), sections, {}, command
        )
    write_json(folder / METRICS, result.to_json())
    return folder / "report.html"


def _chart(odd: OddEpisode) -> Chart:
    axes = panel("Step", short(odd.action))
    axes.plot(odd.steps, odd.recorded, label=f"episode {odd.episode}", **series_style(0, marker=""))
    axes.plot(odd.steps, odd.expected, label="others in the nearest states", color=GREY, linestyle="--")
    legend_below(axes)
    caption = f"Episode {odd.episode} has a disagreement of {odd.disagreement:.1f}, and differs most in {odd.action}."
    return Chart(f"episode-{odd.episode}", [axes], caption)
