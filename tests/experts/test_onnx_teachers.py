"""ONNX teachers get the right key, give the right output, and keep their state and their draws by episode."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from classroom import BRIEFLY, ENV, QUICKLY, check_copies, check_labels, collected
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper
from onnx_graphs import linear, two_outputs, write

import bcnoise
from bcnoise.core.fingerprints import digest_of
from bcnoise.core.policy import Scene
from bcnoise.core.spaces import Part, Spaces
from bcnoise.experts.loading import open_policy
from bcnoise.experts.specs import Request, parse_spec

pytestmark = pytest.mark.usefixtures("blank_figures")


def recurrent(h_in, c_in, h_out, c_out, c_shape=(1, 1, 4)):
    nodes = ["x = MatMul obs w", f"old = Mul {c_in} keep", "sum = Add old x", f"{c_out} = Tanh sum"]
    nodes += [f"both = Sub {c_out} {h_in}", f"{h_out} = Sin both", f"y = MatMul {h_out} v", "actions = Flatten y"]
    inputs = {h_in: [1, 1, 4], "obs": [1, 5], c_in: c_shape}
    return write(nodes, inputs, {c_out: c_shape, "actions": [1, 3], h_out: [1, 1, 4]}, w=(5, 4), keep=(4,), v=(4, 3))


def sampler(random="draw = RandomNormalLike mean"):
    nodes = ["mean = MatMul obs w", random, "action = Add mean draw"]
    return write(nodes, {"obs": [1, 5]}, {"action": [1, 3]}, w=(5, 3))


def runtime(path, output, keys=None, states=None):
    session = onnxruntime.InferenceSession(path)
    names = [one.name for one in session.get_outputs()]

    def new_episode():
        feed = {one.name: np.zeros(one.shape, "f4") for one in session.get_inputs()}

        def act(observation):
            for name, own in (keys or {"obs": ["state"]}).items():
                feed[name] = np.concatenate([observation[key] for key in own])[None]
            answers = dict(zip(names, session.run(None, feed), strict=True))
            feed.update({name: answers[source] for name, source in (states or {}).items()})
            return answers[output]

        return act

    return new_episode


def fingerprint(path, **flags):
    return bcnoise.load_expert(path, env=ENV, **flags).fingerprint


def test_the_only_key_that_fits_is_found_and_naming_it_changes_no_fingerprint():
    path = linear()
    check_copies(path, check_labels(path, runtime(path, "y")))
    of_the_file = digest_of(onnx.load(path).SerializeToString())
    assert fingerprint(path) == fingerprint(path, expert_reads="state", expert_output="y") == of_the_file


def test_a_loaded_teacher_takes_the_whole_observation_or_only_its_own_key():
    teacher = bcnoise.load_expert(linear(), env=ENV)
    state = np.arange(5.0)
    action = teacher({"extra": np.ones(2), "privileged_state": np.ones(7), "state": state})
    for given in ({"state": state}, state, np.r_[np.ones(9), state]):
        assert teacher(given).tolist() == teacher.episode()(given).tolist() == action.tolist()


def test_several_keys_are_joined_in_the_order_given():
    path = linear(7)
    keys = ["state", "extra"]
    check_labels(path, runtime(path, "y", {"obs": keys}), keys, expert_reads=keys)
    choices = (None, keys, keys[::-1])
    assert len({fingerprint(path, expert_reads=choice) for choice in choices}) == 3


@pytest.mark.parametrize(
    ("width", "flags", "message"),
    [
        (6, {}, "takes 6 numbers.* 14 numbers.*extra has 2, privileged_state has 7, state has 5"),
        (5, {"widths": {"critic": 5, "policy": 5}}, "several keys fit that: critic, policy.*--expert-reads"),
        (5, {"expert_reads": "extra"}, "takes 5 numbers, and --expert-reads extra has 2"),
        (5, {"expert_reads": "stat"}, "no such key. Choose among extra, privileged_state, state"),
        (4, {"expert_reads": ["extra", "extra"]}, "twice"),
        (5, {"expert_output": "z"}, "no output of that name.*y has 3"),
    ],
)
def test_a_wrong_or_unclear_wiring_is_refused(width, flags, message):
    with pytest.raises(bcnoise.InputError, match=message):
        bcnoise.load_expert(linear(width), env=ENV, **flags)


@pytest.mark.parametrize(("first", "second"), [("state", "extra"), ("obs_0", "obs_1")])
def test_each_of_several_inputs_gets_its_key(first, second):
    nodes = [f"a = MatMul {first} w", f"b = MatMul {second} v", "y = Add a b"]
    path = write(nodes, {first: [1, 5], second: [1, 2]}, {"y": [1, 3]}, w=(5, 3), v=(2, 3))
    check_labels(path, runtime(path, "y", {first: ["state"], second: ["extra"]}), ["extra", "state"])
    assert fingerprint(path) == fingerprint(path, expert_reads=["state", "extra"])


def test_an_input_that_is_neither_a_key_nor_a_state_is_refused():
    path = write(["a = MatMul obs w", "y = Add a time"], {"obs": [1, 5], "time": [1, 1]}, {"y": [1, 3]}, w=(5, 3))
    with pytest.raises(bcnoise.InputError, match=r"takes obs \(1, 5\), time \(1, 1\)"):
        bcnoise.load_expert(path, env=ENV)


def test_an_unclear_output_must_be_named():
    path = two_outputs()
    with pytest.raises(bcnoise.InputError, match=r"up, down.*--expert-output"):
        bcnoise.load_expert(path, env=ENV)
    check_labels(path, runtime(path, "down"), expert_output="down")
    assert fingerprint(path, expert_output="up") != fingerprint(path, expert_output="down")


def test_an_agent_of_ml_agents_acts_deterministically_with_its_memory():
    mean = "deterministic_continuous_actions"
    nodes = ["version_number = Identity three", "x = MatMul obs_0 w", "sum = Add x recurrent_in"]
    nodes += ["recurrent_out = Tanh sum", "flat = Flatten recurrent_out", f"{mean} = Mul flat action_masks"]
    nodes += [f"draw = RandomNormalLike {mean}", f"continuous_actions = Add {mean} draw"]
    inputs = {"obs_0": ["batch", 5], "action_masks": ["batch", 3], "recurrent_in": ["batch", 1, 3]}
    outputs = {"version_number": [3], "continuous_actions": [1, 3], mean: [1, 3], "recurrent_out": [1, 1, 3]}
    path = write(nodes, inputs, outputs, w=(5, 3), three=(3,))
    weights = numpy_helper.to_array(onnx.load(path).graph.initializer[0])

    def new_episode():
        memory = np.zeros(3)
        return lambda observation: np.tanh(observation["state"] @ weights + memory, out=memory).copy()

    assert check_labels(path, new_episode).manifest.expert_scatter is None
    assert collected(path, expert_output="continuous_actions").manifest.expert_scatter > 1


@pytest.mark.parametrize(
    ("names", "c_shape"),
    [
        ("h_in c_in h_out c_out", (1, 1, 4)),
        ("h0 c0 hn cn", (1, 1, 4)),
        ("hidden cell next_hidden next_cell", (1, 1, 4)),
        ("state_in_0 state_in_1 state_out_0 state_out_1", (1, 1, 4)),
        ("out_state.1 hidden_state.1 out_state hidden_state", (1, 1, 4)),
        ("p q r s", (1, 4)),
    ],
)
def test_state_starts_at_zero_and_is_fed_back_within_each_episode(names, c_shape):
    h_in, c_in, h_out, c_out = names.split()
    path = recurrent(h_in, c_in, h_out, c_out, c_shape)
    check_copies(path, check_labels(path, runtime(path, "actions", states={h_in: h_out, c_in: c_out})))


def test_states_that_could_be_swapped_are_refused():
    with pytest.raises(bcnoise.InputError, match="not clear which of the outputs s, r is fed back"):
        bcnoise.load_expert(recurrent(*"pqrs"), env=ENV)


def test_a_recurrent_teacher_labels_dagger_and_answers_no_single_question():
    path = recurrent("h_in", "c_in", "h_out", "c_out")
    bcnoise.train(expert=path, method="dagger", rounds=2, guard=5, **QUICKLY)
    new_episode = runtime(path, "actions", states={"h_in": "h_out", "c_in": "c_out"})
    dataset = bcnoise.load_dataset(next(Path("data").iterdir()))
    assert len({episode.actor for episode in dataset}) == 2
    for episode in dataset:
        act = new_episode()
        assert_allclose(episode.labels, [act({"state": row[-5:]})[0] for row in episode.observations], atol=1e-5)
    with pytest.raises(bcnoise.InputError, match="is recurrent"):
        bcnoise.train(expert=path, queries=10, **QUICKLY)
    with pytest.raises(bcnoise.InputError, match=r"policy.episode\(\)"):
        bcnoise.load_expert(path, env=ENV)(np.zeros(5))


@pytest.mark.parametrize(
    ("node", "mean", "spread"),
    [
        (helper.make_node("RandomNormalLike", ["mean"], ["draw"], mean=1.0, scale=0.5), 1, 0.5),
        (helper.make_node("RandomUniform", [], ["draw"], shape=[1, 3], low=2.0, high=5.0), 3.5, 0.75**0.5),
    ],
)
def test_draws_keep_their_law_and_repeat_from_the_seed(node, mean, spread):
    path = sampler(node)
    first = collected(path)
    for episode, again in zip(first, collected(path, parallel_episodes=2), strict=True):
        assert np.array_equal(episode.labels, again.labels)
    draws = bcnoise.load_expert(path, env=ENV).begin(range(3000))(np.zeros((3000, 14)), np.arange(3000), Scene())
    assert_allclose([draws.mean(), draws.std()], [mean, spread], atol=0.03)


def test_a_random_teacher_is_named_and_has_a_scatter_and_no_alpha():
    path = sampler()
    result = bcnoise.evaluate(path, expert=path, episodes=30, **BRIEFLY)
    assert any("randomness of its own" in warning for warning in result["warnings"])
    assert result["alpha"] is None
    assert result["clean"]["rmse_floor"] == pytest.approx(3**0.5, rel=0.1)


def test_draws_that_cannot_be_seeded_are_reported():
    nodes = ["x = MatMul obs w", "p = Sigmoid x", "action = Bernoulli p"]
    manifest = collected(write(nodes, {"obs": [1, 5]}, {"action": [1, 3]}, w=(5, 3))).manifest
    assert manifest.expert_scatter > 0
    assert any("cannot be seeded" in warning for warning in manifest.warnings)


@pytest.mark.parametrize(
    ("name", "env"),
    [
        ("go1", "Go1JoystickFlatTerrain-v1"),
        ("g1", "G1JoystickFlatTerrain-v1"),
        ("bh", "BerkeleyHumanoidJoystickFlatTerrain-v1"),
        ("leap_reorient", "LeapCubeReorient-v1"),
    ],
)
def test_playgrounds_teachers_equal_their_runtime_on_their_robots(reference, name, env):
    pool = pytest.importorskip("envpool").make_gymnasium(env, num_envs=2, num_threads=1)
    path = str(reference / "teachers" / f"{name}_policy.onnx")
    parts = tuple(Part((key,), box.shape) for key, box in pool.observation_space.items())
    spaces = Spaces(parts, pool.action_space.low, pool.action_space.high)
    teacher = open_policy(parse_spec(path), Request(spaces, None, env))
    assert teacher.reads == ("state",)
    act = teacher.policy.begin([0, 1])
    own = runtime(path, "continuous_actions")()
    observations, _ = pool.reset()
    for _ in range(20):
        actions = act(spaces.flatten(observations), np.arange(2), Scene())
        assert_allclose(actions, [own({"state": row.astype("f4")})[0] for row in observations["state"]], atol=1e-5)
        observations, *_ = pool.step(actions)
