"""A study's page, CSV table and TensorBoard log."""

from pathlib import Path

from bcnoise.core.files import Json
from bcnoise.evaluation.summaries import Study
from bcnoise.reporting.charts import (
    encode,
    house_style,
)
from bcnoise.reporting.csv_files import write_csv
from bcnoise.reporting.page import Sections, write_page
from bcnoise.reporting.study_charts import estimate_of, measure_of, study_charts
from bcnoise.reporting.study_text import study_finding, study_tables, varied_in_words
from bcnoise.reporting.tensorboard import Board


def write_study_report(folder: Path, result: Study, settings: Json, command: str) -> None:
    write_csv(folder, [arm.model_dump(mode="json", by_alias=True, exclude={"runs"}) for arm in result.arms])
    with house_style(), Board(folder) as board:
        charts = study_charts(result)
        finding = study_finding(result)
        measure = measure_of(result)
        sections: Sections = {"Figures": charts, "Results": study_tables(result)}
        write_page(
            folder, f"Study of {result.env}", result.warnings, finding, sections, {"Settings": settings}, command
        )
        for chart in charts:
            for name, figure in chart.figures.items():
                board.add_picture(f"study/{name}", encode(figure, "png"))
        for arm in result.arms:
            tag = "/".join(filter(None, ["study", result.env, arm.method, varied_in_words(arm.varied)]))
            value = estimate_of(arm, measure).mean
            board.add_against_sigma(f"{tag}/{arm.episodes} episodes/{measure}", value, arm.sigma)
            by_size = f"{tag}/sigma {arm.sigma:g}/{measure} (step = demonstrations)"
            board.add_scalars({by_size: value}, arm.episodes)
