"""Write the page of the paper's worked examples, and draw its figures."""

from pathlib import Path

import numpy as np
from scipy.stats import norm

from bcnoise.core.files import Json
from bcnoise.evaluation.summaries import Theory
from bcnoise.reporting.charts import GREY, Chart, house_style, legend_below, logarithmic, panel, series_style
from bcnoise.reporting.page import Answers, Sections, write_page
from bcnoise.reporting.table_files import write_csv
from bcnoise.reporting.theory_text import theory_finding, theory_tables
from bcnoise.theory import paper
from bcnoise.theory.examples import GAMMA, L_P, L_R, example2_value
from bcnoise.theory.tighter import gaussian_tv

_LIPSCHITZ_GAMMA = 0.75
_DIAMETER = 2.0  # of Example 2's states; it has one action


def write_theory_report(folder: Path, result: Theory, command: str) -> None:
    """Write the page of the worked examples, and their results.csv, into `folder`."""
    write_csv(folder, [point.to_json() for point in result.points])
    with house_style():
        sections: Sections = {
            "The gap with and without noise": [_gap_against_error(result), *theory_tables(result)],
            "Why the theory needs other tools for continuous actions": [_distances(), _value_functions()],
        }
        title = "The paper's worked examples"
        write_page(folder, title, result.warnings, Answers.of(theory_finding(result)), sections, {}, command)


def _line(number: int) -> Json:
    return series_style(number, marker="", linestyle=("-", "--", ":", "-.")[number % 4])


def _distances() -> Chart:
    every = [panel("action", "how likely it is", 2) for _ in range(3)]
    for axes, (shift, sigma, reach) in zip(every, ((1, 1, 4), (1, 0.05, 1), (0.4, 0.05, 1.3)), strict=True):
        actions = np.linspace(-reach, reach, 600) + shift / 2
        for at, (name, mean) in enumerate((("expert", 0), ("imitator", shift))):
            axes.plot(actions, norm.pdf(actions, mean, sigma), label=name, **_line(at))
        axes.set_title(f"σ = {sigma:g}: TV = {float(gaussian_tv(shift / sigma)):.2f}, W = {shift:g}")
        axes.legend()
    caption = (
        "The paper's Figure 1. Once the two policies' actions barely overlap, their total variation (TV) "
        "is 1 however near they are. The Wasserstein distance W, which here is the distance between their means, "
        "still tells. This matters because a deterministic policy is the narrowest distribution of all: a bound in TV "
        "says nothing of it, however good the copy. Noise makes the two overlap again."
    )
    return Chart("figure-1", every, caption)


def _value_functions() -> Chart:
    left = panel("state", "return from that state")
    right = panel("state", "return from that state")
    states = np.sinh(np.linspace(-8, 8, 801)) / np.sinh(8)  # dense near 0, where the slope is
    for axes, gamma in ((left, _LIPSCHITZ_GAMMA), (right, GAMMA)):
        axes.plot(states, example2_value(states, gamma), label="true return", **_line(0))
        axes.set_ylim(-1.6 / (1 - gamma), 1.6 / (1 - gamma))
    slope = paper.lipschitz_q_constant(L_R, L_P, 0, _LIPSCHITZ_GAMMA)
    left.plot(states, slope * states, label=f"Lipschitz bound, slope {slope:.2f}", **_line(1))
    for at, alpha in enumerate((0.3, 0.5, 0.7), 1):
        constant = paper.holder_q_constant(L_R, L_P, 0, GAMMA, alpha, _DIAMETER)
        bound = constant * np.sign(states) * np.abs(states) ** alpha
        right.plot(states, bound, label=f"Hölder bound, α = {alpha:g}", **_line(at))
    left.set_title(f"γ = {_LIPSCHITZ_GAMMA:g}: the slope is finite")
    right.set_title(f"γ = {GAMMA:g}: the slope at 0 is infinite")
    legend_below(left)
    legend_below(right)
    caption = (
        "The paper's Figure 2: the discounted return from each state of its Example 2. With the smaller γ, a straight "
        "line bounds it (a Lipschitz bound). With the larger, only a root of the distance does (a Hölder bound). "
        "This matters because an imitator's small error moves the state a little. Where the slope is infinite, that "
        "can cost far more return than the size of the error suggests."
    )
    return Chart("figure-2", [left, right], caption)


def _gap_against_error(result: Theory) -> Chart:
    axes = panel("action error ε", "discounted gap", 2.7)
    points = result.points
    sigma = f"σ = {result.sigma:g}"
    errors = [point.epsilon for point in points]
    clean = series_style(0)
    noisy = series_style(1)
    dashed = {"marker": "", "linestyle": "--"}
    for label, values, style in (
        (f"gap without noise, slope {result.clean_slope:.2f}", [p.clean_gap for p in points], clean),
        (f"Theorem 7, α = {result.alpha:g}", [p.theorem7 for p in points], clean | dashed),
        (f"gap with {sigma}, slope {result.noisy_slope:.2f}", [p.noisy_gap.mean for p in points], noisy),
        ("Theorem 8", [p.theorem8 for p in points], noisy | dashed),
    ):
        axes.plot(errors, values, label=label, **style)
    axes.axhline(-result.noisy_expert.mean, color=GREY, linestyle=":", label=f"what {sigma} costs the expert")
    logarithmic(axes, "x")
    logarithmic(axes, "y")
    legend_below(axes)
    caption = (
        "Without noise, a tenth of the error leaves more than a tenth of the gap. With noise it falls in step with "
        "the error, at a price to the expert that does not shrink. This matters when you choose σ: noise pays only "
        "where the gap without it lies above the dotted line."
    )
    return Chart("gap-against-epsilon", [axes], caption)
