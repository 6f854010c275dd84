import json
import tempfile
from pathlib import Path

import h5py
import minari
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import LANDER, QUICK, Planted
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import bcnoise
from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Spaces
from bcnoise.datasets.audit import unlike_gaussian
from bcnoise.datasets.importers.recordings import cut_episodes
from bcnoise.datasets.manifest import new_manifest
from bcnoise.datasets.store import Dataset

STATES = np.arange(14, dtype=np.float32).reshape(7, 2)  # two episodes, of three and two steps
ACTIONS = np.array([1, 0, -1, 2, 0])
ENDS = {"terminals": [0, 0, 1, 0, 0], "timeouts": [0, 0, 0, 0, 1]}


@pytest.fixture
def imported(cli):
    return lambda *words: bcnoise.load_dataset(cli("data import --json", *words).json["path"])


def assert_two_episodes(dataset):
    assert [e.observations[:, 0].tolist() for e in dataset] == [[0, 2, 4], [8, 10]]
    assert [e.labels.tolist() for e in dataset] == [[[1], [0], [-1]], [[2], [0]]]
    assert [e.final_observation[0] for e in dataset] == [6, 12]
    assert [e.terminated for e in dataset] == [True, False]
    assert dataset[0].labels.dtype.kind == "f"


def test_every_form_of_the_reference_demonstrations_gives_the_same_episodes(reference, imported, cli):
    forms = ("flat.npz", "clean.csv", "spreadsheet.csv", "imitation", "minari/lunar/hdf5-v0", "minari/lunar/arrow-v0")
    datasets = [imported(reference / "demos" / form, "--env", LANDER) for form in forms]
    for form, dataset in zip(forms, datasets, strict=True):
        assert [len(e) for e in dataset] == [306, 290, 277]
        assert [e.total_reward for e in dataset] == approx([244.521, 299.283, 291.137], abs=1e-3)
        for episode, first in zip(dataset, datasets[0], strict=True):
            assert_allclose(episode.observations, first.observations, atol=1e-6)
            assert_allclose(episode.labels, first.labels, atol=1e-6)
            assert episode.terminated is (None if form.endswith(".csv") else True)  # the CSV files do not say
    outcome = cli("data import", reference / "demos/empty-cell.csv")
    assert outcome.status == 2 and "line 9, column obs_2" in outcome.err


def test_flat_arrays_with_t_or_t_plus_one_observations(imported):
    np.savez("long.npz", observations=STATES, actions=ACTIONS, **ENDS)
    assert_two_episodes(imported("long.npz"))
    with h5py.File("d4rl.hdf5", "w") as file:
        file.update(observations=STATES[[0, 1, 2, 4, 5]], next_observations=STATES[[1, 2, 3, 5, 6]], actions=ACTIONS)
        file.update(ENDS)
    assert_two_episodes(imported("d4rl.hdf5"))


def test_the_imitation_librarys_trajectories(imported):
    Path("saved").mkdir()
    Path("saved/state.json").write_text(json.dumps({"_data_files": [{"filename": "data.arrow"}]}))
    columns = {"obs": [STATES[:4].tolist(), STATES[4:].tolist()], "acts": [[1, 0, -1], [2, 0]]}
    table = pa.table(columns | {"terminal": [True, False]})
    with pa.ipc.new_stream("saved/data.arrow", table.schema) as stream:
        stream.write(table)
    assert_two_episodes(imported("saved"))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"observations": STATES[:4], "actions": ACTIONS}, "4 rows of observations for 5 actions"),
        ({"observations": STATES[:5] * np.nan, "actions": ACTIONS}, "NaN"),
        ({"x": STATES}, "named observations and actions"),
        ({"observations": np.array([Planted()]), "actions": ACTIONS}, "pickle"),
    ],
)
def test_faulty_arrays_are_refused_and_leave_nothing(cli, arrays, cause):
    np.savez("in.npz", **arrays)
    outcome = cli("data import in.npz")
    assert outcome.status == 2 and cause in outcome.err
    assert [path.name for path in Path().iterdir()] == ["in.npz"]


@pytest.mark.parametrize(("env", "expert"), [("Pendulum-v1", "bundled"), ("toy:Keyed-v0", "toy:keyed_expert")])
def test_minari_loads_an_export_that_keeps_labels_and_executed_actions(cli, imported, env, expert):
    source = bcnoise.load_dataset(bcnoise.collect(env=env, expert=expert, sigma=0.3, episodes=3, workers=1)["path"])
    assert "3 episodes" in cli("data export --out exported-v0", source.folder).text
    theirs = minari.MinariDataset("exported-v0/data")
    for ours, other, back in zip(source, theirs, imported("exported-v0"), strict=True):
        assert_array_equal(other.actions, ours.labels)
        assert_array_equal(other.infos["executed_action"][1:], ours.executed)
        assert other.truncations.tolist() == (len(ours) - 1) * [False] + [True]
        for name in ("observations", "labels", "executed", "noise", "rewards", "final_observation", "seed"):
            assert_array_equal(getattr(back, name), getattr(ours, name))


