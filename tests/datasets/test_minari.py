"""Datasets to and from Minari."""

from dataclasses import replace
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import rigs
from numpy.testing import assert_array_equal

import bcnoise


def minari_dataset(monkeypatch, env):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").absolute()))
    observations = np.linspace(0, 0.1, 6 * env.observation_space.shape[0]).reshape(6, -1)
    buffer = minari.data_collector.EpisodeBuffer(
        observations=observations.astype(env.observation_space.dtype),
        actions=np.zeros((5, 1), env.action_space.dtype),
        rewards=5 * [0.0],
        terminations=5 * [False],
        truncations=4 * [False] + [True],
    )
    another = replace(buffer, observations=buffer.observations[::-1])
    minari.create_dataset_from_buffers("theirs-v0", [buffer, another], env)
    return "minari/theirs-v0"


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("flags", ["", "--env Pendulum-v1"])
def test_a_minari_import_keeps_the_arguments_and_the_time_limit(cli, monkeypatch, flags):
    source = minari_dataset(monkeypatch, gymnasium.make("Pendulum-v1", g=2.0, max_episode_steps=5))
    imported = cli(f"data import {source} {flags} --json").json
    trained = bcnoise.train(data=imported["path"], steps=1, snapshots=0, eval_episodes=2, workers=1)
    for result in (imported, trained):
        assert (result["conditions"]["env_kwargs"], result["conditions"]["max_episode_steps"]) == ({"g": 2.0}, 5)
        assert result["warnings"] == []


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_strangers_argument_that_names_a_path_needs_confirming(cli, monkeypatch):
    source = minari_dataset(monkeypatch, gymnasium.make("Level-v0", model="../theirs.xml", gain=2))
    opened, make = [], rigs.Level.__init__
    monkeypatch.setattr(rigs.Level, "__init__", lambda self, **given: opened.append(given) or make(self, **given))
    cli(f"data import {source} --out data")
    train = "train --steps 1 --snapshots 0 --eval-episodes 2 --workers 1 --data data --out run"
    for line in (f"data import {source} --env Level-v0", train, "eval run --workers 1", "export run --format sb3"):
        opened.clear()
        refused = cli(line)
        assert refused.status == 2 and "--env-kwargs" in refused.err and "../theirs.xml" in refused.err and not opened
        assert cli(line, "--env-kwargs", "model=../theirs.xml").status == 0
        assert opened[0] == {"model": "../theirs.xml", "gain": 2}


@pytest.mark.parametrize(("env", "expert"), [("Pendulum-v1", "bundled"), ("toy:Keyed-v0", "toy:keyed_expert")])
def test_minari_loads_an_export_that_keeps_labels_and_executed_actions(cli, imported, env, expert):
    source = bcnoise.load_dataset(bcnoise.collect(env=env, expert=expert, sigma=0.3, episodes=3, workers=1)["path"])
    assert "3 episodes" in cli("data export --out exported-v0", source.folder).text
    theirs = minari.MinariDataset("exported-v0/data")
    for ours, other, back in zip(source, theirs, imported("exported-v0")[0], strict=True):
        assert_array_equal(other.actions, ours.labels)
        assert_array_equal(other.infos["executed_action"][1:], ours.executed)
        assert other.truncations.tolist() == (len(ours) - 1) * [False] + [True]
        for name in ("observations", "labels", "executed", "noise", "rewards", "final_observation", "seed"):
            assert_array_equal(getattr(back, name), getattr(ours, name))
