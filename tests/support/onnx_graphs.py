"""Small ONNX teachers for the environment in `classroom`."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def write(nodes, inputs, outputs, path="teacher.onnx", **shapes):
    """Write a graph from lines such as "y = MatMul x w". `shapes` are those of its random weights."""

    def values(ports):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in ports.items()]

    def node(line):
        made, _, operator, *taken = line.split()
        return helper.make_node(operator, taken, [made])

    rng = np.random.default_rng(0)
    weights = [numpy_helper.from_array(rng.normal(0, 0.4, shape).astype("f4"), name) for name, shape in shapes.items()]
    made = [node(one) if isinstance(one, str) else one for one in nodes]
    graph = helper.make_graph(made, "g", values(inputs), values(outputs), weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def linear(width=5, path="teacher.onnx"):
    return write(["y = MatMul obs w"], {"obs": [1, width]}, {"y": [1, 3]}, path, w=(width, 3))


def two_outputs():
    return write(["up = MatMul obs w", "down = Neg up"], {"obs": [1, 5]}, {"up": [1, 3], "down": [1, 3]}, w=(5, 3))
