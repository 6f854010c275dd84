"""A policy is exported as an ONNX graph from raw observations to actions. docs/formats.md gives the inputs' shapes."""

import io
import json
import warnings
from typing import Any

from bcnoise.core.errors import InputError, require
from bcnoise.core.graphs import OPSET
from bcnoise.experts.onnx_policy import PRECAUTIONS
from bcnoise.export.onnx_guard import UNGUARDED, add_guard
from bcnoise.export.onnx_nodes import Nodes, model_of
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.origin import precautions
from bcnoise.imitator.policy import Imitator


def to_onnx(policy: Imitator, is_flat: bool) -> bytes:
    """Return the ONNX file, which `is_flat` if a policy that maps rows is to have no axes for its steps.

    Where its inputs do not show what they are, its metadata says so, for `eval` to go by.
    """
    onnx = require("onnx", "onnx")
    dense = policy.plain_dense
    model = _graph_of(policy, dense) if dense and is_flat else _traced(policy, is_flat)
    add_guard(model.graph, policy, is_flat)
    onnx.checker.check_model(model, full_check=True)
    metadata: dict[str, Any] = {}
    if not is_flat or policy.window.smoothing:
        metadata["bcnoise"] = {"spaces": policy.spaces.to_json(), "window": policy.window.to_json()}
    elif policy.spaces.whole:
        metadata["bcnoise"] = {"spaces": policy.spaces.to_json()}
    if kept := precautions(policy.origin.get("settings", {})):
        metadata[PRECAUTIONS] = kept
    if policy.admission:
        facts = ("observation_names", "action_names", "fps", "cameras")
        metadata["bcnoise.recordings"] = {name: getattr(policy, name) for name in facts}
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    return bytes(model.SerializeToString())


def _graph_of(policy: Imitator, dense: Dense) -> Any:
    onnx = require("onnx", "onnx")
    shape = ["batch", policy.spaces.observation_size]
    observations = onnx.helper.make_tensor_value_info("observations", onnx.TensorProto.FLOAT, shape)
    graph = onnx.helper.make_graph([], "policy", [observations], [])
    apply = Nodes(graph, "").apply

    def limit(x: str, size: float | None) -> str:
        return x if size is None else apply("Clip", x, -size, size)

    coarse, rest = policy.inputs.centre_in_two_parts()
    x = apply("Sub", apply("Sub", "observations", coarse), rest)
    x = limit(apply("Div", x, policy.inputs.scale), dense.input_limit)
    for layer in dense.layers:
        activate = ACTIVATIONS[layer.activation].in_onnx
        if activate is None:
            raise InputError(f"The activation {layer.activation} cannot be exported to ONNX.")
        x = activate(apply, limit(apply("Gemm", x, layer.weights, layer.biases), layer.limit))
    x = apply("Mul", x, policy.outputs.scale)
    apply("Add", x, policy.outputs.centre, name=UNGUARDED)
    return model_of(graph)


def _traced(policy: Imitator, is_flat: bool) -> Any:
    """Trace the policy, which needs no further package. A branch on the data is lost, as the export's check shows."""
    import torch

    from bcnoise.export.in_torch import InTorch

    module = InTorch(policy, is_flat).eval()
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
            opset_version=OPSET,
            dynamo=False,
        )
    model = require("onnx", "onnx").load_from_string(content.getvalue())
    policy.encoder.complete_graph(model)
    return model
