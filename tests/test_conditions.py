"""A guarantee is about one set of conditions, and rests on episodes that are new and whole."""

import json
import shutil
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pandas as pd
import pytest
import rigs
from conftest import QUICK
from pytest import approx

import bcnoise
from bcnoise.config.runs import Run
from bcnoise.config.trust import names_path
from bcnoise.core.episodes import Episode
from bcnoise.core.noise import Noise
from bcnoise.datasets import copies
from bcnoise.evaluation.certifiable import TrainedOn, certifiable_noise

pytestmark = pytest.mark.usefixtures("blank_figures")

LEVEL = {"env": "rigs:Level-v0", "expert": "rigs:halve", "workers": 1, "sigma": 0.1}
NAMED = "--env rigs:Level-v0 --expert rigs:halve --workers 1"
TINY = QUICK | LEVEL | {"steps": 5, "snapshots": 0, "eval_episodes": 2, "alpha": 1, "success_return": -9}


@pytest.fixture
def run():
    return bcnoise.train(out="run", **TINY)


def as_csv(episodes, digits="%.8g", name="log.csv"):
    rows = [
        np.column_stack([len(e) * [n], e.observations, e.labels, e.noise, e.rewards]) for n, e in enumerate(episodes)
    ]
    observations = [f"obs_{n}" for n in range(episodes[0].observations.shape[1])]
    header = ",".join(["episode", *observations, "action", "noise", "reward"])
    np.savetxt(name, np.vstack(rows), digits, ",", header=header, comments="")
    return name


@pytest.mark.parametrize(
    ("change", "flags", "theirs", "ours"),
    [
        ({"max_episode_steps": 4}, "--max-episode-steps 4", "time limit 4", "time limit 10"),
        ({"env_kwargs": {"gain": 2}}, "--env-kwargs gain=2", "gain=2", "default arguments"),
        ({"env": "rigs:Level-v1"}, "--env rigs:Level-v1", "rigs:Level-v1", "rigs:Level-v0"),
        ({"env": "rigs:Fixed-v0"}, "--env rigs:Fixed-v0", "rigs:Fixed-v0", "rigs:Level-v0"),
    ],
)
def test_episodes_from_other_conditions_are_refused_until_those_are_named(run, cli, change, flags, theirs, ours):
    data = bcnoise.collect(episodes=5, **LEVEL | change)["path"]
    refused = cli("eval run --data", data)
    assert refused.status == 2 and theirs in refused.err and ours in refused.err and flags in refused.err
    text = cli(f"eval run {flags} --out named --data", data).text
    assert theirs in text and ours in text
    conditions = json.loads(Path("named/metrics.json").read_text())["conditions"]
    assert conditions == run["conditions"] | change
    assert (
        bcnoise.evaluate(config="named/config.yaml", env=conditions["env"], expert="rigs:halve")["conditions"]
        == conditions
    )
    assert cli("eval run --max-episode-steps 7 --data", data).status == 2


def test_recordings_show_their_time_limit_by_their_lengths(run, cli):
    for steps, status in ((4, 2), (10, 0), (12, 2)):
        data = bcnoise.load_dataset(bcnoise.collect(episodes=5, max_episode_steps=steps, **LEVEL)["path"])
        imported = cli("data import --sigma 0.1 --json", as_csv(data)).json["path"]
        outcome = cli("eval run --data", imported)
        assert outcome.status == status and (f"time limit {steps}" in outcome.err) == bool(status)


def test_a_done_flag_does_not_hide_another_time_limit(run, cli):
    short, whole = (
        list(bcnoise.load_dataset(bcnoise.collect(episodes=5, max_episode_steps=n, seed=n, **LEVEL)["path"]))
        for n in (4, 10)
    )
    frame = pd.read_csv(as_csv(short))
    frame.assign(done=frame.index % 4 == 3).to_csv("done.csv")
    cli("data import done.csv --sigma 0.1 --out short")
    assert "time limit 4" in cli("eval run --data short").err
    cli("data import --sigma 0.1 --out mixed", as_csv(short + whole))
    assert "do not say whether they terminated" in cli("eval run --data mixed --json").json["warnings"][0]


