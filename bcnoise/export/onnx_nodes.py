"""An ONNX graph is built up one operator at a time."""

from typing import Any

import numpy as np

from bcnoise.core.errors import require
from bcnoise.core.spaces import Array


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

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"{self._prefix}c{len(self._graph.initializer)}"
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name
