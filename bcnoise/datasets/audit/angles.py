"""This rule finds angles that wrap around, and quaternions that change their sign."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bcnoise.core.circles import Angle, Circles, Quaternion, wrapped
from bcnoise.core.column_names import key_of_each_value
from bcnoise.core.spaces import Array
from bcnoise.datasets.audit.view import Fault, Range, View, listed

_PERIODS = (math.tau, 360.0)
_SLACK = 2e-3  # of a turn, by which a rounded angle may pass its limits
_SECTORS = 36
_FAST_STEPS = 4  # times the longest other step, which a step across the limit does not exceed
_NEAR = 1 / 8  # of a turn: the root mean square distance of an action from the column that it follows
_UNIT_LENGTH = 0.02
_PARALLEL = 0.9
_NAMED_AS_A_QUATERNION = re.compile(r"quat|orientation|(?<![a-z])q[._]?[wxyz](?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class _Side:
    """A side is the observations or the labels of a view."""

    view: View
    number: int  # in a `Tables`
    names: Sequence[str]

    @property
    def range(self) -> Range:
        return self.view.ranges[self.number]

    @property
    def sample(self) -> Array:
        return np.concatenate([tables[self.number] for tables in self.view.sample])

    def __iter__(self) -> Iterator[Array]:
        return (self.view.tables(at)[self.number] for at in range(len(self.view)))


def wrapped_angle(view: View) -> Fault | None:
    observations = _Side(view, 0, view.descriptions)
    labels = _Side(view, 1, view.action_names)
    observed_quaternions, acted_quaternions = _quaternions(observations, labels)
    observed = Circles(angles=_angles(observations), quaternions=observed_quaternions)
    acted = Circles(
        angles=_with_followers(_angles(labels), observed, observations, labels), quaternions=acted_quaternions
    )
    if not (observed or acted):
        return None
    names = [view.observation_names[at] for at in observed.columns] + [view.action_names[at] for at in acted.columns]
    names = list(dict.fromkeys(names))
    kinds = {
        "an angle wraps around": observed.angles or acted.angles,
        "a quaternion changes its sign": observed.quaternions or acted.quaternions,
    }
    where = " or ".join(kind for kind, found in kinds.items() if found)
    problem = f"These values jump where {where}, although nothing moves: {listed(names)}."
    repair = "Training learns them on the circle, and measures errors the shortest way round."
    return Fault("wrapped_angle", problem, repair, replace(view, observed=observed, acted=acted), columns=names)


def _angles(side: _Side) -> tuple[Angle, ...]:
    low, high = side.range
    is_a_count = (side.sample % 1 == 0).all(axis=0) & (high - low < 2 * math.tau)
    angles = []
    for period in _PERIODS:
        for start in (-period / 2, 0.0):
            fits = (low > start - _SLACK * period) & (high < start + (1 + _SLACK) * period)
            columns = np.flatnonzero(fits & ~is_a_count & (high - low > 0.75 * period))
            angles += _that_wrap(side, columns, start, period) if len(columns) else []
    return tuple(angles)


def _that_wrap(side: _Side, columns: Array, low: float, period: float) -> list[Angle]:
    """Keep the columns that cross their limit in steps like any other, or that only ever lie on both sides of it."""
    visits = np.zeros((len(columns), _SECTORS))
    across = np.full(len(columns), -1.0)  # the longest step across the limit, if there is one
    elsewhere = np.zeros(len(columns))
    for table in side:
        values = table[:, columns].astype(float)
        sectors = ((values - low) / period * _SECTORS).astype(int).clip(0, _SECTORS - 1)
        np.add.at(visits, (np.arange(len(columns)), sectors), 1)
        steps = np.abs(np.diff(values, axis=0))
        crosses = steps > period / 2
        across = np.maximum(across, np.where(crosses, np.abs(period - steps), -1).max(axis=0, initial=-1))
        elsewhere = np.maximum(elsewhere, np.where(crosses, 0, steps).max(axis=0, initial=0))
    is_smooth = np.maximum(across, elsewhere) < period / 4
    hugs_the_limit = ~visits[:, _SECTORS // 4 : -_SECTORS // 4].any(axis=1) & visits[:, [0, -1]].all(axis=1)
    wraps = np.where(across < 0, hugs_the_limit, across <= _FAST_STEPS * elsewhere + _SLACK * period)
    return [
        Angle(column=int(columns[at]), period=period, low=low, centre=low + period * _centre(visits[at]))
        for at in np.flatnonzero(is_smooth & wraps)
    ]


def _centre(visits: Array) -> float:
    """Return the share of a turn that lies opposite to the sector from which the visits keep farthest away."""
    sectors = np.arange(_SECTORS)
    distances = np.abs(wrapped(sectors[:, None] - sectors, -_SECTORS / 2, _SECTORS))
    emptiest = np.argmin(np.exp(-3 * distances) @ visits)
    return float(((emptiest + 0.5) / _SECTORS + 0.5) % 1)


def _with_followers(own: Sequence[Angle], observed: Circles, observations: _Side, labels: _Side) -> tuple[Angle, ...]:
    """Note which observed angle each action stays near. Such an action is an angle even if it never wraps itself."""
    angles = {angle.column: angle for angle in own}
    for seen in observed.angles:
        period = seen.period
        offsets = wrapped(labels.sample - observations.sample[:, [seen.column]], -period / 2, period)
        distances = np.sqrt(np.square(offsets).mean(axis=0))
        spreads = Circles(angles=tuple(own)).straightened(labels.sample).var(axis=0)
        moves_with_it = offsets.var(axis=0) < spreads / 2
        is_its_target = np.arange(len(distances)) == _place_among_the_actions(observations.view, seen.column)
        candidates = np.flatnonzero((distances < _NEAR * period) & (moves_with_it | is_its_target))
        if not len(candidates):
            continue
        column = int(candidates[np.argmin(distances[candidates])])
        low = float(labels.range.low[column])
        width = float(labels.range.width[column])
        if column not in angles and width < period:
            centre = low + width / 2
            angles[column] = Angle(column=column, period=period, low=centre - period / 2, centre=centre)
        if column in angles and angles[column].period == period:
            angles[column] = angles[column].replace(follows=seen.column)
    return tuple(angles[column] for column in sorted(angles))


def _place_among_the_actions(view: View, column: int) -> int | None:
    """Find the action that has a column's name, or else its place in a key that has a column for each action."""
    if view.observation_names[column] in view.action_names:
        return view.action_names.index(view.observation_names[column])
    keys = key_of_each_value(view.dataset.spaces)
    return column - keys.index(keys[column]) if keys.count(keys[column]) == len(view.action_names) else None


