"""Training on repaired recordings gives a policy that works, through the daily loop and into every export."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arms import GOAL, JOINTS, end_of, reaches, with_joint
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from repairs import FORMATS, FOUR, START, trained, two_tasks

import bcnoise
from bcnoise import InputError
from bcnoise.datasets.audit.view import View
from bcnoise.training.splits import stable_split

pytestmark = pytest.mark.usefixtures("blank_figures")

SHORT = {"steps": 30, "snapshots": 0, "workers": 1}


def test_a_repair_is_made_said_and_stored_unless_it_is_turned_off(recorded, cli):
    recorded([e | {"action": e["observation.state"]} for e in reaches(20)])
    said = cli("train --data d --snapshots 0 --out run").text
    assert "Training takes the next row's as the label." in said and said.startswith("The imitator predicts")
    policy = bcnoise.load_policy("run")
    assert end_of(policy.episode(), START) == approx(GOAL, abs=1)
    stored = json.loads(Path("run/metrics.json").read_text())
    assert stored["findings"] == policy.origin["findings"] and "next row" in Path("run/report.html").read_text("utf-8")
    assert bcnoise.evaluate("run", data="d")["held_out"]["rmse"] == approx(stored["held_out"]["rmse"])

    result, policy = trained(as_recorded=True, steps=200)
    assert "not repaired: action_equals_state" in result["warnings"][0]
    assert np.linalg.norm(policy(START) - START) < 1  # where the recordings move by 10


def test_a_parked_joint_steers_nothing_even_in_an_export(recorded):
    flicker = with_joint(reaches(), lambda n, steps: 5 + 0.02 * (steps % 11 == n), lambda n, steps: 0 * steps + 5.0)
    recorded(flicker, states=FOUR)
    result, policy = trained(history=2, **SHORT)
    assert_array_equal(policy.episode()([*START, 5])[:3], policy.episode()([*START, 40])[:3])
    for kind in FORMATS:
        assert bcnoise.export(result, format=kind)["max_difference"] < 1e-3


def test_a_leaked_label_may_be_given_or_left_out(recorded):
    recorded([e | {"observation.last_action": e["action"]} for e in reaches()])
    _, policy = trained(**SHORT)
    assert_array_equal(policy({"observation.state": START}), policy([*START, 1e3, 1e3, 1e3]))


def test_offsets_go_by_name_unless_columns_are_listed(recorded):
    episodes = [e | {"observation.state": e["observation.state"][:, [1, 2, 0]]} for e in reaches()]
    recorded(episodes, states=[JOINTS[1], JOINTS[2], JOINTS[0]], actions=JOINTS)
    assert trained(**SHORT)[1].window.anchors == (2, 0, 1)
    assert trained(relative_to=[0, 1, 2], **SHORT)[1].window.anchors == (0, 1, 2)


@pytest.mark.parametrize("flags", [{"head": "flow", "chunk": 2}, {"model": "own_models:Oldest", "history": 2}])
def test_every_kind_of_network_is_told_its_task(recorded, flags):
    recorded(two_tasks())
    result = bcnoise.train(data="d", **SHORT, **flags)
    policy = bcnoise.load_policy(result["path"], model=flags.get("model"))
    assert not np.allclose(policy.episode(0, task="left")(START), policy.episode(0, task="right")(START))


def test_a_task_for_each_episode_is_refused(recorded):
    recorded([e | {"task": f"wording {at}"} for at, e in enumerate(reaches())])
    with pytest.raises(InputError, match="12 of its 12 episodes each have a task of their own"):
        trained()


def test_an_episode_does_not_start_in_other_units(recorded, caplog):
    recorded(reaches())
    _, policy = trained(**SHORT)
    in_counts = 2048 + START * 4096 / 360
    with pytest.raises(InputError, match=r"shoulder is 2503, and was between -19.* and 5.*check=False"):
        policy.episode()(in_counts)
    policy.episode(check=False)(in_counts)
    act = policy.episode(task="reach")
    act(START + 25)
    act(in_counts)  # an arm that is under way is not left without an action
    assert "far outside" not in caplog.text
    policy(in_counts)
    policy(in_counts)
    assert caplog.text.count("far outside") == 1


def test_one_recording_with_gaps_holds_out_a_whole_take(imported):
    paths = [
        np.c_[100 * at + np.arange(40) / 50, e["observation.state"], e["action"]] for at, e in enumerate(reaches(4))
    ]
    np.savetxt("a.csv", np.vstack(paths), delimiter=",", header="time,obs0,obs1,obs2,act0,act1,act2", comments="")
    imported("a.csv", "--out", "d")
    result, _ = trained(chunk=4, **SHORT)
    steps = np.diff(paths[3][:, 4:], axis=0)
    assert result["held_out"]["baselines"]["previous"] == approx(np.sqrt(np.square(steps).sum(axis=1).mean()))


def test_a_stall_near_the_start_of_a_single_recording_does_not_hold_out_the_rest():
    steps = np.arange(1000)
    episode = {"obs": np.sin(steps / 30), "actions": np.cos(steps / 30), "time": steps + 50 * (steps >= 20)}
    result, _ = trained(data=[episode], **SHORT)
    last_tenth = np.diff(episode["actions"][900:])
    assert result["held_out"]["baselines"]["previous"] == approx(np.sqrt(np.square(last_tenth).mean()))


def test_eval_reads_named_actions_in_the_policys_order(imported):
    rows = np.vstack([np.c_[np.full(40, at), e["observation.state"], e["action"]] for at, e in enumerate(reaches())])
    table = pd.DataFrame(rows, columns=["episode", "q_a", "q_b", "q_c", "to_a", "to_b", "to_c"])
    for name, own in (("d", table), ("other", table[table.columns[::-1]])):
        own.to_csv(f"{name}.csv", index=False)
        imported(f"{name}.csv", "--observation-columns", "q_*", "--action-columns", "to_*", "--out", name)
    result, _ = trained(**SHORT)
    assert bcnoise.evaluate(result, data="other")["held_out"]["by_action"] == approx(result["held_out"]["by_action"])
    assert result["held_out"]["baselines"]["still"] is not None


# The daily loop


def held_out(dataset):
    return {dataset[at].content_digest for at in stable_split(View.of(dataset)).validation}


def test_an_episode_keeps_its_side_when_others_come_and_go(recorded):
    episodes = reaches(200, steps=4)
    everything, _ = recorded(episodes, "all")
    some, _ = recorded(episodes[170:40:-1], "some")
    assert held_out(some) == held_out(everything) & {episode.content_digest for episode in some}
    assert 10 <= len(held_out(everything)) <= 32


def test_select_joins_datasets_by_their_names_and_keeps_their_facts(recorded, cli):
    episodes = [e | {"next.success": np.full(40, at % 4 > 0)} for at, e in enumerate(two_tasks())]
    first, _ = recorded(episodes[:14], "a")
    backwards = [e | {key: e[key][:, ::-1] for key in ("observation.state", "action")} for e in episodes[14:]]
    recorded(backwards, "b", states=JOINTS[::-1])
    result = cli("data select a b --task LEFT --successful --drop 13 22 --out c --json").json
    assert (result["fps"], result["action_names"], result["tasks"]) == (30, JOINTS, {"left": 7})
    for stored, at in zip(bcnoise.load_dataset("c"), [14, 15, 17, 18, 19, 21, 23], strict=True):
        assert_array_equal(stored.observations, episodes[at]["observation.state"])
        assert_array_equal(stored.labels, episodes[at]["action"])
        assert_array_equal(stored.times, first[0].times)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a --drop 12", "numbered from 0 to 11"),
        ("a --task lift", "Its tasks are 'reach'"),
        ("a --successful", "episode 0 of a has none"),
        ("a slow", "10 steps a second, not 30"),
        ("a wide", "4 observations"),
    ],
)
def test_select_refuses_what_it_cannot_do_and_leaves_nothing(recorded, cli, words, cause):
    recorded(reaches(), "a")
    recorded(reaches(), "slow", fps=10)
    recorded(with_joint(reaches(), lambda number, steps: steps), "wide", states=FOUR, actions=JOINTS)
    outcome = cli(f"data select {words} --out c")
    assert outcome.status == 2 and cause in outcome.err and not Path("c").exists()


def test_chosen_episodes_certify_nothing(cli, pendulum_run):
    bcnoise.collect(env="Pendulum-v1", sigma=0.3, episodes=6, seed=9, workers=1, out="noisy")
    assert cli("data select noisy --drop 2 --out chosen").status == 0
    assert "no fair sample" in cli("eval --data chosen --", pendulum_run).err


def test_init_takes_a_cameras_weights_under_other_pictures():
    def filmed(seed, brightest):
        rng = np.random.default_rng(seed)
        frames = rng.integers(0, brightest, (3, 10, 16, 16, 3), np.uint8)
        return [{"obs": {"camera": own}, "actions": rng.normal(size=(10, 2))} for own in frames]

    first, before = trained(data=filmed(0, 255), **SHORT)
    _, policy = trained(data=filmed(1, 90), init=first, steps=1, lr=1e-9)
    seen = filmed(2, 255)[0]["obs"]
    assert_allclose(policy(seen), before(seen), atol=1e-3)


def test_init_refuses_what_its_policy_cannot_take(recorded):
    recorded(with_joint(reaches(), lambda n, steps: 0 * steps + 5.0), states=FOUR, actions=JOINTS)
    first, _ = trained(**SHORT)
    recorded(with_joint(reaches(), lambda n, steps: 5.0 + steps), "moving", states=FOUR, actions=JOINTS)
    recorded(with_joint(two_tasks(), lambda n, steps: 0 * steps + 5.0), "tasks", states=FOUR, actions=JOINTS)
    recorded(reaches(), "narrow")
    refusals = {
        "--hidden is": {"hidden": [8]},
        "gets nothing of last, which moves here": {"data": "moving"},
        "it is told no task, and these episodes have right and left": {"data": "tasks"},
        "does not fit": {"data": "narrow"},
    }
    for cause, flags in refusals.items():
        with pytest.raises(InputError, match=cause):
            trained(init=first, **SHORT, **flags)
