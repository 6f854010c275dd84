"""The page of the paper's worked examples."""

from pathlib import Path

import numpy as np
from scipy.stats import norm

from bcnoise.core.files import Json
from bcnoise.evaluation.summaries import Theory
from bcnoise.reporting.charts import GREY, Chart, house_style, legend_below, logarithmic, panels, series_style
from bcnoise.reporting.page import Sections, write_csv, write_page
from bcnoise.reporting.theory_text import theory_finding, theory_tables
from bcnoise.theory import paper
from bcnoise.theory.examples import GAMMA, L_P, L_R, example2_value
from bcnoise.theory.tighter import gaussian_tv

_LIPSCHITZ_GAMMA = 0.75
_DIAMETER = 2.0  # of Example 2's states; it has one action


def write_theory_report(folder: Path, result: Theory, command: str) -> None:
    with house_style():
        sections: Sections = {
            "Why Wasserstein, and why Hölder": [_distances(), _value_functions()],
            "Theorem 4's MDP": [_gap_against_error(result), *theory_tables(result)],
        }
        write_page(
            folder, "The paper's worked examples", result.warnings, theory_finding(result), sections, {}, command
        )
    write_csv(folder, [point.to_json() for point in result.points])


def _line(number: int) -> Json:
    return series_style(number, marker="", linestyle=("-", "--", ":", "-.")[number % 4])


def _distances() -> Chart:
    figure, every = panels(3, "action", "density", 2.7)
    for axes, (shift, sigma, reach) in zip(every, ((1, 1, 4), (1, 0.05, 1), (0.4, 0.05, 1.3)), strict=True):
        actions = np.linspace(-reach, reach, 600) + shift / 2
        for at, (name, mean) in enumerate((("μ", 0), ("ν", shift))):
            axes.plot(actions, norm.pdf(actions, mean, sigma), label=name, **_line(at))
        axes.set_title(f"σ = {sigma:g}: TV = {float(gaussian_tv(shift / sigma)):.2f}, W = {shift:g}")
        axes.legend()
    caption = "Figure 1. Once two laws barely overlap, total variation is 1 however near they are; W still tells."
    return Chart("figure-1", figure, caption)


def _value_functions() -> Chart:
    figure, (left, right) = panels(2, "state s", "value V(s)")
    states = np.sinh(np.linspace(-8, 8, 801)) / np.sinh(8)  # dense near 0, where the slope is
    for axes, gamma in ((left, _LIPSCHITZ_GAMMA), (right, GAMMA)):
        axes.plot(states, example2_value(states, gamma), label="V", **_line(0))
        axes.set_ylim(-1.6 / (1 - gamma), 1.6 / (1 - gamma))
    slope = paper.lipschitz_q_constant(L_R, L_P, 0, _LIPSCHITZ_GAMMA)
    left.plot(states, slope * states, label=f"Lipschitz bound, slope {slope:.2f}", **_line(1))
    for at, alpha in enumerate((0.3, 0.5, 0.7), 1):
        constant = paper.holder_q_constant(L_R, L_P, 0, GAMMA, alpha, _DIAMETER)
        bound = constant * np.sign(states) * np.abs(states) ** alpha
        right.plot(states, bound, label=f"Hölder bound, α = {alpha:g}", **_line(at))
    left.set_title(f"γ = {_LIPSCHITZ_GAMMA:g}: γ L_p < 1")
    right.set_title(f"γ = {GAMMA:g}: γ L_p > 1")
    left.legend()
    right.legend()
    caption = (
        "Figure 2. Example 2's value function. On the left the Lipschitz bound is tight. On the right the slope "
        "at 0 is infinite, and only Theorem 5's Hölder bounds hold."
    )
    return Chart("figure-2", figure, caption)


def _gap_against_error(result: Theory) -> Chart:
    figure, (axes,) = panels(1, "action error ε", "discounted gap", 3.8)
    points, sigma = result.points, f"σ = {result.sigma:g}"
    errors = [point.epsilon for point in points]
    clean, noisy, dashed = series_style(0), series_style(1), {"marker": "", "linestyle": "--"}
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
    legend_below(figure, axes)
    caption = "Noise restores a gap that is linear in ε, at a price to the expert that does not shrink with ε."
    return Chart("gap-against-epsilon", figure, caption)
