"""An imitator with a history, a chunk, offsets, a flow or images: format 3 of the policy file."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from bcnoise.core.files import Json
from bcnoise.core.images import as_last
from bcnoise.core.spaces import Array, Images, Part, Spaces
from bcnoise.imitator.convolutions import Convolution, encoded, stack_shape, stacked
from bcnoise.imitator.mlp import MLP
from bcnoise.imitator.own_model import TorchPolicy
from bcnoise.imitator.planning import Planning
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.trained import Trained
from bcnoise.imitator.windows import Window


@dataclass(frozen=True, eq=False, repr=False)
class Windowed(Planning, Trained):
    """Scale the window, apply the network, unscale, add the origins and clip.

    `core` maps standardised values to standardised values. An MLP gets the features of the `encoders` before the
    vectors, and a user's model gets the images themselves.
    """

    core: MLP | TorchPolicy
    window: Window
    inputs: Scaling
    outputs: Scaling
    spaces: Spaces
    encoders: Mapping[str, Sequence[Convolution]] = field(default_factory=dict)
    origin: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        for scaling, size in zip((self.inputs, self.outputs), self.window.sizes(self.spaces), strict=True):
            if not (scaling.centre.shape == scaling.scale.shape == (size,) and scaling.scale.all()):
                raise ValueError("the normalisation does not have the window's size")
        anchors = self.window.anchors
        if anchors and (len(anchors) != self.spaces.action_size or max(anchors) >= self.spaces.observation_size):
            raise ValueError("the actions are offsets from columns that it does not have")

    def __repr__(self) -> str:
        return f"Windowed({self.core!r}, {self.window})"

    def plan(self, seen: Array, frames: Images, noise: Array | None) -> Array:
        x = self.inputs.apply(self.window.features(seen))
        stacks = {name: stacked(batch) for name, batch in frames.items()}
        x = np.hstack([*(encoded(layers, stacks[name]) for name, layers in self.encoders.items()), x])
        scaled = self._predict(x, stacks) if noise is None else self._flow(x, stacks, noise.reshape(len(x), -1))
        offsets = self.outputs.undo(scaled).reshape(len(x), self.window.chunk, -1)
        return self.spaces.clip(offsets + self.window.origins(seen[:, -1]))

    def _predict(self, x: Array, stacks: Images) -> Array:
        return self.core.act(x) if isinstance(self.core, MLP) else self.core.predict(x, stacks)

    def _flow(self, x: Array, stacks: Images, sample: Array) -> Array:
        """Euler steps from the noise. The network predicts where the sample will end, and each step heads there."""
        steps = self.window.flow_steps
        for step in range(steps):
            end = self._predict(np.hstack([x, sample, np.full((len(x), 1), step / steps)]), stacks)
            sample = sample + (end - sample) / (steps - step)
        return sample

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    def executing(self, count: int) -> Self:
        return replace(self, window=Window.model_validate(self.window.to_json() | {"execute": count}))

    @property
    def parameters(self) -> int:
        layers = [layer for encoder in self.encoders.values() for layer in encoder]
        return self.core.parameters + sum(layer.weights.size + layer.biases.size for layer in layers)

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps([self.core.fingerprint, self._structure()]).encode())
        for tensor in self._tensors().values():
            digest.update(tensor.tobytes())
        return digest.hexdigest()[:16]

    def save(self, path: Path) -> None:
        """The core's own file, with the window's structure and tensors added."""
        self.core.write(path, {"format": 3, "windowed": self._structure(), "origin": self.origin}, self._tensors())

    def _structure(self) -> Json:
        strides = {name: [layer.stride for layer in layers] for name, layers in self.encoders.items()}
        return {"window": self.window.to_json(), "spaces": self.spaces.to_json(), "strides": strides}

    def _tensors(self) -> dict[str, Array]:
        tensors = self.inputs.tensors("window.inputs") | self.outputs.tensors("window.outputs")
        for camera, layers in enumerate(self.encoders.values()):
            for number, layer in enumerate(layers):
                name = f"encoders.{camera}.{number}"
                tensors |= {f"{name}.weights": layer.weights, f"{name}.biases": layer.biases}
        return tensors


def spaces_of_core(window: Window, spaces: Spaces) -> Spaces:
    """What a model is made for: the widths of its input and output, and each stack of frames, channels first."""
    stacks = tuple(Part(part.keys, stack_shape(as_last(part.shape), window.history)) for part in spaces.images)
    return replace(Spaces.unbounded(*window.network_sizes(spaces)), images=stacks)
