"""The figures of a run or a comparison. Each function returns no chart if there is nothing to draw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bcnoise.evaluation.assessment import Assessment
from bcnoise.evaluation.samples import rmse_by_step
from bcnoise.files import Json
from bcnoise.reporting.charts import GREY, Chart, error_bars, legend_below, logarithmic, panels, series_style, short
from bcnoise.reporting.document import lookup, number
from bcnoise.reporting.run_text import evaluation_noise

_MOST_DOTS = 300


@dataclass(frozen=True)
class Candidate:
    """An evaluated imitator, with what is known of its training."""

    name: str
    metrics: Json
    assessment: Assessment
    history: list[Json]
    settings: Json

    def curve(self, tag: str) -> tuple[list[int], list[float]]:
        entries = [entry for entry in self.history if tag in entry["values"]]
        return [entry["update"] for entry in entries], [entry["values"][tag] for entry in entries]


def _ends(estimate: Json) -> list[float]:
    return [value for value in estimate.values() if value is not None]


def distributions(candidates: Sequence[Candidate]) -> list[Chart]:
    charts = []
    for part in ("clean", "noisy"):
        pairs = [getattr(candidate.assessment, part) for candidate in candidates]
        rows = [("expert", pairs[0].expert, GREY)] + [
            (short(candidate.name, 24), pair.imitator, series_style(at)["color"])
            for at, (candidate, pair) in enumerate(zip(candidates, pairs, strict=True))
        ]
        if not (rows := [row for row in rows if row[1] is not None]):
            continue
        noise = "without noise" if part == "clean" else f"with {evaluation_noise(candidates[0].metrics)}"
        figure, (axes,) = panels(1, f"return of an episode, {noise}", "policy", 1.3 + 0.36 * len(rows))
        for at, (_, returns, colour) in enumerate(rows):
            ordered = np.sort(returns.total)
            shown = ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), _MOST_DOTS)).astype(int)]
            jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(shown))
            axes.plot(shown, at + jitter, ".", color=colour, alpha=0.45, markeredgewidth=0)
            axes.plot(np.percentile(ordered, (25, 75)), (at, at), color="black")
            axes.plot(np.median(ordered), at, "|", color="black", markersize=13, markeredgewidth=1.5)
        axes.set_yticks(range(len(rows)), [name for name, _, _ in rows])
        axes.set_ylim(len(rows) - 0.4, -0.6)
        caption = f"Returns {noise}: a dot for each episode (up to {_MOST_DOTS}), the median and the quartiles."
        charts.append(Chart(f"returns-{part}", figure, caption))
    return charts


def gap_against_epsilon(candidates: Sequence[Candidate]) -> list[Chart]:
    if lookup(candidates[0].metrics, "clean.gap") is None:
        return []
    figure, (axes,) = panels(1, "action error ε, without noise", "gap J_E − J_I, without noise")
    parts = [candidate.metrics["clean"] for candidate in candidates]
    for at, (candidate, part) in enumerate(zip(candidates, parts, strict=True)):
        style = series_style(at, linestyle="")
        error_bars(axes, [part["epsilon"]], [part["gap"]], label=short(candidate.name), **style)
    errors, gaps = [part["epsilon"] for part in parts], [x for part in parts for x in _ends(part["gap"])]
    if len(candidates) == 1 and (earlier := candidates[0].curve("gap/mean")[1]):
        monitored = candidates[0].curve("error/epsilon")[1]
        axes.plot(monitored, earlier, "o", color=GREY, fillstyle="none", label="snapshots, on monitoring episodes")
        errors, gaps = errors + monitored, gaps + earlier
    alpha, positive = lookup(candidates[0].metrics, "alpha.value"), [x for x in errors if x > 0]
    if alpha is not None and positive and (height := max(map(abs, gaps))):
        span = np.geomspace(min(positive) / 2, 2 * max(positive), 20)
        guide = height * (span / max(positive)) ** alpha
        axes.plot(span, guide, "--", color=GREY, label=f"slope α = {number(alpha)}")
    logarithmic(axes, "x", errors)
    logarithmic(axes, "y", gaps)
    legend_below(figure, axes)
    caption = (
        "The gap without noise against ε, with 95% intervals. The dashed guide has the slope α and an arbitrary "
        "height: it is not a bound. An axis that reaches zero is linear near it."
    )
    return [Chart("gap-against-epsilon", figure, caption)]


def gap_against_bound(candidates: Sequence[Candidate]) -> list[Chart]:
    if candidates[0].metrics["theorem8"] is None:
        return []
    noise = evaluation_noise(candidates[0].metrics)
    figure, (axes,) = panels(1, f"Wasserstein term E|d|, with {noise}", f"discounted gap, with {noise}")
    distances = [candidate.metrics["noisy"]["wasserstein"] for candidate in candidates]
    heights = [candidate.metrics["theorem8"]["bound"] for candidate in candidates]
    axes.plot(distances, heights, "_", color="black", markersize=14, markeredgewidth=2, label="Theorem 8 bound")
    if max(distances) > 0:  # the bound is linear in the term; an observed Q_max can differ between policies
        slope = max(bound / x for bound, x in zip(heights, distances, strict=True) if x)
        span = np.geomspace(min(filter(None, distances)) / 2, 2 * max(distances), 20)
        axes.plot(span, slope * span, color="black", linewidth=0.7)
    for at, (candidate, distance) in enumerate(zip(candidates, distances, strict=True)):
        if gap := candidate.metrics["noisy"]["discounted_gap"]:
            error_bars(axes, [distance], [gap], label=short(candidate.name), **series_style(at, linestyle=""))
            heights += _ends(gap)
    logarithmic(axes, "x", distances)
    logarithmic(axes, "y", heights)
    legend_below(figure, axes)
    caption = (
        "The discounted gap with noise on both policies, with 95% intervals, under its Theorem 8 bound, which "
        "is an estimate. The theorem bounds this gap and no other."
    )
    return [Chart("gap-against-bound", figure, caption)]


def learning_curves(candidates: Sequence[Candidate]) -> list[Chart]:
    charts = []
    alone = len(candidates) == 1
    if losses := [x for c in candidates for tag in ("loss/training", "loss/validation") for x in c.curve(tag)[1]]:
        figure, (axes,) = panels(1, "updates", "loss: MSE of scaled actions")
        for at, candidate in enumerate(candidates):
            validation, style = candidate.curve("loss/validation"), series_style(at, markevery=[-1])
            if validation[0]:
                axes.plot(*validation, label="validation" if alone else short(candidate.name), **style)
            if (alone or not validation[0]) and (training := candidate.curve("loss/training"))[0]:
                label = "training" if alone else f"{short(candidate.name, 24)}, training"
                axes.plot(*training, label=label, color=GREY, linestyle="--")
        logarithmic(axes, "y", losses)
        legend_below(figure, axes)
        charts.append(Chart("loss", figure, "The loss on held-out episodes, as training went on."))
    if watched := [(at, c) for at, c in enumerate(candidates) if c.curve("return/imitator")[0]]:
        figure, (axes,) = panels(1, "updates", "return on monitoring episodes")
        for at, candidate in watched:
            axes.plot(*candidate.curve("return/imitator"), label=short(candidate.name), **series_style(at))
        if alone and (expert := candidates[0].curve("return/expert")[1]):
            axes.axhline(expert[0], color=GREY, linestyle="--", label="expert")
        legend_below(figure, axes)
        caption = "The return at each snapshot, on a few episodes that the final evaluation does not use."
        charts.append(Chart("monitoring", figure, caption))
    return charts


def error_along_episode(candidates: Sequence[Candidate]) -> list[Chart]:
    errors = [c.assessment.clean.errors or c.assessment.noisy.errors for c in candidates]
    if not errors[0]:
        return []
    figure, (axes,) = panels(1, "step of the episode", "root mean squared action error")
    curves = [rmse_by_step(one) for one in errors]
    for at, (candidate, curve) in enumerate(zip(candidates, curves, strict=True)):
        axes.plot(curve, label=short(candidate.name), **series_style(at, markevery=[0], linewidth=1))
    if len(candidates) > 1:
        logarithmic(axes, "y", np.concatenate(curves).tolist())
        legend_below(figure, axes)
    caption = "The error at each step of the expert's episodes. Late steps rest on the few episodes that last."
    return [Chart("error-along-episode", figure, caption)]
