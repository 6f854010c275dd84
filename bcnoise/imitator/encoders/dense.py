"""The dense network is described here once, as a list of layers. NumPy, torch and every export read that list."""

from __future__ import annotations

import itertools
import math
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from bcnoise.core.files import Json
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array, Images
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.encoders.base import Encoder, StoredEncoder
from bcnoise.imitator.heads.base import Predict
from bcnoise.imitator.scaling import Scaling

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bcnoise.imitator.blueprint import Blueprint

Linear = tuple[Array, Array]  # weights of shape (inputs, outputs), and biases
_STEP = 1e-6  # of the central difference that gives an activation's slope


class Layer(NamedTuple):
    """A layer multiplies by its weights, adds its biases, clips to ± its limit if it has one, and activates."""

    weights: Array
    biases: Array
    activation: str
    limit: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Dense(Encoder):
    """The dense network is the built-in one for vectors. Only an agent trained elsewhere has limits or squashes."""

    name = "dense"

    linears: Sequence[Linear]
    activation: str  # of the hidden layers
    input_limit: float | None = None
    output_limit: float | None = None
    squash: bool = False  # whether the last layer ends in a tanh

    def __post_init__(self) -> None:
        # Rounding depends on memory order, so trained and loaded weights get the same one.
        linears = tuple((np.ascontiguousarray(w), np.ascontiguousarray(b)) for w, b in self.linears)
        object.__setattr__(self, "linears", linears)
        if not linears:
            raise ValueError("the network has no layers")
        width = len(linears[0][0])
        for weights, biases in linears:
            if biases.ndim != 1 or weights.shape != (width, len(biases)) or weights.dtype.kind != "f":
                raise ValueError(f"a layer of shape {weights.shape} follows {width} values")
            width = len(biases)
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"unknown activation {self.activation!r}")
        if not all(np.isfinite(tensor).all() for tensor in self.tensors().values()):
            raise ValueError("the weights are not finite")
        if not all(limit is None or 0 < limit < math.inf for limit in (self.input_limit, self.output_limit)):
            raise ValueError("a clipping limit is not a positive number")

    def __repr__(self) -> str:
        return f"Dense({' → '.join(map(str, self.widths))}, {self.activation})"

    @cached_property
    def layers(self) -> list[Layer]:
        *hidden, last = self.linears
        return [
            *(Layer(*linear, self.activation) for linear in hidden),
            Layer(*last, "tanh" if self.squash else "identity", self.output_limit),
        ]

    @property
    def widths(self) -> list[int]:
        return [len(self.layers[0].weights), *(len(layer.biases) for layer in self.layers)]

    @property
    def ends_linearly(self) -> bool:
        """Say whether its first and last layers have no limit or squash, so that scalings can be folded into them."""
        return not (self.squash or self.input_limit or self.output_limit)

    @property
    def as_dense(self) -> Self:
        return self

    @property
    def parameters(self) -> int:
        return sum(weights.size + biases.size for weights, biases in self.linears)

    def __call__(self, inputs: Array) -> Array:
        # A stack of one-row products, since one matrix product rounds differently at each batch size,
        # and chaotic environments amplify that.
        x = np.ascontiguousarray(_clipped(inputs, self.input_limit), self.layers[0].weights.dtype)[:, None, :]
        for weights, biases, activation, limit in self.layers:
            x = ACTIVATIONS[activation].apply(_clipped(x @ weights + biases, limit))
        return x[:, 0]

    def predictor(self, features: Array, stacks: Images) -> Predict:
        return lambda *added: self(np.hstack([features, *added]) if added else features)

    def jacobians(self, inputs: Array) -> Array:
        """Return the derivatives in the shape (rows, outputs, inputs). The chain rule runs from the few outputs."""
        x = _clipped(inputs, self.input_limit)
        slopes = []
        for weights, biases, activation, limit in self.layers:
            apply = ACTIVATIONS[activation].apply
            unclipped = x @ weights + biases
            z = _clipped(unclipped, limit)
            slope = 1.0 if activation == "identity" else (apply(z + _STEP) - apply(z - _STEP)) / (2 * _STEP)
            slopes.append((z == unclipped) * slope)
            x = apply(z)
        jacobians = np.eye(x.shape[1])[None]
        for layer, slope in zip(reversed(self.layers), reversed(slopes), strict=True):
            rows = (jacobians * slope[:, None, :]).reshape(-1, slope.shape[1])
            jacobians = (rows @ layer.weights.T).reshape(len(inputs), -1, len(layer.weights))
        return np.asarray(jacobians * (_clipped(inputs, self.input_limit) == inputs)[:, None, :])

    def rescaled(self, old: tuple[Scaling, Scaling], new: tuple[Scaling, Scaling]) -> Self:
        """Return the network that computes the same function under the `new` scalings of its inputs and outputs."""
        old_inputs, old_outputs = old
        inputs, outputs = new
        linears = [(weights.astype(float), biases.astype(float)) for weights, biases in self.linears]
        weights, biases = linears[0]
        ratio = inputs.scale / old_inputs.scale
        linears[0] = weights * ratio[:, None], biases + old_inputs.apply(inputs.centre) @ weights
        weights, biases = linears[-1]
        linears[-1] = weights * old_outputs.scale / outputs.scale, outputs.apply(old_outputs.undo(biases))
        return replace(self, linears=[(w.astype(np.float32), b.astype(np.float32)) for w, b in linears])

    def widened(self, hidden: Sequence[int], seed: int) -> Self:
        """Return the network that computes the same function with wider layers. No old unit reads a new one yet."""
        wide = self.untrained([self.widths[0], *hidden, self.widths[-1]], self.activation, seed)
        for (weights, biases), (old_weights, old_biases) in zip(wide.linears, self.linears, strict=True):
            inputs, outputs = old_weights.shape
            weights[:, :outputs] = 0
            weights[:inputs, :outputs] = old_weights
            biases[:outputs] = old_biases
        return wide

    @classmethod
    def untrained(cls, widths: Sequence[int], activation: str, seed: int) -> Self:
        """Draw the weights by torch's default law for a Linear, without its global generator."""
        rng = generator(seed, "weights")

        def draw(inputs: int, shape: tuple[int, ...]) -> Array:
            return (rng.uniform(-1, 1, shape) / math.sqrt(inputs)).astype(np.float32)

        linears = []
        for inputs, outputs in itertools.pairwise(widths):
            weights = draw(inputs, (inputs, outputs))
            biases = draw(inputs, (outputs,))
            linears.append((weights, biases))
        return cls(linears, activation)

    @classmethod
    def suits(cls, blueprint: Blueprint) -> bool:
        return not blueprint.spaces.images

    @classmethod
    def new_module(cls, blueprint: Blueprint, seed: int, sample: Mapping[str, Tensor]) -> nn.Module:
        widths = [blueprint.shape.inputs, *blueprint.settings.hidden, blueprint.shape.outputs]
        return cls.untrained(widths, blueprint.settings.activation, seed).as_module()

    def as_module(self) -> nn.Module:
        """Build the torch module of a network that ends linearly. Checkpoints name its parts `encoder` and `head`."""
        from torch import nn

        assert self.ends_linearly
        *hidden, last = self.layers
        encoder = nn.Sequential()
        for layer in hidden:
            options = {"inplace": True} if layer.activation == "relu" else {}
            encoder.extend([_in_torch(layer), getattr(nn, ACTIVATIONS[layer.activation].module)(**options)])
        return nn.Sequential(OrderedDict(encoder=encoder, head=_in_torch(last)))

    @classmethod
    def of_module(cls, module: nn.Module, blueprint: Blueprint) -> Self:
        arrays = [parameter.numpy(force=True) for parameter in module.parameters()]
        pairs = zip(arrays[::2], arrays[1::2], strict=True)
        return cls([(weights.T.copy(), biases.copy()) for weights, biases in pairs], blueprint.settings.activation)

    def describe(self) -> Json:
        return {
            "layers": len(self.linears),
            "activation": self.activation,
            "input_limit": self.input_limit,
            "output_limit": self.output_limit,
            "squash": self.squash,
        }

    def tensors(self) -> dict[str, Array]:
        tensors = {}
        for number, (weights, biases) in enumerate(self.linears):
            tensors[f"layers.{number}.weights"] = weights
            tensors[f"layers.{number}.biases"] = biases
        return tensors

    @classmethod
    def read(cls, stored: StoredEncoder) -> Self:
        header = stored.header
        names = (f"layers.{number}" for number in range(header["layers"]))
        linears = [(stored.tensor(f"{name}.weights"), stored.tensor(f"{name}.biases")) for name in names]
        return cls(linears, header["activation"], header["input_limit"], header["output_limit"], bool(header["squash"]))


def _clipped(values: Array, limit: float | None) -> Array:
    return values if limit is None else np.clip(values, -limit, limit)


def _in_torch(layer: Layer) -> nn.Linear:
    import torch

    inputs, outputs = layer.weights.shape
    linear = torch.nn.Linear(inputs, outputs, device="meta")  # which draws no random numbers
    linear.weight = torch.nn.Parameter(torch.tensor(layer.weights.T.copy(), dtype=torch.float32))
    linear.bias = torch.nn.Parameter(torch.tensor(layer.biases, dtype=torch.float32))
    return linear
