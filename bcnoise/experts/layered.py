"""A recurrent actor that is read from its weights runs in NumPy, so that workers need no torch."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.files import Json
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.policy import Act, Scene
from bcnoise.core.spaces import Array, Spaces
from bcnoise.experts.teacher import Teacher
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.scaling import Scaling

_LSTM_GATES = 4
_GRU_GATES = 3
_sigmoid = ACTIVATIONS["sigmoid"].apply


@dataclass(frozen=True, eq=False)
class Cell:
    """A cell is one layer of torch's LSTM or GRU. Its weights have the shape (inputs, gates × width)."""

    from_input: Array
    from_hidden: Array
    input_biases: Array
    hidden_biases: Array

    @property
    def width(self) -> int:
        return len(self.from_hidden)

    @property
    def gates(self) -> float:
        return len(self.hidden_biases) / self.width

    @property
    def tensors(self) -> list[Array]:
        return [self.from_input, self.from_hidden, self.input_biases, self.hidden_biases]

    def step(self, inputs: Array, hidden: Array, memory: Array) -> tuple[Array, Array]:
        """Return the next hidden state and memory, of which a GRU has only the first."""
        # Stacks of one-row products round alike at every batch size.
        seen = (inputs[:, None] @ self.from_input)[:, 0] + self.input_biases
        recalled = (hidden[:, None] @ self.from_hidden)[:, 0] + self.hidden_biases
        if self.gates == _LSTM_GATES:
            admit, keep, candidate, show = np.split(seen + recalled, _LSTM_GATES, axis=1)
            memory = _sigmoid(keep) * memory + _sigmoid(admit) * np.tanh(candidate)
            return _sigmoid(show) * np.tanh(memory), memory
        both = 2 * self.width
        reset, keep = np.split(_sigmoid(seen[:, :both] + recalled[:, :both]), 2, axis=1)
        candidate = np.tanh(seen[:, both:] + reset * recalled[:, both:])
        return (1 - keep) * candidate + keep * hidden, memory


def cells_in(weights: Mapping[str, Array], place: str, subject: str) -> list[Cell]:
    """Return the layers of the LSTM or GRU at `place` in a state dict, or none if there is nothing."""
    own = {name.removeprefix(f"{place}."): value for name, value in weights.items() if name.startswith(f"{place}.")}
    cells: list[Cell] = []
    while f"weight_ih_l{len(cells)}" in own:
        layer = len(cells)
        from_input = np.ascontiguousarray(own.pop(f"weight_ih_l{layer}").T)
        from_hidden = np.ascontiguousarray(own.pop(f"weight_hh_l{layer}").T)
        zeros = np.zeros(from_input.shape[1], from_input.dtype)
        input_biases = own.pop(f"bias_ih_l{layer}", zeros)
        hidden_biases = own.pop(f"bias_hh_l{layer}", zeros)
        cells.append(Cell(from_input, from_hidden, input_biases, hidden_biases))
    if own or any(cell.gates not in (_LSTM_GATES, _GRU_GATES) for cell in cells):
        raise InputError(f"{subject} has a recurrent layer, {place}, that is not a plain LSTM or GRU.")
    return cells


@dataclass(frozen=True, eq=False, repr=False)
class Layered(Teacher):
    """This policy scales and clips an observation, and passes it through any cells and then a dense network."""

    inputs: Scaling
    limits: Array  # for each column, once it is scaled
    cells: Sequence[Cell]
    dense: Dense
    outputs: Scaling
    spaces: Spaces
    origin: Json = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not all(np.isfinite(tensor).all() for tensor in self._tensors):
            raise ValueError("the weights or the normalisation are not finite")
        widths = [len(self.inputs.scale), *(cell.width for cell in self.cells)]
        if widths != [*(len(cell.from_input) for cell in self.cells), self.dense.widths[0]]:
            raise ValueError("the layers do not fit one another")

    def begin(self, seeds: Sequence[int]) -> Act:
        states = [np.zeros((2, len(seeds), cell.width), np.float32) for cell in self.cells]

        def act(observations: Array, rows: Array, scene: Scene) -> Array:
            features = np.clip(self.inputs.apply(observations), -self.limits, self.limits).astype(np.float32, order="C")
            for cell, (hidden, memory) in zip(self.cells, states, strict=True):
                hidden[rows], memory[rows] = cell.step(features, hidden[rows], memory[rows])
                features = hidden[rows]
            return self.spaces.clip(self.outputs.undo(self.dense(features)))

        return act

    def with_spaces(self, spaces: Spaces) -> Self:
        return replace(self, spaces=spaces)

    @property
    def recurrent(self) -> bool:
        return bool(self.cells)

    @property
    def parameters(self) -> int:
        return self.dense.parameters + sum(tensor.size for cell in self.cells for tensor in cell.tensors)

    @property
    def _tensors(self) -> list[Array]:
        scalings = [self.inputs.centre, self.inputs.scale, self.outputs.centre, self.outputs.scale]
        return scalings + [tensor for cell in self.cells for tensor in cell.tensors]

    @property
    def fingerprint(self) -> str:
        structure, weights = self.dense.identity()
        described = json.dumps([structure, self.spaces.to_json()]).encode()
        return digest_of(described, *weights, *(tensor.tobytes() for tensor in (self.limits, *self._tensors)))
