"""A policy from recordings fades its chunks and limits its steps, wherever it runs."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from arms import GOAL, JOINTS, end_of, following, reaches, with_joint
from numpy.testing import assert_array_equal
from programs import is_expected
from pytest import approx

import bcnoise
from bcnoise.core.circles import Angle, Circles
from bcnoise.core.episodes import Episode
from bcnoise.core.policy import Scene, replay
from bcnoise.core.spaces import Spaces
from bcnoise.experts.c_policy import compile_policy
from bcnoise.experts.onnx_policy import read_onnx
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.smoothing import Smoothing
from bcnoise.imitator.windows import Window

pytestmark = pytest.mark.usefixtures("blank_figures")

WAYS = ["python", "replay", "onnx", *(["c"] if is_expected("cc") else [])]
SHORT = {"steps": 30, "snapshots": 0, "workers": 1}


def echo(smoothing, chunk=1, execute=1, acted=None, box=np.inf):
    """Its joint is the first observation, and it plans to stay at the second."""
    window = Window(chunk=chunk, execute=execute, smoothing=smoothing, acted=acted or Circles())
    weights = np.vstack([np.zeros(chunk), np.ones(chunk)]).astype(np.float32)
    spaces = Spaces.unbounded(2, 1).with_box(np.float32([-box]), np.float32([box]))
    network = Dense([(weights, np.zeros(chunk, np.float32))], "relu")
    return Imitator(network, Scaling.identity(2), Scaling.identity(chunk), spaces, window)


def commands(policy, way, wishes, joint=0.0):
    observations = np.float32([[joint, wish] for wish in wishes])
    if way == "replay":
        return replay(policy, Episode(observations, observations[:, :1]))[:, 0]
    if way != "python":
        policy.save(Path(f"{policy.fingerprint}.safetensors"))
        exported = Path(bcnoise.export(f"{policy.fingerprint}.safetensors", format=way)["path"])
        policy = compile_policy(exported) if way == "c" else read_onnx(exported, policy.spaces)
    return np.concatenate(list(map(policy.episode(check=False), observations)))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("chunk", "execute", "expected"),
    [(6, 3, [0, 0, 0, 3, 6, 9, 12, 12, 12]), (4, 3, [0, 0, 0, 6, 12, 12, 12, 12, 12]), (3, 3, [0] * 3 + [12] * 6)],
)
def test_a_new_plan_is_faded_in_over_the_steps_that_the_old_one_shares(way, chunk, execute, expected):
    assert commands(echo(Smoothing(), chunk, execute), way, [0] + [12] * 8) == approx(expected, abs=1e-5)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("chunk", [1, 3])
def test_the_first_action_starts_from_the_joint_and_each_later_one_from_the_last(way, chunk):
    policy = echo(Smoothing(steps=(2,), joints=(0,), leads=(3,)), chunk, chunk)
    assert commands(policy, way, [20] * 6 + [-20] * 3, joint=10) == approx([13, 15, 17, 19, 20, 20, 18, 16, 14])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("joint", "expected"), [(9, [8, 6, 5, 5]), (500, [5, 5, 5, 5])])
def test_a_joint_outside_the_goals_is_led_there_unless_its_reading_is_absurd(way, joint, expected):
    smoothing = Smoothing(steps=(2,), joints=(0,), leads=(1,), goals=((-5,), (5,)))
    trained = {"method": "bc", "noise": None, "episodes": 1, "labels": 1, "seed": 0}
    origin = {"train": trained, "observed_range": [[-5, -9], [5, 9]], "float64_columns": [False, False]}
    assert commands(replace(echo(smoothing, box=20), origin=origin), way, [7] * 4, joint) == approx(expected)


@pytest.mark.parametrize("way", WAYS)
def test_an_angle_is_faded_and_limited_the_short_way_round(way):
    circle = Circles(angles=(Angle(column=0, period=360, low=-180, centre=0),))
    faded = echo(Smoothing(), 6, 3, circle)
    assert commands(faded, way, [172] + [-176] * 6) == approx([172, 172, 172, 175, 178, -179, -176], abs=1e-3)
    limited = echo(Smoothing(steps=(4,), joints=(0,), leads=(4,)), acted=circle)
    assert commands(limited, way, [-172] * 4, joint=174) == approx([178, -178, -174, -172], abs=1e-3)


def test_episodes_in_a_batch_are_smoothed_apart():
    policy = echo(Smoothing(steps=(2,), joints=(0,), leads=(1,)))
    act = policy.begin([0, 1])
    observations = np.float32([[0, 50], [10, -50]])
    scene = Scene()
    assert act(observations, np.arange(2), scene).tolist() == [[1], [9]]
    assert act(observations[1:], np.array([1]), scene).tolist() == [[7]]
    assert policy(observations).tolist() == [[1], [9]] and not policy.memoryless


def test_an_onnx_graph_starts_an_episode_unless_it_is_given_its_last_output_and_repeats_that_after_a_nan():
    echo(Smoothing(steps=(2,), joints=(0,), leads=(1,))).save(Path("p.safetensors"))
    session = onnxruntime.InferenceSession(bcnoise.export("p.safetensors")["path"])
    observations = np.float32([[0, 50], [10, -50], [np.nan, 0]])
    first, finite = session.run(None, {"observations": observations})
    assert (first.tolist(), finite.tolist()) == ([[1], [9], [0]], [True, True, False])
    later, _ = session.run(None, {"observations": observations, "previous": np.float32([[1], [np.nan], [4]])})
    assert later.tolist() == [[3], [9], [4]]


def swings(count=12):
    """The first joint moves 2 in each step and the second 0.5, in a direction that the episode's start decides."""
    rng = np.random.default_rng(0)
    steps = np.arange(31)[:, None] * [2, 0.5]
    return [following(rng.uniform(-40, 40, 2) + rng.choice([-1, 1]) * steps) for _ in range(count)]