def test_a_run_of_the_first_release_has_conditions_and_knows_rounded_copies(cli):
    shutil.copytree(Path(__file__).parent / "format1", ".", dirs_exist_ok=True)
    assert cli("eval run --data dataset --json").json["conditions"]["max_episode_steps"] == 20
    longer = bcnoise.collect(env="Pendulum-v1", sigma=0.2, episodes=2, workers=1)["path"]
    assert "run has the time limit 20" in cli("eval run --data", longer).err
    cli("data import --sigma 0.2 --out copy", as_csv(bcnoise.load_dataset("data/Pendulum-bc-sigma0.2-001"), "%.4f"))
    assert "trained on" in cli("eval run --data copy").err


def test_env_kwargs_change_the_named_arguments_and_keep_the_others(cli):
    bcnoise.train(out="run", env_kwargs={"gain": 2, "leak": 0.5}, **TINY)
    text = cli(f"eval run {NAMED} --env-kwargs leak=0 --episodes 7 --out other").text
    result = json.loads(Path("other/metrics.json").read_text())
    assert result["conditions"]["env_kwargs"] == {"gain": 2, "leak": 0}
    assert result["clean"]["expert"]["mean"] == approx(0)  # at twice the gain, it reaches 0 in one step
    assert "gain=2, leak=0, whereas the run had the environment's arguments gain=2, leak=0.5" in text
    own, _, training = Path("other/report.html").read_text("utf-8").partition("Settings of the training run")
    assert "<dt>episodes</dt><dd>7</dd>" in own and "<dt>episodes</dt><dd>20</dd>" in training


@pytest.mark.parametrize("digits", ["%.6f", "%.3f"])
def test_a_rounded_copy_of_one_training_episode_is_refused(run, cli, digits):
    seen = bcnoise.load_dataset(*Path("data").iterdir())[3]
    new = list(bcnoise.load_dataset(bcnoise.collect(episodes=30, **LEVEL)["path"]))
    shutil.move("run/policy.safetensors", "moved.safetensors")
    cli("data import --sigma 0.1 --out new", as_csv(new, digits))
    cli("data import --sigma 0.1 --out mixed", as_csv([*new, seen], digits))
    assert "This assumes" in cli("eval moved.safetensors --return-range -99 0 --data new").text
    assert "1 of 31 episodes are ones that the run trained on" in cli("eval moved.safetensors --data mixed").err


def recorded(rng, count, steps, spread=1.0, draws=True):
    observations, noise = spread * rng.standard_normal((count, steps, 1)), rng.standard_normal((count, steps, 1))
    return [
        Episode(o + 0.001 * n.cumsum(0), o / 2, None, n if draws else None, np.ones(steps), noise_law=Noise(sigma=1))
        for o, n in zip(observations, noise, strict=True)
    ]


@pytest.mark.parametrize("draws", [True, False])
@pytest.mark.parametrize(("steps", "spread"), [(1, 1), (2, 1), (30, 1), (30, 0)])
def test_independent_episodes_are_not_taken_for_copies_however_short_or_alike(steps, spread, draws):
    rng = np.random.default_rng(0)
    sketches = np.array([copies.sketch(episode) for episode in recorded(rng, 200, steps, spread, draws)])
    assert certifiable_noise("test", recorded(rng, 500, steps, spread), TrainedOn((), sketches)).sigma == 1


def test_copies_are_known_also_where_the_training_episodes_had_no_draws():
    episodes = recorded(np.random.default_rng(0), 50, 30)
    sketches = np.array([copies.sketch(Episode(e.observations.round(3), e.labels.round(3))) for e in episodes])
    assert copies.count_copies(episodes, np.ones(1), sketches) == 50


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (lambda action, draw, moved: (draw, moved), None),
        (lambda action, draw, moved: (draw.round(1), (action + draw.round(1)).clip(None, 1)), None),
        (lambda action, draw, moved: (-draw, moved), "not their labels plus"),
        (lambda action, draw, moved: (np.roll(draw, 1, axis=1), moved), "not their labels plus"),
        (lambda action, draw, moved: (moved - action, moved), "cut off"),
        (lambda action, draw, moved: (moved - action, None), "cut off"),
        (lambda action, draw, moved: (draw.clip(-1.2, 1.2), None), "cut off"),
        (lambda action, draw, moved: (draw[np.arange(200) % 190], None), "repeat the noise draws"),
    ],
)
def test_noise_columns_must_be_the_whole_draws_that_moved_the_actuator(log, cause):
    """The actuator stops at 1, which no space declares."""
    rng = np.random.default_rng(0)
    actions, draws = rng.uniform(-1, 0.5, (200, 20, 1)), 0.5 * rng.standard_normal((200, 20, 1))
    noise, executed = log(actions, draws, np.minimum(actions + draws, 1))
    episodes = [
        Episode(a, a, None if executed is None else executed[n], noise[n], np.ones(20), noise_law=Noise(sigma=0.5))
        for n, a in enumerate(actions)
    ]
    if cause is None:
        assert certifiable_noise("log", episodes, TrainedOn((), None)).sigma == 0.5
    else:
        with pytest.raises(bcnoise.InputError, match=cause):
            certifiable_noise("log", episodes, TrainedOn((), None))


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
    minari.create_dataset_from_buffers("theirs-v0", [buffer, buffer], env)
    return "minari/theirs-v0"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("flags", ["", "--env Pendulum-v1"])
