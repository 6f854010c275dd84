"""A guarantee is about one set of conditions, and rests on episodes that are new and whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from invocations import QUICK
from pytest import approx
from stored_files import FIXTURES

import bcnoise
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
    shutil.copytree(FIXTURES / "format1", ".", dirs_exist_ok=True)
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
