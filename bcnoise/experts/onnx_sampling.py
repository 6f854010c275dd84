"""The random numbers of an ONNX graph become inputs, so that they come from each episode's own stream."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bcnoise.core.errors import require
from bcnoise.core.graphs import Graph, Port
from bcnoise.core.spaces import Array

_NORMAL = ("RandomNormal", "RandomNormalLike")
_UNIFORM = ("RandomUniform", "RandomUniformLike")
_RANDOM = (*_NORMAL, *_UNIFORM, "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class Draw:
    """A draw stands for a random node. Its values are `start` plus `scale` times a standard normal or uniform one."""

    port: Port
    normal: bool
    start: float
    scale: float

    def sample(self, rng: np.random.Generator) -> Array:
        standard = rng.standard_normal(self.port.shape) if self.normal else rng.random(self.port.shape)
        return np.asarray(self.start + self.scale * standard, self.port.dtype)


@dataclass(frozen=True)
class Sampling:
    """A sampling says how a graph's actions are random, if they are."""

    draws: Mapping[str, Draw] = field(default_factory=dict)  # by the input that each is fed to
    unseeded: bool = False  # whether the runtime still draws some numbers itself


def with_draws_as_inputs(
    graph: Graph, outputs: Sequence[str], constants: Mapping[str, Array]
) -> tuple[Graph, Sampling]:
    """Replace the random nodes that `outputs` depend on. A graph that has none is returned as it is."""
    onnx = require("onnx", "onnx")
    model = graph.model()
    if model.functions:
        model = require("onnx.inliner", "onnx").inline_local_functions(model)
    needed = _needed_for(model.graph, outputs)
    replaced = [node for node in needed if node.op_type in (*_NORMAL, *_UNIFORM)]
    others = [inner for node in needed if node not in replaced for inner in _with_its_inner_nodes(node)]
    unseeded = any(node.op_type in _RANDOM for node in others) or _drops_out(model.graph, others)
    if not replaced:
        return graph, Sampling(unseeded=unseeded)

    # A node that is "like" another value has its shape, which only running the graph shows.
    names = [node.output[0] for node in replaced]
    own_outputs = [output.name for output in model.graph.output]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name not in own_outputs)
    values = Graph(graph.name, model.SerializeToString()).tried(constants, names)
    del model.graph.output[len(own_outputs) :]

    draws = {}
    for name, node in zip(names, replaced, strict=True):
        value = values[name]
        draws[name] = _draw_for(node, Port(value.shape, value.dtype.str))
        kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, value.shape))
        model.graph.node.remove(node)
    return Graph(graph.name, model.SerializeToString()), Sampling(draws, unseeded)


def _draw_for(node: Any, port: Port) -> Draw:
    given = {attribute.name: attribute.f for attribute in node.attribute}
    if node.op_type in _NORMAL:
        return Draw(port, True, given.get("mean", 0.0), given.get("scale", 1.0))
    low = given.get("low", 0.0)
    return Draw(port, False, low, given.get("high", 1.0) - low)


def _needed_for(graph: Any, outputs: Sequence[str]) -> list[Any]:
    """Return the nodes that these outputs are computed from, in the graph's order."""
    makers = {name: at for at, node in enumerate(graph.node) for name in node.output if name}
    needed: set[int] = set()
    wanted = list(outputs)
    while wanted:
        at = makers.get(wanted.pop())
        if at is not None and at not in needed:
            needed.add(at)
            wanted += [name for node in _with_its_inner_nodes(graph.node[at]) for name in node.input]
    return [graph.node[at] for at in sorted(needed)]


def _with_its_inner_nodes(node: Any) -> Iterator[Any]:
    """Yield a node, and those in its branches or its loop."""
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_its_inner_nodes(inner)


def _drops_out(graph: Any, nodes: Sequence[Any]) -> bool:
    """Say whether a Dropout was exported while training, which its third input switches on."""
    switches = [node.input[2] for node in nodes if node.op_type == "Dropout" and len(node.input) > 2 and node.input[2]]
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {node.output[0]: node.attribute[0].t for node in nodes if node.op_type == "Constant"}
    to_array = require("onnx.numpy_helper", "onnx").to_array
    return any(name not in stored or to_array(stored[name]).any() for name in switches)
