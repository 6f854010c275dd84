"""Each rule of the audit finds its fault, and leaves alone clean data that resemble it."""

import math
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from arms import GOAL, JOINTS, following, reaches, with_joint
from numpy.testing import assert_allclose, assert_array_equal
from stored_files import contents

import bcnoise
from bcnoise.core.noise import Noise
from bcnoise.datasets.audit import audit
from bcnoise.datasets.importers.in_memory import store_episodes
from bcnoise.datasets.joining import Joined

FOUR = [*JOINTS, "last"]


@pytest.fixture
def found(recorded):
    """Give the findings by their kind, and the repaired view."""

    def run(episodes, **names):
        dataset, result = recorded(episodes, **names)
        return {finding["kind"]: finding for finding in result["findings"]}, audit(dataset).view

    return run


def of_arrays(episodes):
    audited = audit(bcnoise.load_dataset(store_episodes(episodes, Noise(), keyed=True)))
    return [finding.kind for finding in audited.findings], audited.view


def around(angles, low=-math.pi, period=math.tau):
    return (angles - low) % period + low


def test_clean_recordings_have_no_findings_and_keep_their_facts(recorded, cli):
    _, result = recorded(reaches())
    before = contents("d")
    for summary in (result, cli("data info d --json").json):
        assert (summary["findings"], summary["fps"], summary["tasks"]) == ([], 30, {"reach": 12})
        assert summary["action_names"] == JOINTS
    assert contents("d") == before and not Path("checkpoints").exists()


@pytest.mark.parametrize(("episodes", "steps"), [(40, 20), (2, 20), (10, 30)])
def test_a_table_of_unordered_rows_whose_action_is_one_of_its_columns_has_no_leak(episodes, steps):
    for seed in range(10):
        tables = np.random.default_rng(seed).normal(size=(episodes, steps, 3))
        assert of_arrays([{"observations": x, "actions": x[:, :2]} for x in tables])[0] == []


# Idle starts


def after_waiting(waits, noise=0.0):
    rng = np.random.default_rng(1)
    episodes = []
    for episode, wait in zip(reaches(len(waits)), waits, strict=True):
        path = np.vstack([np.tile(episode["observation.state"][0], (wait + 1, 1)), episode["action"]])
        episodes.append(following(path + noise * rng.standard_normal(path.shape)))
    return episodes


@pytest.mark.parametrize("noise", [0, 0.05, 0.4])
def test_the_wait_before_the_first_movement_is_left_out(found, noise):
    findings, view = found(after_waiting([30, 0, 55, 3, 20, 41], noise))
    assert list(findings) == ["idle_start"] and findings["idle_start"]["episodes"] == [0, 2, 4, 5]
    assert [piece.start for piece in view.pieces] == pytest.approx([30, 0, 55, 0, 20, 41], abs=1 if noise else 0)


def test_a_wait_with_speeds_for_actions_is_left_out():
    episodes = after_waiting([30, 25, 20])
    speeds = [{"obs": e["observation.state"], "actions": e["action"] - e["observation.state"]} for e in episodes]
    kinds, view = of_arrays(speeds)
    assert kinds == ["idle_start"] and [piece.start for piece in view.pieces] == [30, 25, 20]


@pytest.mark.parametrize("reason", [lambda steps: np.minimum(steps / 30, 1), lambda steps: 1.0 * (steps >= 30)])
def test_a_wait_for_a_moving_object_or_a_signal_stays(found, reason):
    episodes = [e | {"observation.object": reason(np.arange(70))[:, None]} for e in after_waiting([30] * 6)]
    assert found(episodes)[0] == {}


@pytest.mark.parametrize(("moves", "kinds"), [(True, []), (False, ["idle_start"])])
def test_a_wait_stays_if_something_moves_in_the_pictures(moves, kinds):
    frames = np.random.default_rng(0).integers(100, 110, (70, 32, 32, 3), np.uint8)  # a camera's noise
    for step in range(70):
        frames[step, :3, min(step, 29) * moves :][:, :3] = 255
    episodes = after_waiting([30] * 3)
    given = [{"obs": {"joints": e["observation.state"], "camera": frames}, "actions": e["action"]} for e in episodes]
    assert of_arrays(given)[0] == kinds


