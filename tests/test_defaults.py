import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from conftest import process

import bcnoise
from bcnoise.config.merging import resolve
from bcnoise.config.recipes import RECIPES
from bcnoise.config.settings import TrainSettings
from bcnoise.config.validation import flag
from bcnoise.core.noise import Noise
from bcnoise.datasets.importers.in_memory import store_episodes
from bcnoise.imitator.heads import HEADS
from bcnoise.sim.engines import ENGINES
from bcnoise.training.methods import METHODS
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
    assert chosen(config="run/config.yaml", recipe="recordings", **CLOCK) == ("adam", 15_000)


def test_the_short_help_fits_a_screen_and_the_long_one_has_every_flag_with_its_real_default():
    narrow = {"env": os.environ | {"COLUMNS": "80"}}
    short = process("train --help", **narrow).out
    assert len(short.splitlines()) <= 24 and "--help-all" in short and "--batch-size" not in short
    whole = process("train --help-all", **narrow).text
    assert all(f"{flag(name)} " in whole for name in TrainSettings.model_fields)
    assert "4000 for expert, pictures" in whole and "15000 for recordings" in whole
    assert all(name in whole for name in (*METHODS, *HEADS, *ENGINES, *RECIPES))


@pytest.mark.parametrize("option", ["--method", "--head", "--engine"])
def test_a_name_that_no_table_has_is_refused_with_the_choices(cli, option):
    outcome = cli(f"train --env Pendulum-v1 {option} other")
    assert outcome.status == 2 and f"{option} cannot be other: it should be one of '" in outcome.err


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


def test_a_config_cannot_bring_its_own_code_by_leaving_out_that_it_was_stored(cli):
    Path("theirs").mkdir()
    Path("theirs/planted.py").write_text("open('planted', 'w')")
    Path("theirs/config.yaml").write_text("env: Pendulum-v1\nexpert: theirs.planted:act")
    assert "names code to run" in cli("train --config theirs/config.yaml").err and not Path("planted").exists()


def test_no_arm_of_a_study_changes_another():
    def fingerprints(out, **flags):
        result = bcnoise.study(sigmas=0, seeds=1, out=out, **TINY, **flags)
        assert result["recipe"]["name"] == "expert"
        return [bcnoise.load_policy(Path(out, arm["runs"][0]["file"])).fingerprint for arm in result["arms"]]

    assert fingerprints("both", vary="history=1,2") == fingerprints("first") + fingerprints("second", history=2)


def test_dart_from_no_noise_takes_its_first_noise_from_the_spread_of_the_actions():
    flags = TINY | {"env": "toy:Lopsided-v0", "expert": "toy:lopsided_expert", "episodes": 8}
    result = bcnoise.train(method="dart", rounds=2, snapshots=0, **flags)
    first, *rest = bcnoise.load_dataset(*Path("data").iterdir())[:4]
    assert not first.noise.any() and not any("DART" in text for text in result["warnings"])
    for episode in rest:
        assert episode.noise_law.deviations(2) == pytest.approx(0.15 * first.labels.std(axis=0), rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--rounds 3", "--method dart or dagger"),
        ("--dart-prior 1", "--method dart"),
        ("--method dagger --dart-prior 1", "--method dart"),
        ("--query-scale 0.5", "--queries"),
    ],
)
def test_a_setting_that_would_change_nothing_is_refused(cli, flags, remedy):
    outcome = cli(f"train --env Pendulum-v1 {flags}")
    assert outcome.status == 2 and f"changes nothing without {remedy}." in outcome.err
    assert cli(f"study --env Pendulum-v1 {flags.replace('--method', '--methods')}").status == 2


def test_a_file_for_one_method_still_serves_another():
    Path("dart.yaml").write_text("env: Pendulum-v1\nmethod: dart\nrounds: 2")
    assert open_sources(resolve(TrainSettings, {"config": "dart.yaml", "method": "bc"})).settings.method == "bc"
    Path("bc.yaml").write_text("env: E\nrounds: 2")
    with pytest.raises(bcnoise.InputError, match="--rounds changes nothing"):
        bcnoise.train(config="bc.yaml")
