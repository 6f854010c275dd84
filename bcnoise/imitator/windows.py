"""A window is what a network sees of the past and predicts of the future, both in training and when it acts."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from bcnoise.config.settings import MAX_CHUNK, MAX_HISTORY
from bcnoise.core.records import Record
from bcnoise.core.spaces import Array, Spaces


class Window(Record):
    """A window says how many steps the network sees, how many actions it predicts and how many of them are run."""

    history: Annotated[int, Field(ge=1, le=MAX_HISTORY)] = 1
    chunk: Annotated[int, Field(ge=1, le=MAX_CHUNK)] = 1
    execute: Annotated[int, Field(ge=1)] = 1
    anchors: tuple[NonNegativeInt, ...] = ()  # for each action, the observed column that it is an offset from
    sequence: bool = False  # whether the network sees the steps themselves, and not their changes

    @model_validator(mode="after")
    def _executes_what_it_predicts(self) -> Self:
        if self.execute > self.chunk:
            raise ValueError(f"it cannot execute {self.execute} actions of a chunk of {self.chunk}")
        return self

    @property
    def plain(self) -> bool:
        return self == Window()

    def sizes(self, spaces: Spaces) -> tuple[int, int]:
        """Return how many numbers the network is shown, and how many actions it predicts in all."""
        return self.history * spaces.observation_size, self.chunk * spaces.action_size

    def past(self, times: Array) -> Array:
        """Return the steps that are seen at each time, the oldest first. The first stands in for those before it."""
        return np.asarray(np.maximum(times[:, None] + np.arange(1 - self.history, 1), 0))

    def future(self, times: Array, length: int | Array) -> Array:
        """Return the steps that are predicted at each time. The last step stands in for those after it."""
        return np.asarray(np.minimum(times[:, None] + np.arange(self.chunk), length - 1))

    def features(self, seen: Array) -> Array:
        """Turn (batch, history, columns) into rows: the newest observation, and then each change, the newest first.

        Neighbouring observations are nearly equal, and a change that is scaled on its own is far easier to learn from.
        A sequence has the steps themselves, the oldest first.
        """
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

    def origins(self, newest: Array) -> Array | Literal[0]:
        """Return what a chunk's actions are offsets from, of shape (batch, 1, actions)."""
        return newest[:, None, list(self.anchors)] if self.anchors else 0
