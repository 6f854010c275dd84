"""Policies whose weights are written by hand, so that their actions are known."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bcnoise.core.spaces import Spaces
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.windows import Window
from bcnoise.sim.environment import open_environment


def with_a_window(**origin):
    """A chunk is (x + 1, x + the last change, x + 1000), of which two are run, inside [-100, 100]."""
    spaces = Spaces.unbounded(1, 1).with_box(np.array([-100.0]), np.array([100.0]))
    policy = linear([[0, 0, 0], [0, 1, 0]], [1, 0, 1000], Window(history=2, chunk=3, execute=2, anchors=(0,)), spaces)
    policy = replace(policy, origin={"observed_range": [[0], [62]], "mean_action": [7], **origin})
    policy.save(Path("policy.safetensors"))
    return policy


def lopsided_policy(activation="tanh", centre=50.0, **origin):
    rng = np.random.default_rng(0)
    layers = [(rng.normal(size=shape), rng.normal(size=shape[1])) for shape in ((3, 8), (8, 2))]
    layers = [(weights.astype(np.float32), biases.astype(np.float32)) for weights, biases in layers]
    inputs = Scaling(np.array([0, 7, centre]), np.array([0.5, 1, 2]))
    outputs = Scaling(np.array([50.0, 0]), np.array([10, 1.0]))
    policy = Imitator(
        Dense(layers, activation), inputs, outputs, open_environment("toy:Lopsided-v0").spaces, origin=origin
    )
    policy.save(Path("policy.safetensors"))
    return policy


def constant_graph(path, batch="batch", outputs=("y",), **options):
    weights = [numpy_helper.from_array(np.zeros((2, 1), "f4"), "w"), numpy_helper.from_array(np.float32([0.9]), "b")]
    nodes = [
        helper.make_node("Gemm", ["x", "w", "b"], [outputs[-1]]),
        helper.make_node("Neg", [outputs[-1]], ["value"]),
    ]
    x, *ys = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, [batch, 2 if n == "x" else 1]) for n in ("x", *outputs)
    )
    graph = helper.make_graph(nodes, "g", [x], ys, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path, **options)
    return path


def linear(weights, biases, window, spaces, head="mse"):
    dense = Dense([(np.array(weights, float), np.array(biases, float))], "identity")
    return Imitator(dense, *map(Scaling.identity, window.sizes(spaces)), spaces, window, HEADS[head])
