"""A policy that has learnt from recordings fades each chunk into the next, and moves no faster than they did."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, FiniteFloat, NonNegativeInt, model_validator

from bcnoise.core.circles import Circles
from bcnoise.core.records import Record
from bcnoise.core.spaces import Array, Spaces

Distance = Annotated[FiniteFloat, Field(ge=0)]


class Smoothing(Record):
    """Smoothing turns a plan into the actions that are run. Only targets for positions have limits."""

    steps: tuple[Distance, ...] = ()  # for each action, its largest change from one step to the next
    joints: tuple[NonNegativeInt, ...] = ()  # the observed column that each is a target for, if it sees them all
    leads: tuple[Distance, ...] = ()  # how far from its joint each may lie at an episode's first step
    # The box that plans are clipped to, where the action box is wider so that an episode can start outside this one.
    goals: tuple[tuple[FiniteFloat, ...], tuple[FiniteFloat, ...]] | None = None

    @model_validator(mode="after")
    def _has_a_lead_for_each_joint(self) -> Self:
        if len(self.joints) != len(self.leads) or len(self.joints) not in (0, len(self.steps)):
            raise ValueError("its joints do not all have their limits")
        if self.goals and not len(self.goals[0]) == len(self.goals[1]) == len(self.joints):
            raise ValueError("its joints do not all have their goals")
        return self

    def planned_in(self, spaces: Spaces) -> Spaces:
        """Return the spaces with the box that plans are clipped to."""
        if self.goals is None:
            return spaces
        low, high = spaces.clip(np.array(self.goals))
        return spaces.with_box(low, high)

    def start_in(self, newest: Array, is_believed: Array, acted: Circles, spaces: Spaces) -> Array:
        """Return where the joints are. Where their reading is not believed, that is taken to be the nearest goal."""
        joints = acted.as_recorded(newest[:, list(self.joints)])
        return np.where(is_believed[:, None], spaces.clip(joints), self.planned_in(spaces).clip(joints))

    def of_first(self, chunks: Array, start: Array | None, execute: int, acted: Circles) -> Array:
        """Smooth a batch of episodes' first chunks, which `start` from where the joints are, if that is known."""
        chunks = chunks.copy()
        if start is not None:
            chunks[:, 0] = _towards(chunks[:, 0], start, self.leads, acted)
        return self._limited(chunks, chunks[:, 0], execute, acted)

    def of_later(self, chunks: Array, previous: Array, execute: int, acted: Circles) -> Array:
        """Smooth the chunks that follow the `previous` ones, of which `execute` actions have been run."""
        chunks = chunks.copy()
        shares = shares_of_the_old(chunks.shape[1], execute)
        old = previous[:, execute : execute + len(shares)]
        new = chunks[:, : len(shares)]
        chunks[:, : len(shares)] = acted.as_recorded(new + shares[:, None] * acted.shortest(old - new))
        return self._limited(chunks, previous[:, execute - 1], execute, acted)

    def _limited(self, chunks: Array, last: Array, execute: int, acted: Circles) -> Array:
        for step in range(execute if self.steps else 0):
            chunks[:, step] = _towards(chunks[:, step], last, self.steps, acted)
            last = chunks[:, step]
        return chunks


def shares_of_the_old(chunk: int, execute: int) -> Array:
    """Return the old plan's share in each of a new plan's first actions. It falls in equal steps from 1 to 0."""
    count = min(execute, chunk - execute)
    return np.arange(count, 0, -1) / (count + 1)


def _towards(targets: Array, start: Array, limits: tuple[float, ...], acted: Circles) -> Array:
    """Go from the start towards the targets, but no farther than the limits."""
    way = acted.shortest(targets - start)
    most = np.array(limits)
    return np.where(np.abs(way) > most, acted.as_recorded(start + np.sign(way) * most), targets)
