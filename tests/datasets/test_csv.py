"""Importing CSV files."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

import bcnoise
from bcnoise.config.settings import ImportSettings
from bcnoise.datasets.importers.csv_format import read_csv

CLEAN = "episode,obs_0,obs_1,action_0,reward\n1,0.5,-2,1,0.25\n1,1.5,3,0,1\n2,2.5,4,-1,2\n"
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype=float)


def read(text, saved_as="utf-8", **flags):
    Path("in.csv").write_bytes(text.encode(saved_as))
    return read_csv(Path("in.csv"), ImportSettings(source="in.csv", **flags)).episodes


def assert_clean(episodes):
    assert [e.observations.tolist() for e in episodes] == [[[0.5, -2], [1.5, 3]], [[2.5, 4]]]
    assert [e.labels.tolist() for e in episodes] == [[[1], [0]], [[-1]]]
    assert [e.rewards.tolist() for e in episodes] == [[0.25, 1], [2]]
    assert episodes[0].labels.dtype.kind == "f"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.upper().replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        "Flight log, May\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        FRAME.to_csv(),
        FRAME[FRAME.columns[::-1]].to_csv(index=False, decimal=",", quoting=csv.QUOTE_ALL),
    ],
)
def test_files_as_users_save_them_give_the_same_episodes(text):
    assert_clean(read(text))


def test_flags_name_other_columns_and_another_encoding():
    text = CLEAN.replace("episode,obs_0,obs_1,action_0,reward", "Flug,Höhe 2,Höhe 10,Schub,Lohn")
    flags = {"observation_columns": "höhe*", "action_columns": "Schub", "reward_column": "lohn"}
    assert_clean(read(text, episode_column="Flug", **flags))
    assert_clean(read(text, "cp1252", episode_column="Flug", encoding="cp1252", **flags))
    with pytest.raises(bcnoise.InputError, match="--encoding"):
        read(text, "cp1252", **flags)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Title\n\n" + CLEAN.replace("1.5", ""), "line 5, column obs_0 is empty"),
        (CLEAN.replace(",3,", ",n/a,"), "line 3, column obs_1 has 'n/a'"),
        (CLEAN.replace(",3,", ",nan,"), "line 3, column obs_1"),
        (CLEAN[:-3], "line 4 has 4 cells"),
        (CLEAN + "1,0,0,0,0\n", "line 5 returns to episode 1"),
        (CLEAN.replace("obs_1", "obs_0"), "more than once"),
        (CLEAN.replace("obs_1", "obs_2"), "not numbered one after another"),
        (CLEAN.replace("action_0", "torque"), "--action-columns"),
        ("obs;action\n1,250;2\n", "decimal or thousands"),
        ("obs;action\n1,5;2.5\n", "decimal mark"),
        ("obs,action\n", "no rows"),
        ("", "no header"),
    ],
)
def test_faults_are_refused_with_their_place(text, cause):
    with pytest.raises(bcnoise.InputError, match=cause):
        read(text)


@pytest.mark.parametrize("marks", [{"done": [False, True, False]}, {"step": [0, 1, 0]}, {"truncated": [0, 1, 1]}])
def test_episodes_can_be_marked_in_other_ways(marks):
    assert_clean(read(FRAME.drop(columns="episode").assign(**marks).to_csv()))


@given(
    table=arrays(np.float32, (5, 13), elements=st.floats(-1e6, 1e6, width=32)),
    order=st.permutations(range(13)),
    dialect=st.sampled_from([(",", "."), (";", ","), ("\t", "."), (",", ",")]),
)
def test_any_table_survives_pandas(table, order, dialect):
    frame = pd.DataFrame(table.astype(float), columns=[*(f"obs_{n}" for n in range(12)), "action"])
    (episode,) = read(frame.iloc[:, order].to_csv(sep=dialect[0], decimal=dialect[1]), decimal=dialect[1])
    assert_array_equal(np.hstack([episode.observations, episode.labels]), table)


@given(at=st.integers(0, len(CLEAN)), cut=st.integers(0, 5), insert=st.text(',;."\n\0e-9x ', max_size=4))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(at, cut, insert):
    try:
        episodes = read(CLEAN[:at] + insert + CLEAN[at + cut :])
    except bcnoise.InputError as error:
        assert "in.csv" in str(error) and "Error" not in str(error)
    else:
        assert all(np.isfinite(e.observations).all() and len(e.labels) == len(e) > 0 for e in episodes)
