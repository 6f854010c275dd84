"""Every exported ONNX graph ends in a guard, which keeps each action finite and inside the box."""

from typing import Any

import numpy as np

from bcnoise.core.errors import require
from bcnoise.export.onnx_nodes import Nodes
from bcnoise.export.safe_actions import action_box, mean_action
from bcnoise.imitator.policy import Imitator

UNGUARDED = "unguarded"  # names the network's actions before any clipping, which would hide an overflow


def add_guard(graph: Any, policy: Imitator) -> None:
    """Add the outputs `actions` and `finite` to the graph.

    A row with a NaN or an infinity, in an input or in its result, gets the mean action and a `finite` of false.
    """
    onnx = require("onnx", "onnx")
    types = onnx.TensorProto
    nodes = Nodes(graph, "guard.")
    apply = nodes.apply

    # A comparison with NaN is false, and more of the small runtimes have Less than have IsNaN and IsInf.
    floats = [one.name for one in graph.input if one.type.tensor_type.elem_type == types.FLOAT]
    values = apply("Concat", *(apply("Flatten", name) for name in (*floats, UNGUARDED)), axis=1)
    each = apply("Cast", apply("Less", apply("Abs", values), np.inf), to=types.FLOAT)
    finite = apply("Cast", apply("ReduceMin", each, axes=[1], keepdims=0), to=types.BOOL, name="finite")

    chunk = [] if policy.maps_rows else [policy.window.chunk]
    by_row = apply("Unsqueeze", finite, nodes.constant([1, 2] if chunk else [1], np.int64))
    low, high = action_box(policy.spaces)
    clipped = apply("Min", apply("Max", UNGUARDED, low), high)
    actions = apply("Where", by_row, clipped, mean_action(policy), name="actions")

    del graph.output[:]
    describe = onnx.helper.make_tensor_value_info
    graph.output.append(describe(actions, types.FLOAT, ["batch", *chunk, policy.spaces.action_size]))
    graph.output.append(describe(finite, types.BOOL, ["batch"]))
