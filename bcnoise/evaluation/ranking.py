"""Rank imitators that ran on the same episodes, and the arms of a study."""

from collections.abc import Callable, Sequence

import numpy as np

from bcnoise.core.files import Json
from bcnoise.core.records import Interval
from bcnoise.evaluation.intervals import difference_interval, student_interval, within
from bcnoise.evaluation.measurement import Measurement
from bcnoise.evaluation.results import Ranked, Standing
from bcnoise.evaluation.samples import rmse
from bcnoise.evaluation.summaries import Arm, StudyRun
from bcnoise.evaluation.verdict import MARGIN, Contest, Side


def rank(measurements: Sequence[Measurement]) -> list[tuple[int, Standing]]:
    """Positions from the best down, each with its difference from the best.

    The order is by success where that is defined, and then by return without noise. If the imitators were not run,
    it is by their error.
    """
    sides = [one.side for one in measurements if one.side is not None]
    if not sides:
        order = np.argsort([rmse(one.noisy.errors or one.clean.errors) for one in measurements], kind="stable").tolist()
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
    return 0 if side.succeeded is None else int(side.succeeded.sum()), float(side.returns.values.mean())


def differing(settings: Sequence[Json]) -> list[str]:
    """The keys whose values are not the same in all of `settings`."""
    keys = dict.fromkeys(key for one in settings for key in one)
    return [key for key in keys if any(one.get(key) != settings[0].get(key) for one in settings)]


def snapshots_by_run(settings: Sequence[Json]) -> list[list[int]]:
    """Positions of the policies of each training run, in training order. Empty unless some are of one run."""
    runs: dict[str, list[int]] = {}
    for at, one in enumerate(settings):
        if one.get("updates") is None:
            return []
        runs.setdefault(repr(sorted((one | {"updates": None}).items())), []).append(at)
    ordered = [sorted(runs[key], key=lambda at: settings[at]["updates"]) for key in sorted(runs)]
    return ordered if any(settings[run[0]]["updates"] < settings[run[-1]]["updates"] for run in ordered) else []


def trainings_among(runs: Sequence[Ranked]) -> list[list[Ranked]]:
    return [[runs[at] for at in one] for one in snapshots_by_run([run.settings for run in runs])]


def changes_in_training(measurements: Sequence[Measurement], settings: Sequence[Json]) -> dict[int, Interval]:
    """By position, each later snapshot's return less that of the first of its run."""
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
    """Of the first less the second, over the training seeds that both have."""
    theirs = {run.seed: value(run) for run in second}
    differences = [value(run) - theirs[run.seed] for run in first if run.seed in theirs]
    return student_interval(np.array(differences)) if differences else None


def success_by_seed(first: Sequence[StudyRun], second: Sequence[StudyRun]) -> Interval | None:
    """Likewise of the success rates, where success is defined."""
    if any(run.success is None for run in (*first, *second)):
        return None
    difference = difference_by_seed(first, second, lambda run: run.success or 0.0)
    return within(difference, -1, 1) if difference else None


def direction(success: Interval | None, returns: Interval | None) -> int:
    """1 if these differences show a lead, -1 if they show the reverse, and else 0. Success decides first.

    A higher return is no lead for an arm that succeeds less often.
    """
    success_lead = success.mean if success else 0.0
    if success and success.excludes_zero and abs(success_lead) > MARGIN:
        return int(np.sign(success_lead))
    if returns and returns.excludes_zero and np.sign(returns.mean) * success_lead >= -MARGIN:
        return int(np.sign(returns.mean))
    return 0


def merit_of(arm: Arm) -> tuple[float, float]:
    return arm.success.mean if arm.success else 0.0, arm.return_.mean


def is_measurably_behind(arm: Arm, other: Arm) -> bool:
    return direction(success_by_seed(other.runs, arm.runs), difference_by_seed(other.runs, arm.runs)) > 0


def supported_arm(arms: Sequence[Arm]) -> Arm | None:
    """Of those that measurably beat plain cloning, the one with the least noise that no arm at all beats.

    Plain cloning has the arm's own varied settings, so an arm can gain on it and still be among the worst.
    """
    better = [arm for arm in arms if direction(arm.success_gain, arm.gain) > 0]
    unbeaten = [arm for arm in better if not any(is_measurably_behind(arm, other) for other in arms)]
    return max(unbeaten, key=lambda arm: (-arm.sigma, merit_of(arm)), default=None)
