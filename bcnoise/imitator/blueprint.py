"""A blueprint is an imitator before it has weights."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

from bcnoise.config.settings import Fitting
from bcnoise.core.spaces import Spaces
from bcnoise.imitator.encoders import ENCODERS
from bcnoise.imitator.encoders.backbone import Backbone
from bcnoise.imitator.encoders.base import Encoder
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.encoders.own import OwnModel
from bcnoise.imitator.familiarity import Familiarity
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.heads.base import Head
from bcnoise.imitator.own_code import blaming, blaming_head
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.shapes import NetworkShape
from bcnoise.imitator.windows import Window


@dataclass(frozen=True)
class Blueprint:
    """A blueprint says what the imitator reads and predicts, and which encoder and head it is made of."""

    settings: Fitting
    spaces: Spaces  # the imitator's own
    window: Window = Window()  # noqa: RUF009
    head: Head = HEADS["mse"]
    model: OwnModel | None = None
    parked: tuple[int, ...] = ()  # those of its columns that must not steer it
    start: Imitator | None = None  # whose weights and scalings it starts from
    familiarity: Familiarity | None = None
    backbone: Backbone | None = None

    @cached_property
    def shape(self) -> NetworkShape:
        return NetworkShape.of(self.spaces, self.window, self.head)

    @property
    def encoder(self) -> type[Encoder]:
        return next(kind for kind in ENCODERS.values() if kind.suits(self))

    @property
    def frame_bytes(self) -> int:
        """Count the bytes that training holds of one step's frames."""
        return sum(math.prod(self.encoder.held_shape(self, part)) for part in self.spaces.images)

    @property
    def can_be_rescaled(self) -> bool:
        """Say whether its weights can be carried over to other scalings, such as those of a later round's data."""
        is_plain = self.window == Window() and not (self.parked or self.start)
        return self.encoder is Dense and self.head.outputs_are_actions and is_plain

    @property
    def has_own_code(self) -> bool:
        return self.model is not None or self.head.name not in HEADS

    def blamed(self, when: str) -> AbstractContextManager[None]:
        """Name the user's model and head, if there are any, in an error that arises inside."""
        if self.model is None:
            return blaming_head(self.head, when)
        also = "" if self.head.name in HEADS else f" or the head {self.head.name}"
        return blaming(f"The model {self.model.name}{also}", when)
