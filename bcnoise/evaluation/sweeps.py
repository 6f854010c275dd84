"""A sweep's curve shows what each level of noise costs an expert."""

from collections.abc import Mapping, Sequence

import numpy as np

from bcnoise.config.settings import SweepSettings
from bcnoise.datasets.checks import warn_of_few_starts
from bcnoise.evaluation.intervals import Sample, difference_interval, mean_interval, normalized_score
from bcnoise.evaluation.scores import Scores, returns_in
from bcnoise.evaluation.summaries import Curve, SweepPoint
from bcnoise.experts.loading import Expert
from bcnoise.sim.environment import Environment


def curve_of(
    env: Environment,
    expert: Expert,
    levels: Mapping[float, Sequence[Scores | None]],
    baseline: Scores | None,
    settings: SweepSettings,
) -> Curve:
    """Sum up an expert's curve. `levels` has the scores of each seed by σ, with None for a task that failed."""

    def returns_at(sigma: float) -> Sample | None:
        """Join the returns at one σ, or return None if a task failed, since the rest would be a biased sample."""
        finished = [scores for scores in levels[sigma] if scores]
        return returns_in(finished) if len(finished) == settings.seeds else None

    clean = returns_at(0.0)
    if clean is not None:
        warn_of_few_starts(env.id, clean.starts, clean.courses)
    random = baseline.mean_return if baseline else None
    samples = {sigma: returns_at(sigma) for sigma in sorted(settings.sigmas)}
    points = [_point(sigma, returns, clean, random) for sigma, returns in samples.items() if returns is not None]
    first_failed = min((sigma for sigma, returns in samples.items() if returns is None), default=np.inf)
    return Curve(
        env=env.id,
        conditions=env.conditions,
        expert=expert.spec,
        statistics=expert.statistics,
        name=expert.name,
        fingerprint=expert.fingerprint,
        random_return=random,
        largest_sigma=largest_sigma([point for point in points if point.sigma < first_failed], settings.keep),
        points=points,
    )


def _point(sigma: float, returns: Sample, clean: Sample | None, random: float | None) -> SweepPoint:
    return SweepPoint(
        sigma=sigma,
        return_=mean_interval(returns),
        drop=difference_interval(clean, returns) if clean else None,
        paired=clean.paired_with(returns) if clean else None,
        normalized_score=normalized_score(returns.values.mean(), clean.values.mean(), random) if clean else None,
        episodes=len(returns.values),
    )


def largest_sigma(points: list[SweepPoint], keep: float) -> float | None:
    """Find the largest σ up to which every mean keeps that share of the normalised return."""
    largest = None
    for point in points:
        if point.normalized_score is None or point.normalized_score < keep:
            break
        largest = point.sigma
    return largest
