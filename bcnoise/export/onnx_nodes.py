"""An ONNX graph is built up one operator at a time."""

from typing import Any

import numpy as np

from bcnoise.core.errors import require
from bcnoise.core.graphs import OPSET
from bcnoise.core.spaces import Array

_IR_VERSION = 8


class Nodes:
    """Nodes are added to a graph under names that start with `prefix`, to differ from those that it already has."""

    def __init__(self, graph: Any, prefix: str) -> None:
        self._onnx = require("onnx", "onnx")
        self._graph = graph
        self._prefix = prefix

    def apply(self, operator: str, *inputs: str | Array | float, name: str = "", **attributes: Any) -> str:
        """Add an operator, and return the name of its result. An input is the name of a value, or a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        result = name or f"{self._prefix}x{len(self._graph.node)}"
        self._graph.node.append(self._onnx.helper.make_node(operator, names, [result], **attributes))
        return result

    def part(self, value: str, axis: int, start: int, stop: int) -> str:
        """Slice a value along one axis."""
        return self.apply("Slice", value, *(self.constant([number], np.int64) for number in (start, stop, axis)))

    def columns(self, value: str, columns: Any) -> str:
        """Pick columns along a value's last axis."""
        return self.apply("Gather", value, self.constant(columns, np.int64), axis=-1)

    def shaped(self, value: str, *shape: int) -> str:
        """Reshape each row of a batch."""
        return self.apply("Reshape", value, self.constant([0, *shape], np.int64))

    def clipped(self, value: str, low: str | Array, high: str | Array) -> str:
        return self.apply("Min", self.apply("Max", value, low), high)

    def is_within(self, value: str, low: Array, high: Array) -> str:
        return self.apply("And", self.apply("GreaterOrEqual", value, low), self.apply("LessOrEqual", value, high))

    def is_finite(self, value: str) -> str:
        """A comparison with NaN is false, and more of the small runtimes have Less than have IsNaN and IsInf."""
        return self.apply("Less", self.apply("Abs", value), np.inf)

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"{self._prefix}c{len(self._graph.initializer)}"
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name


def model_of(graph: Any) -> Any:
    helper = require("onnx", "onnx").helper
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, producer_name="bcnoise", opset_imports=opsets, ir_version=_IR_VERSION)
