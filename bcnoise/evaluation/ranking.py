"""Imitators that ran on the same episodes are ranked, and the runs of a study are compared seed by seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bcnoise.core.files import Json
from bcnoise.core.records import Interval
from bcnoise.evaluation.intervals import difference_interval, student_interval, within
from bcnoise.evaluation.measurement import Measurement
from bcnoise.evaluation.results import Ranked, Standing
from bcnoise.evaluation.samples import rmse
from bcnoise.evaluation.summaries import ListedRun, OverTasks, StudyRun
from bcnoise.evaluation.verdict import Contest, Side
from bcnoise.sim.ids import family


def rank(measurements: Sequence[Measurement]) -> list[tuple[int, Standing]]:
    """Return the imitators' positions from the best down, each with its difference from the best.

    The order is by success where that is defined, and then by return without noise. If the imitators were not run,
    it is by their error.
    """
    sides = [one.side for one in measurements if one.side is not None]
    if not sides:
        errors = [rmse(one.noisy.errors or one.clean.errors) for one in measurements]
        order = np.argsort(errors, kind="stable").tolist()
        return [(at, Standing()) for at in order]
    order = sorted(range(len(sides)), key=lambda at: _merit(sides[at]), reverse=True)
    best = sides[order[0]]
    paired = all(side.returns.paired_with(best.returns) for side in sides)
    ran_alone = measurements[0].metrics.guarded is None
    independent = not any(one.metrics.no_guarantee for one in measurements)
    standings = []
    for at in order:
        contest = Contest(best, sides[at], measurements[at].random_returns, measurements[at].return_range)
        difference = Interval(mean=0, low=0, high=0)
        if at != order[0]:
            difference = difference_interval(sides[at].returns, best.returns)
        # Under a guard, the returns are partly the expert's.
        behind = contest.measurably_behind if ran_alone else contest.successes_differ
        standing = Standing(
            difference_from_best=difference if ran_alone else None,
            success_from_best=None if best.succeeded is None else 0.0 - contest.success_gap,
            distinguishable=behind and independent,
            firmly_behind=behind and independent and contest.firmly_behind,
            paired=paired,
        )
        standings.append((at, standing))
    return standings


def _merit(side: Side) -> tuple[int, float]:
    successes = 0 if side.succeeded is None else int(side.succeeded.sum())
    return successes, float(side.returns.values.mean())


@dataclass(frozen=True)
class Lead:
    """A lead says how surely the first policy of a comparison is the best.

    A firm lead would survive a failure too rare to have appeared, and a measurable one might not. Policies that were
    not run are ranked by their error alone.
    """

    strength: Literal["firm", "measurable", "not shown", "not run"]
    tied: list[Ranked]  # the others that are not measurably behind

    def place_of(self, run: Ranked) -> Literal["best", "may be best", "behind"] | None:
        """Say where one of the policies stands, unless they were not run."""
        if self.strength == "not run":
            return None
        if run.distinguishable:
            return "behind"
        return "best" if self.strength == "firm" else "may be best"


def lead_among(runs: Sequence[Ranked]) -> Lead:
    """Decide how far the first of these policies leads the others."""
    first, *others = runs
    tied = [run for run in others if not run.distinguishable]
    if first.distinguishable is None:
        return Lead("not run", tied)
    if all(run.firmly_behind for run in others):
        return Lead("firm", tied)
    return Lead("not shown" if tied else "measurable", tied)


def effect_of_training(change: Interval) -> Literal["raised", "lowered", "not shown", "one start"]:
    """Decide what training did to the return, from its change between two snapshots."""
    if change.low is None:
        return "one start"
    if not change.excludes_zero:
        return "not shown"
    return "raised" if change.mean > 0 else "lowered"


def differing(settings: Sequence[Json]) -> list[str]:
    """Return the keys whose values are not the same in all of `settings`."""
    keys = dict.fromkeys(key for one in settings for key in one)
    return [key for key in keys if any(one.get(key) != settings[0].get(key) for one in settings)]


def snapshots_by_run(settings: Sequence[Json]) -> list[list[int]]:
    """Group the policies' positions by training run, in training order, if any two are of one run."""
    runs: dict[str, list[int]] = {}
    for at, one in enumerate(settings):
        if one.get("updates") is None:
            return []
        shared_by_snapshots = repr(sorted((one | {"updates": None}).items()))
        runs.setdefault(shared_by_snapshots, []).append(at)
    ordered = [sorted(runs[key], key=lambda at: settings[at]["updates"]) for key in sorted(runs)]
    spans_updates = any(settings[run[0]]["updates"] < settings[run[-1]]["updates"] for run in ordered)
    return ordered if spans_updates else []


def trainings_among(runs: Sequence[Ranked]) -> list[list[Ranked]]:
    """Group a comparison's policies as `snapshots_by_run` groups their positions."""
    positions = snapshots_by_run([run.settings for run in runs])
    return [[runs[at] for at in training] for training in positions]


def changes_in_training(measurements: Sequence[Measurement], settings: Sequence[Json]) -> dict[int, Interval]:
    """Return, by position, each later snapshot's return less that of the first of its run."""
    changes = {}
    for first, *later in snapshots_by_run(settings):
        for at in later:
            ours = measurements[at].clean.imitator
            theirs = measurements[first].clean.imitator
            if ours is not None and theirs is not None:
                changes[at] = difference_interval(ours.sample(), theirs.sample())
    return changes


def difference_by_seed(
    first: Sequence[StudyRun], second: Sequence[StudyRun], value: Callable[[StudyRun], float] = lambda run: run.return_
) -> Interval | None:
    """Estimate the first runs' value less the second's, over the training seeds that both have."""
    theirs = {run.seed: value(run) for run in second}
    differences = [value(run) - theirs[run.seed] for run in first if run.seed in theirs]
    return student_interval(np.array(differences)) if differences else None


def success_by_seed(first: Sequence[StudyRun], second: Sequence[StudyRun]) -> Interval | None:
    """Estimate the first runs' success rate less the second's, seed by seed, where success is defined."""
    if any(run.success is None for run in (*first, *second)):
        return None
    difference = difference_by_seed(first, second, lambda run: run.success or 0.0)
    return within(difference, -1, 1) if difference else None


def over_tasks(runs: Sequence[ListedRun]) -> OverTasks | None:
    """Average the finished runs of each environment, and then estimate the mean over the environments."""
    by_task: dict[str, list[ListedRun]] = {}
    for run in runs:
        if run.env:
            by_task.setdefault(family(run.env), []).append(run)
    if len(by_task) < 2:
        return None

    def mean_of(value: Callable[[ListedRun], float | None]) -> Interval | None:
        means = np.array([np.array(list(map(value, own)), float).mean() for own in by_task.values()])
        return None if np.isnan(means).any() else student_interval(means)

    success = mean_of(lambda run: run.success)
    return OverTasks(
        tasks=len(by_task), score=mean_of(lambda run: run.score), success=success and within(success, 0, 1)
    )
