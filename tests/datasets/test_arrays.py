"""Importing flat arrays and the imitation library's trajectories."""

import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
from invocations import LANDER
from numpy.testing import assert_allclose
from pytest import approx
from stored_files import Planted

import bcnoise

STATES = np.arange(14, dtype=np.float32).reshape(7, 2)  # two episodes, of three and two steps
ACTIONS = np.array([1, 0, -1, 2, 0])
ENDS = {"terminals": [0, 0, 1, 0, 0], "timeouts": [0, 0, 0, 0, 1]}


def assert_two_episodes(dataset):
    assert [e.observations[:, 0].tolist() for e in dataset] == [[0, 2, 4], [8, 10]]
    assert [e.labels.tolist() for e in dataset] == [[[1], [0], [-1]], [[2], [0]]]
    assert [e.final_observation[0] for e in dataset] == [6, 12]
    assert [e.terminated for e in dataset] == [True, False]
    assert dataset[0].labels.dtype.kind == "f"


def test_every_form_of_the_reference_demonstrations_gives_the_same_episodes(reference, imported, cli):
    forms = ("flat.npz", "clean.csv", "spreadsheet.csv", "imitation", "minari/lunar/hdf5-v0", "minari/lunar/arrow-v0")
    datasets = [imported(reference / "demos" / form, "--env", LANDER)[0] for form in forms]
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
    assert_two_episodes(imported("long.npz")[0])
    with h5py.File("d4rl.hdf5", "w") as file:
        file.update(observations=STATES[[0, 1, 2, 4, 5]], next_observations=STATES[[1, 2, 3, 5, 6]], actions=ACTIONS)
        file.update(ENDS)
    assert_two_episodes(imported("d4rl.hdf5")[0])


def test_the_imitation_librarys_trajectories(imported):
    Path("saved").mkdir()
    Path("saved/state.json").write_text(json.dumps({"_data_files": [{"filename": "data.arrow"}]}))
    columns = {"obs": [STATES[:4].tolist(), STATES[4:].tolist()], "acts": [[1, 0, -1], [2, 0]]}
    table = pa.table(columns | {"terminal": [True, False]})
    with pa.ipc.new_stream("saved/data.arrow", table.schema) as stream:
        stream.write(table)
    assert_two_episodes(imported("saved")[0])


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


def test_data_info(cli, imported):
    np.savez("in.npz", observations=STATES, actions=ACTIONS, rewards=[1, 2, 3, 4, 6], **ENDS)
    folder = imported("in.npz")[0].folder
    info = cli("data info --json", folder).json
    assert (info["episodes"], info["steps"], info["terminated"], info["env"]) == (2, 5, 1, None)
    assert info["return"] == {"mean": 8, "min": 6, "max": 10}
    assert "mean 8, from 6 to 10" in cli("data info", folder).text


def test_an_error_under_undeclared_noise_is_not_reported_as_clean(imported):
    np.savez("in.npz", observations=STATES, actions=ACTIONS, noise=np.ones(5), **ENDS)
    result = bcnoise.train(data=imported("in.npz")[0].folder, steps=1, workers=1)
    assert result["clean"] is result["noisy"] is None and result["train"]["validation_rmse"] > 0
