"""The MLP in NumPy, which acts without torch."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy

from bcnoise.core.checksums import with_checksum
from bcnoise.core.files import Json, write_file
from bcnoise.core.policy import Memoryless
from bcnoise.core.spaces import Array, Spaces
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.trained import Trained

Layer = tuple[Array, Array]  # weights of shape (inputs, outputs), and biases


@dataclass(frozen=True, eq=False, repr=False)
class MLP(Memoryless, Trained):
    """A complete policy: scale the observation, apply the layers, squash if asked, unscale and clip."""

    layers: Sequence[Layer]
    activation: str
    inputs: Scaling
    outputs: Scaling
    spaces: Spaces
    input_limit: float | None = None  # clips the scaled observation
    output_limit: float | None = None  # clips the last layer, before squashing
    squash: bool = False
    origin: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Rounding depends on memory order, so trained and loaded weights get the same one.
        layers = tuple((np.ascontiguousarray(w), np.ascontiguousarray(b)) for w, b in self.layers)
        object.__setattr__(self, "layers", layers)
        width = self.spaces.observation_size
        for weights, biases in layers:
            if biases.ndim != 1 or weights.shape != (width, len(biases)) or weights.dtype.kind != "f":
                raise ValueError(f"a layer of shape {weights.shape} follows {width} values")
            width = len(biases)
        if not layers or width != self.spaces.action_size:
            raise ValueError(f"the network gives {width} values for {self.spaces.action_size} actions")
        for scaling, size in zip((self.inputs, self.outputs), self.spaces.sizes, strict=True):
            if not scaling.centre.shape == scaling.scale.shape == (size,):
                raise ValueError("the normalisation does not have the network's size")
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"unknown activation {self.activation!r}")
        if not all(np.isfinite(t).all() for t in self._tensors().values()) or not self.inputs.scale.all():
            raise ValueError("the weights or the normalisation are not finite")
        if not all(limit is None or 0 < limit < math.inf for limit in (self.input_limit, self.output_limit)):
            raise ValueError("a clipping limit is not a positive number")

    def __repr__(self) -> str:
        widths = [self.spaces.observation_size, *(len(biases) for _, biases in self.layers)]
        return f"MLP({' → '.join(map(str, widths))}, {self.activation})"

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    def act(self, observations: Array) -> Array:
        x = self.inputs.apply(observations)
        if self.input_limit is not None:
            x = np.clip(x, -self.input_limit, self.input_limit)
        # A stack of one-row products, since one matrix product rounds differently at each batch size,
        # and chaotic environments amplify that.
        x = np.ascontiguousarray(x, self.layers[0][0].dtype)[:, None, :]
        activation = ACTIVATIONS[self.activation]
        for weights, biases in self.layers[:-1]:
            x = activation(x @ weights + biases)
        weights, biases = self.layers[-1]
        x = (x @ weights + biases)[:, 0]
        if self.output_limit is not None:
            x = np.clip(x, -self.output_limit, self.output_limit)
        return self.spaces.clip(self.outputs.undo(np.tanh(x) if self.squash else x))

    def layers_for(self, inputs: Scaling, outputs: Scaling) -> list[Layer]:
        """Layers that compute the same function under other scalings, if nothing is squashed or limited."""
        layers = [(weights.astype(float), biases.astype(float)) for weights, biases in self.layers]
        weights, biases = layers[0]
        ratio = inputs.scale / self.inputs.scale
        layers[0] = weights * ratio[:, None], biases + self.inputs.apply(inputs.centre) @ weights
        weights, biases = layers[-1]
        layers[-1] = weights * self.outputs.scale / outputs.scale, outputs.apply(self.outputs.undo(biases))
        return [(weights.astype(np.float32), biases.astype(np.float32)) for weights, biases in layers]

    @property
    def fingerprint(self) -> str:
        """Equal for policies with the same weights and structure, wherever they were loaded from."""
        digest = hashlib.sha256(json.dumps(self._structure()).encode())
        for tensor in self._tensors().values():
            digest.update(tensor.tobytes())
        return digest.hexdigest()[:16]

    def save(self, path: Path) -> None:
        self.write(path, {"format": 3 if self.spaces.whole else 1, "origin": self.origin}, {})

    def write(self, path: Path, record: Json, tensors: dict[str, Array]) -> None:
        header = json.dumps(record | self._structure())
        write_file(path, with_checksum(safetensors.numpy.save(self._tensors() | tensors, {"bcnoise": header})))

    @property
    def parameters(self) -> int:
        return sum(weights.size + biases.size for weights, biases in self.layers)

    def _structure(self) -> Json:
        return {
            "layers": len(self.layers),
            "activation": self.activation,
            "input_limit": self.input_limit,
            "output_limit": self.output_limit,
            "squash": self.squash,
            "spaces": self.spaces.to_json(),
        }

    def _tensors(self) -> dict[str, Array]:
        tensors = self.inputs.tensors("inputs") | self.outputs.tensors("outputs")
        for number, (weights, biases) in enumerate(self.layers):
            tensors |= {f"layers.{number}.weights": weights, f"layers.{number}.biases": biases}
        return tensors

    def jacobians(self, states: Array) -> Array:
        """Of shape (states, actions, observations). The chain rule runs from the actions, since they are few."""

        def within(values: Array, limit: float | None) -> tuple[Array, Array]:
            """The clipped values, and the slope of the clipping."""
            limit = limit or np.inf
            return np.clip(values, -limit, limit), np.abs(values) < limit

        activation = ACTIVATIONS[self.activation]
        step = 1e-6
        x, passed = within(self.inputs.apply(states), self.input_limit)
        slopes = [passed / self.inputs.scale]  # of what leads into each layer
        for weights, biases in self.layers[:-1]:
            z = x @ weights + biases
            x = activation(z)
            slopes.append((activation(z + step) - activation(z - step)) / (2 * step))
        weights, biases = self.layers[-1]
        x, last = within(x @ weights + biases, self.output_limit)
        if self.squash:
            x = np.tanh(x)
            last = last * (1 - x**2)
        actions = self.outputs.undo(x)
        last = last * self.outputs.scale * ((self.spaces.low < actions) & (actions < self.spaces.high))

        jacobians = last[:, :, None] * np.eye(self.spaces.action_size)
        for (weights, _), slope in zip(reversed(self.layers), reversed(slopes), strict=True):
            rows = jacobians.reshape(-1, weights.shape[1]) @ weights.T
            jacobians = rows.reshape(len(states), -1, len(weights)) * slope[:, None, :]
        return np.asarray(jacobians)
