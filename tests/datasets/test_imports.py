"""Imports find the episodes and columns that are there, and say what they took."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from invocations import QUICK
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import bcnoise
from bcnoise.datasets.importers import formats
from bcnoise.datasets.importers.recordings import Recordings, Taken, one_episode

pytestmark = pytest.mark.usefixtures("blank_figures")

# Three episodes of four steps. An observation is 10 · episode + step + 1, and so are the action and the reward.
GRID = 10.0 * np.arange(3)[:, None] + np.arange(1, 5)
FLAT = {"observations": GRID.ravel(), "actions": GRID.ravel(), "rewards": GRID.ravel()}
LAST = np.arange(12) % 4 == 3
ALONE = {"snapshots": 0, "workers": 1, "hidden": [16], "accelerator": "cpu"}


@pytest.mark.parametrize(
    ("arrays", "found_by"),
    [
        (FLAT | {"terminals": np.zeros(12), "episode_terminals": LAST}, "episode_terminals"),
        (FLAT | {"terminals": np.zeros(12), "dones": LAST}, "dones"),
        (FLAT | {"next_observations": GRID.ravel() + 1}, "jumps in next_observations"),
        (FLAT | {"episode_ends": [4, 8, 12]}, "episode_ends"),
        (FLAT | {"episode_ends": [3, 7, 11]}, "episode_ends"),
        (FLAT | {"episode": np.arange(12) // 4, "next_obs": GRID.ravel() + 1 + 9 * (np.arange(12) == 5)}, "episode"),
        (FLAT | {"lengths": [4, 4, 4]}, "lengths"),
        ({"obs": GRID[..., None], "actions": GRID[..., None], "rewards": GRID}, "arrays of episodes × steps"),
        ({"obs": np.c_[GRID, GRID[:, -1] + 1], "actions": GRID, "rewards": GRID}, "arrays of episodes × steps"),
        ({"obs": GRID.T[..., None], "actions": GRID.T[..., None], "rewards": GRID.T}, "arrays of steps × episodes"),
    ],
)
def test_episode_ends_are_found_as_writers_mark_them(imported, arrays, found_by):
    np.savez("in.npz", weather=[1], **arrays)
    dataset, result = imported("in.npz")
    assert [episode.observations[:, 0].tolist() for episode in dataset] == GRID.tolist()
    assert [episode.total_reward for episode in dataset] == [10, 50, 90]
    assert (result["taken"]["episode_ends"], result["taken"]["unused"], result["warnings"]) == (
        found_by,
        ["weather"],
        [],
    )


@pytest.mark.parametrize(
    ("fill", "marks"),
    [(0, {}), (np.nan, {}), (7, {"lengths": [4, 2, 4]}), (7, {"dones": [[0, 0, 0, 1], [0, 1, 1, 1], [0, 0, 0, 0]]})],
)
def test_the_padding_after_a_short_episode_is_left_out(imported, fill, marks):
    padded = np.where((GRID == 13) | (GRID == 14), fill, GRID)
    np.savez("in.npz", observations=padded[..., None], actions=padded[..., None], rewards=padded, **marks)
    dataset, result = imported("in.npz", "--max-episode-steps", 4)
    assert [episode.total_reward for episode in dataset] == [10, 23, 90]
    assert "less 2 steps of padding" in result["taken"]["episode_ends"]


@pytest.mark.parametrize("transposed", [False, True])
def test_episodes_from_one_fixed_start_are_not_taken_for_steps(imported, transposed):
    walks = np.arange(8) + 0.01 * np.arange(8) * np.random.default_rng(0).standard_normal((5, 8))
    grid = (walks.T if transposed else walks)[..., None]
    np.savez("in.npz", observations=grid, actions=grid)
    assert_allclose([episode.observations[:, 0] for episode in imported("in.npz")[0]], walks)


def test_small_differences_of_the_next_observation_end_no_episode(imported):
    np.savez("in.npz", **FLAT, timeouts=LAST, next_obs=GRID.ravel() + 1 + 0.1 * (np.arange(12) == 5))
    dataset, result = imported("in.npz")
    assert len(dataset) == 3 and "differs a little" in result["warnings"][0]


def test_robomimics_groups_are_episodes_in_the_order_of_their_numbers(imported):
    with h5py.File("in.hdf5", "w") as file:
        for number, row in zip((1, 2, 10), GRID, strict=True):
            keys = {
                "obs/a": np.c_[row, -row],
                "obs/b": row[:, None] / 2,
                "obs/camera": np.zeros((4, 2, 2, 3), np.uint8),
            }
            file.create_group(f"data/demo_{number}").update(keys, actions=row[:, None], rewards=row)
    dataset, result = imported("in.hdf5", "--observation-columns", "b", "a")
    assert [episode.observations[0].tolist() for episode in dataset] == [[0.5, 1, -1], [5.5, 11, -11], [10.5, 21, -21]]
    assert result["taken"]["unused"] == imported("in.hdf5")[1]["taken"]["unused"] == ["obs/camera"]


def test_doubts_of_an_import_are_repeated_by_training_and_head_its_report(cli):
    np.savez("in.npz", observations=np.arange(24).reshape(12, 2), actions=np.arange(12))
    line = "data import in.npz --env toy:Clock-v0 --env-kwargs bound=8 --out shown --json"
    outside, too_long = cli(line).json["warnings"]
    assert "25% of the actions lie outside the action box [-8, 8]" in outside
    assert "12 steps exceeds the time limit of 10" in too_long
    result = bcnoise.train(data="shown", env="toy:Clock-v0", steps=1, eval_episodes=2, out="run", **ALONE)
    assert result["warnings"][:2] == [outside, too_long] and "nothing is held out" in result["warnings"][2]
    assert outside in Path("run/report.html").read_text(encoding="utf-8").partition('id="finding"')[0]


def test_shuffled_transitions_are_not_cut_into_single_steps(imported):
    order = np.random.default_rng(0).permutation(12)
    np.savez("in.npz", **{name: x[order] for name, x in (FLAT | {"next_obs": GRID.ravel() + 1}).items()})
    dataset, result = imported("in.npz")
    assert len(dataset) == 1 and "may be shuffled" in result["warnings"][0]


def test_the_end_of_a_single_long_episode_is_held_out(imported):
    x = np.random.default_rng(0).uniform(-1, 1, 200)
    np.savez("in.npz", observations=x, actions=x + 3 * (np.arange(200) >= 180))
    result = bcnoise.train(data=imported("in.npz")[0].folder, steps=200, **ALONE)
    assert result["train"]["validation_rmse"] == approx(3, abs=0.05)
    assert "last 20 steps of 200 are held out" in result["warnings"][0]


def test_named_columns_keep_the_files_order_and_numbered_ones_go_by_their_numbers(imported, cli):
    Path("logs").mkdir()
    Path("logs/1.csv").write_text("s_pos,s_acc,s_vel,u10,u2,note\n1,2,3,4,5,x\n")
    Path("logs/2.csv").write_text("s_vel,s_pos,s_acc,u2,u10\n3,1,2,5,4\n")
    flags = ["--observation-columns", "s_*", "--action-columns", "u*"]
    for episode in imported("logs", *flags)[0]:
        assert (episode.observations.tolist(), episode.labels.tolist()) == ([[1, 2, 3]], [[5, 4]])
    text = cli("data import logs", *flags).text
    assert "in order s_pos, s_acc, s_vel Actions, in order u2, u10" in text and "Not used note" in text


def test_columns_are_matched_to_a_dicts_keys_by_name(imported, cli):
    values = np.random.default_rng(0).uniform(-1, 1, (200, 5)).round(3)
    frame = pd.DataFrame(values, columns=[*(f"obs.joints[{n}]" for n in range(4)), "obs.Speed"])
    frame.assign(action=values[:, 4], episode=np.arange(200) // 10).to_csv("in.csv", index=False)
    flags = ["in.csv", "--observation-columns", "obs.*"]
    dataset, result = imported(*flags, "--env", "toy:Keyed-v0")
    assert_allclose(dataset[0].observations, values[:10, [4, 0, 1, 2, 3]], atol=1e-6)
    assert result["warnings"] == []

    bare = imported(*flags)[0].folder  # the environment is named only later
    run = bcnoise.train(data=bare, env="toy:Keyed-v0", snapshots=0, **QUICK)["path"]
    assert bcnoise.load_policy(run)({"speed": [0.5], "joints": np.zeros((2, 2))})[0] == approx(0.5, abs=0.05)
    blind = bcnoise.train(data=bare, snapshots=0, **QUICK)[
        "path"
    ]  # it reads the speed last, where the Dict has it first
    judged = bcnoise.evaluate(blind, env="toy:Keyed-v0", expert=lambda seen: seen["speed"], episodes=5, workers=1)
    assert judged["clean"]["rmse"] < 0.05

    frame.rename(columns={"obs.Speed": "obs.rate"}).assign(action=0).to_csv("in.csv", index=False)
    outcome = cli("data import --env toy:Keyed-v0", *flags)
    assert outcome.status == 2 and "would misplace joints: obs.joints[0] as speed" in outcome.err
    in_order = imported("in.csv", "--observation-columns", "obs.rate", "obs.j*", "--env", "toy:Keyed-v0")[1]
    assert "obs.rate as speed" in in_order["warnings"][0]


def test_renamed_columns_go_by_their_places_unless_a_name_contradicts_that(imported, cli):
    Path("logs").mkdir()
    Path("logs/1.csv").write_text("s_pos,s_vel,action\n1,2,3\n")
    Path("logs/2.csv").write_text("s_pos,s_speed,action\n1,2,3\n")
    assert "are taken for s_pos, s_vel" in imported("logs", "--observation-columns", "s_*")[1]["warnings"][0]
    Path("logs/2.csv").write_text("s_speed,s_pos,action\n2,1,3\n")
    outcome = cli("data import logs --observation-columns s_*")
    assert outcome.status == 2 and "s_pos is in another place" in outcome.err


def test_arrays_that_may_be_episodes_or_steps_are_refused_until_they_say_which(imported, cli):
    np.savez("in.npz", observations=GRID[..., None], actions=GRID)
    outcome = cli("data import in.npz")
    assert outcome.status == 2 and "3 episodes of 4 steps, or 3 steps of 4 actions" in outcome.err
    np.savez("in.npz", observations=GRID[..., None], actions=GRID, timeouts=[0, 0, 1])
    assert [episode.labels.tolist() for episode in imported("in.npz")[0]] == [GRID.tolist()]


@pytest.mark.parametrize(("centre", "dust", "warned"), [(0, 1e-17, False), (0, 6e-8, True), (9.81, 1e-6, True)])
def test_a_column_that_varies_only_by_rounding_is_constant(imported, centre, dust, warned):
    rng = np.random.default_rng(0)
    x, wobble = rng.uniform(-1, 1, 300), centre + dust * rng.integers(-1, 2, 300)
    np.savez("in.npz", observations=np.c_[x, wobble], actions=-x, timeouts=np.arange(300) % 30 == 29)
    dataset, taken = imported("in.npz")
    result = bcnoise.train(data=dataset.folder, steps=200, **ALONE)
    assert bcnoise.load_policy(result["path"])([0.5, centre + 1e-4])[0] == approx(-0.5, abs=0.03)
    assert taken["taken"]["constant"] == [1] and bool(result["warnings"]) == warned


def test_a_measurement_in_small_units_is_not_taken_for_rounding(imported):
    x = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    np.savez("in.npz", observations=x * [1, 1e-9], actions=x[:, 1], timeouts=np.arange(300) % 30 == 29)
    assert bcnoise.train(data=imported("in.npz")[0].folder, steps=200, **ALONE)["train"]["validation_rmse"] < 0.03


def test_success_and_cost_columns_are_read_where_they_can_be_and_else_left_out(imported):
    text = "episode,obs,action,success,cost\n1,0,0,yes,\n1,0,0,,2\n2,0,0,,\n2,0,0,,\n3,0,0,1,1\n3,0,0,0,1\n"
    Path("in.csv").write_text(text)
    assert [(episode.success, episode.cost) for episode in imported("in.csv")[0]] == [(True, 2), (False, 0), (False, 2)]
    Path("in.csv").write_text(text.replace("yes", "0.5").replace(",,2", ",,high"))
    dataset, result = imported("in.csv")
    assert dataset[0].success is dataset[0].cost is None and len(result["warnings"]) == 2


def test_a_row_of_units_and_wholly_empty_optional_columns_are_passed_over(imported):
    Path("in.csv").write_text(
        "episode,obs_0,obs_1,action,reward,done\n,[m/s],1,N·m,,\n,1,2,3,,0\n,4,5,6,,1\n,7,8,9,,0\n"
    )
    dataset, result = imported("in.csv")
    assert_array_equal(dataset[0].observations, [[1, 2], [4, 5]])
    assert len(dataset) == 2 and dataset[0].rewards is None
    assert result["taken"]["unused"] == ["episode", "reward", "line 2 (units)"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("obs,action,reward\n1,2,3\n4,5,\n", "line 3, column reward is empty"),
        ("obs_0,obs_1,action\n1,,2\n", "line 2, column obs_1 is empty"),
        ("obs,action\nn/a,2\n1,2\n", "line 2, column obs has 'n/a'"),
        ("obs,action\n1,2\nm,N\n", "line 3, column obs has 'm'"),
        ("obs,action\n[0.1 0.2],[2.]\n", "a column of its own"),
        ('obs,action\n"[1, 0]",[1]\n', "a column of its own"),
        ("obs,action\n[0.1, 0.2],3\n", "a column of its own"),
    ],
)
def test_other_gaps_and_whole_arrays_in_cells_are_refused(cli, text, cause):
    Path("in.csv").write_text(text)
    assert cause in cli("data import in.csv").err


def test_a_new_format_needs_only_a_reader_and_an_entry_in_the_table(cli, monkeypatch):
    def read_steps(path, _):
        episode = one_episode(path, json.loads(path.read_text()), terminated=None)
        return Recordings([episode], Taken({"observations": ["observations"], "labels": ["labels"]}, "each file", []))

    entry = formats.SourceFormat(read_steps, file_label=".steps", suffixes=(".steps",))
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, entry))
    Path("in").mkdir()
    for number in (1, 2):
        Path(f"in/{number}.steps").write_text(json.dumps({"observations": [0.5, 1.5], "labels": [number, 0]}))

    assert cli("data import in/1.steps --out one").status == 0
    assert len(bcnoise.load_dataset("one")) == 1
    assert cli("data import in --out both").status == 0
    assert [episode.labels.tolist() for episode in bcnoise.load_dataset("both")] == [[[1], [0]], [[2], [0]]]
    assert "zarr .zip or .steps file" in cli("data import missing").err
