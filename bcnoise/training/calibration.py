"""A sample of the recordings is drawn, and each recording is held against the sample of the others.

A new episode like them is as likely as any one of them to stray farthest. So if its threshold is the k-th smallest of
n recordings' farthest strayings, it passes that with a chance of at most 1 − k / (n + 1). The scales of the columns are
taken as given, although they come from the same recordings.

Recordings that were made one after another are more alike than a later episode will be. So each one's neighbours are
left out with it, which can only raise the threshold.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bcnoise.core.episodes import plain_task
from bcnoise.core.images import channels_last, resized
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array
from bcnoise.datasets.audit.view import View
from bcnoise.datasets.copies import census
from bcnoise.datasets.rounding import could_be_rounding
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.familiarity import Familiarity, Metric, squared_distances, straying_along, thumbnails
from bcnoise.training.lessons import Lessons

ONE_ALARM_IN = 20  # good episodes
_NEIGHBOURS = 3  # one in so many of the recordings, on either side, is left out with each
_ROWS = 2048  # in the sample
_MOST_RECORDINGS = 256
_STEPS_AT_ONCE = 256
_STRETCHES = 20  # that a single recording is cut into
_LEAST_DISTANCE = 0.01  # where the recordings repeat each other, so that rounding raises no alarm
_LEAST_CONTRAST = 2  # levels of 255, below which a camera's changes are its noise


class _Seen(NamedTuple):
    """These are some steps' vectors, with their thumbnails for each camera."""

    vectors: Array
    small: list[Array]

    def at(self, rows: Array | slice) -> "_Seen":
        return _Seen(self.vectors[rows], [own[rows] for own in self.small])


