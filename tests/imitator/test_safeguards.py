"""A policy from recordings takes a driver's dict, refuses a wrong start, and says how new each observation is."""

import contextlib
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from arms import GOAL, JOINTS, filmed, following, reaches, view_of
from pytest import approx

import bcnoise
from bcnoise import InputError
from bcnoise.imitator.familiarity import straying_along, thumbnails

pytestmark = pytest.mark.usefixtures("blank_figures")

SHORT = {"steps": 10, "snapshots": 0, "workers": 1}
START = np.array([-30.0, 40, 10])
REST = np.array([2.0, -95, 90, 60])


def trained(**flags):
    return bcnoise.load_policy(bcnoise.train(**{"data": "d"} | SHORT | flags)["path"])


def unfoldings(count=30, seed=0):
    """An arm leaves its rest, and each joint passes zero, so no value in radians is outside a joint's range."""
    rng = np.random.default_rng(seed)
    shares = np.linspace(0, 1, 41)[:, None] ** [1, 0.6, 1.5, 1]
    ends = rng.normal([40, 50, -50, -30], 8, (count, 4))
    return [
        following(start + shares * (end - start))
        for start, end in zip(rng.normal(REST, 2, (count, 4)), ends, strict=True)
    ]


@pytest.fixture
def unfolding(recorded):
    recorded(unfoldings(), states=["pan", "lift", "elbow", "wrist"])
    return trained()


@pytest.fixture(scope="module")
def seeing(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("seeing")):
        return Path(bcnoise.train(data=filmed(reaches()), history=2, chunk=4, **SHORT)["path"]).absolute()


def seen(joints=START, **cameras):
    frames = {"front": view_of(joints, 0, 48), "wrist": view_of(joints, 1, 48)} | cameras
    return {"observation.state": joints, **frames}


# The first observation


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        (np.radians(REST), "lift, elbow, wrist. It is probably in radians, and the recordings are in degrees"),
        (np.r_[np.radians(REST[:3]), 60], "lift, elbow. It is probably in radians"),
        (np.degrees(REST), "lift is -5443, and was between .*; elbow is 5157.* probably in degrees, and the rec"),
        (REST / 1000, "probably in metres"),
        (REST[[0, 2, 1, 3]], "lift, elbow.* another order than the recordings', which is pan, lift, elbow, wrist"),
        (REST + np.array([0, 0, 700, 0]), "recordings: elbow is 790, and was between [^;]*Check its units"),
    ],
)
def test_a_wrong_start_is_refused_with_its_columns_and_its_cause(unfolding, wrong, said):
    act = unfolding.episode()
    for _ in range(2):  # a refusal does not start the episode
        with pytest.raises(InputError, match=f"{said}.*check=False"):
            act(wrong)
    assert act(REST) == approx(unfolding.episode()(REST))
    assert np.isfinite(unfolding.episode(check=False)(wrong)).all()


def test_an_episode_may_start_from_any_pose_of_new_recordings(unfolding):
    for episode in unfoldings(20, seed=1):
        for pose in episode["observation.state"]:
            unfolding.episode()(pose)


def test_no_start_of_the_real_recordings_that_it_has_not_seen_is_refused(imported, reference):
    dataset, result = imported(reference / "recordings/pusht.zarr.zip")
    policy = trained(data=result["path"], episodes=30)
    for episode in dataset[30:]:
        policy.episode()(episode.observations[0])