@pytest.mark.parametrize("flags", [{}, {"chunk": 8, "head": "flow"}, {"relative_to": "none"}])
def test_no_step_exceeds_the_largest_demonstrated_by_more_than_a_tenth(recorded, flags):
    recorded(swings(), states=["a", "b"])
    policy = bcnoise.load_policy(bcnoise.train(data="d", **SHORT | flags)["path"])
    act = policy.episode(seed=0)
    jumping = np.random.default_rng(1).uniform(-40, 40, (60, 2))
    actions = np.array([act(observation) for observation in jumping])
    assert np.abs(np.diff(actions, axis=0)).max(axis=0) == approx([2.2, 0.55], rel=1e-4)
    assert (np.abs(actions[0] - jumping[0]) <= [2.2001, 0.5501]).all()


def test_an_arm_that_starts_outside_the_labels_is_not_jerked_into_them(recorded):
    dataset, _ = recorded(reaches())
    policy = bcnoise.load_policy(bcnoise.train(data="d", snapshots=0)["path"])
    lead = 1.1 * max(abs(episode.labels[0, 0] - episode.observations[0, 0]) for episode in dataset)
    start = np.array([-85.0, 40, 10])  # the base was never below -50
    assert policy.episode()(start)[0] <= -85 + lead + 1e-3
    assert end_of(policy.episode(), start) == approx(GOAL, abs=2)
    assert -55 < policy([-1e6, 40, 10])[0] < 45


def test_a_parked_joint_stays_where_it_is_or_the_start_is_refused_and_a_gripper_keeps_its_own_unit(recorded):
    episodes = with_joint(reaches(), lambda _, steps: 0.01 * (-1) ** steps, lambda _, steps: 0.0 * steps)
    episodes = with_joint(episodes, lambda _, steps: 1.0 * (steps > 20), lambda _, steps: 1.0 * (steps > 19))
    recorded(episodes, states=[*JOINTS, "roll", "grip"])
    policy = bcnoise.load_policy(bcnoise.train(data="d", **SHORT)["path"])
    assert policy.episode()([-30, 40, 10, 40, 0])[3] == approx(40, abs=0.1)
    for name, start in (("roll", [-30, 40, 10, 170, 0]), ("grip", [-30, 40, 10, 0, 80])):
        with pytest.raises(bcnoise.InputError, match=f"recordings: {name} is"):
            policy.episode()(start)
    assert policy([-30, 40, 10, 0, 80])[4] <= 1.1001


