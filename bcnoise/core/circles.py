"""Some values are the same as others: an angle a whole turn on, and a quaternion with the other sign."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, FiniteFloat, NonNegativeInt

from bcnoise.core.records import Record
from bcnoise.core.spaces import Array


def wrapped(values: Any, low: Any, period: float, xp: Any = np) -> Any:
    """Take whole turns off the values, so that they lie within one turn from `low`. `xp` is NumPy or torch."""
    return values - period * xp.floor((values - low) / period)


class Angle(Record):
    """An angle is a column whose recorded values lie within one turn from `low`."""

    column: NonNegativeInt
    period: Annotated[FiniteFloat, Field(gt=0)]
    low: FiniteFloat
    centre: FiniteFloat  # opposite to where the recordings go least
    follows: NonNegativeInt | None = None  # of an action: the observed angle that it stays near


class Quaternion(Record):
    """A quaternion is four columns, which are given the sign that brings them nearer to the `reference`."""

    first: NonNegativeInt
    reference: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]

    @property
    def columns(self) -> range:
        return range(self.first, self.first + 4)


class Circles(Record):
    """These are the angles and the quaternions among the columns of observations, or of actions."""

    angles: tuple[Angle, ...] = ()
    quaternions: tuple[Quaternion, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.angles or self.quaternions)

    @property
    def columns(self) -> list[int]:
        of_quaternions = [column for quaternion in self.quaternions for column in quaternion.columns]
        return sorted([*(angle.column for angle in self.angles), *of_quaternions])

    def among(self, columns: Sequence[int]) -> Self:
        """Keep those that lie wholly in these columns, and number them by their places there."""
        angles = [one.replace(column=columns.index(one.column)) for one in self.angles if one.column in columns]
        whole = [one for one in self.quaternions if set(one.columns) <= set(columns)]
        quaternions = [one.replace(first=columns.index(one.first)) for one in whole]
        return self.replace(angles=tuple(angles), quaternions=tuple(quaternions))

    def signed(self, values: Any, xp: Any = np) -> Any:
        """Return a copy of the values in which each quaternion has the sign of its reference."""
        signed = values * 1.0
        for quaternion in self.quaternions:
            own = slice(quaternion.first, quaternion.first + 4)
            overlap = sum(values[..., at : at + 1] * x for at, x in enumerate(quaternion.reference, quaternion.first))
            signed[..., own] = xp.where(overlap < 0, -values[..., own], values[..., own])
        return signed

    def straightened(self, values: Array) -> Array:
        """Return equivalent values that jump as little as they can: each angle lies near its centre."""
        if not self:
            return values
        straight: Array = self.signed(values)
        for angle in self.angles:
            low = angle.centre - angle.period / 2
            straight[..., angle.column] = wrapped(values[..., angle.column], low, angle.period)
        return straight

    def as_recorded(self, values: Any, xp: Any = np) -> Any:
        """Return equivalent values with each angle in the range that the recordings have."""
        turned = values * 1.0
        for angle in self.angles:
            own = slice(angle.column, angle.column + 1)
            turned[..., own] = wrapped(values[..., own], angle.low, angle.period, xp)
        return turned

    def shortest(self, ways: Array) -> Array:
        """Return the same changes, with no angle's longer than half a turn."""
        ways = np.array(ways)
        for angle in self.angles:
            ways[..., angle.column] = wrapped(ways[..., angle.column], -angle.period / 2, angle.period)
        return ways

    def difference(self, values: Array, others: Array) -> Array:
        """Return `values` less `others`, by the shortest way round."""
        difference = self.shortest(values - others)
        for quaternion in self.quaternions:
            ours = values[..., quaternion.columns]
            theirs = others[..., quaternion.columns]
            is_opposite = (ours * theirs).sum(axis=-1, keepdims=True) < 0
            difference[..., quaternion.columns] = np.where(is_opposite, ours + theirs, ours - theirs)
        return difference
