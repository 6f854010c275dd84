"""Imitators learn angles, tasks and corrections from repaired recordings."""

import math

import numpy as np
import pytest
from arms import GOAL, end_of, following, reaches, with_joint
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from repairs import FORMATS, FOUR, OTHER_GOAL, START, trained, two_tasks

import bcnoise
from bcnoise import InputError

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.mark.parametrize("flags", [{}, {"relative_to": "none"}, {"history": 2, "chunk": 2}])
def test_a_joint_that_turns_round_is_learnt_on_the_circle(recorded, flags):
    def angle(number, steps):
        return (31.0 * number + 8 * steps + 180) % 360 - 180

    recorded(with_joint(reaches(20), angle, lambda number, steps: angle(number, steps + 1)), states=FOUR)
    result, policy = trained(steps=300, **flags)
    assert result["held_out"]["by_action"][3] < 0.1 and result["clean"]["rmse"] == approx(result["held_out"]["rmse"])
    assert result["held_out"]["baselines_by_action"]["previous"][3] == approx(8)
    assert policy.episode()([*START, 177])[3] == approx(-175, abs=0.3)
    assert bcnoise.evaluate(result, data="d")["held_out"]["rmse"] == approx(result["held_out"]["rmse"])
    for kind in FORMATS:
        assert bcnoise.export(result, format=kind)["max_difference"] < 1e-2


@pytest.mark.parametrize("relative_to", [None, "none"])
def test_a_quaternions_sign_changes_no_action(recorded, relative_to):
    rng = np.random.default_rng(0)
    episodes = []
    for first in rng.uniform(0.6, 1.2, 20):
        half = first * 0.9 ** np.arange(41)[:, None]
        episodes.append(following(np.c_[np.cos(half), np.sin(half) * [0.48, 0.6, 0.64]] * rng.choice([-1, 1], (41, 1))))
    recorded(episodes, states=["w", "x", "y", "z"])
    result, policy = trained(steps=600, relative_to=relative_to)
    seen = np.array([math.cos(0.5), *(math.sin(0.5) * np.array([0.48, 0.6, 0.64]))])
    assert_array_equal(policy(seen), policy(-seen))
    assert math.acos(abs(policy(seen)[0])) == approx(0.45, abs=0.01) and result["held_out"]["rmse"] < 0.01
    for kind in FORMATS:
        assert bcnoise.export(result, format=kind)["max_difference"] < 1e-4


def test_a_policy_is_told_its_task(recorded):
    recorded(two_tasks())
    result, policy = trained()
    assert end_of(policy.episode(task="Left"), START) == approx(OTHER_GOAL, abs=2)
    assert end_of(policy.episode(task="right"), START) == approx(GOAL, abs=2)
    for call in (
        policy.episode,
        lambda: policy(START),
        lambda: policy.episode(task="up"),
        lambda: bcnoise.export(result),
    ):
        with pytest.raises(InputError, match="'right', 'left'"):
            call()
    assert bcnoise.evaluate(result, data="d")["verdict"]["is"] == "better"
    for kind in FORMATS:
        assert bcnoise.export(result, format=kind, task="left")["max_difference"] < 1e-3


def test_corrections_join_the_demonstrations_and_training_goes_on(recorded, cli):
    recorded([e | {"intervention": np.zeros(40, bool)} for e in reaches(20)])
    first, before = trained(history=2, hidden=[48], steps=1500, out="runs/monday")
    corrections = []
    for episode in reaches(6, seed=3):
        by_the_person = np.arange(40) >= 25
        wrong = episode["action"] + np.outer(~by_the_person, [0, 30, 0])
        corrections.append(episode | {"action": wrong, "intervention": by_the_person})
    recorded(corrections, "fixes")

    result, policy = trained(data=["d", "fixes"], init=first, steps=300, out="runs/tuesday")
    assert result["train"]["labels"] == 20 * 40 + 6 * 15 and repr(policy) == repr(before)
    assert_array_equal(policy.inputs.scale, before.inputs.scale)
    assert end_of(policy.episode(), START) == approx(GOAL, abs=2)
    assert set(before.origin["validated_on"]) <= set(policy.origin["validated_on"])
    assert [run["data"] for run in cli("runs runs --json").json["runs"]] == ["d", "d, fixes"]
    assert trained(data=None, config="runs/tuesday/config.yaml")[1].fingerprint == policy.fingerprint

    # The corrections alone cover little, and the policy must keep what it could do and what it has seen.
    alone, policy = trained(data="fixes", init=first, steps=1, lr=1e-9)
    assert_allclose(policy.episode()(START), before.episode()(START), atol=1e-4)
    assert bcnoise.evaluate(alone, data="d")["held_out"]["episodes"] == first["held_out"]["episodes"]