@pytest.mark.parametrize("shape", [lambda s: s, lambda s: s**2, lambda s: 10 * s**3 - 15 * s**4 + 6 * s**5])
def test_a_slow_or_gentle_start_is_no_wait(found, shape):
    share = shape(np.linspace(0, 1, 1500))[:, None]
    starts = [episode["observation.state"][0] for episode in reaches(4)]
    assert found([following(start + share * (GOAL - start)) for start in starts])[0] == {}


def test_actions_that_jump_about_are_not_at_rest():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 1))
    assert of_arrays([{"obs": x, "actions": np.c_[-x, np.arange(200) > 150]}])[0] == []


# Parked columns

PARKED = {
    "constant": lambda number, steps: 0 * steps + 7.0,
    "flickering at zero": lambda number, steps: 0.09 * ((steps * 7 + number) % 13 == 0),
    "one count, for long": lambda number, steps: 2048.0 + (steps > 25),
    "noisy, and left here or there": lambda number, steps: 0.02 * number + 0.01 * np.sin(steps**2.0 + number),
}


@pytest.mark.parametrize("state", PARKED.values(), ids=PARKED)
def test_a_joint_that_never_moves_is_parked(found, state):
    episodes = with_joint(reaches(), state, lambda number, steps: 0 * steps + state(number, steps)[0])
    findings, view = found(episodes, states=FOUR)
    assert list(findings) == ["parked_column"] and findings["parked_column"]["columns"] == ["last"]
    assert view.parked == (3,)


SMALL_BUT_MEANT = {
    "a slow drift": lambda number, steps: 20 + 1e-4 * (40 * number + steps),
    "a gripper in metres": lambda number, steps: 0.04 * np.minimum(steps / 30, 1),
    "a switch": lambda number, steps: 1.0 * (steps % 9 == 0),
    "a goal in metres": lambda number, steps: 0 * steps + 0.3 + 0.01 * number,
}


@pytest.mark.parametrize("state", SMALL_BUT_MEANT.values(), ids=SMALL_BUT_MEANT)
def test_a_column_in_small_units_is_not_parked(found, state):
    assert found(with_joint(reaches(), state), states=FOUR, actions=JOINTS)[0] == {}


def test_a_small_jitter_that_the_actions_follow_is_not_parked(found):
    episodes = with_joint(reaches(), lambda number, steps: 0.01 * np.sin(steps**2.0 + number))
    episodes = [e | {"action": e["action"] + 1000 * e["observation.state"][:, 3:]} for e in episodes]
    assert found(episodes, states=FOUR, actions=JOINTS)[0] == {}


# Labels among the observations


def test_actions_that_equal_the_state_get_the_next_row(found):
    episodes = reaches()
    findings, view = found([e | {"action": e["observation.state"].round(2)} for e in episodes])
    assert list(findings) == ["action_equals_state"] and findings["action_equals_state"]["columns"] == JOINTS
    assert_array_equal(view[4].observations, episodes[4]["observation.state"][:-1])
    assert_allclose(view[4].labels, episodes[4]["action"][:-1], atol=0.005)


def test_only_the_action_that_equals_its_joint_gets_the_next_row(found):
    def gripper(number, steps):
        return 80.0 * (steps > 20 + number)

    episodes = with_joint(reaches(), gripper, gripper)
    findings, view = found(episodes, states=FOUR)
    assert findings["action_equals_state"]["columns"] == ["last"]
    assert_array_equal(view[0].labels, np.c_[episodes[0]["action"][:-1, :3], gripper(0, np.arange(1, 40))])


