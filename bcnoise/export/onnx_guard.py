"""Every exported ONNX graph ends in a guard, which keeps each action finite and inside the box."""

from typing import Any

from bcnoise.core.errors import require
from bcnoise.export.onnx_nodes import Nodes
from bcnoise.export.onnx_smoothing import Smoother
from bcnoise.export.safe_actions import action_box, mean_action
from bcnoise.imitator.policy import Imitator

UNGUARDED = "unguarded"  # names the network's actions before any clipping, which would hide an overflow


def add_guard(graph: Any, policy: Imitator, is_flat: bool) -> None:
    """Add the outputs `actions` and `finite` to the graph, which `is_flat` if it has no axes for steps.

    A row with a NaN or an infinity, in an input or in its result, has a `finite` of false. It gets the mean action,
    or its previous one where the graph is given that.
    """
    onnx = require("onnx", "onnx")
    types = onnx.TensorProto
    nodes = Nodes(graph, "guard.")
    apply = nodes.apply

    floats = [one.name for one in graph.input if one.type.tensor_type.elem_type == types.FLOAT]
    values = apply("Concat", *(apply("Flatten", name) for name in (*floats, UNGUARDED)), axis=1)
    each = apply("Cast", nodes.is_finite(values), to=types.FLOAT)
    finite = apply("Cast", apply("ReduceMin", each, axes=[1], keepdims=0), to=types.BOOL, name="finite")

    box = action_box(policy.spaces)
    size = policy.spaces.action_size
    shape = [size] if is_flat else [policy.window.chunk, size]
    planned = nodes.clipped(UNGUARDED, *action_box(policy.planned_in))
    fallback = nodes.constant(mean_action(policy))
    if policy.window.smoothing:
        smoother = Smoother(graph, policy, shape)
        planned = nodes.clipped(smoother.smoothed(planned), *box)
        fallback = nodes.clipped(smoother.last_or(fallback), *box)
    actions = apply("Where", nodes.shaped(finite, *[1] * len(shape)), planned, fallback, name="actions")

    del graph.output[:]
    describe = onnx.helper.make_tensor_value_info
    graph.output.append(describe(actions, types.FLOAT, ["batch", *shape]))
    graph.output.append(describe(finite, types.BOOL, ["batch"]))