def test_joints_between_other_columns_are_found_by_the_actions_names(recorded):
    episodes = swings()
    for one in episodes:
        joints = one["observation.state"]
        one["observation.state"] = np.c_[joints[:, 0], np.sin(joints[:, 0]), joints[:, 1], np.sin(joints[:, 1])]
    recorded(episodes, states=["a.pos", "a.load", "b.pos", "b.load"], actions=["a.pos", "b.pos"])
    smoothing = bcnoise.load_policy(bcnoise.train(data="d", **SHORT)["path"]).window.smoothing
    assert smoothing.joints == (0, 2) and smoothing.steps == approx((2.2, 0.55), rel=1e-4)


def test_the_held_out_error_is_that_of_the_policy_as_it_acts(recorded):
    dataset, _ = recorded(reaches())
    result = bcnoise.train(data="d", chunk=8, **SHORT)
    policy = bcnoise.load_policy(result["path"])
    held_out = [one for one in dataset if one.content_digest in policy.origin["validated_on"]]

    def error(acting):
        errors = [np.array(list(map(acting.episode(), one.observations))) - one.labels for one in held_out]
        return math.sqrt(np.square(np.concatenate(errors)).sum(axis=1).mean())

    assert result["held_out"]["rmse"] == approx(error(policy)) != approx(error(policy.unsmoothed()), rel=0.01)


def test_torques_are_faded_and_not_limited_and_an_experts_labels_are_left_alone():
    x = np.random.default_rng(0).normal(size=(6, 30, 2))
    torques = [{"observations": one, "actions": np.sign(one[:, :1])} for one in x]
    windows = [
        bcnoise.load_policy(bcnoise.train(data=torques, chunk=chunk, **SHORT)["path"]).window for chunk in (1, 4)
    ]
    assert [window.smoothing for window in windows] == [None, Smoothing()]
    cloned = bcnoise.train(env="toy:Clock-v0", expert="toy:follow", chunk=4, episodes=3, eval_episodes=2, **SHORT)
    policy = bcnoise.load_policy(cloned["path"])
    assert (policy.window.smoothing, policy.familiarity) == (None, None)


def test_slow_corrections_alone_do_not_slow_the_policy_that_they_start_from_or_narrow_what_it_knows(recorded):
    recorded(reaches())
    recorded([following(GOAL + at + np.arange(21)[:, None] * [0.1, 0.1, 0.1]) for at in range(4)], "slow")
    first = bcnoise.train(data="d", **SHORT)
    before, after = (
        bcnoise.load_policy(run["path"]) for run in (first, bcnoise.train(data="slow", init=first, **SHORT))
    )
    assert after.window.smoothing.steps == before.window.smoothing.steps
    assert after.familiarity.threshold == before.familiarity.threshold
    assert_array_equal(after.planned_in.low, before.planned_in.low)
    act = after.episode()
    act(reaches()[0]["observation.state"][0])
    assert act.unfamiliarity == approx(0, abs=1e-3)


def test_sb3_says_that_it_lacks_the_limit(recorded):
    recorded(reaches())
    run = bcnoise.train(data="d", relative_to="none", **SHORT)
    assert "lacks the policy's limit" in bcnoise.export(run, format="sb3")["warnings"][0]


def test_limits_that_do_not_fit_the_actions_are_refused():
    policy = echo(None)
    with pytest.raises(ValueError, match="limits are not for its actions"):
        replace(policy, window=Window(smoothing=Smoothing(steps=(1, 1))))
