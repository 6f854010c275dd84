"""Write a study's page, CSV table and TensorBoard log, and draw its figures."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from bcnoise.core.files import Json
from bcnoise.evaluation.quantities import ARM, Quantity, quantities_of, quantity
from bcnoise.evaluation.summaries import Arm, Study
from bcnoise.reporting.charts import (
    GREY,
    MOST_DIFFERENCES,
    Chart,
    differences_panel,
    encode,
    error_bars,
    house_style,
    legend_below,
    logarithmic,
    panel,
    series_style,
    share_heights,
    short,
)
from bcnoise.reporting.document import paragraph, recipe_settings
from bcnoise.reporting.next_commands import after_a_study
from bcnoise.reporting.page import Answers, Sections, write_page
from bcnoise.reporting.study_text import (
    arm_name,
    further_results,
    measure_of,
    study_finding,
    study_tables,
    varied_in_words,
    without_the_other_measure,
)
from bcnoise.reporting.table_files import write_csv
from bcnoise.reporting.tensorboard import Board, logged_values
from bcnoise.training.methods import METHODS

_SETTINGS = {"sigma": "noise σ", "episodes": "demonstrations"}
_VALUES = {"sigma": "σ = {:g}", "episodes": "{:,} demonstrations"}
_MOST_PANELS = 12
_BARS = "Bars are 95% intervals across training seeds."


def write_study_report(folder: Path, result: Study, settings: Json, command: str) -> None:
    """Write a study's page, results.csv and TensorBoard log into `folder`."""
    write_csv(folder, [arm.model_dump(mode="json", by_alias=True, exclude={"runs"}) for arm in result.arms])
    with house_style(), Board(folder) as board:
        charts = study_charts(result)
        sections: Sections = {
            "Figures": charts,
            "Results": study_tables(result),
            "Further results": further_results(result),
        }
        lists = {"Settings": settings, **recipe_settings(result.recipe)}
        title = f"Study of {result.env}"
        answers = Answers.of(study_finding(result), after_a_study(result, folder, settings))
        write_page(folder, title, result.warnings, answers, sections, lists, command, quantities_of(ARM))
        for chart in charts:
            for name, figure in chart.figures.items():
                board.add_picture(f"study/{name}", encode(figure, "png"))
        for arm in result.arms:
            _log(board, arm, result)


def _log(board: Board, arm: Arm, result: Study) -> None:
    """Log an arm twice: against its σ, and against its number of demonstrations."""
    tag = "/".join(filter(None, ["study", result.env, arm.method, varied_in_words(arm.varied)]))
    rows = without_the_other_measure(quantities_of(ARM), result)
    for name, value in logged_values(rows, arm).items():
        board.add_against_sigma(f"{tag}/{arm.episodes} episodes/{name}", value, arm.sigma)
        board.add_scalars({f"{tag}/sigma {arm.sigma:g}/{name} (step = demonstrations)": value}, arm.episodes)


def study_charts(result: Study) -> list[Chart]:
    """Draw the arms against each setting that the study varies, unless that takes too many panels."""
    if not (arms := result.arms):
        return []
    measure = measure_of(result)
    varied = bool(arms[0].varied)
    experts_return = result.expert_return.mean if result.expert_return else None
    expert = 1 if result.scored else experts_return
    caption = f"{_BARS} The dashed line is the expert without noise."
    charts = [*_gains_chart(result), *([_varied_chart(result)] if varied else [])]
    if len({arm.sigma for arm in arms}) > 1 or not varied:
        panels = _panels(arms, measure, "sigma", expert)
        if arms[0].success:
            successes = _panels(arms, quantity("arms[].success"), "sigma", result.expert_success)
            charts.append(Chart("success-against-sigma", successes, f"How often the imitator succeeds. {caption}"))
        charts.append(Chart("score-against-sigma", panels, f"What noise buys the imitator. {caption}"))
        if arms[0].demonstration_return:
            charts.append(_cost_chart(arms))
    if len(result.arms_by_size) > 1:
        panels = _panels(arms, measure, "episodes", expert)
        charts.append(Chart("score-against-size", panels, f"What more demonstrations buy. {caption}"))
    return [chart for chart in charts if len(chart.panels) <= _MOST_PANELS]


def _gains_chart(result: Study) -> list[Chart]:
    """Draw each arm's paired difference from plain cloning, which is what the finding goes by."""
    panels = []
    for size, arms in result.arms_by_size.items():
        successes = [(arm_name(arm), arm.success_gain) for arm in arms if arm.success_gain]
        returns = [(arm_name(arm), arm.gain) for arm in arms if arm.gain]
        for label, rows in (("gain in success rate", successes), ("gain in return", returns)):
            if 0 < len(rows) <= MOST_DIFFERENCES:
                panels.append(differences_panel(label, rows))
                panels[-1].set_title(_VALUES["episodes"].format(size))
    caption = (
        "Each arm less cloning without noise, paired by seed, with 95% intervals. A bar that stays clear of the zero "
        "line is a measurable difference, even where the arms' own bars overlap."
    )
    return [Chart("gains", panels, caption)] if panels else []