def familiarity_with(blueprint: Blueprint, lessons: Lessons) -> Familiarity | None:
    """Recordings that are too short to be held against each other add nothing."""
    recordings = _recordings(lessons.view)
    if len(recordings) < 2:
        return blueprint.start.familiarity if blueprint.start else None
    drawn = [_drawn_from(recording, blueprint, _ROWS // len(recordings)) for recording in recordings]
    owners = np.concatenate([np.full(len(own.vectors), number) for number, own in enumerate(drawn)])
    is_later = np.append(False, owners[1:] == owners[:-1])
    order = np.argsort(is_later, kind="stable")
    owners = owners[order]
    sample = _joined(drawn).at(order)
    metric = _metric(sample, blueprint)

    points = metric.points(*sample)
    neighbours = min(len(recordings) // _NEIGHBOURS, len(recordings) // 2 - 1)
    farthest = []
    whole = [number for number, own in enumerate(recordings) if not own.notes[own.positions[0]].has_interventions]
    for number in whole or range(len(recordings)):  # a correction is too short to stand for an episode
        recording = recordings[number]
        others = points[np.abs(owners - number) > neighbours]
        squares = [squared_distances(metric.points(*seen), others).min(axis=1) for seen in _steps(recording, blueprint)]
        farthest.append(float(straying_along(np.sqrt(np.concatenate(squares))).max()))
    count = len(recordings)
    passing = max((len(farthest) + 1) // ONE_ALARM_IN, 1)  # of the recordings and a new one together

    def reach(own: Array) -> float:
        """Return the longest distance from a start to the nearest row that another recording has."""
        squares = squared_distances(own[:count], own)
        squares[owners[:count, None] == owners] = np.inf
        return max(math.sqrt(squares.min(axis=1).max()), _LEAST_DISTANCE)

    familiarity = Familiarity(
        metric,
        sample.vectors,
        [own.astype(np.uint8) for own in sample.small],
        starts=count,
        threshold=max(sorted(farthest)[-passing], _LEAST_DISTANCE),
        false_alarms=passing / (len(farthest) + 1) if whole and len(lessons.view.positions) > 1 else 1.0,
        camera_reaches=[reach(metric.of_thumbnails(at, own)) for at, own in enumerate(sample.small)],
    )
    return _with_its_past(familiarity, blueprint, lessons.view)


def _recordings(view: View) -> list[View]:
    """Split the view into its recordings, or into as many as are needed. A single one is cut into stretches."""
    groups = [list(own) for _, own in itertools.groupby(view.pieces, lambda piece: piece.position)]
    if len(groups) == 1:
        length = math.ceil(view.steps / _STRETCHES)
        groups = [
            [piece._replace(start=start, stop=min(start + length, piece.stop))]
            for piece in view.pieces
            for start in range(piece.start, piece.stop, length)
        ]
    order = generator(0, "split", 2).permutation(len(groups)).tolist()
    one_of_each_task = {plain_task(view.notes[groups[at][0].position].task or ""): at for at in order}
    chosen = list(dict.fromkeys([*one_of_each_task.values(), *order]))[:_MOST_RECORDINGS]
    return [replace(view, pieces=groups[at]) for at in sorted(chosen)]


def _seen_in(recording: View, at: int, steps: Array, blueprint: Blueprint) -> _Seen:
    spaces = blueprint.spaces
    episode = recording[at]
    vectors = episode.observations[steps]
    frames = (channels_last(resized(episode.images[part.name][steps], part.shape)) for part in spaces.images)
    return _Seen(vectors[:, spaces.recorded_columns], list(map(thumbnails, frames)))


def _steps(recording: View, blueprint: Blueprint) -> Iterator[_Seen]:
    for at, piece in enumerate(recording.pieces):
        steps = np.arange(piece.stop - piece.start)
        for start in range(0, len(steps), _STEPS_AT_ONCE):
            yield _seen_in(recording, at, steps[start : start + _STEPS_AT_ONCE], blueprint)


def _drawn_from(recording: View, blueprint: Blueprint, count: int) -> _Seen:
    """Take evenly spread steps, from the first to the last. Their thumbnails are rounded, as they are stored."""
    chosen = np.unique(np.linspace(0, recording.steps - 1, count).round().astype(int))
    edges = np.cumsum([0, *(piece.stop - piece.start for piece in recording.pieces)])
    within = [chosen[(start <= chosen) & (chosen < stop)] - start for start, stop in itertools.pairwise(edges)]
    seen = _joined([_seen_in(recording, at, steps, blueprint) for at, steps in enumerate(within) if len(steps)])
    return seen._replace(small=[own.round() for own in seen.small])


def _joined(pieces: Sequence[_Seen]) -> _Seen:
    small = [np.concatenate(own) for own in zip(*(piece.small for piece in pieces), strict=True)]
    return _Seen(np.concatenate([piece.vectors for piece in pieces]), small)


def _metric(sample: _Seen, blueprint: Blueprint) -> Metric:
    """Scale a column by its spread, or the typical one's if that is wider. A camera counts as all of them together."""
    start = blueprint.start
    if start and start.familiarity:
        return start.familiarity.metric
    circles = blueprint.window.observed
    size = blueprint.spaces.observation_size
    periods = np.zeros(size)
    periods[[angle.column for angle in circles.angles]] = [angle.period for angle in circles.angles]
    unsigned = np.isin(np.arange(size), circles.columns) & (periods == 0)
    values = circles.straightened(sample.vectors.astype(float))
    values = np.where(unsigned, np.abs(values), values)
    spreads = values.std(axis=0)
    steers = ~could_be_rounding(values.mean(axis=0), spreads) & ~np.isin(np.arange(size), blueprint.parked)
    if start:
        steers &= ~start.ignored
    if steers.any():
        spreads = np.maximum(spreads, np.median(spreads[steers]))
    weights = np.divide(1, spreads * math.sqrt(steers.sum()), out=np.zeros(size), where=steers)
    contrasts = [np.maximum(own.var(axis=0, dtype=float), _LEAST_CONTRAST**2).sum() for own in sample.small]
    return Metric(values.mean(axis=0), weights, periods, unsigned, 1 / np.sqrt(contrasts))


def _with_its_past(own: Familiarity, blueprint: Blueprint, view: View) -> Familiarity:
    """Add the sample of the policy that it starts from, unless these recordings include that policy's."""
    start = blueprint.start
    if start is None or start.familiarity is None:
        return own
    past = start.familiarity
    if set(start.origin["trained_on"]) <= set(census(view.dataset, len(view.notes)).digests):
        return own
    ours = _Seen(own.vectors, own.small)
    theirs = _Seen(past.vectors, past.small)
    starts = [ours.at(slice(own.starts)), theirs.at(slice(past.starts))]
    sample = _joined([*starts, ours.at(slice(own.starts, None)), theirs.at(slice(past.starts, None))])
    # A larger sample only brings an observation nearer, so the threshold that has the better promise still holds.
    surer = min(past, own, key=lambda one: one.false_alarms)
    return replace(surer, vectors=sample.vectors, small=sample.small, starts=own.starts + past.starts)
