"""A policy as an ONNX graph from raw observations to actions. docs/formats.md gives the inputs' shapes."""

import io
import json
import warnings
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError, require
from bcnoise.experts.onnx_policy import PRECAUTIONS
from bcnoise.export.onnx_guard import UNGUARDED, add_guard
from bcnoise.export.onnx_nodes import Nodes
from bcnoise.imitator.files import Network
from bcnoise.imitator.mlp import MLP
from bcnoise.imitator.origin import precautions
from bcnoise.imitator.own_model import TorchPolicy
from bcnoise.imitator.windowed import Windowed

_OPERATORS = {"tanh": "Tanh", "relu": "Relu", "elu": "Elu", "sigmoid": "Sigmoid", "leakyrelu": "LeakyRelu"}
_OPSET = 17  # old enough for embedded runtimes
_IR_VERSION = 8


def to_onnx(policy: Network) -> bytes:
    """Where the graph's inputs do not show what they are, its metadata says so, and `eval` goes by that."""
    onnx = require("onnx", "onnx")
    model = _graph_of(policy) if isinstance(policy, MLP) else _traced(policy)
    add_guard(model.graph, policy)
    onnx.checker.check_model(model, full_check=True)
    window = {"window": policy.window.to_json()} if isinstance(policy, Windowed) else {}
    metadata = {"bcnoise": {"spaces": policy.spaces.to_json(), **window}} if window or policy.spaces.whole else {}
    if kept := precautions(policy.origin.get("settings", {})):
        metadata[PRECAUTIONS] = kept
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return bytes(model.SerializeToString())


def _graph_of(policy: MLP) -> Any:
    onnx = require("onnx", "onnx")
    shape = ["batch", policy.spaces.observation_size]
    observations = onnx.helper.make_tensor_value_info("observations", onnx.TensorProto.FLOAT, shape)
    graph = onnx.helper.make_graph([], "policy", [observations], [])
    apply = Nodes(graph, "").apply

    def activate(x: str) -> str:
        if policy.activation == "silu":
            return apply("Mul", x, apply("Sigmoid", x))
        if policy.activation == "gelu":
            return apply("Mul", apply("Mul", x, 0.5), apply("Add", apply("Erf", apply("Mul", x, 0.5**0.5)), 1.0))
        if policy.activation not in _OPERATORS:
            raise InputError(f"The activation {policy.activation} cannot be exported to ONNX.")
        return apply(_OPERATORS[policy.activation], x)

    def limit(x: str, size: float | None) -> str:
        return x if size is None else apply("Clip", x, -size, size)

    # The centre is taken off in two parts, since it can be far larger than the spread.
    coarse = policy.inputs.centre.astype(np.float32)
    x = apply("Sub", apply("Sub", "observations", coarse), policy.inputs.centre - coarse)
    x = limit(apply("Div", x, policy.inputs.scale), policy.input_limit)
    for number, (weights, biases) in enumerate(policy.layers):
        x = apply("Gemm", activate(x) if number else x, weights, biases)
    x = limit(x, policy.output_limit)
    x = apply("Mul", apply("Tanh", x) if policy.squash else x, policy.outputs.scale)
    apply("Add", x, policy.outputs.centre, name=UNGUARDED)
    return onnx.helper.make_model(
        graph,
        producer_name="bcnoise",
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )


def _traced(policy: TorchPolicy | Windowed) -> Any:
    """Tracing needs no further package. A branch on the data is lost, which the export's check shows."""
    import torch

    from bcnoise.export.in_torch import InTorch

    module = InTorch(policy).eval()
    content = io.BytesIO()
    examples = module.example_inputs()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(examples.values()),
            content,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=[UNGUARDED],
            dynamic_axes={name: {0: "batch"} for name in (*examples, UNGUARDED)},
            opset_version=_OPSET,
            dynamo=False,
        )
    return require("onnx", "onnx").load_from_string(content.getvalue())
