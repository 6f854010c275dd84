"""Draw the figures of a run or a comparison. Each function returns no chart if there is nothing to draw."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bcnoise.core.files import Json
from bcnoise.core.records import Interval
from bcnoise.evaluation.measurement import Measurement
from bcnoise.evaluation.quantities import quantity, value_at
from bcnoise.evaluation.results import PolicyMetrics, Ranked, Until, Variation
from bcnoise.evaluation.samples import rmse_by_step
from bcnoise.reporting.charts import (
    GREY,
    MOST_DIFFERENCES,
    Chart,
    differences_panel,
    error_bars,
    legend_below,
    logarithmic,
    panel,
    series_style,
    short,
)
from bcnoise.reporting.document import setting
from bcnoise.reporting.frames import Seen
from bcnoise.reporting.replays import Replayed
from bcnoise.reporting.tensorboard import curve_tag

_MOST_DOTS = 300


class TrainingCurve(NamedTuple):
    """A curve holds the values that were logged under one tag, with the updates at which they were."""

    updates: list[int]
    values: list[float]


@dataclass(frozen=True)
class ReportedPolicy:
    """This is an evaluated imitator, with what is known of its training."""

    name: str
    metrics: PolicyMetrics
    measurement: Measurement
    history: list[Json]
    settings: Json
    frames: Seen = field(default_factory=dict)
    replayed: Replayed | None = None
    task: str | None = None  # the first, if it must be told one

    def curve(self, tag: str) -> TrainingCurve:
        entries = [entry for entry in self.history if tag in entry["values"]]
        updates = [entry["update"] for entry in entries]
        return TrainingCurve(updates, [entry["values"][tag] for entry in entries])


def _ends(estimate: Interval) -> list[float]:
    return [estimate.mean, *estimate.limits]


def distributions(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    """Draw the return of each episode, without noise and with it."""
    charts = []
    for part in ("clean", "noisy"):
        pairs = [getattr(policy.measurement, part) for policy in policies]
        rows = [("expert", pairs[0].expert, GREY)]
        for at, (policy, pair) in enumerate(zip(policies, pairs, strict=True)):
            rows.append((short(policy.name, 20), pair.imitator, series_style(at)["color"]))
        rows = [(name, returns, colour) for name, returns, colour in rows if returns is not None]
        if not rows:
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
    """Draw a panel of returns for each varied name, and one of success rates where success is defined."""
    if not varied:
        return []
    first = varied[0].rows[0].outcomes.imitator
    measures = ["return", "success rate"] if first and first.success else ["return"]
    cells = list(itertools.product(varied, measures))
    every = [panel(short(variation.name), measure) for variation, measure in cells]
    for axes, (variation, measure) in zip(every, cells, strict=True):
        for number_, role in enumerate(("imitator", "expert")):
            if measure == "return":
                estimates = [value_at(row, f"clean.{role}") for row in variation.rows]
            else:
                estimates = [value_at(row, f"outcomes.{role}.success") for row in variation.rows]
            if all(estimates):
                places = [at + 0.04 * (1 - 2 * number_) for at in range(len(estimates))]  # keeps the bars apart
                error_bars(axes, places, estimates, label=role, **series_style(number_))
        axes.set_xticks(range(len(variation.rows)), [short(setting(row.value), 12) for row in variation.rows])
        legend_below(axes)
    for variation in varied:
        gaps = [(setting(row.value), row.clean.gap) for row in variation.rows if row.clean.gap]
        if 0 < len(gaps) <= MOST_DIFFERENCES:
            every.append(differences_panel("return lost to the expert", gaps))
            every[-1].set_ylabel(short(variation.name))
    caption = "Expert and imitator at each value, in the order given, and then their difference, with 95% intervals."
    return [Chart("varied", every, caption)]


def differences(label: str, rows: Sequence[tuple[str, Interval | None]], paired: str) -> list[Chart]:
    """Draw the differences in return that a verdict or a ranking goes by."""
    known = [(name, difference) for name, difference in rows if difference][:MOST_DIFFERENCES]
    if not known:
        return []
    caption = (
        f"The {label}, {paired}, with 95% intervals. A bar that stays clear of the zero line is a measurable "
        "difference, even where the policies' own returns overlap."
    )
    return [Chart("differences", [differences_panel(label, known)], caption)]


def rounds(until: Until | None) -> list[Chart]:
    """Draw how each round's policy did, beside the target."""
    if until is None:
        return []
    axes = panel("round", "score" if until.success is None else "success rate")
    numbered = list(enumerate(until.history, 1))
    screened = [(at, one.screened.value) for at, one in numbered if one.screened]
    tested = [(at, one.test.estimate.value) for at, one in numbered if one.test]
    for at, (label, points) in enumerate((("on a few episodes", screened), ("in a test", tested))):
        if points:
            axes.plot(*zip(*points, strict=True), label=label, **series_style(at, linestyle="" if at else "-"))
    axes.axhline(until.success or until.score or 0, color=GREY, linestyle="--", label="target")
    axes.set_xlim(0.5, len(numbered) + 0.5)
    axes.locator_params("x", integer=True, min_n_ticks=1)
    legend_below(axes)
    caption = "How each round's policy did. These are estimates: a test must clear the target by a margin to show it."
    return [Chart("rounds", [axes], caption)]