def test_a_minari_import_keeps_the_arguments_and_the_time_limit(cli, monkeypatch, flags):
    source = minari_dataset(monkeypatch, gymnasium.make("Pendulum-v1", g=2.0, max_episode_steps=5))
    imported = cli(f"data import {source} {flags} --json").json
    trained = bcnoise.train(data=imported["path"], steps=1, snapshots=0, eval_episodes=2, workers=1)
    for result in (imported, trained):
        assert (result["conditions"]["env_kwargs"], result["conditions"]["max_episode_steps"]) == ({"g": 2.0}, 5)
        assert result["warnings"] == []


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


def test_which_arguments_name_a_path():
    paths = [("a", "/etc/x"), ("a", "arm.xml"), ("a", ["C:\\x"]), ("xml_file", "arm"), ("a", {"b": "~x"}), ("a", "m:f")]
    plain = [("g", 9.8), ("mode", "dense"), ("version", "1.5"), ("direction", "left"), ("file", None)]
    assert all(names_path(*pair) for pair in paths) and not any(names_path(*pair) for pair in plain)


def interrupted(monkeypatch, **flags):
    """A run `a`, stopped after its first checkpoint."""
    snapshot = Run.snapshot

    def stop(run, update):
        if update == 4:
            raise KeyboardInterrupt
        return snapshot(run, update)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "snapshot", stop)
        bcnoise.train(out="a", **flags)


def test_resume_collects_again_where_another_run_has_taken_its_datasets_name(monkeypatch):
    flags = TINY | {"steps": 4, "snapshots": 2, "monitor_episodes": 0}
    whole = bcnoise.train(**flags)["path"]
    shutil.rmtree("data")
    interrupted(monkeypatch, **flags)
    shutil.rmtree("data")
    bcnoise.train(**flags | {"episodes": 2, "env_kwargs": {"gain": 2}})
    assert "another run's dataset" in bcnoise.train(resume="a", **flags)["warnings"][0]
    assert [len(bcnoise.load_dataset(folder)) for folder in sorted(Path("data").iterdir())] == [2, 20]
    assert bcnoise.load_policy("a").fingerprint == bcnoise.load_policy(whole).fingerprint


def test_resume_refuses_other_episodes_under_the_name_of_its_data(monkeypatch):
    flags = TINY | {"steps": 4, "snapshots": 2, "monitor_episodes": 0, "data": "shown"}
    bcnoise.collect(episodes=20, out="shown", **LEVEL)
    interrupted(monkeypatch, **flags)
    shutil.rmtree("shown")
    bcnoise.collect(episodes=20, out="shown", seed=1, **LEVEL)
    with pytest.raises(bcnoise.InputError, match="no longer holds the episodes"):
        bcnoise.train(resume="a", **flags)


def test_a_run_of_the_first_release_knows_its_dataset_by_its_episodes(cli):
    shutil.copytree(Path(__file__).parent / "format1", ".", dirs_exist_ok=True)
    shutil.rmtree("data/Pendulum-dart-sigma0.2-001")
    shutil.copytree("data/Pendulum-bc-sigma0.2-001", "data/Pendulum-dart-sigma0.2-001")
    outcome = cli("train --resume killed")
    assert outcome.status == 2 and "another run's dataset" in outcome.err
    assert len(bcnoise.load_dataset("data/Pendulum-dart-sigma0.2-001")) == 4
