"""The student reads what its teacher reads, stored work keeps its choices, and objects with get_action can teach."""

import logging
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import yaml
from classroom import BRIEFLY, ENV, QUICKLY, check_labels, collected, of_the_dict, of_the_state
from onnx_graphs import linear, two_outputs

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")

TWINS = {"env_kwargs": {"widths": {"critic": 5, "extra": 2, "policy": 5}}}


def seen_by(result):
    return bcnoise.load_policy(result["path"]).spaces.names


def stored(result):
    return yaml.safe_load(Path(result["path"], "config.yaml").read_text())


class Scripted:
    def get_action(self, observation):
        observation[0] -= 1
        return observation[:3]


class Integrating:
    def __init__(self):
        self.total = 0

    def get_action(self, observation):
        self.total = 0.5 * self.total + observation[:3]
        return self.total, {"note": 1}


class Resettable(Integrating):
    def reset(self):
        self.total = 0


@pytest.mark.parametrize(
    ("width", "flags", "seen"),
    [
        (5, {}, ["state"]),
        (7, {}, ["extra", "state"]),
        (14, {}, ["extra", "state"]),
        (None, {}, ["extra", "state"]),
        (5, {"observe": "privileged_state"}, ["privileged_state"]),
    ],
)
def test_the_student_reads_what_its_teacher_does_and_nothing_privileged(caplog, width, flags, seen):
    with caplog.at_level(logging.WARNING):
        result = bcnoise.train(expert=linear(width) if width else of_the_dict, **QUICKLY, **flags)
    assert seen_by(result) == stored(result)["observe"] == seen
    assert caplog.text.count("The imitator sees") == (0 if flags else 1)


def test_the_wiring_is_inherited_with_its_expert():
    wiring = {"expert_reads": ["policy"], "expert_output": "down"}
    dataset = collected(two_outputs(), **wiring, **TWINS)
    run = bcnoise.train(data=dataset, queries=20, **QUICKLY)
    assert seen_by(run) == ["policy"]
    assert run["expert"] == dataset.manifest.expert.to_json()
    assert wiring.items() <= stored(run).items()

    again = bcnoise.evaluate(run, "teacher.onnx", episodes=2, **BRIEFLY)
    assert again["expert"] == run["expert"]
    assert min(one["metrics"]["clean"]["rmse"] for one in again["runs"]) == 0
    assert bcnoise.evaluate(run, expert=linear(2, "other.onnx"), episodes=2, **BRIEFLY)["expert"]["reads"] == ["extra"]
    assert bcnoise.evaluate("teacher.onnx", data=dataset, **wiring)["held_out"]["rmse"] == 0

    Path("teacher.onnx").unlink()
    assert seen_by(bcnoise.train(data=dataset, **QUICKLY)) == ["policy"]


def test_a_study_reads_what_its_teacher_does():
    flags = {name: value for name, value in QUICKLY.items() if name != "snapshots"}
    result = bcnoise.study(expert=linear(), seeds=1, sigmas=0, **flags)
    (policy,) = Path(result["path"], "policies").iterdir()
    assert bcnoise.load_policy(policy).spaces.names == stored(result)["observe"] == ["state"]


def test_a_run_from_before_the_default_goes_on_reading_everything():
    run = bcnoise.train(expert=linear(), observe="*", **QUICKLY)
    folder = Path(run["path"])
    older = {name: value for name, value in stored(run).items() if not name.startswith("expert_")}
    (folder / "config.yaml").write_text(yaml.safe_dump(older | {"observe": []}))
    (folder / "metrics.json").unlink()
    everything = ["extra", "privileged_state", "state"]
    assert seen_by(bcnoise.train(config=folder / "config.yaml", env=ENV)) == everything
    assert seen_by(bcnoise.train(resume=folder, env=ENV)) == everything


def test_a_resumed_collection_refuses_another_key():
    folder = collected(linear(), expert_reads="policy", **TWINS).folder
    with pytest.raises(bcnoise.InputError, match="expert has changed"):
        bcnoise.collect(resume=folder, env=ENV, expert_reads="critic")
    assert bcnoise.collect(resume=folder, env=ENV)["episodes"] == 6


def test_an_observation_that_is_all_privileged_needs_a_choice():
    with pytest.raises(bcnoise.InputError, match=r"Every key .* is privileged.*--observe"):
        bcnoise.train(expert=linear(), env_kwargs={"widths": {"teacher": 5, "critic": 2}}, **QUICKLY)


def test_a_controller_gets_the_keys_that_are_named_and_keeps_them_once_loaded():
    keys = ["state", "extra"]
    check_labels(of_the_state, lambda: lambda seen: 7 * seen["state"][:3], keys, expert_reads=keys)
    loaded = bcnoise.load_expert(of_the_state, env=ENV, expert_reads="state")
    check_labels(loaded, lambda: lambda seen: 5 * seen["state"][:3])
    assert loaded.fingerprint != bcnoise.load_expert(of_the_state, env=ENV).fingerprint
    with pytest.raises(bcnoise.InputError, match=r"given a dict.*--expert-reads"):
        collected(of_the_state)


@pytest.mark.parametrize("given", [Scripted, Scripted(), Integrating, Resettable()])
def test_classes_and_objects_with_get_action_teach(given):
    def new_episode():
        policy = given() if isinstance(given, type) else type(given)()
        return lambda seen: policy.get_action(seen["state"].copy())[0 if hasattr(policy, "total") else slice(None)]

    check_labels(given, new_episode, expert_reads="state")


def test_only_a_class_that_stores_nothing_answers_queries():
    flags = QUICKLY | {"queries": 10, "expert_reads": "state"}
    assert bcnoise.train(expert=Scripted, **flags)["train"]["queries"] == 10
    with pytest.raises(bcnoise.InputError, match="may keep state"):
        bcnoise.train(expert=Integrating, **flags)
    with pytest.raises(bcnoise.InputError, match="Name its class"):
        collected(Integrating(), expert_reads="state")


def test_meta_worlds_policies_neither_change_the_observation_nor_warn():
    policies = pytest.importorskip("metaworld.policies")
    env = gymnasium.make(ENV, widths={"state": 39}).unwrapped
    env.action_space = gymnasium.spaces.Box(-1, 1, (4,))
    observation = np.random.default_rng(0).normal(size=39)
    given = {"state": observation.copy()}
    teacher = bcnoise.load_expert("metaworld.policies:SawyerDoorOpenV3Policy", env=lambda: env, expert_reads="state")
    with warnings.catch_warnings(action="error"):
        action = teacher(given)
    assert np.array_equal(given["state"], observation)
    with pytest.warns(UserWarning):
        own = policies.SawyerDoorOpenV3Policy().get_action(observation)
    assert np.allclose(action, np.clip(own, -1, 1))
