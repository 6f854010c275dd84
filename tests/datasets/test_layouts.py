"""Layouts that real writers use, which are easily refused or misread."""

import io
import json
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict
from numpy.testing import assert_array_equal
from PIL import Image

import bcnoise
from tests.datasets.test_readers import (
    ACTION,
    CAMERA,
    COLUMNS,
    EDGES,
    EPISODE,
    FRAMES,
    PARTS,
    ROWS,
    STATE,
    V3_LIST,
    assert_episodes,
    lerobot,
    write_table,
)

LAST = np.isin(ROWS + 1, EDGES)
BEFORE_THE_LAST = np.roll(LAST, -1)


def encoded(frame, kind):
    Image.fromarray(frame).save(file := io.BytesIO(), kind)
    return np.frombuffer(file.getvalue(), np.uint8)


@pytest.mark.parametrize("stem", ["traj_", "episode_", "data/trial"])
@pytest.mark.parametrize("by_pattern", [False, True])
def test_numbered_groups_are_episodes_whose_flags_may_stay_set(imported, stem, by_pattern):
    with h5py.File("in.h5", "w") as file:
        for number, rows in zip((0, 2, 10), PARTS, strict=True):
            solved = ROWS[rows] >= rows.stop - 4
            arrays = {"obs": np.r_[STATE[rows], [[99, 99]]], "actions": ACTION[rows], "terminated": solved}
            file.create_group(f"{stem}{number}").update(arrays | {"success": solved & (number != 2)})
    flags = ["--observation-columns", f"{stem}*/obs", "--action-columns", f"{stem}*/actions"] if by_pattern else []
    dataset, _ = imported("in.h5", *flags)
    assert_episodes(dataset)
    assert [(e.success, e.terminated) for e in dataset] == [(True, True), (False, True), (True, True)]


def test_a_groups_attribute_says_whether_it_succeeded(imported):
    with h5py.File("in.h5", "w") as file:
        for number, rows in enumerate(PARTS):
            group = file.create_group(f"data/demo_{number}")
            group.update({"obs/joints": STATE[rows], "actions": ACTION[rows]})
            group.attrs["success"] = number != 1
    assert [episode.success for episode in imported("in.h5")[0]] == [True, False, True]


def test_numbered_groups_beside_flat_actions_are_not_episodes(imported):
    with h5py.File("in.h5", "w") as file:
        file.update({"observations": STATE, "actions": ACTION, "timeouts": LAST, "arm_0/action": ACTION, "note": "x"})
    dataset, result = imported("in.h5")
    assert_episodes(dataset)
    assert "pickle" not in json.dumps(result)


@pytest.mark.parametrize("more", [{}, {"episode_lengths": np.diff(EDGES)}])
def test_episode_starts_may_be_row_numbers(imported, more):
    np.savez("in.npz", observations=STATE, actions=ACTION, episode_starts=EDGES[:3], **more)
    assert_episodes(imported("in.npz")[0])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"episode_starts": [1, 10, 17]}, "counted from 0"),
        ({"episode_starts": [0, 9, 17], "lengths": [9, 7, 10]}, "different episodes"),
    ],
)
def test_row_numbers_that_are_in_doubt_are_refused(cli, arrays, cause):
    np.savez("in.npz", observations=STATE, actions=ACTION, **arrays)
    assert cause in cli("data import in.npz").err


@pytest.mark.parametrize("suffix", ["npz", "csv", "parquet"])
@pytest.mark.parametrize(
    "marks",
    [
        {"terminals": BEFORE_THE_LAST, "episode_terminals": LAST},
        {"terminals": BEFORE_THE_LAST | LAST},
        {"terminals": (BEFORE_THE_LAST & (ROWS < 9)) | LAST, "episode": EPISODE},
    ],
    ids=["a step early", "always twice", "twice in one numbered episode"],
)
def test_a_doubled_end_mark_ends_an_episode_once(imported, suffix, marks):
    if suffix == "npz":
        np.savez("in.npz", observations=STATE, actions=ACTION, **marks)
    else:
        table = pd.DataFrame({"obs_0": STATE[:, 0], "obs_1": STATE[:, 1], "action": ACTION[:, 0], **marks})
        getattr(table, f"to_{suffix}")(f"in.{suffix}", index=False)
    dataset, _ = imported(f"in.{suffix}")
    assert_episodes(dataset)
    assert all(episode.terminated for episode in dataset)


@pytest.mark.parametrize(
    ("marks", "lengths"),
    [
        ({"terminals": np.isin(ROWS, [8, 9, 15, 25])}, [9, 1, 6, 10]),
        ({"terminals": np.isin(ROWS, [8, 9, 25]), "episode": np.repeat([0, 1, 2], [9, 1, 16])}, [9, 1, 16]),
        ({"terminals": ROWS >= 0}, [1] * 26),
    ],
)
def test_episodes_of_one_step_are_not_taken_for_doubled_marks(imported, marks, lengths):
    np.savez("in.npz", observations=STATE, actions=ACTION, **marks)
    assert [len(episode) for episode in imported("in.npz")[0]] == lengths


