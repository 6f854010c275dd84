"""The figures of a run or a comparison. Each function returns no chart if there is nothing to draw."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bcnoise.core.files import Json
from bcnoise.core.numbers import number
from bcnoise.core.records import Interval
from bcnoise.evaluation.measurement import Measurement
from bcnoise.evaluation.results import PolicyMetrics, Ranked, Variation
from bcnoise.evaluation.samples import rmse_by_step
from bcnoise.reporting.charts import GREY, Chart, error_bars, legend_below, logarithmic, panel, series_style, short
from bcnoise.reporting.document import setting
from bcnoise.reporting.frames import Seen
from bcnoise.reporting.parts import clean_of, noisy_of

_MOST_DOTS = 300


@dataclass(frozen=True)
class ReportedPolicy:
    """An evaluated imitator, with what is known of its training."""

    name: str
    metrics: PolicyMetrics
    measurement: Measurement
    history: list[Json]
    settings: Json
    frames: Seen = field(default_factory=dict)

    def curve(self, tag: str) -> tuple[list[int], list[float]]:
        entries = [entry for entry in self.history if tag in entry["values"]]
        return [entry["update"] for entry in entries], [entry["values"][tag] for entry in entries]


def _ends(estimate: Interval) -> list[float]:
    return [estimate.mean, *estimate.limits]


def distributions(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    charts = []
    for part in ("clean", "noisy"):
        pairs = [getattr(policy.measurement, part) for policy in policies]
        rows = [("expert", pairs[0].expert, GREY)] + [
            (short(policy.name, 20), pair.imitator, series_style(at)["color"])
            for at, (policy, pair) in enumerate(zip(policies, pairs, strict=True))
        ]
        if not (rows := [row for row in rows if row[1] is not None]):
            continue
        noise = "without noise" if part == "clean" else f"with {policies[0].metrics.evaluation.noise}"
        axes = panel("return of an episode", "", 0.7 + 0.3 * len(rows))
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
        charts.append(Chart(f"returns-{part}", [axes], caption))
    return charts


def variations(varied: Sequence[Variation] | None) -> list[Chart]:
    """A panel of returns for each name that was varied, and one of success rates where success is defined."""
    if not varied:
        return []
    first = varied[0].rows[0].outcomes.imitator
    measures = ["return", "success rate"] if first and first.success else ["return"]
    cells = list(itertools.product(varied, measures))
    every = [panel(short(variation.name), measure) for variation, measure in cells]
    for axes, (variation, measure) in zip(every, cells, strict=True):
        for number_, role in enumerate(("imitator", "expert")):
            if measure == "return":
                estimates = [getattr(row.clean, role) for row in variation.rows]
            else:
                estimates = [(side := getattr(row.outcomes, role)) and side.success for row in variation.rows]
            if all(estimates):
                places = [at + 0.04 * (1 - 2 * number_) for at in range(len(estimates))]  # keeps the bars apart
                error_bars(axes, places, estimates, label=role, **series_style(number_))
        axes.set_xticks(range(len(variation.rows)), [short(setting(row.value), 12) for row in variation.rows])
        legend_below(axes)
    return [Chart("varied", every, "Expert and imitator at each value, in the order given, with 95% intervals.")]


def snapshots(trainings: Sequence[Sequence[Ranked]]) -> list[Chart]:
    """The return and the error of each run's snapshots, in the order of their training."""
    if not trainings or (first := clean_of(trainings[0][0].metrics)).imitator is None:
        return []
    returns = panel("updates", "gap to the expert" if first.gap else "return")
    errors = panel("updates", "action error ε")
    for at, runs in enumerate(trainings):
        updates = np.array([run.settings["updates"] for run in runs])
        parts = [clean_of(run.metrics) for run in runs]
        style = series_style(at, label=short(runs[-1].name) if len(trainings) > 1 else "imitator")
        error_bars(returns, updates.tolist(), [x for part in parts if (x := part.gap or part.imitator)], **style)
        errors.plot(updates, [part.epsilon or 0 for part in parts], **style)
    if first.gap:
        returns.axhline(0, color=GREY, linestyle="--", label="expert")
    logarithmic(errors, "y", [clean_of(run.metrics).epsilon or 0 for runs in trainings for run in runs])
    panels = [returns] if first.epsilon is None else [returns, errors]
    for axes in panels:
        legend_below(axes)
    caption = "Each snapshot on the same episodes, without noise. Bars are 95% intervals."
    return [Chart("snapshots", panels, caption)]