def test_episodes_that_were_recorded_rightly_neither_hide_the_fault_nor_get_its_repair(found):
    episodes = reaches(8)
    findings, view = found([e | {"action": e["observation.state"]} for e in episodes[:3]] + episodes[3:])
    assert findings["action_equals_state"]["episodes"] == [0, 1, 2]
    for repaired, episode in zip(view, episodes, strict=True):
        assert_array_equal(repaired.labels, episode["action"][: len(repaired)])


@pytest.mark.parametrize("share_at_once", [0, 0.8])
def test_a_stiff_servo_is_no_fault(found, share_at_once):
    paths = [np.linspace(e["observation.state"][0], GOAL, 3000) for e in reaches(4)]
    episodes = [{"observation.state": p[:-1] + share_at_once * np.diff(p, axis=0), "action": p[1:]} for p in paths]
    assert found(episodes)[0] == {}


@pytest.mark.parametrize(("key", "factor"), [("last_action", 1), ("cmd", 0.01), ("goal_pos", 1), ("extra", 1)])
def test_a_copy_of_the_action_is_hidden(found, key, factor):
    findings, view = found([e | {f"observation.{key}": factor * e["action"]} for e in reaches()])
    assert list(findings) == ["label_in_observation"] and view.hidden == (3, 4, 5) and not view.late


def test_an_unnamed_copy_of_the_action_is_hidden():
    kinds, view = of_arrays(
        [{"obs": np.c_[e["observation.state"], e["action"]], "acts": e["action"]} for e in reaches()]
    )
    assert kinds == ["label_in_observation"] and view.hidden == (3, 4, 5)


def test_the_previous_action_and_a_linear_controller_are_no_leak(found):
    episodes = [e | {"observation.last_action": e["observation.state"]} for e in reaches()]
    assert found(episodes)[0] == {}


# Copies and failures


@pytest.mark.parametrize("decimals", [12, 2])
def test_copies_count_once_even_if_rounded(found, decimals):
    episodes = reaches(6)
    copies = [{key: values.round(decimals) for key, values in episodes[at].items()} for at in (4, 1)]
    findings, view = found(episodes + copies)
    assert findings["repeated_episodes"]["episodes"] == [6, 7] and view.positions == list(range(6))


def test_similar_episodes_and_one_path_for_two_tasks_are_no_copies(found):
    (first,) = reaches(1)
    near = {key: values + 0.3 for key, values in first.items()}
    assert list(found([first, near, first | {"task": "other"}])[0]) == ["several_tasks"]


def with_success(flags):
    return [
        e | {"next.success": np.arange(40) >= 40 - flag} for e, flag in zip(reaches(len(flags)), flags, strict=True)
    ]


def test_failed_attempts_are_left_out(found):
    findings, view = found(with_success([1, 0, 0, 1, 1]))
    assert findings["failed_episodes"]["episodes"] == [1, 2] and view.positions == [0, 3, 4]


def test_a_flag_that_is_never_set_rules_nothing_out(found):
    assert found([e | {"intervention": np.zeros(40, bool)} for e in with_success([0] * 5)])[0] == {}


def test_corrections_stay_and_a_policys_own_successes_go(found):
    flags = [np.arange(40) >= 30, np.zeros(40, bool)]
    _, view = found([e | {"intervention": own} for e, own in zip(with_success([0, 1]), flags, strict=True)])
    assert view.pieces == [(0, 30, 40)]


def test_another_datasets_success_does_not_make_an_unused_flag_count(recorded):
    episodes = with_success([0, 0, 1, 0])
    datasets = [recorded(episodes[:2], "a")[0], recorded(episodes[2:], "b")[0]]
    assert audit(Joined(datasets)).view.positions == [0, 1, 2]


@pytest.mark.parametrize(("flags", "kept"), [([], [0, 1]), (["--success-when", "last"], [0])])
def test_an_attempt_that_was_flagged_before_its_end_stays(imported, flags, kept):
    Path("a.csv").write_text("episode,obs,action,success\n0,1,9,0\n0,2,5,1\n1,3,7,1\n1,4,1,0\n2,5,0,0\n2,6,2,0\n")
    assert audit(imported("a.csv", *flags)[0]).view.positions == kept


