"""The defaults, and the recipes that choose them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import bcnoise
from bcnoise.config.merging import resolve
from bcnoise.config.settings import TrainSettings
from bcnoise.core.noise import Noise
from bcnoise.datasets.importers.in_memory import store_episodes
from bcnoise.training.sources import open_sources

pytestmark = pytest.mark.usefixtures("blank_figures")

CLOCK = {"env": "toy:Clock-v0", "expert": "toy:follow", "workers": 1}
TINY = CLOCK | {"episodes": 4, "steps": 8, "hidden": 4, "eval_episodes": 2, "accelerator": "cpu"}


def chosen(**flags):
    settings = open_sources(resolve(TrainSettings, flags)).settings
    return settings.optimizer, settings.steps


def recipe_of(**flags):
    return open_sources(resolve(TrainSettings, flags)).settings.recipe_record


@pytest.mark.parametrize(
    "flags",
    [
        {"steps": 50},
        {"optimizer": "adam"},
        {"batch_size": 8},
        {"history": 2},
        {"chunk": 4},
        {"head": "l1"},
        {"head": "flow"},
        {"model": "own_models:Line"},
        {"method": "dart"},
        {"queries": 10},
    ],
    ids=str,
)
def test_one_flag_changes_one_thing(flags):
    usual = recipe_of(**CLOCK)
    assert (usual.name, usual.values["optimizer"], usual.values["steps"]) == ("expert", "soap", 4000)
    changed = recipe_of(**CLOCK, **flags)
    assert changed.name == "expert"
    assert changed.values == usual.values | {name: value for name, value in flags.items() if name in usual.values}


def test_the_recipe_follows_what_the_imitator_sees_unless_another_is_named():
    filmed = {"env": "Pendulum-v1", "camera": 16, "workers": 1}
    assert (recipe_of(**filmed).name, recipe_of(**filmed).values["batch_size"]) == ("pictures", 64)
    assert recipe_of(**filmed, observe="state").name == "expert"
    assert chosen(**CLOCK, recipe="Recordings") == ("adam", 15_000)
    assert chosen(**CLOCK, recipe="recordings", steps=7) == ("adam", 7)
    with pytest.raises(bcnoise.InputError, match="--recipe cannot be fast: it should be one of expert, recordings"):
        chosen(**CLOCK, recipe="fast")


def test_recordings_that_follow_the_joints_get_a_hundred_passes_whatever_the_batch():
    joints = np.random.default_rng(0).uniform(-80, 80, (10, 512, 2))
    episodes = [{"observations": {"observation.state": x}, "actions": x + 1} for x in joints]
    data = store_episodes(episodes, Noise(), keyed=True)
    for flags in ({}, {"batch_size": 8}, {"relative_to": "none"}):
        recipe = recipe_of(data=data, **flags)
        assert (recipe.name, recipe.values["steps"], recipe.values["lr"]) == ("joints", 2000, 0.001)
        assert recipe.values["relative_to"] == ([] if "relative_to" in flags else ["observation.state"])


def test_a_run_stores_its_recipe_and_another_replaces_its_values_when_it_is_repeated():
    run = bcnoise.train(snapshots=0, out="run", lr=0.02, **TINY)
    assert (run["recipe"]["name"], run["recipe"]["values"]["lr"]) == ("expert", 0.02)
    assert bcnoise.evaluate("run", **CLOCK)["recipe"] == run["recipe"]
    assert recipe_of(config="run/config.yaml", **CLOCK).to_json() == run["recipe"]
    assert chosen(config="run/config.yaml", recipe="recordings", **CLOCK) == ("adam", 8)  # the user chose the steps


def test_recordings_keep_adam_and_an_experts_dataset_gets_soap(imported):
    Path("log.csv").write_text("episode,obs_0,action_0\n" + "".join(f"{n // 5},{n},{n % 3}\n" for n in range(20)))
    assert chosen(data=imported("log.csv")[1]["path"]) == ("adam", 15_000)
    assert chosen(data=bcnoise.collect(episodes=2, **CLOCK)["path"], **CLOCK) == ("soap", 4000)


def test_a_stored_config_that_names_no_optimiser_repeats_its_run_with_adam():
    bcnoise.train(optimizer="adam", snapshots=0, out="first", **TINY)
    stored = yaml.safe_load(Path("first/config.yaml").read_text())
    assert stored.pop("optimizer") == "adam" and stored.pop("stored")
    Path("first/config.yaml").write_text(yaml.safe_dump(stored))
    bcnoise.train(config="first/config.yaml", out="again", **CLOCK)
    bcnoise.train(snapshots=0, out="new", **TINY)
    first, again, new = (bcnoise.load_policy(run).fingerprint for run in ("first", "again", "new"))
    assert first == again != new


def test_a_config_means_the_same_wherever_it_lies(cli):
    bcnoise.train(snapshots=0, out="run", **TINY)
    shutil.copy("run/config.yaml", "copy.yaml")
    for path in ("run/config.yaml", "copy.yaml"):
        assert "names code to run" in cli("train --config", path).err
    assert recipe_of(config="copy.yaml", **CLOCK) == recipe_of(config="run/config.yaml", **CLOCK)

    Path("own").mkdir()
    for path in ("own/config.yaml", "run/config.yaml"):
        Path(path).write_text("env: toy:Clock-v0\nexpert: toy:follow\nsteps: 9")
        assert chosen(config=path) == ("soap", 9)