def _quaternions(observations: _Side, labels: _Side) -> list[tuple[Quaternion, ...]]:
    """Find the quaternions that have both signs, and those that lie beside one, which must agree with it in sign."""
    candidates = [_unit_fours(side) for side in (observations, labels)]
    flipping = [
        one for side, own in zip((observations, labels), candidates, strict=True) for one in own if _flips(side, one)
    ]
    found = []
    for own in candidates:
        kept = []
        for one in own:
            beside = [other for other in flipping if abs(np.dot(one.reference, other.reference)) > _PARALLEL]
            kept += [one.replace(reference=beside[0].reference)] if beside else []
        found.append(tuple(kept))
    return found


def _unit_fours(side: _Side) -> list[Quaternion]:
    """Find neighbouring columns of unit length. Where small values leave a choice, names decide, or else exactness."""
    sample = side.sample
    errors = {
        first: np.abs(np.square(sample[:, first : first + 4]).sum(axis=1) - 1).max()
        for first in range(sample.shape[1] - 3)
        if abs(np.square(sample[0, first : first + 4]).sum() - 1) < _UNIT_LENGTH
    }
    firsts = [first for first, error in errors.items() if error < _UNIT_LENGTH]
    fours: list[Quaternion] = []
    for first in sorted(firsts, key=lambda first: (not _is_named(side, first), errors[first])):
        values = sample[:, first : first + 4]
        is_made_of_flags = np.isin(values, (-1, 0, 1)).all() and not _is_named(side, first)
        if not is_made_of_flags and all(abs(first - other.first) >= 4 for other in fours):
            axis = np.linalg.eigh(values.T @ values)[1][:, -1]
            reference = axis if np.median(values @ axis) >= 0 else -axis
            fours.append(Quaternion(first=first, reference=reference.round(6).tolist()))
    return fours


def _is_named(side: _Side, first: int) -> bool:
    return all(_NAMED_AS_A_QUATERNION.search(name) for name in side.names[first : first + 4])


def _flips(side: _Side, quaternion: Quaternion) -> bool:
    """Say whether it turns into its opposite in one step or, if it is named as a quaternion, has both signs at all."""
    signs = set()
    reverses = False
    for table in side:
        values = table[:, quaternion.columns]
        overlaps = (values[1:] * values[:-1]).sum(axis=1)
        if (np.abs(overlaps) < _PARALLEL).sum() > len(values) / 2:
            return False  # these steps are no movement
        reverses |= bool((overlaps < -_PARALLEL).any())
        nearness = values @ quaternion.reference
        signs.update(np.sign(nearness[np.abs(nearness) > 0.5]).tolist())
    return reverses or (len(signs) > 1 and _is_named(side, quaternion.first))