@pytest.mark.parametrize(
    ("cameras", "said"),
    [
        ({"front": view_of(START)[::-1, ::-1]}, "front is unlike the recordings. It probably is upside down"),
        ({"wrist": view_of(START, 1)[:, ::-1]}, "wrist .* is mirrored"),
        ({"front": view_of(START)[..., ::-1]}, "front .* red and blue swapped"),
        ({"front": view_of(START, 1), "wrist": view_of(START)}, "front .* changed places with .*wrist"),
        ({"wrist": view_of(START, 1) // 255}, "wrist is black. If its values are from 0 to 1"),
        ({"wrist": view_of(START, 1) / 255}, "wrist as uint8 .* from 0 to 1, so multiply them by 255"),
    ],
)
def test_a_wrong_camera_is_refused_with_its_cause(seeing, cameras, said):
    with pytest.raises(InputError, match=said):
        bcnoise.load_policy(seeing).episode()(seen(**cameras))


def test_a_plain_table_that_looks_the_same_either_way_up_refuses_no_start():
    rng = np.random.default_rng(0)

    def table():
        frame = np.full((36, 36, 3), 120, np.uint8)
        row, column = rng.integers(30, size=2)
        frame[row : row + 6, column : column + 6] = (250, 20, 20)
        return frame

    policy = trained(
        data=[{"observations": {"top": np.array([table()] * 3)}, "actions": rng.normal(size=(3, 1))} for _ in range(10)]
    )
    for _ in range(300):
        policy.episode()({"top": table()})


def test_a_first_direct_call_is_checked_as_a_start_and_only_warns(unfolding, caplog):
    for _ in range(2):
        unfolding(np.radians(REST))
    assert caplog.text.count("probably in radians") == 1


def test_a_rare_task_among_many_recordings_is_in_the_sample():
    rng = np.random.default_rng(0)
    places = [(0, "usual")] * 1500 + [(50, "rare")] * 2
    rows = [(place + rng.normal(size=(2, 1)), task) for place, task in places]
    policy = trained(data=[{"observations": x, "actions": rng.normal(size=(2, 1)), "task": task} for x, task in rows])
    assert policy.familiarity.vectors.max() > 45


def test_other_light_is_unfamiliar_and_is_not_refused(seeing):
    policy = bcnoise.load_policy(seeing)
    scores = []
    for observation in (seen(), seen(front=view_of(START) // 2)):
        act = policy.episode()
        act(observation)
        scores.append(act.unfamiliarity)
    assert scores[0] < 1 < scores[1]


# Later observations


def test_a_thumbnail_is_the_mean_of_each_of_six_by_six_blocks():
    frames = np.random.default_rng(0).integers(256, size=(2, 12, 18, 3), dtype=np.uint8)
    assert thumbnails(frames) == approx(frames.reshape(2, 6, 2, 6, 3, 3).mean(axis=(2, 4)), abs=1e-3)


def test_the_threshold_is_the_distance_that_one_recording_in_twenty_passes():
    """Of 59 recordings and a new one, 3 may pass. The last four are 40, 60, 80 and 100 from 0.

    Their 19 neighbours are left out with them, so the nearest that is left is one of those at 0.
    """
    places = [0] * 55 + [40, 60, 80, 100]
    policy = trained(
        data=[
            {"observations": np.full((3, 1), x, float), "actions": np.sin([[at], [1], [2]])}
            for at, x in enumerate(places)
        ]
    )
    act = policy.episode()
    act([130.0])
    assert policy.familiarity.false_alarms == 3 / 60 and act.unfamiliarity == approx(30 / 60)


def test_a_lasting_distance_adds_up_and_a_large_one_counts_at_once():
    assert straying_along(np.full(100, 2.0))[[0, 49, 99]] == approx([0.5, 2 * (1 - 0.98**50), 2 * (1 - 0.98**100)])
    assert straying_along(np.array([0, 8.0, 0])) == approx([0, 2, 0.16 * 0.98])


def test_few_good_episodes_raise_the_alarm_and_an_arm_that_strays_is_told_of_once(recorded, caplog):
    rates = []
    for seed in range(6):
        recorded(unfoldings(39, seed), f"d{seed}", states=list("abcd"))
        policy = trained(data=f"d{seed}")
        new = unfoldings(100, seed + 100)
        rates += [straying_along(policy.familiarity.distances(one["observation.state"], [])).max() > 1 for one in new]
    assert (
        0.01 < np.mean(rates) < 0.05 + 2 * 0.017
    )  # the standard error of six thresholds' rates, each from 39 episodes

    act = policy.episode()
    scores = []
    for pose in (REST, REST + 1, REST + np.array([60, 0, 0, 0]), REST + np.array([70, 0, 0, 0])):
        act(pose)
        scores.append(act.unfamiliarity)
    assert scores[1] < 1 < scores[2] < scores[3]
    assert caplog.text.count("At step 2 of this episode, the policy has left") == caplog.text.count("has left") == 1


def test_an_angle_is_as_familiar_a_whole_turn_on_in_python_and_in_onnx(recorded):
    turning = [
        following(np.c_[(at + 9 * np.arange(61) + 180) % 360 - 180, np.linspace(0, at, 61)]) for at in range(1, 9)
    ]
    recorded(turning, states=["wheel", "slide"])
    run = bcnoise.train(data="d", **SHORT)
    observations = np.float32([[170, 2], [-190, 2], [170, 30]])
    scores = bcnoise.load_policy(run["path"]).familiarity.distances(observations, []) / 4
    assert scores[0] == approx(scores[1], abs=1e-4) and scores[0] < 1 < scores[2]
    bcnoise.export(run, out="arm.onnx")
    exported, far, _ = onnxruntime.InferenceSession("arm.checks.onnx").run(
        None, {"observations": observations, "mean": np.zeros(3, "f4")}
    )
    assert exported == approx(scores, abs=1e-3) and far.tolist() == [False, False, True]


def test_onnx_has_the_checks_of_the_cameras_too(seeing):
    bcnoise.export(seeing, out="arm.onnx")
    frames = {
        f"images.observation.images.{name}": view_of(START, at)[None] for at, name in enumerate(("front", "wrist"))
    }
    feed = {"observations": np.float32([START]), "mean": np.zeros(1, "f4"), **frames}
    session = onnxruntime.InferenceSession("arm.checks.onnx")
    act = bcnoise.load_policy(seeing).episode()
    for _ in range(30):
        act(seen(front=view_of(START), wrist=view_of(START, 1)))
        unfamiliarity, far, feed["mean"] = session.run(None, feed)
        assert unfamiliarity == approx([act.unfamiliarity], rel=1e-3) and not far


# Names


def test_the_policy_file_and_its_onnx_know_their_rate_and_their_names(recorded, seeing):
    recorded(reaches(), fps=50)
    run = bcnoise.train(data="d", **SHORT)
    policy = bcnoise.load_policy(Path(run["path"], "policy.safetensors"))
    facts = {"observation_names": JOINTS, "action_names": JOINTS, "fps": 50, "cameras": {}}
    assert {name: getattr(policy, name) for name in facts} == facts
    metadata = {one.key: one.value for one in onnx.load(bcnoise.export(run)["path"]).metadata_props}
    assert json.loads(metadata["bcnoise.recordings"]) == facts
    assert bcnoise.load_policy(seeing).cameras["observation.images.front"] == {"shape": (24, 24, 3), "colours": None}


@pytest.mark.parametrize("flags", [{}, {"observe": ["base", "wrist"]}, {"history": 2}])
@pytest.mark.parametrize("suffixes", [("", ""), (".pos", ".pos"), ("", ".pos"), (".pos", "")])
def test_a_drivers_dict_gives_the_same_action_in_any_order(recorded, flags, suffixes):
    recorded(reaches(), states=[name + suffixes[0] for name in JOINTS])
    observe = {"observe": [name + suffixes[0] for name in flags["observe"]]} if "observe" in flags else {}
    policy = trained(**flags | observe)
    by_name = {name + suffixes[1]: value for name, value in reversed(list(zip(JOINTS, START, strict=True)))}
    for observation in (
        by_name | {"temperature": 31},
        {"observation.state": by_name, "speeds": dict.fromkeys(by_name, 1)},
        {"observation.state": START},
    ):
        assert policy.episode()(observation).tolist() == policy.episode()(START).tolist()


def test_the_columns_of_a_csv_file_are_names_too_and_a_missing_one_is_named(imported):
    rows = [(at, *x, *a) for at, one in enumerate(reaches()) for x, a in zip(*one.values(), strict=True)]
    pd.DataFrame(rows, columns=["episode", "q_a", "q_b", "q_c", "to_a", "to_b", "to_c"]).to_csv("log.csv", index=False)
    imported("log.csv", "--observation-columns", "q_*", "--action-columns", "to_*", "--out", "d")
    policy = trained()
    batch = {"q_c": [10, 60], "q_b": [40, -20], "q_a": [-30, 35]}
    assert policy(batch).tolist() == policy([START, GOAL]).tolist()
    with pytest.raises(InputError, match=r"lacks q_b\. It has q_a, q_c, q_d\."):
        policy({"q_a": 0, "q_c": 0, "q_d": 0})
    with pytest.raises(InputError, match="one number under each of q_a, q_b, q_c"):
        policy({"q_a": 0, "q_b": "off", "q_c": 0})


def test_some_joints_are_taken_by_name_beside_a_camera():
    policy = trained(data=filmed(reaches()), observe=["0", "2", "observation.images.front"], relative_to="none")
    by_name = dict(zip(policy.observation_names, START[[0, 2]], strict=True)) | {"front": view_of(START)}
    whole = {"observation.state": START, "observation.images.front": view_of(START)}
    assert policy(by_name).tolist() == policy(whole).tolist()


def test_a_missing_camera_is_named(seeing):
    observation = seen()
    observation["top"] = observation.pop("front")
    with pytest.raises(InputError, match=r"image observation\.images\.front among the keys .*top"):
        bcnoise.load_policy(seeing).episode()(observation)