def test_failures_under_noise_keep_their_labels():
    given = [
        {"obs": e["observation.state"], "actions": e["action"], "noise": np.ones((40, 3)), "success": e["next.success"]}
        for e in with_success([1, 0, 1])
    ]
    assert of_arrays(given)[0] == []


def test_nothing_that_collect_makes_is_repaired():
    data = bcnoise.collect(env="Pendulum-v1", episodes=5, workers=1, success_when="survival")
    audited = audit(bcnoise.load_dataset(data["path"]))
    assert audited.findings == [] and audited.view.steps == 1000


# Angles


@pytest.mark.parametrize(("low", "period"), [(-math.pi, math.tau), (0, math.tau), (-180, 360), (0, 360)])
@pytest.mark.parametrize("turns", [0.02, 2.5])
def test_an_angle_that_wraps_is_found_in_any_convention(found, low, period, turns):
    def angle(number, steps):
        return around(low + period * turns * (steps - 20 + number) / 40, low, period)

    findings, view = found(with_joint(reaches(), angle, lambda number, steps: angle(number, steps + 1)), states=FOUR)
    assert list(findings) == ["wrapped_angle"] and findings["wrapped_angle"]["columns"] == ["last"]
    ((seen,), (acted,)) = view.observed.angles, view.acted.angles
    assert (seen.column, seen.period, acted.low, acted.follows) == (3, period, low, 3)


def test_a_fixed_command_for_a_joint_that_wraps_is_an_angle(found):
    episodes = with_joint(
        reaches(), lambda n, t: around(math.pi + 0.01 * np.sin(t**2.0 + n)), lambda n, t: 0 * t + math.pi
    )
    _, view = found(episodes, states=FOUR)
    assert view.acted.columns == [3] and view.joints == (0, 1, 2, 3)


def test_a_small_column_beside_a_quaternion_is_not_taken_for_part_of_it():
    episodes = []
    for number in range(6):
        w = 0.05 * np.sin(np.arange(40) / 5 + number)
        down = np.c_[np.sqrt(1 - w**2)[:, None] * [0.8, 0.6, 0], w] * np.sign(w + 1e-9)[:, None]
        episodes.append({"obs": np.c_[np.linspace(0.1, 0.02, 40), down], "actions": np.cos(np.arange(40.0) + number)})
    assert of_arrays(episodes)[1].observed.columns == [1, 2, 3, 4]