def gap_against_epsilon(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    parts = [clean_of(policy.metrics) for policy in policies]
    errors = [part.epsilon or 0.0 for part in parts]
    intervals = [part.gap for part in parts if part.gap]
    if not intervals:
        return []
    axes = panel("action error ε, without noise", "gap in return, without noise")
    for at, (policy, error, gap) in enumerate(zip(policies, errors, intervals, strict=True)):
        error_bars(axes, [error], [gap], label=short(policy.name), **series_style(at, linestyle=""))
    gaps = [end for gap in intervals for end in _ends(gap)]
    if len(policies) == 1 and (earlier := policies[0].curve("gap/mean")[1]):
        monitored = policies[0].curve("error/epsilon")[1]
        axes.plot(monitored, earlier, "o", color=GREY, fillstyle="none", label="snapshots, on a few episodes")
        errors = errors + monitored
        gaps = gaps + earlier
    caption = "The gap without noise against ε, with 95% intervals. An axis that reaches zero is linear near it."
    alpha = policies[0].metrics.alpha
    positive = [x for x in errors if x > 0]
    if alpha is not None and positive and (height := max(map(abs, gaps))):
        span = np.geomspace(min(positive) / 2, 2 * max(positive), 20)
        guide = height * (span / max(positive)) ** alpha.value
        axes.plot(span, guide, "--", color=GREY, label=f"slope α = {number(alpha.value)}")
        caption += " The dashed guide has the slope α and an arbitrary height: it is not a bound."
    logarithmic(axes, "x", errors)
    logarithmic(axes, "y", gaps)
    legend_below(axes)
    return [Chart("gap-against-epsilon", [axes], caption)]


def gap_against_bound(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    if policies[0].metrics.theorem8 is None:
        return []
    noise = policies[0].metrics.evaluation.noise
    axes = panel("mean action error, with noise", "discounted gap, with noise")
    distances = [noisy_of(policy.metrics).wasserstein or 0.0 for policy in policies]
    heights = [policy.metrics.theorem8.bound for policy in policies if policy.metrics.theorem8]
    vacuous = [policy.metrics.theorem8.vacuous for policy in policies if policy.metrics.theorem8]
    label = "Theorem 8 bound" + (", vacuous" if all(vacuous) else ", vacuous for some" if any(vacuous) else "")
    axes.plot(distances, heights, "_", color="black", markersize=14, markeredgewidth=2, label=label)
    if max(distances) > 0:  # the bound is linear in the term; an observed Q_max can differ between policies
        slope = max(bound / x for bound, x in zip(heights, distances, strict=True) if x)
        span = np.geomspace(min(filter(None, distances)) / 2, 2 * max(distances), 20)
        axes.plot(span, slope * span, color="black", linewidth=0.7)
    for at, (policy, distance) in enumerate(zip(policies, distances, strict=True)):
        if gap := noisy_of(policy.metrics).discounted_gap:
            error_bars(axes, [distance], [gap], label=short(policy.name), **series_style(at, linestyle=""))
            heights += _ends(gap)
    logarithmic(axes, "x", distances)
    logarithmic(axes, "y", heights)
    legend_below(axes)
    caption = (
        f"The discounted gap with {noise} on both policies, with 95% intervals, under its Theorem 8 bound, which is an "
        "estimate. The bound grows with the mean size of the action error, which the paper calls the Wasserstein term."
    )
    return [Chart("gap-against-bound", [axes], caption)]


def learning_curves(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    charts = []
    alone = len(policies) == 1
    if losses := [x for one in policies for tag in ("loss/training", "loss/validation") for x in one.curve(tag)[1]]:
        axes = panel("updates", "loss of scaled actions")
        for at, policy in enumerate(policies):
            validation = policy.curve("loss/validation")
            style = series_style(at, markevery=[-1])
            if validation[0]:
                axes.plot(*validation, label="validation" if alone else short(policy.name), **style)
            if (alone or not validation[0]) and (training := policy.curve("loss/training"))[0]:
                label = "training" if alone else f"{short(policy.name, 24)}, training"
                axes.plot(*training, label=label, color=GREY, linestyle="--")
        logarithmic(axes, "y", losses)
        legend_below(axes)
        charts.append(Chart("loss", [axes], "The loss on held-out episodes, as training went on."))
    if watched := [(at, one) for at, one in enumerate(policies) if one.curve("return/imitator")[0]]:
        axes = panel("updates", "return while training")
        for at, policy in watched:
            axes.plot(*policy.curve("return/imitator"), label=short(policy.name), **series_style(at))
        if alone and (expert := policies[0].curve("return/expert")[1]):
            axes.axhline(expert[0], color=GREY, linestyle="--", label="expert")
        legend_below(axes)
        counts = " or ".join(sorted({str(one.settings.get("monitor_episodes", "a few")) for _, one in watched}))
        caption = f"The return at each snapshot, on only {counts} episodes, which the final evaluation does not use."
        charts.append(Chart("monitoring", [axes], caption))
    return charts


def error_along_episode(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    errors = [one.measurement.clean.errors or one.measurement.noisy.errors for one in policies]
    if not errors[0]:
        return []
    axes = panel("step of the episode", "root MSE of the action")
    curves = [rmse_by_step(one) for one in errors]
    for at, (policy, curve) in enumerate(zip(policies, curves, strict=True)):
        axes.plot(curve, label=short(policy.name), **series_style(at, markevery=[0], linewidth=1))
    if len(policies) > 1:
        logarithmic(axes, "y", np.concatenate(curves).tolist())
        legend_below(axes)
    caption = "The error at each step of the expert's episodes. Late steps rest on the few episodes that last."
    return [Chart("error-along-episode", [axes], caption)]
