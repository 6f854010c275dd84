"""An episode does not start from an observation that is far from the recordings, or was plainly given in another form.

The LeRobot plugin is built with this file too, so it imports nothing of bcnoise but the file beside it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .familiarity import Array, Familiarity, squared_distances, thumbnails

OUTSIDE = 0.5  # widths beyond a column's range
FAR = 1.25  # likewise. A joint that a task hardly uses may be left a whole width away on another day.
_FEWEST_CONVERTED = 2  # columns, since one alone fits by chance
_NEARER = 3  # times, that a cause must bring an observation's vectors to the recordings
_ORDER_NEARER = 5  # likewise, for another order, which has more freedom to fit by chance
_PICTURE_NEARER = 2
_NEW = 2  # thresholds from the whole sample
_SLACK = 0.05
_MOST_NAMED = 8
_UNITS = {
    180 / math.pi: "in radians, and the recordings are in degrees",
    math.pi / 180: "in degrees, and the recordings are in radians",
    1000: "in metres, and the recordings are in millimetres",
    0.001: "in millimetres, and the recordings are in metres",
}
_TURNS: dict[str, tuple[slice, ...]] = {
    "is upside down": np.s_[:, ::-1, ::-1],
    "is flipped from top to bottom": np.s_[:, ::-1],
    "is mirrored": np.s_[:, :, ::-1],
    "has red and blue swapped, as OpenCV gives them": np.s_[:, :, :, ::-1],
}


@dataclass(frozen=True, eq=False)
class Admission:
    """This holds what a first observation is checked against. Without a `familiarity`, no cause is sought."""

    names: list[str]  # of the columns
    cameras: list[str]
    low: Array  # of each column in the recordings
    high: Array
    steers: Array  # for each column, whether it has moved, steers the policy and is no angle
    limited: Array  # whether it has limits: those columns do, and so does a parked joint that the policy commands
    familiarity: Familiarity | None

    @cached_property
    def widths(self) -> Array:
        """Return the width of each column's range, or the typical column's if that is wider.

        A column that goes from 0 or −1 to 1, as a gripper does, has a unit of its own and keeps its width.
        """
        widths = self.high - self.low
        typical = np.median(widths[self.steers]) if self.steers.any() else 0
        is_a_share = (np.minimum(abs(self.low), abs(self.low + 1)) < _SLACK) & (abs(self.high - 1) < _SLACK)
        return np.where(is_a_share, widths, np.maximum(widths, typical))

    def limits(self, widths: float) -> tuple[Array, Array]:
        """Return the values that lie so many widths beyond each column's range."""
        margins = np.where(self.limited & (self.widths > 0), widths * self.widths, np.inf)
        return self.low - margins, self.high + margins

    @property
    def most_outside(self) -> int:
        """Return how many of an observation's columns may be outside, if none of them is far."""
        return int(self.steers.sum()) // 2

    def faults(self, vectors: Array) -> Array:
        """Mark the columns that are outside, in those observations that have a far one or too many."""
        low, high = self.limits(OUTSIDE)
        is_outside = (vectors < low) | (vectors > high)
        low, high = self.limits(FAR)
        has_a_far_one = ((vectors < low) | (vectors > high)).any(axis=-1, keepdims=True)
        return np.asarray(is_outside & (has_a_far_one | (is_outside.sum(axis=-1, keepdims=True) > self.most_outside)))

    def why_refused(self, vector: Array, frames: list[Array]) -> str | None:
        """Say what is wrong with one observation, if anything is. Each frame has its channels last."""
        far = np.flatnonzero(self.faults(vector))
        cause, columns = self._cause(vector, is_far=len(far) > 0)
        if len(far):
            advice = cause or "Check its units and the order of its values."
            return f"The observation lies far outside the recordings: {self._values(vector, far)}. {advice}"
        if cause:
            return f"The observation is unlike the start of any recording, in {self._listed(columns)}. {cause}"
        return next(self._faults_of_pictures(frames), None) if frames else None

    def _values(self, vector: Array, columns: Array) -> str:
        texts = [
            f"{self.names[at]} is {vector[at]:.4g}, and was between {self.low[at]:.4g} and {self.high[at]:.4g}"
            for at in columns[:_MOST_NAMED]
        ]
        more = len(columns) - len(texts)
        return "; ".join([*texts, f"{more} more are far too"] if more else texts)

    def _listed(self, columns: Array) -> str:
        return ", ".join(self.names[at] for at in columns)

    def _cause(self, vector: Array, is_far: bool) -> tuple[str | None, Array]:
        """Find the mistake whose undoing brings the vector nearest to the recordings, and the columns that it changes.

        A vector that is not far may be right. It must then be farther from the starts than any is from the others, and
        come as near as they are.
        """
        cause = None
        columns = np.zeros(0, int)
        known = self.familiarity
        if known is None or len(vector) == 0:
            return cause, columns
        rows = known.vectors if is_far else known.vectors[: known.starts]
        distance = self._apart(vector, rows).min()
        nearest = math.inf if is_far else self._start_reach
        if not is_far and distance <= self._start_reach:
            return cause, columns
        fewest = 1 if is_far and len(vector) == 1 else _FEWEST_CONVERTED
        for text, undone, nearer in self._mistakes(vector, rows, is_far):
            distances = self._apart(undone, rows)
            best = np.argmin(distances)
            changed = np.flatnonzero((undone[best] != vector) & (known.metric.weights > 0))
            if distances[best] < min(nearest, distance / nearer) and len(changed) >= fewest:
                cause = text
                columns = changed
                nearest = distances[best]
        return cause, columns

    def _apart(self, vectors: Array, rows: Array) -> Array:
        """Measure in widths, since a column that hardly moves would otherwise outweigh all of the others."""
        assert self.familiarity is not None
        metric = self.familiarity.metric
        ways = vectors - rows
        turns = np.divide(ways, metric.periods, out=np.zeros(ways.shape), where=metric.periods > 0)
        counts = (metric.weights > 0) & ~metric.unsigned
        shortest = ways - turns.round() * metric.periods
        return np.asarray(np.linalg.norm(shortest[:, counts] / self.widths[counts], axis=1))

    @cached_property
    def _start_reach(self) -> float:
        """Return the longest distance from a start to the nearest other."""
        assert self.familiarity is not None
        starts = self.familiarity.vectors[: self.familiarity.starts]
        return max(float(np.partition(self._apart(start, starts), 1)[1]) for start in starts)

    def _mistakes(self, vector: Array, rows: Array, is_far: bool) -> Iterator[tuple[str, Array, int]]:
        """Yield each usual mistake, the vector without it as best fits each row, and how much nearer that must be."""
        is_in_range = (self.low <= vector) & (vector <= self.high)
        for factor, units in _UNITS.items():
            is_converted = np.abs(factor * vector - rows) < np.abs(vector - rows)
            if factor < 1:  # any value shrinks to one that is near zero
                is_converted &= is_far & ~is_in_range
            yield f"It is probably {units}.", np.where(is_converted, factor * vector, vector), _NEARER
        if is_far or self._is_new(vector):  # the joints of a pose in mid-task may be those of a start, in another order
            ranks = np.argsort(np.argsort(rows, axis=1), axis=1)
            text = f"Its values are probably in another order than the recordings', which is {', '.join(self.names)}."
            yield text, np.sort(vector)[ranks], _ORDER_NEARER

    def _is_new(self, vector: Array) -> bool:
        known = self.familiarity
        assert known is not None
        points = known.metric.of_vectors(vector[None]), known.metric.of_vectors(known.vectors)
        return bool(squared_distances(*points).min() > (_NEW * known.threshold) ** 2)

    def _faults_of_pictures(self, frames: list[Array]) -> Iterator[str]:
        """Light and scenery change from day to day, so a new picture is refused only where a cause explains it."""
        known = self.familiarity
        if known is None:
            return
        small = [thumbnails(frame[None]) for frame in frames]
        for camera, (name, own) in enumerate(zip(self.cameras, small, strict=True)):
            if frames[camera].max() <= 1 < known.small[camera].max(axis=(1, 2, 3)).min():
                yield f"The picture {name} is black. If its values are from 0 to 1, multiply them by 255."
            reach = known.camera_reaches[camera]
            (distance,) = self._distances(camera, own)
            if distance <= reach:
                continue
            # Each fault has the picture without it, and the recorded starts with it.
            starts = [recorded[: known.starts] for recorded in known.small]
            faults = {fault: (own[turn], starts[camera][turn]) for fault, turn in _TURNS.items()}
            for other, theirs in enumerate(small):
                if theirs.shape == own.shape:
                    faults[f"has changed places with {self.cameras[other]}"] = theirs, starts[other]
            # In a scene that looks the same either way, a fault would fit by chance.
            fits = {
                fault: self._distances(camera, undone)[0]
                for fault, (undone, examples) in faults.items()
                if self._distances(camera, examples).min() > reach
            }
            if fits and min(fits.values()) < distance / _PICTURE_NEARER:
                yield f"The picture {name} is unlike the recordings. It probably {min(fits, key=fits.__getitem__)}."

    def _distances(self, camera: int, small: Array) -> Array:
        known = self.familiarity
        assert known is not None
        points = (known.metric.of_thumbnails(camera, one) for one in (small, known.small[camera]))
        return np.asarray(np.sqrt(squared_distances(*points).min(axis=1)))