def test_data_info(cli, imported):
    np.savez("in.npz", observations=STATES, actions=ACTIONS, rewards=[1, 2, 3, 4, 6], **ENDS)
    folder = imported("in.npz").folder
    info = cli("data info --json", folder).json
    assert (info["episodes"], info["steps"], info["terminated"], info["env"]) == (2, 5, 1, None)
    assert info["return"] == {"mean": 8, "min": 6, "max": 10}
    assert "mean 8, from 6 to 10" in cli("data info", folder).text


def as_csv(path, episodes):
    columns = ["obs0", "obs1", "obs2", "act", "noise", "reward"]
    frames = [
        pd.DataFrame(np.column_stack([e.observations, e.labels, e.noise, e.rewards]), columns=columns).assign(episode=n)
        for n, e in enumerate(episodes)
    ]
    pd.concat(frames).to_csv(path)
    return path


def test_a_robots_recordings_are_cloned_and_certified_with_no_expert_and_no_environment(imported, cli, blank_figures):
    episodes = bcnoise.load_dataset(bcnoise.collect(env="Pendulum-v1", sigma=1, episodes=60, workers=1)["path"])
    shown = imported(as_csv("shown.csv", episodes[:20]), "--sigma", 1).folder
    result = bcnoise.train(data=shown, out="run", **QUICK | {"steps": 1500, "lr": 0.01})
    assert result["env"] is result["expert"] is result["clean"] is result["certificate"] is None
    assert 0 < result["noisy"]["rmse"] == result["train"]["validation_rmse"] < 0.2

    fresh = imported(as_csv("fresh.csv", episodes[20:]), "--sigma", 1).folder
    assert "With 95% confidence" in cli("eval run --success-return -900 --data", fresh).text
    assert "trained on" in cli("eval run --data", shown).err
    assert "recorded noise draws have" in cli("data import fresh.csv --sigma 0.5").err


def test_draws_that_are_not_independent_gaussians_are_told_apart():
    rng = np.random.default_rng(0)
    z = rng.standard_normal((5000, 2))
    assert not any(unlike_gaussian(0.3 * rng.standard_normal((n, 2)), 0.3) for n in (1, 50, 1000, 100_000))
    for draws, fault in (
        (z * [0.6, 1.28], "σ = "),
        (np.ones((100, 1)), "mean"),
        ((z[1:] + z[:-1]) / 2**0.5, "in time"),
        (z[:, [0, 0]], "between actions"),
        (rng.uniform(-(3**0.5), 3**0.5, (5000, 2)), "tails"),
    ):
        assert fault in unlike_gaussian(draws, 1)


def test_an_error_under_undeclared_noise_is_not_reported_as_clean(imported):
    np.savez("in.npz", observations=STATES, actions=ACTIONS, noise=np.ones(5), **ENDS)
    result = bcnoise.train(data=imported("in.npz").folder, steps=1, workers=1)
    assert result["clean"] is result["noisy"] is None and result["train"]["validation_rmse"] > 0


def test_with_an_environment_and_no_expert_only_the_imitator_is_run(imported, blank_figures):
    episodes = bcnoise.load_dataset(bcnoise.collect(env="Pendulum-v1", episodes=20, workers=1)["path"])
    result = bcnoise.train(data=imported(as_csv("in.csv", episodes)).folder, env="Pendulum-v1", **QUICK)
    clean = result["clean"]
    assert clean["imitator"]["mean"] < 0 < clean["rmse"]
    assert result["expert"] is clean["expert"] is clean["gap"] is clean["normalized_score"] is None


@given(lengths=st.lists(st.integers(1, 6), min_size=1, max_size=6), extra=st.booleans(), marked=st.booleans())
def test_cutting_and_storing_keep_every_step_in_its_episode(lengths, extra, marked):
    observations = np.concatenate([10.0 * n + np.arange(steps + extra) for n, steps in enumerate(lengths)])
    labels = np.concatenate([10.0 * n + np.arange(steps) for n, steps in enumerate(lengths)])
    ends = np.isin(np.arange(len(labels)) + 1, np.cumsum(lengths)[: len(lengths) - (not marked)])
    episodes = cut_episodes("test", {"observations": observations, "labels": labels}, ends, None)
    with tempfile.TemporaryDirectory() as folder:
        dataset = Dataset.create(Path(folder), new_manifest(Spaces.unbounded(1, 1)))
        dataset.extend(episodes[:2])
        dataset.extend(episodes[2:])
        stored = list(Dataset(Path(folder)))
    assert [len(e) for e in stored] == lengths
    for number, episode in enumerate(stored):
        assert episode.observations[0] == 10 * number
        assert_array_equal(episode.observations, episode.labels)


def test_a_missing_shard_is_noticed():
    dataset = Dataset.create(Path(), new_manifest(Spaces.unbounded(2, 2)))
    for _ in range(2):
        dataset.extend([Episode(STATES, STATES)])
    dataset.finish()
    Path("shard-00001.safetensors").unlink()
    with pytest.raises(bcnoise.InputError, match="should hold 2 episodes and has 1"):
        bcnoise.load_dataset(".")
