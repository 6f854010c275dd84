"""A window is what a network sees of the past and predicts of the future, both in training and when it acts."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from bcnoise.config.settings import MAX_CHUNK, MAX_HISTORY
from bcnoise.core.circles import Angle, Circles, wrapped
from bcnoise.core.episodes import plain_task
from bcnoise.core.errors import InputError
from bcnoise.core.records import Record
from bcnoise.core.spaces import Array, Spaces
from bcnoise.imitator.smoothing import Smoothing


class Window(Record):
    """A window says how many steps the network sees, how many actions it predicts and how many of them are run."""

    history: Annotated[int, Field(ge=1, le=MAX_HISTORY)] = 1
    chunk: Annotated[int, Field(ge=1, le=MAX_CHUNK)] = 1
    execute: Annotated[int, Field(ge=1)] = 1
    anchors: tuple[NonNegativeInt, ...] = ()  # for each action, the observed column that it is an offset from
    sequence: bool = False  # whether the network sees the steps themselves, and not their changes
    observed: Circles = Circles()  # among the columns that it reads
    acted: Circles = Circles()  # among the actions
    tasks: tuple[str, ...] = ()  # if it is told which of several it is doing
    smoothing: Smoothing | None = None  # if its plans are not run as they are

    @model_validator(mode="after")
    def _executes_what_it_predicts(self) -> Self:
        if self.execute > self.chunk:
            raise ValueError(f"it cannot execute {self.execute} actions of a chunk of {self.chunk}")
        return self

    @property
    def plain(self) -> bool:
        """Say whether one observation gives one action, which is no offset."""
        return self.history == self.chunk == 1 and not (self.anchors or self.sequence)

    @property
    def recodes(self) -> bool:
        """Say whether the network sees or predicts anything else than the recorded numbers."""
        return bool(self.observed or self.acted or self.tasks)

    def columns(self, spaces: Spaces) -> int:
        """Return how many numbers the network is shown of one observation."""
        return spaces.observation_size + len(self.observed.angles)

    def sizes(self, spaces: Spaces) -> tuple[int, int]:
        """Return how many features the network is shown, and how many actions it predicts in all."""
        return self.history * self.columns(spaces), self.chunk * spaces.action_size

    def past(self, times: Array) -> Array:
        """Return the steps that are seen at each time, the oldest first. The first stands in for those before it."""
        return np.asarray(np.maximum(times[:, None] + np.arange(1 - self.history, 1), 0))

    def future(self, times: Array, length: int | Array) -> Array:
        """Return the steps that are predicted at each time. The last step stands in for those after it."""
        return np.asarray(np.minimum(times[:, None] + np.arange(self.chunk), length - 1))

    def encoded(self, seen: Any, xp: Any = np) -> Any:
        """Put each angle's sine in its place, and add its cosine as a last column. `xp` is NumPy or torch."""
        if not self.observed:
            return seen
        encoded = self.observed.signed(seen, xp)
        cosines = []
        for angle in self.observed.angles:
            own = slice(angle.column, angle.column + 1)
            radians = (seen[..., own] - angle.centre) * (math.tau / angle.period)
            encoded[..., own] = xp.sin(radians)
            cosines.append(xp.cos(radians))
        return xp.concatenate([encoded, *cosines], axis=2)

    def features(self, raw: Array) -> Array:
        """Turn (batch, history, columns) into rows: the newest observation, and then each change, the newest first.

        Neighbouring observations are nearly equal, and a change that is scaled on its own is far easier to learn from.
        A sequence has the steps themselves, the oldest first.
        """
        seen: Array = self.encoded(raw)
        if self.history == 1:
            return seen[:, 0]
        steps = seen
        if not self.sequence:
            changes = np.diff(seen, axis=1)[:, ::-1]
            steps = np.concatenate([seen[:, -1:], changes], axis=1)
        return steps.reshape(len(seen), self.history * seen.shape[2])

    @property
    def shows_changes(self) -> bool:
        return self.history > 1 and not self.sequence

    def targets(self, chunks: Array, newest: Array) -> Array:
        """Turn labels of shape (batch, chunk, actions) into what the network predicts, before scaling."""
        if not (self.anchors or self.acted):
            return chunks
        targets = self.acted.signed(chunks) - self._anchored(newest, np)
        for angle in self.acted.angles:
            own = slice(angle.column, angle.column + 1)
            offsets = targets[..., own] - self._origin_of(angle, newest)
            targets[..., own] = wrapped(offsets, -angle.period / 2, angle.period)
        return np.asarray(targets)

    def actions(self, targets: Any, newest: Any, xp: Any = np) -> Any:
        """Undo `targets`."""
        actions = targets + self._anchored(newest, xp)
        for angle in self.acted.angles:
            own = slice(angle.column, angle.column + 1)
            actions[..., own] = actions[..., own] + self._origin_of(angle, newest)
        return self.acted.as_recorded(actions, xp) if self.acted.angles else actions

    def _anchored(self, newest: Any, xp: Any) -> Any:
        """Return the columns that the actions are offsets from, in the shape (batch, 1, actions)."""
        if not self.anchors:
            return 0
        signed = self.observed.signed(newest, xp) if self.observed.quaternions else newest
        return signed[:, None, list(self.anchors)]

    def _origin_of(self, angle: Angle, newest: Any) -> Any:
        """Return what an angle is an offset from, if it has no anchor."""
        if self.anchors:
            return 0
        return angle.centre if angle.follows is None else newest[:, None, angle.follows : angle.follows + 1]

    def marks(self, task: str | None) -> Array:
        """Return what the network is told of its task: a 1 for that one, and a 0 for each other."""
        marks = np.array([plain_task(own) == plain_task(task or "") for own in self.tasks], float)
        if self.tasks and not marks.any():
            problem = "must be told its task" if task is None else f"has not learnt the task {task!r}"
            raise InputError(
                f"This policy {problem}. Its tasks are {', '.join(map(repr, self.tasks))}. "
                "Name one with policy.episode(task=...), or with --task."
            )
        return marks
