"""What an exported ONNX graph does with bad observations, and which of a graph's outputs is evaluated."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from made_up_policies import constant_graph, linear, lopsided_policy, with_a_window
from numpy.testing import assert_allclose

import bcnoise
from bcnoise.core.spaces import Spaces
from bcnoise.experts.onnx_policy import read_onnx
from bcnoise.imitator.windows import Window


def in_onnx(**inputs):
    bcnoise.export("policy.safetensors", out="p.onnx")
    session = onnxruntime.InferenceSession("p.onnx")
    assert [output.name for output in session.get_outputs()] == ["actions", "finite"]
    actions, finite = session.run(None, {name: np.float32(values) for name, values in inputs.items()})
    return actions, finite.tolist()


@pytest.mark.parametrize("activation", ["tanh", "relu", "silu"])
def test_only_the_bad_rows_get_the_mean_action_inside_the_box(activation):
    policy = lopsided_policy(activation, mean_action=[30, 5])
    actions, finite = in_onnx(observations=[[np.nan, 7, 50], [0, 7, 50], [0, np.inf, 50], [0, 7, -np.inf]])
    assert finite == [False, True, False, False]
    assert actions[[0, 2, 3]].tolist() == 3 * [[30, 2]]
    assert_allclose(actions[1], policy([0, 7, 50]), atol=1e-4)


def test_an_observation_that_overflows_the_network_gets_the_mean_action():
    lopsided_policy("silu")
    actions, finite = in_onnx(observations=[[3e38, -3e38, 3e38]])
    assert (actions.tolist(), finite) == ([[50, 0]], [False])


def test_a_chunk_of_offsets_becomes_the_mean_action_at_every_step():
    with_a_window()
    windows = np.array([[10, 20], [10, np.nan], [np.inf, 20], [-3e38, 3e38]])
    actions, finite = in_onnx(observations=windows[..., None])
    assert finite == [True, False, False, False]
    assert actions[..., 0].tolist() == [[21, 30, 100], [7, 7, 7], [7, 7, 7], [7, 7, 7]]


def test_a_flows_noise_is_checked_too():
    policy = linear([[1], [0], [0]], [0], Window(), Spaces.unbounded(1, 1), "flow")
    replace(policy, origin={"mean_action": [7]}).save(Path("policy.safetensors"))
    actions, finite = in_onnx(observations=[[[3]], [[3]]], noise=[[[0]], [[np.nan]]])
    assert (actions.ravel().tolist(), finite) == ([3, 7], [True, False])


def test_an_action_stays_inside_a_box_of_float64():
    """The float32 that is nearest to 0.1 lies above it."""
    spaces = Spaces.unbounded(1, 1).with_box(np.array([-0.1]), np.array([0.1]))
    replace(linear([[1, 1]], [0, 0], Window(chunk=2), spaces), origin={"mean_action": [1]}).save(
        Path("policy.safetensors")
    )
    actions, _ = in_onnx(observations=[[[5]], [[-5]], [[np.nan]]])
    assert all(0.0999999 < abs(action) <= 0.1 for action in actions.ravel().tolist())


def test_the_flag_is_not_taken_for_a_single_action():
    core = linear([[2]], [1], Window(), Spaces.unbounded(1, 1))
    core.save(Path("policy.safetensors"))
    bcnoise.export("policy.safetensors", out="p.onnx")
    assert read_onnx(Path("p.onnx"), core.spaces)([3.0]).tolist() == [7]


def test_a_graph_whose_actions_could_be_either_of_two_outputs_is_refused():
    constant_graph("p.onnx", outputs=("value", "y"))
    with pytest.raises(bcnoise.InputError, match="could be the actions: value, y"):
        read_onnx(Path("p.onnx"), Spaces.unbounded(2, 1))