@pytest.mark.parametrize(("kind", "ragged"), [("JPEG", False), ("PNG", False), ("PNG", True)])
def test_picture_files_in_hdf5_rows_are_a_camera_and_never_numbers(imported, kind, ragged):
    Path("in").mkdir()
    for number, rows in enumerate(PARTS):
        files = [encoded(frame, kind) for frame in FRAMES[rows]]
        with h5py.File(f"in/episode_{number}.hdf5", "w") as file:
            file.update({"observations/qpos": STATE[rows], "action": ACTION[rows]})
            shape, dtype = ((len(files),), h5py.vlen_dtype("u1")) if ragged else ((len(files), 900 + number), "u1")
            stored = file.create_dataset("observations/images/top", shape, dtype)
            for row, content in enumerate(files):
                stored[row] = content if ragged else np.pad(content, (0, shape[1] - len(content)))
    assert_episodes(imported("in")[0])
    assert_episodes(imported("in", "--image-size", 8)[0], camera="images.top", tolerance=2)


def sheet_with_pictures(named="IMG/{}.png".format):
    Path("in/IMG").mkdir(parents=True)
    for row, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(f"in/IMG/{row}.png")
    columns = {"x": STATE[:, 0], "front": map(named, ROWS), "y": STATE[:, 1], "action": ACTION[:, 0]}
    pd.DataFrame(columns | {"episode": EPISODE}).to_csv("in/log.csv")
    return "in/log.csv"


@pytest.mark.parametrize(("columns", "vectors"), [("x front y", STATE), ("front", STATE[:, :0])])
def test_a_csv_file_may_name_its_pictures(imported, columns, vectors):
    dataset, result = imported(sheet_with_pictures(" IMG\\{}.png".format), "--observation-columns", *columns.split())
    assert_episodes(dataset, vectors, camera="front")
    assert result["taken"]["fields"]["images"] == ["front"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("IMG/no.png", "there is no file"), ("../in/IMG/3.png", "inside the file's own"), ("7", "no picture")],
)
def test_a_picture_that_is_missing_or_elsewhere_is_refused_with_its_line(cli, text, cause):
    sheet = sheet_with_pictures(lambda row: text if row == 3 else f"IMG/{row}.png")
    error = cli("data import --observation-columns front --", sheet).err
    assert "line 5, column front" in error and cause in error


def test_lerobots_list_may_name_the_file_before_an_episodes_own(imported):
    lerobot("v3.0")
    listed = {"episode_index": [0, 1, 2], "length": [9, 7, 10], "data/chunk_index": [0] * 3, "data/file_index": [0] * 3}
    write_table(V3_LIST, listed)
    assert_episodes(imported("in")[0])


def test_lerobot_needs_no_frame_index(imported, monkeypatch):
    monkeypatch.delitem(COLUMNS, "frame_index")
    assert_episodes(imported(lerobot())[0])


class Pushing(gymnasium.Env):
    observation_space = Dict(
        {"pixels": Dict({"top": Box(0, 255, (16, 32, 3), np.uint8)}), "agent_pos": Box(-99, 99, (2,))}
    )
    action_space = Box(-99, 99, (1,))


gymnasium.register("Pushing-v0", Pushing, max_episode_steps=10)


def test_lerobots_keys_get_the_names_that_its_simulators_have(imported):
    flags = ["--env", "Pushing-v0", "--observation-columns", "observation.state", CAMERA]
    dataset, _ = imported(lerobot(camera="image"), *flags)
    assert_episodes(dataset, camera="pixels.top")
    assert [part.name for part in dataset.spaces.parts] == ["agent_pos"]


def test_a_minari_dataset_is_evaluated_in_the_conditions_that_it_declares(imported, cli, blank_figures):
    flags = {"env": "Pendulum-v1", "env_kwargs": {"g": 2.0}, "max_episode_steps": 20, "episodes": 3, "workers": 1}
    collected = bcnoise.collect(**flags)["path"]
    (metadata,) = Path(cli("data export --json", collected).json["path"]).rglob("data/metadata.json")
    declared = gymnasium.make("Pendulum-v1", g=9.0, max_episode_steps=30).spec.to_json()
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"eval_env_spec": declared}))
    dataset, _ = imported(metadata.parent.parent)
    assert (dataset.manifest.env_kwargs, dataset.manifest.max_episode_steps) == ({"g": 2.0}, 20)
    assert_array_equal(dataset[0].labels, bcnoise.load_dataset(collected)[0].labels)
    result = bcnoise.train(data=dataset.folder, steps=2, eval_episodes=2, snapshots=0, workers=1)
    assert (result["conditions"]["env_kwargs"], result["conditions"]["max_episode_steps"]) == ({"g": 9.0}, 30)
    assert any("was recorded with" in text for text in result["warnings"])