def snapshots(trainings: Sequence[Sequence[Ranked]]) -> list[Chart]:
    """Draw the return and the error of each run's snapshots, in the order of their training."""
    if not trainings or (first := trainings[0][0].metrics.without_noise).imitator is None:
        return []
    returns = panel("updates", "gap to the expert" if first.gap else "return")
    errors = panel("updates", quantity("clean.epsilon").label)
    for at, runs in enumerate(trainings):
        updates = np.array([run.settings["updates"] for run in runs])
        parts = [run.metrics.without_noise for run in runs]
        style = series_style(at, label=short(runs[-1].name) if len(trainings) > 1 else "imitator")
        estimates = [part.gap or part.imitator for part in parts]
        error_bars(returns, updates.tolist(), list(filter(None, estimates)), **style)
        errors.plot(updates, [part.epsilon or 0 for part in parts], **style)
    if first.gap:
        returns.axhline(0, color=GREY, linestyle="--", label="expert")
    logarithmic(errors, "y", [run.metrics.without_noise.epsilon or 0 for runs in trainings for run in runs])
    panels = [returns] if first.epsilon is None else [returns, errors]
    for axes in panels:
        legend_below(axes)
    caption = "Each snapshot on the same episodes, without noise. Bars are 95% intervals."
    return [Chart("snapshots", panels, caption)]


