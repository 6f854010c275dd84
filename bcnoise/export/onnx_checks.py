"""The checks of an observation are a graph of their own, since they are wanted at every step and a plan is not."""

import math
from typing import Any

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import RunError, require
from bcnoise.core.graphs import Graph
from bcnoise.experts.onnx_policy import image_input
from bcnoise.export.onnx_nodes import Nodes, model_of
from bcnoise.imitator.admission import FAR, OUTSIDE, Admission
from bcnoise.imitator.familiarity import MEMORY, SUDDEN, Metric, shrinking
from bcnoise.imitator.policy import Imitator

_COMPARED = 10  # observations, each of which takes as much memory as the whole sample
_TOLERANCE = 0.02  # of the threshold, or of a larger distance


def checks_as_onnx(policy: Imitator, along: Episode) -> bytes | None:
    """Return the graph with the outputs `far` and `unfamiliarity`, once it has agreed with the policy's own."""
    if policy.admission is None or policy.familiarity is None:
        return None
    onnx = require("onnx", "onnx")
    types = onnx.TensorProto
    describe = onnx.helper.make_tensor_value_info
    graph = onnx.helper.make_graph([], "checks", [], [describe("unfamiliarity", types.FLOAT, ["batch"])])
    nodes = Nodes(graph, "")
    apply = nodes.apply
    pieces = []
    if policy.spaces.parts:
        graph.input.append(describe("observations", types.FLOAT, ["batch", policy.spaces.observation_size]))
        graph.output.append(describe("far", types.BOOL, ["batch"]))
        apply("Identity", is_far(nodes, "observations", policy.admission), name="far")
        pieces += _of_vectors(nodes, policy.familiarity.metric)
    cameras = zip(policy.shape.frames.items(), policy.familiarity.metric.camera_weights, strict=True)
    for (name, (height, width, channels)), weight in cameras:
        graph.input.append(describe(image_input(name), types.UINT8, ["batch", height, width, channels]))
        frames = nodes.shaped(apply("Cast", image_input(name), to=types.FLOAT), height, -1)
        rows = nodes.shaped(apply("MatMul", shrinking(height), frames), -1, width, channels)
        small = apply("Flatten", apply("MatMul", shrinking(width), rows))
        pieces.append(apply("Mul", apply("Sub", small, 127.5), weight))
    ways = apply("Sub", nodes.shaped(apply("Concat", *pieces, axis=1), 1, -1), policy.familiarity.points)
    distance = apply("ReduceMin", apply("ReduceL2", ways, axes=[2], keepdims=0), axes=[1], keepdims=0)
    distance = apply("Div", distance, policy.familiarity.threshold)
    graph.input.append(describe("mean", types.FLOAT, ["batch"]))
    graph.output.append(describe("next_mean", types.FLOAT, ["batch"]))
    mean = apply("Add", "mean", apply("Div", apply("Sub", distance, "mean"), MEMORY), name="next_mean")
    apply("Max", mean, apply("Div", distance, SUDDEN), name="unfamiliarity")

    model = model_of(graph)
    onnx.checker.check_model(model, full_check=True)
    content = bytes(model.SerializeToString())
    _compare(Graph("the checks", content), policy, along)
    return content


def is_far(nodes: Nodes, observations: str, admission: Admission) -> str:
    """Follow `Admission.faults`, along the last axis. A NaN is far."""
    apply = nodes.apply

    def beyond(widths: float) -> str:
        is_beyond = apply("Not", nodes.is_within(observations, *admission.limits(widths)))
        flags = apply("Cast", is_beyond, to=require("onnx", "onnx").TensorProto.FLOAT)
        return apply("ReduceSum", flags, nodes.constant([-1], np.int64), keepdims=0)

    return apply("Or", apply("Greater", beyond(FAR), 0), apply("Greater", beyond(OUTSIDE), admission.most_outside))


def _of_vectors(nodes: Nodes, metric: Metric) -> list[str]:
    """Follow `Metric.of_vectors`."""
    apply = nodes.apply
    folded = apply("Where", nodes.constant(metric.unsigned, bool), apply("Abs", "observations"), "observations")
    coarse = metric.centre.astype(np.float32)  # the centre can be far larger than the spread
    values = apply("Sub", apply("Sub", folded, coarse), metric.centre - coarse)
    angles = np.flatnonzero(metric.periods)
    if not len(angles):
        return [apply("Mul", values, metric.weights)]
    radii = np.where(metric.periods, metric.periods / math.tau, 1)
    radians = apply("Div", values, radii)
    sines = apply("Where", nodes.constant(metric.periods > 0, bool), apply("Sin", radians), radians)
    cosines = nodes.columns(apply("Sub", apply("Cos", radians), 1), angles)
    weights = radii * metric.weights
    return [apply("Mul", sines, weights), apply("Mul", cosines, weights[angles])]


def _compare(graph: Graph, policy: Imitator, episode: Episode) -> None:
    assert policy.familiarity is not None
    vectors = episode.observations[:_COMPARED].astype(np.float32)
    frames = policy.prepared({name: film[:_COMPARED] for name, film in episode.images.items()})
    feed: dict[str, Any] = {"observations": vectors, **{image_input(name): batch for name, batch in frames.items()}}
    feed["mean"] = np.zeros(len(vectors), np.float32)
    (found,) = graph.session.run(["unfamiliarity"], {name: feed[name] for name in graph.inputs})
    expected = policy.familiarity.distances(vectors, list(frames.values())) / SUDDEN
    if not np.allclose(found, expected, rtol=_TOLERANCE, atol=_TOLERANCE):
        raise RunError(
            "The exported unfamiliarity differs from the policy's, so nothing was written. An observation probably "
            "lies too far from zero for float32. Centre it in the data, and train again."
        )
