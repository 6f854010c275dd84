"""A sweep's page, CSV table and TensorBoard log."""

from pathlib import Path

from bcnoise.core.files import Json
from bcnoise.evaluation.summaries import Sweep
from bcnoise.reporting.charts import Chart, house_style, limits, panels, series_style, short
from bcnoise.reporting.page import Sections, write_csv, write_page
from bcnoise.reporting.sweep_text import curve_names, sweep_finding, sweep_tables
from bcnoise.reporting.tensorboard import Board


def write_sweep_report(folder: Path, result: Sweep, settings: Json, command: str) -> None:
    with house_style(), Board(folder) as board:
        chart = sweep_chart(result)
        sections: Sections = {"Return against noise": [chart], "Results": sweep_tables(result)}
        write_page(
            folder,
            "The expert under noise",
            result.warnings,
            sweep_finding(result),
            sections,
            {"Settings": settings},
            command,
        )
        board.add_picture("sweep/figure", chart.encode("png"))
        for curve, name in zip(result.curves, curve_names(result), strict=True):
            for point in curve.points:
                tag = f"sweep/{curve.env}/{name}/return"
                board.add_against_sigma(tag, point.return_.mean, point.sigma)
    named = {"env", "expert", "name"}
    write_csv(folder, [c.model_dump(include=named) | point.to_json() for c in result.curves for point in c.points])


def sweep_chart(result: Sweep) -> Chart:
    """The paper's Figure 3: a panel for each environment, and a curve for each expert."""
    curves = {(c.env, name): c for c, name in zip(result.curves, curve_names(result), strict=True)}
    envs, names = (list(dict.fromkeys(part)) for part in zip(*curves, strict=True))
    figure, every = panels(len(envs), "noise σ, in action units", "expert's return")
    for axes, env in zip(every, envs, strict=True):
        for at, name in enumerate(names):
            points, style = curves[env, name].points if (env, name) in curves else [], series_style(at)
            if not points:
                axes.plot([], [], label=f"{short(name)}: not run", linestyle="")
                continue
            sigmas, (mean, low, high) = [p.sigma for p in points], limits([p.return_ for p in points])
            axes.plot(sigmas, mean, label=short(name), markersize=4, **style)
            axes.fill_between(sigmas, low, high, color=style["color"], alpha=0.18, linewidth=0)
        axes.set_title(short(env))
        axes.legend()
    return Chart("sweep", figure, "The expert's mean return against the noise, with 95% intervals.")