NO_ANGLES = {
    "a joint with a wide range": lambda number, steps: 3.1 * np.sin(steps / 5 + number),
    "bang-bang": lambda number, steps: 3.0 * (-1.0) ** (steps // 7) + 0.01 * np.sin(steps),
    "noise": lambda number, steps: np.random.default_rng(number).uniform(-math.pi, math.pi, len(steps)),
    "a counter": lambda number, steps: (steps + number) % 7.0,
}


@pytest.mark.parametrize("state", NO_ANGLES.values(), ids=NO_ANGLES)
def test_other_columns_of_an_angles_size_are_no_angles(found, state):
    assert found(with_joint(reaches(), state), states=FOUR, actions=JOINTS)[0] == {}


def turning(number, signs):
    half = (np.arange(40) / 40 + number / 10) / 2
    return np.c_[np.cos(half), np.sin(half)[:, None] * [0.6, 0, 0.8]] * np.reshape(signs, (-1, 1))


@pytest.mark.parametrize(
    ("key", "signs", "is_found"),
    [
        ("hand", lambda number: (-1.0) ** (np.arange(40) // 15), True),
        ("hand_quat", lambda number: (-1.0) ** number, True),
        ("hand_quat", lambda number: -1.0, False),
    ],
)
def test_a_quaternion_with_both_signs_gets_one(found, key, signs, is_found):
    episodes = [e | {f"observation.{key}": turning(number, signs(number))} for number, e in enumerate(reaches())]
    findings, view = found(episodes)
    assert ("wrapped_angle" in findings) == is_found
    assert len({sign for at in range(12) for sign in np.sign(view.tables(at).observations[:, 3])}) == 1


# Names, clocks, tasks and interventions


def test_joints_are_matched_by_name_whatever_the_names_share(found):
    episodes = [e | {"observation.state": e["observation.state"][:, ::-1]} for e in reaches()]
    states = [f"follower_{name}.pos" for name in JOINTS[::-1]]
    findings, view = found(episodes, states=states, actions=[f"leader_{name}" for name in JOINTS])
    assert findings["joint_order"]["columns"] == ["follower_wrist.pos", "follower_base.pos"]
    assert view.joints == (2, 1, 0)


def test_joints_are_found_among_unnamed_columns_only_if_they_go_where_the_actions_say():
    episodes = [{"obs": np.c_[np.arange(40), e["observation.state"]], "actions": e["action"]} for e in reaches()]
    assert of_arrays(episodes)[1].joints == (1, 2, 3)
    backwards = [{"obs": e["obs"][::-1], "actions": e["actions"][::-1]} for e in episodes]
    assert of_arrays(backwards)[1].joints == ()


def test_names_that_the_numbers_contradict_change_nothing(found):
    findings, view = found(reaches(), states=JOINTS[::-1], actions=JOINTS)
    assert findings == {} and view.joints == (0, 1, 2)


SECONDS = np.arange(90) / 50 + 7 * (np.arange(90) >= 40)
CLOCKS = {
    "%time": 1_800_000_000 * 10**9 + (SECONDS * 1e9).round().astype(int),
    "Time (ms)": 1000 * SECONDS,
    "timestamp": np.datetime64("2026-03-01T12:00") + (SECONDS * 1000).round().astype("m8[ms]"),
    "stamp": (np.datetime64("2026-03-01T12:00") + (SECONDS * 1000).round().astype("m8[ms]")).astype(str),
    "t": np.r_[np.arange(40), np.arange(50)] / 50,
}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz", "h5"])
@pytest.mark.parametrize("clock", CLOCKS)
def test_no_piece_crosses_a_jump_of_the_clock(imported, suffix, clock):
    x = np.sin(np.arange(90) / 9)
    times = SECONDS if "stamp" in clock and suffix in ("npz", "h5") else CLOCKS[clock]
    columns = {clock: times, "obs": x, "action": -x}
    if suffix == "npz":
        np.savez("a.npz", **columns)
    elif suffix == "h5":
        with h5py.File("a.h5", "w") as file:
            file.update({f"traj_0/{name}": values for name, values in columns.items()})
    else:
        getattr(pd.DataFrame(columns), f"to_{suffix}")(f"a.{suffix}", index=False)
    dataset, result = imported(f"a.{suffix}")
    assert ([one["kind"] for one in result["findings"]], result["episodes"], result["fps"]) == (["clock_gap"], 1, 50)
    assert audit(dataset).view.pieces == [(0, 0, 40), (0, 40, 90)]


@pytest.mark.parametrize(
    "times",
    [
        np.delete(np.arange(43), [5, 20, 21]) / 30,
        np.arange(40) // 12,
        np.random.default_rng(0).gamma(2, 1, 40).cumsum(),
    ],
)
def test_dropped_frames_and_coarse_or_uneven_clocks_are_no_gaps(found, times):
    assert found([e | {"timestamp": times} for e in reaches()])[0] == {}


def test_a_missing_time_does_not_hide_a_gap(imported):
    times = ["0", "", "2", "3", "4", "90", "91", "n/a", "93", "94"]
    Path("a.csv").write_text("time,obs,action\n" + "".join(f"{time},{at},{at**2}\n" for at, time in enumerate(times)))
    assert audit(imported("a.csv")[0]).view.pieces == [(0, 0, 5), (0, 5, 10)]


def test_an_intervention_that_is_no_flag_is_refused(cli):
    Path("a.csv").write_text("obs,action,intervention\n1,2,0\n2,5,2\n")
    assert "should be true or false at each step" in cli("data import a.csv").err


def test_a_clock_that_cannot_be_read_does_not_stop_the_import(imported):
    Path("a.csv").write_text("time,time,obs,action\nnoon,,1,2\nlater,,2,5\n")
    dataset, result = imported("a.csv")
    assert dataset[0].times is None and "time" in result["taken"]["unused"]


@pytest.mark.parametrize("suffix", ["npz", "h5"])
def test_each_file_of_a_folder_may_name_its_task(imported, suffix):
    Path("files").mkdir()
    for episode, task in zip(reaches(2), ["left", "right"], strict=True):
        arrays = {"obs": episode["observation.state"], "action": episode["action"]}
        if suffix == "npz":
            np.savez(f"files/{task}.npz", task=task, **arrays)
        else:
            with h5py.File(f"files/{task}.h5", "w") as file:
                file.update(arrays)
                file.attrs["task"] = task
    assert imported("files")[1]["tasks"] == {"left": 1, "right": 1}


def test_wordings_of_one_task_are_one_task(found):
    names = ["Pick the cube", "pick  the cube.", "place it"]
    findings, view = found([e | {"task": names[at % 3]} for at, e in enumerate(reaches())])
    assert view.tasks == ("Pick the cube", "place it") and "(8 episodes)" in findings["several_tasks"]["text"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_may_name_tasks_and_flag_interventions_only_where_there_are_any(imported, suffix):
    table = {"episode": [0] * 3 + [1] * 3, "obs": np.arange(6.0), "action": np.arange(6.0) ** 2 + 3}
    table |= {"Task": ["left"] * 3 + ["right"] * 3, "is_intervention": [None, True, True, True, None, None]}
    getattr(pd.DataFrame(table), f"to_{suffix}")(f"a.{suffix}", index=False)
    dataset, result = imported(f"a.{suffix}")
    assert result["tasks"] == {"left": 1, "right": 1}
    assert audit(dataset).view.pieces == [(0, 1, 3), (1, 0, 1)]


def test_only_a_persons_steps_are_labels(found):
    steps = np.arange(40)
    flags = [(steps >= 25), (steps < 0), (steps // 10 % 2 == 0), (steps >= 0)]
    findings, view = found([e | {"intervention": own} for e, own in zip(reaches(4), flags, strict=True)])
    assert findings["intervention"]["episodes"] == [0, 1, 2]
    assert view.pieces == [(0, 25, 40), (2, 0, 10), (2, 20, 30), (3, 0, 40)]


# The ranking


def test_data_info_ranks_the_odd_episodes_first_and_plots_them(recorded, cli):
    episodes = reaches(30)
    episodes[7] = reaches(1, GOAL + np.array([0, 60, 0]), seed=5)[0]
    episodes[21]["action"] = episodes[21]["action"] + np.outer(np.arange(40) > 20, [0, 0, 4])
    recorded(episodes)
    result = cli("data info d --out page --json").json
    first, second, third, *_ = result["least_agreeing"]
    assert {(one["episode"], one["action"]) for one in (first, second)} == {(7, "shoulder"), (21, "wrist")}
    assert second["disagreement"] > 2 * third["disagreement"]
    assert Path(result["report"]).read_text(encoding="utf-8").count("data:image/svg") == 5
    assert Path("page/figures/episode-7.pdf").exists()
    assert "█" in cli("data info d").text


def test_real_recordings_have_only_their_real_fault(imported, reference):
    _, pusht = imported(reference / "recordings/pusht.zarr.zip")
    assert [(one["kind"], one["columns"]) for one in pusht["findings"]] == [("wrapped_angle", ["state[4]"])]
    assert imported(reference / "demos/flat.npz")[1]["findings"] == []
