"""An imitator is an encoder and a head, with the window and the scalings that it was trained with."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.files import Json, write_file
from bcnoise.core.objects import short_name
from bcnoise.core.spaces import Array, Images, Spaces
from bcnoise.imitator.encoders.base import Encoder
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.heads.base import Head, Predict
from bcnoise.imitator.own_code import blaming_head
from bcnoise.imitator.planning import Planning
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.shapes import NetworkShape, stacked
from bcnoise.imitator.windows import Window


@dataclass(frozen=True, eq=False, repr=False)
class Imitator(Planning):
    """An imitator scales the window, lets the head ask the encoder, unscales, adds the origins and clips.

    An SB3 agent's actor is read into the same form.
    """

    encoder: Encoder
    inputs: Scaling
    outputs: Scaling
    spaces: Spaces
    window: Window = Window()  # noqa: RUF009
    head: Head = HEADS["mse"]
    origin: Json = field(default_factory=dict)  # how it was made, which has no effect on its actions
    known_as: str | None = None  # the fingerprint under which stored work knows it, if that is not its own

    def __post_init__(self) -> None:
        for scaling, size in zip((self.inputs, self.outputs), self.window.sizes(self.spaces), strict=True):
            if not scaling.centre.shape == scaling.scale.shape == (size,):
                raise ValueError("the normalisation does not have the network's size")
            if not np.isfinite([scaling.centre, scaling.scale]).all():
                raise ValueError("the normalisation is not finite")
        if not self.inputs.scale.all():
            raise ValueError("the normalisation divides by zero")
        anchors = self.window.anchors
        if anchors and (len(anchors) != self.spaces.action_size or max(anchors) >= self.spaces.observation_size):
            raise ValueError("the actions are offsets from columns that it does not have")

    def __repr__(self) -> str:
        window = "" if self.window.plain else f", {self.window}"
        return f"Imitator({self.encoder!r}, {self.head.name}{window})"

    def plan(self, seen: Array, frames: Images, noise: Array | None) -> Array:
        features = self.inputs.apply(self.window.features(seen))
        predict = self.encoder.predictor(features, {name: stacked(batch) for name, batch in frames.items()})
        scaled = actions_of(self.head, predict, None if noise is None else noise.reshape(len(seen), -1))
        actions = self.outputs.undo(scaled).reshape(len(seen), self.window.chunk, self.spaces.action_size)
        if self.window.anchors:
            actions += self.window.origins(seen[:, -1])
        return self.spaces.clip(actions)

    def act(self, observations: Array) -> Array:
        if self.plain_dense is None:
            return super().act(observations)
        return self.spaces.clip(self.outputs.undo(self.plain_dense(self.inputs.apply(observations))))

    @property
    def samples(self) -> bool:
        return self.head.samples

    @property
    def shape(self) -> NetworkShape:
        return NetworkShape.of(self.spaces, self.window, self.head)

    @property
    def dense(self) -> Dense | None:
        """Return the dense network, if nothing else is needed to compute the standardised actions."""
        return self.encoder.as_dense if self.head.outputs_are_actions else None

    @cached_property
    def plain_dense(self) -> Dense | None:
        """Return the dense network, if it alone maps one observation to one action."""
        return self.dense if self.maps_rows else None

    def jacobians(self, states: Array) -> Array:
        """Return the derivatives of a plain dense policy's actions, in the shape (states, actions, observations)."""
        assert self.plain_dense is not None
        scaled = self.inputs.apply(states)
        actions = self.outputs.undo(self.plain_dense(scaled))
        unclipped = (self.spaces.low < actions) & (actions < self.spaces.high)
        by_action = (unclipped * self.outputs.scale)[:, :, None]
        return np.asarray(by_action * self.plain_dense.jacobians(scaled) / self.inputs.scale)

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    def executing(self, count: int) -> Self:
        """Return the same policy, running `count` actions of its chunk before it looks again."""
        window = Window.model_validate(self.window.to_json() | {"execute": count})
        return self if window == self.window else replace(self, window=window, known_as=None)

    @property
    def parameters(self) -> int:
        return self.encoder.parameters

    @property
    def scalings(self) -> dict[str, Array]:
        return self.inputs.tensors("inputs") | self.outputs.tensors("outputs")

    @property
    def fingerprint(self) -> str:
        """Digest what decides the actions.

        Stored work names its expert by this, so a new part may count only for the policies that have it.
        """
        if self.known_as:
            return self.known_as
        structure, weights = self.encoder.identity()
        structure["spaces"] = self.spaces.to_json()
        if not self.window.plain:
            structure["window"] = self.window.model_dump(mode="json", exclude_defaults=True)
        if not self.head.outputs_are_actions:
            structure["head"] = short_name(self.head.name)
        digest = hashlib.sha256(json.dumps(structure).encode())
        for content in (*(tensor.tobytes() for tensor in self.scalings.values()), *weights):
            digest.update(content)
        return digest.hexdigest()[:16]

    def save(self, path: Path) -> None:
        from bcnoise.imitator.files import policy_file_of  # which imports this module

        write_file(path, policy_file_of(self))

    @property
    def trained_range(self) -> tuple[Array, Array] | None:
        """Return the lowest and highest value of each observed column in training, if they were recorded."""
        recorded = self.origin.get("observed_range")
        return None if recorded is None else (np.array(recorded[0], float), np.array(recorded[1], float))

    def outside_training(self, observations: Any) -> Array:
        """Say for each column of an observation or a batch whether it lies outside the range that was trained on.

        There the action is a guess. Inside every column's range, a combination of values may still be new.
        """
        if self.trained_range is None:
            raise InputError("This policy does not record the range that it was trained on. Train it again.")
        vectors, _ = self.checked(observations)
        low, high = self.trained_range
        return np.asarray((vectors < low) | (vectors > high))


def actions_of(head: Head, predict: Predict, noise: Array | None) -> Array:
    """Let a head act on arrays. One that takes only tensors is given those."""
    if head.acts_on_arrays:
        return np.asarray(head.act(predict, noise))
    import torch

    def on_tensors(*added: torch.Tensor) -> torch.Tensor:
        return torch.tensor(predict(*(columns.numpy() for columns in added)), dtype=torch.float32)

    draws = None if noise is None else torch.tensor(noise, dtype=torch.float32)
    with blaming_head(head, "to act"), torch.no_grad():
        return np.asarray(head.act(on_tensors, draws).numpy())