def _cost_chart(arms: Sequence[Arm]) -> Chart:
    """Draw what noise costs the expert. The evaluation has other starts, so its return there is no reference."""
    if all(arm.demonstration_cost for arm in arms):
        panels = _panels(arms, quantity("arms[].demonstration_cost"), "sigma", 0)
        remarks = dict.fromkeys(METHODS[arm.method].about_its_noise for arm in arms)
        opening = "What noise costs the expert while it demonstrates, against the same starts without noise."
        caption = paragraph(opening, _BARS, *remarks)
    else:
        panels = _panels(arms, quantity("arms[].demonstration_return"), "sigma", None)
        caption = (
            "The expert's return while it demonstrates. No arm without noise has the same starts to compare it with."
        )
    return Chart("cost-of-demonstrating", panels, caption)


def _varied_chart(result: Study) -> Chart:
    """Draw the arms against their size where that tells the varied values apart, and else against the values."""
    sizes = {varied_in_words(arm.varied): arm.policy.parameters or 0 for arm in result.arms if arm.policy}
    by_size = len(set(sizes.values())) == len(sizes) > 1
    places = sizes if by_size else {words: at for at, words in enumerate(sizes)}
    lines: dict[str, list[Arm]] = {}
    for arm in sorted(result.arms, key=lambda arm: places[varied_in_words(arm.varied)]):
        label = f"{arm_name(arm.replace(varied={}))}, {arm.episodes:,} demonstrations"
        lines.setdefault(label, []).append(arm)
    success = quantity("arms[].success")
    returns = quantity("arms[].return")
    measures = [success, returns] if result.arms[0].success else [returns]
    every = [panel("parameters" if by_size else "", measure.label) for measure in measures]
    for axes, measure in zip(every, measures, strict=True):
        for at, (label, line) in enumerate(lines.items()):
            xs = [places[varied_in_words(arm.varied)] for arm in line]
            error_bars(axes, xs, [measure.value(arm) for arm in line], label=label, **series_style(at))
        if measure is returns and result.expert_return:
            axes.axhline(result.expert_return.mean, color=GREY, linestyle="--", linewidth=1)
        if measure is success and result.requirement:
            axes.axhline(result.requirement.success, color=GREY, linestyle=":", linewidth=1)
        if by_size:
            logarithmic(axes, "x")
        else:
            axes.set_xticks(list(places.values()), [short(words, 24) for words in places], rotation=20, ha="right")
        legend_below(axes)
    caption = f"{_BARS} The dashed line is the expert's return"
    caption += ", and the dotted one the required success rate." if result.requirement else "."
    return Chart("against-size" if by_size else "against-varied", every, caption)


def _panels(arms: Sequence[Arm], measure: Quantity, along: str, reference: float | None) -> list[Axes]:
    """Draw a line for each method, in a panel for each value of the other settings."""
    other = "episodes" if along == "sigma" else "sigma"
    ticks = sorted({getattr(arm, along) for arm in arms})
    methods = _series_numbers(arm.method for arm in arms)
    by_title: dict[str, list[Arm]] = {}
    for arm in arms:
        words = [_VALUES[other].format(getattr(arm, other)), varied_in_words(arm.varied)]
        by_title.setdefault(", ".join(filter(None, words)), []).append(arm)
    panels = [panel(_SETTINGS[along], measure.label) for _ in by_title]
    for axes, (title, own) in zip(panels, by_title.items(), strict=True):
        for at, method in enumerate(methods):
            if line := [arm for arm in own if arm.method == method]:
                shift = 0.015 * (at - (len(methods) - 1) / 2) * (np.ptp(ticks) or 1)  # keeps the bars apart
                style = series_style(methods[method], label=METHODS[method].label)
                xs = [getattr(arm, along) + shift for arm in line]
                error_bars(axes, xs, [measure.value(arm) for arm in line], **style)
        if reference is not None:
            axes.axhline(reference, color=GREY, linestyle="--", linewidth=1)
        axes.set(title=textwrap.fill(title, 42), xticks=ticks)
        if len(ticks) == 1:
            axes.set_xlim(ticks[0] - 0.1, ticks[0] + 0.1)
        legend_below(axes)
    share_heights(panels)
    return panels


def _series_numbers(methods: Iterable[str]) -> dict[str, int]:
    """Number these methods for a figure, so that each has the same colour in every study."""
    present = set(methods)
    return {method: number for number, method in enumerate(METHODS) if method in present}