def gap_against_epsilon(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    """Draw the gap without noise against the action error, with the slope that theory's rate has."""
    parts = [policy.metrics.without_noise for policy in policies]
    errors = [part.epsilon or 0.0 for part in parts]
    intervals = [part.gap for part in parts if part.gap]
    if not intervals:
        return []
    axes = panel(f"{quantity('clean.epsilon').label}, without noise", "gap in return, without noise")
    for at, (policy, error, gap) in enumerate(zip(policies, errors, intervals, strict=True)):
        error_bars(axes, [error], [gap], label=short(policy.name), **series_style(at, linestyle=""))
    gaps = [end for gap in intervals for end in _ends(gap)]
    if len(policies) == 1 and (earlier := policies[0].curve(curve_tag("clean.gap")).values):
        monitored = policies[0].curve(curve_tag("clean.epsilon")).values
        axes.plot(monitored, earlier, "o", color=GREY, fillstyle="none", label="snapshots, on a few episodes")
        errors = errors + monitored
        gaps = gaps + earlier
    caption = "The gap without noise against ε, with 95% intervals. An axis that reaches zero is linear near it."
    alpha = policies[0].metrics.alpha
    positive = [x for x in errors if x > 0]
    if alpha is not None and positive and (height := max(map(abs, gaps))):
        span = np.geomspace(min(positive) / 2, 2 * max(positive), 20)
        guide = height * (span / max(positive)) ** alpha.value
        axes.plot(span, guide, "--", color=GREY, label="how fast theory says it must fall")
        caption += " The dashed guide has the slope α and an arbitrary height: it is not a bound."
    logarithmic(axes, "x", errors)
    logarithmic(axes, "y", gaps)
    legend_below(axes)
    return [Chart("gap-against-epsilon", [axes], caption)]


def gap_against_bound(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    """Draw the discounted gap with noise under its Theorem 8 bound."""
    if policies[0].metrics.theorem8 is None:
        return []
    noise = policies[0].metrics.evaluation.noise
    axes = panel(quantity("noisy.wasserstein").label, "discounted gap, with noise")
    distances = [policy.metrics.with_noise.wasserstein or 0.0 for policy in policies]
    heights = [policy.metrics.theorem8.bound for policy in policies if policy.metrics.theorem8]
    vacuous = [policy.metrics.theorem8.vacuous for policy in policies if policy.metrics.theorem8]
    label = quantity("theorem8.bound").heading
    if any(vacuous):
        label += ", vacuous" if all(vacuous) else ", vacuous for some"
    axes.plot(distances, heights, "_", color="black", markersize=14, markeredgewidth=2, label=label)
    if max(distances) > 0:  # the bound is linear in the term; an observed Q_max can differ between policies
        slope = max(bound / x for bound, x in zip(heights, distances, strict=True) if x)
        span = np.geomspace(min(filter(None, distances)) / 2, 2 * max(distances), 20)
        axes.plot(span, slope * span, color="black", linewidth=0.7)
    for at, (policy, distance) in enumerate(zip(policies, distances, strict=True)):
        if gap := policy.metrics.with_noise.discounted_gap:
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


def losses(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    """Draw the validation losses, and the training loss of a policy that is alone or has no other."""
    curves = [(one.curve("loss/training"), one.curve("loss/validation")) for one in policies]
    values = [loss for training, validation in curves for loss in (*training.values, *validation.values)]
    if not values:
        return []
    alone = len(policies) == 1
    axes = panel("updates", "error that training reduces")
    for at, (policy, (training, validation)) in enumerate(zip(policies, curves, strict=True)):
        if validation.values:
            label = "held-out episodes" if alone else short(policy.name)
            axes.plot(*validation, label=label, **series_style(at, markevery=[-1]))
        if training.values and (alone or not validation.values):
            label = "training episodes" if alone else f"{short(policy.name, 24)}, training"
            axes.plot(*training, label=label, color=GREY, linestyle="--")
    logarithmic(axes, "y", values)
    legend_below(axes)
    return [
        Chart(
            "loss",
            [axes],
            "The loss as training went on. If it rises on held-out episodes, the rest are being learnt by heart.",
        )
    ]


def monitored_returns(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    """Draw the returns that were measured at the snapshots, while training went on."""
    tag = curve_tag("clean.imitator")
    watched = {at: one for at, one in enumerate(policies) if one.curve(tag).values}
    if not watched:
        return []
    axes = panel("updates", "return while training")
    for at, policy in watched.items():
        axes.plot(*policy.curve(tag), label=short(policy.name), **series_style(at))
    expert = policies[0].curve(curve_tag("clean.expert")).values
    if len(policies) == 1 and expert:
        axes.axhline(expert[0], color=GREY, linestyle="--", label="expert")
    legend_below(axes)
    counts = {str(one.settings.get("monitor_episodes", "a few")) for one in watched.values()}
    episodes = " or ".join(sorted(counts))
    caption = f"The return at each snapshot, on only {episodes} episodes, which the final evaluation does not use."
    return [Chart("monitoring", [axes], caption)]


def error_along_episode(policies: Sequence[ReportedPolicy]) -> list[Chart]:
    """Draw the action error at each step of the expert's episodes."""
    errors = [one.measurement.clean.errors or one.measurement.noisy.errors for one in policies]
    if not errors[0]:
        return []
    axes = panel("step of the episode", "typical error of the action")
    curves = [rmse_by_step(one) for one in errors]
    for at, (policy, curve) in enumerate(zip(policies, curves, strict=True)):
        axes.plot(curve, label=short(policy.name), **series_style(at, markevery=[0], linewidth=1))
    if len(policies) > 1:
        logarithmic(axes, "y", np.concatenate(curves).tolist())
        legend_below(axes)
    caption = "The error at each step of the expert's episodes. Late steps rest on the few episodes that last."
    return [Chart("error-along-episode", [axes], caption)]
