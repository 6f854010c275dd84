"""What acts: the protocols, and the NumPy MLP with its file."""

import hashlib
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import safetensors.numpy

from bcnoise.activations import ACTIVATIONS
from bcnoise.errors import reading
from bcnoise.files import FORMAT, MAX_MODEL_BYTES, Json, check_file_size, check_format, write_file
from bcnoise.spaces import Array, Spaces

Act = Callable[[Array, Array], Array]


class Actor(Protocol):
    def begin(self, seeds: Sequence[int]) -> Act:
        """Start an episode for each seed.

        The result maps (observations, rows) to actions, where `rows` are the positions in `seeds` of the
        episodes that are still running.
        """


class Policy(Actor, Protocol):
    def __call__(self, observations: Any) -> Array:
        """Actions in the environment's units and inside its box, for one raw observation or a batch."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map between raw values and the network's: (raw - centre) / scale, in float64."""

    centre: Array
    scale: Array

    @classmethod
    def identity(cls, size: int) -> Self:
        return cls(np.zeros(size), np.ones(size))

    def apply(self, raw: Array) -> Array:
        return np.asarray((raw - self.centre) / self.scale)

    def undo(self, scaled: Array) -> Array:
        return np.asarray(self.centre + scaled * self.scale)


Layer = tuple[Array, Array]  # weights of shape (inputs, outputs), and biases


@dataclass(frozen=True, eq=False, repr=False)
class MLP:
    """A complete policy: scale the observation, apply the layers, squash if asked, unscale and clip."""

    layers: Sequence[Layer]
    activation: str
    inputs: Scaling
    outputs: Scaling
    spaces: Spaces
    input_limit: float | None = None  # clips the scaled observation
    output_limit: float | None = None  # clips the last layer, before squashing
    squash: bool = False
    origin: Json = field(default_factory=dict)  # how it was made; has no effect on actions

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

    def __call__(self, observations: Any) -> Array:
        flat = self.spaces.flatten(observations)
        return self._act(flat) if flat.ndim == 2 else np.asarray(self._act(flat[None])[0])

    def begin(self, seeds: Sequence[int]) -> Act:
        return lambda observations, _: self._act(observations)

    def _act(self, observations: Array) -> Array:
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
        stretch = inputs.scale / self.inputs.scale
        layers[0] = weights * stretch[:, None], biases + self.inputs.apply(inputs.centre) @ weights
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
        record = {"format": FORMAT, **self._structure(), "origin": self.origin}
        write_file(path, safetensors.numpy.save(self._tensors(), {"bcnoise": json.dumps(record)}))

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
        tensors: dict[str, Array] = {}
        for name, scaling in (("inputs", self.inputs), ("outputs", self.outputs)):
            tensors |= {f"{name}.centre": scaling.centre, f"{name}.scale": scaling.scale}
        for number, (weights, biases) in enumerate(self.layers):
            tensors |= {f"layers.{number}.weights": weights, f"layers.{number}.biases": biases}
        return tensors


def read_policy(path: Path) -> MLP:
    with reading(path, "a bcnoise policy"):
        check_file_size(path, MAX_MODEL_BYTES)
        with safetensors.safe_open(path, "numpy") as file:
            if "bcnoise" not in (file.metadata() or {}):
                raise ValueError("it is a safetensors file of another program")
            record, get = json.loads(file.metadata()["bcnoise"]), file.get_tensor
            check_format(path, record)
            return MLP(
                [(get(f"layers.{n}.weights"), get(f"layers.{n}.biases")) for n in range(record["layers"])],
                record["activation"],
                Scaling(get("inputs.centre"), get("inputs.scale")),
                Scaling(get("outputs.centre"), get("outputs.scale")),
                Spaces.from_json(record["spaces"]),
                record["input_limit"],
                record["output_limit"],
                bool(record["squash"]),
                dict(record["origin"]),
            )
