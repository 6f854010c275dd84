"""An ONNX graph runs in a session, which each process makes for itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bcnoise.core.errors import InputError, require
from bcnoise.core.spaces import Array

OPSET = 17  # of the graphs that bcnoise makes, and old enough for embedded runtimes
_TYPES = {
    "tensor(float)": "f4",
    "tensor(double)": "f8",
    "tensor(float16)": "f2",
    "tensor(uint8)": "u1",
    "tensor(int32)": "i4",
    "tensor(int64)": "i8",
    "tensor(bool)": "?",
}


class Port(NamedTuple):
    """A port is the shape and type of an input, for one observation."""

    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def zeros(self) -> Array:
        return np.zeros(self.shape, self.dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A graph holds a serialised model, and the name of its file for messages."""

    name: str
    content: bytes

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "content": self.content}

    @cached_property
    def session(self) -> Any:
        runtime = require("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        return runtime.InferenceSession(self.content, options, providers=["CPUExecutionProvider"])

    @cached_property
    def inputs(self) -> dict[str, Port]:
        """Return each input's port. An axis of any length is that of the batch."""
        ports = {}
        for one in self.session.get_inputs():
            if one.type not in _TYPES:
                raise InputError(f"{self.name} has the input {one.name} of type {one.type}, which is not supported.")
            shape = tuple(size if isinstance(size, int) else 1 for size in one.shape)
            ports[one.name] = Port(shape, _TYPES[one.type])
        return ports

    def tried(self, given: Mapping[str, Array], outputs: Sequence[str] = ()) -> dict[str, Array]:
        """Run it once, with zeros for the inputs that are not `given`, and return these outputs or all of them."""
        names = list(outputs) or [output.name for output in self.session.get_outputs()]
        feed = {name: port.zeros() for name, port in self.inputs.items()} | dict(given)
        return dict(zip(names, map(np.asarray, self.session.run(names, feed)), strict=True))

    def model(self) -> Any:
        """Return a copy of the model, which can be changed."""
        return require("onnx", "onnx").load_from_string(self.content)

    @property
    def parameters(self) -> int:
        """Count all of the graph's stored numbers, since it does not say which were learnt."""
        graph = self.model().graph
        constants = [field.t for node in graph.node for field in node.attribute if field.HasField("t")]
        return sum(math.prod(tensor.dims) for tensor in (*graph.initializer, *constants))
