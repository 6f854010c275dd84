"""What a network sees of the past, and how much of the future it predicts. Training and acting both go through this."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from bcnoise.config.settings import MAX_CHUNK, MAX_HISTORY
from bcnoise.core.records import Record
from bcnoise.core.spaces import Array, Spaces

FLOW_STEPS = 8


class Window(Record):
    history: Annotated[int, Field(ge=1, le=MAX_HISTORY)] = 1
    chunk: Annotated[int, Field(ge=1, le=MAX_CHUNK)] = 1
    execute: Annotated[int, Field(ge=1)] = 1
    anchors: tuple[NonNegativeInt, ...] = ()  # for each action, the observed column that it is an offset from
    flow_steps: Annotated[int, Field(ge=0, le=1000)] = 0  # 0 unless the actions are sampled

    @model_validator(mode="after")
    def _executes_what_it_predicts(self) -> Self:
        if self.execute > self.chunk:
            raise ValueError(f"it cannot execute {self.execute} actions of a chunk of {self.chunk}")
        return self

    @property
    def plain(self) -> bool:
        return self == Window()

    def sizes(self, spaces: Spaces) -> tuple[int, int]:
        """How many numbers the network is shown, and how many it predicts."""
        return self.history * spaces.observation_size, self.chunk * spaces.action_size

    def network_sizes(self, spaces: Spaces) -> tuple[int, int]:
        """A flow is also given its sample so far, and the time."""
        inputs, outputs = self.sizes(spaces)
        return inputs + (outputs + 1 if self.flow_steps else 0), outputs

    def past(self, times: Array) -> Array:
        """The steps that are seen at each time, the oldest first. The first step stands in for those before it."""
        return np.asarray(np.maximum(times[:, None] + np.arange(1 - self.history, 1), 0))

    def future(self, times: Array, length: int | Array) -> Array:
        """The steps that are predicted at each time. The last step stands in for those after it."""
        return np.asarray(np.minimum(times[:, None] + np.arange(self.chunk), length - 1))

    def features(self, seen: Array) -> Array:
        """From (batch, history, columns): the newest observation, and then each step's change, the newest first.

        Neighbouring observations are nearly equal, and a change that is scaled on its own is far easier to learn from.
        """
        if self.history == 1:
            return seen[:, 0]
        changes = np.diff(seen, axis=1)[:, ::-1]
        return np.concatenate([seen[:, -1:], changes], axis=1).reshape(len(seen), self.history * seen.shape[2])

    def origins(self, newest: Array) -> Array | Literal[0]:
        """What a chunk's actions are offsets from, of shape (batch, 1, actions)."""
        return newest[:, None, list(self.anchors)] if self.anchors else 0
