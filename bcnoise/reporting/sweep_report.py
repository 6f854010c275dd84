"""Write a sweep's page, CSV table and TensorBoard log, and draw its figure."""

from pathlib import Path

from matplotlib.axes import Axes

from bcnoise.core.files import Json
from bcnoise.evaluation.quantities import SWEEP_LEVEL, quantities_of, quantity
from bcnoise.evaluation.summaries import Curve, Sweep
from bcnoise.reporting.charts import GREY, Chart, encode, house_style, legend_below, limits, panel, series_style, short
from bcnoise.reporting.page import Answers, Sections, write_page
from bcnoise.reporting.sweep_text import curve_names, sweep_finding, sweep_tables
from bcnoise.reporting.table_files import write_csv
from bcnoise.reporting.tensorboard import Board, logged_values

_RING: Json = {"marker": "o", "markersize": 9, "fillstyle": "none", "linestyle": ""}


def write_sweep_report(folder: Path, result: Sweep, settings: Json, command: str) -> None:
    """Write a sweep's page, results.csv and TensorBoard log into `folder`."""
    named = {"env", "expert", "name"}
    records = [curve.model_dump(include=named) | point.to_json() for curve in result.curves for point in curve.points]
    write_csv(folder, records)
    rows = quantities_of(SWEEP_LEVEL)
    with house_style(), Board(folder) as board:
        chart = sweep_chart(result)
        answers = Answers.of(sweep_finding(result))
        sections: Sections = {"Return against noise": [chart], "Results": sweep_tables(result)}
        title = "The expert under noise"
        write_page(folder, title, result.warnings, answers, sections, {"Settings": settings}, command, rows)
        for name, figure in chart.figures.items():
            board.add_picture(name.replace("sweep", "sweep/figure"), encode(figure, "png"))
        for curve, name in zip(result.curves, curve_names(result), strict=True):
            for point in curve.points:
                for field, value in logged_values(rows, point).items():
                    board.add_against_sigma(f"sweep/{curve.env}/{name}/{field}", value, point.sigma)


def sweep_chart(result: Sweep) -> Chart:
    """Draw the paper's Figure 3, with a panel for each environment and a curve for each expert."""
    curves = {(c.env, name): c for c, name in zip(result.curves, curve_names(result), strict=True)}
    envs = list(dict.fromkeys(env for env, _ in curves))
    names = list(dict.fromkeys(name for _, name in curves))
    panels = [panel("noise σ, in action units", quantity("curves[].points[].return").label) for _ in envs]
    for axes, env in zip(panels, envs, strict=True):
        for at, name in enumerate(names):
            label = short(name, 40)
            if (env, name) in curves and curves[env, name].points:
                _draw(axes, curves[env, name], result.keep, series_style(at, label=label))
            else:
                axes.plot([], [], label=f"{label}: not run", linestyle="")
        if any(curve.return_that_keeps(result.keep) is not None for curve in result.curves if curve.env == env):
            axes.plot([], [], ":", color=GREY, label=f"{100 * result.keep:g}% kept")
            axes.plot([], [], color=GREY, label="largest σ that keeps it", **_RING)
        axes.set_title(short(env))
        legend_below(axes)
    caption = (
        "The expert's mean return against the noise, with 95% intervals. On a dotted line, the expert keeps "
        f"{100 * result.keep:g}% of its lead over random actions. A ring marks the largest σ up to which it does."
    )
    return Chart("sweep", panels, caption)


def _draw(axes: Axes, curve: Curve, keep: float, style: Json) -> None:
    sigmas = [p.sigma for p in curve.points]
    mean, low, high = limits([p.return_ for p in curve.points])
    axes.plot(sigmas, mean, markersize=3, **style)
    axes.fill_between(sigmas, low, high, color=style["color"], alpha=0.18, linewidth=0)
    if (least := curve.return_that_keeps(keep)) is not None:
        axes.axhline(least, color=style["color"], linestyle=":", linewidth=1)
    if curve.largest_sigma is not None:
        axes.plot(curve.largest_sigma, mean[sigmas.index(curve.largest_sigma)], color=style["color"], **_RING)
