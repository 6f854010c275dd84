"""The figures of a study."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from bcnoise.core.records import Interval
from bcnoise.evaluation.summaries import Arm, Study
from bcnoise.reporting.charts import (
    GREY,
    Chart,
    error_bars,
    legend_below,
    logarithmic,
    panel,
    series_style,
    share_heights,
    short,
)
from bcnoise.reporting.study_text import METHODS, arm_name, varied_in_words

_LABELS = {
    "normalized_score": "score: 0 random, 1 expert",
    "return": "imitator's return",
    "success": "imitator's success rate",
    "demonstration_return": "expert's return",
    "demonstration_cost": "return that the expert loses",
    "sigma": "noise σ",
    "episodes": "demonstrations",
}
_VALUES = {"sigma": "σ = {:g}", "episodes": "{:,} demonstrations"}
_MOST_PANELS = 12
_BARS = "Bars are 95% intervals across training seeds."


def measure_of(result: Study) -> str:
    return "normalized_score" if result.scored else "return"


def estimate_of(arm: Arm, measure: str) -> Interval:
    estimate: Interval = arm.return_ if measure == "return" else getattr(arm, measure)
    return estimate


def study_charts(result: Study) -> list[Chart]:
    if not (arms := result.arms):
        return []
    measure = measure_of(result)
    varied = bool(arms[0].varied)
    expert = 1 if measure == "normalized_score" else result.expert_return.mean if result.expert_return else None
    caption = f"{_BARS} The dashed line is the expert without noise."
    charts = [_varied_chart(result)] if varied else []
    if len({arm.sigma for arm in arms}) > 1 or not varied:
        panels = _panels(arms, measure, "sigma", expert)
        if arms[0].success:
            successes = _panels(arms, "success", "sigma", result.expert_success)
            charts.append(Chart("success-against-sigma", successes, f"How often the imitator succeeds. {caption}"))
        charts += [Chart("score-against-sigma", panels, f"What noise buys the imitator. {caption}"), _cost_chart(arms)]
    if len({arm.episodes for arm in arms}) > 1:
        panels = _panels(arms, measure, "episodes", expert)
        charts.append(Chart("score-against-size", panels, f"What more demonstrations buy. {caption}"))
    return [chart for chart in charts if len(chart.panels) <= _MOST_PANELS]


def _cost_chart(arms: Sequence[Arm]) -> Chart:
    """The evaluation has other starts than the demonstrations, so the expert's return there is no reference."""
    caption = "The expert's return while it demonstrates. No arm without noise has the same starts to compare it with."
    if not all(arm.demonstration_cost for arm in arms):
        return Chart("cost-of-demonstrating", _panels(arms, "demonstration_return", "sigma", None), caption)
    caption = f"What noise costs the expert while it demonstrates, against the same starts without noise. {_BARS}"
    if any(arm.method == "dart" for arm in arms):
        caption += " DART adds noise even at σ = 0."
    return Chart("cost-of-demonstrating", _panels(arms, "demonstration_cost", "sigma", 0), caption)


def _varied_chart(result: Study) -> Chart:
    """Against the size where that tells the varied values apart, and else against the values themselves."""
    sizes = {varied_in_words(arm.varied): arm.policy.parameters or 0 for arm in result.arms if arm.policy}
    by_size = len(set(sizes.values())) == len(sizes) > 1
    places = sizes if by_size else {words: at for at, words in enumerate(sizes)}
    lines: dict[str, list[Arm]] = {}
    for arm in sorted(result.arms, key=lambda arm: places[varied_in_words(arm.varied)]):
        lines.setdefault(f"{arm_name(arm.replace(varied={}))}, {arm.episodes:,} demonstrations", []).append(arm)
    measures = ["success", "return"] if result.arms[0].success else ["return"]
    every = [panel("parameters" if by_size else "", _LABELS[measure]) for measure in measures]
    for axes, measure in zip(every, measures, strict=True):
        for at, (label, line) in enumerate(lines.items()):
            xs = [places[varied_in_words(arm.varied)] for arm in line]
            error_bars(axes, xs, [estimate_of(arm, measure) for arm in line], label=label, **series_style(at))
        if measure == "return" and result.expert_return:
            axes.axhline(result.expert_return.mean, color=GREY, linestyle="--", linewidth=1)
        if measure == "success" and result.requirement:
            axes.axhline(result.requirement.success, color=GREY, linestyle=":", linewidth=1)
        if by_size:
            logarithmic(axes, "x")
        else:
            axes.set_xticks(list(places.values()), [short(words, 24) for words in places], rotation=20, ha="right")
        legend_below(axes)
    caption = f"{_BARS} The dashed line is the expert's return"
    caption += ", and the dotted one the required success rate." if result.requirement else "."
    return Chart("against-size" if by_size else "against-varied", every, caption)


def _panels(arms: Sequence[Arm], measure: str, along: str, reference: float | None) -> list[Axes]:
    """A line for each method, and a panel for each value of the other settings."""
    other = "episodes" if along == "sigma" else "sigma"
    ticks = sorted({getattr(arm, along) for arm in arms})
    methods = [method for method in METHODS if any(arm.method == method for arm in arms)]
    by_title: dict[str, list[Arm]] = {}
    for arm in arms:
        words = [_VALUES[other].format(getattr(arm, other)), varied_in_words(arm.varied)]
        by_title.setdefault(", ".join(filter(None, words)), []).append(arm)
    panels = [panel(_LABELS[along], _LABELS[measure]) for _ in by_title]
    for axes, (title, own) in zip(panels, by_title.items(), strict=True):
        for at, method in enumerate(methods):
            if line := [arm for arm in own if arm.method == method]:
                shift = 0.015 * (at - (len(methods) - 1) / 2) * (np.ptp(ticks) or 1)  # keeps the bars apart
                style = series_style(list(METHODS).index(method), label=METHODS[method])
                xs = [getattr(arm, along) + shift for arm in line]
                error_bars(axes, xs, [estimate_of(arm, measure) for arm in line], **style)
        if reference is not None:
            axes.axhline(reference, color=GREY, linestyle="--", linewidth=1)
        axes.set(title=textwrap.fill(title, 42), xticks=ticks)
        if len(ticks) == 1:
            axes.set_xlim(ticks[0] - 0.1, ticks[0] + 0.1)
        legend_below(axes)
    share_heights(panels)
    return panels
