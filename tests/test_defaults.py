from pathlib import Path

import pytest
import yaml

import bcnoise
from bcnoise.config.merging import resolve
from bcnoise.config.settings import TrainSettings
from bcnoise.workflows.steps.demonstrations import open_sources

pytestmark = pytest.mark.usefixtures("blank_figures")

CLOCK = {"env": "toy:Clock-v0", "expert": "toy:follow", "workers": 1}
TINY = CLOCK | {"episodes": 4, "steps": 8, "hidden": 4, "eval_episodes": 2, "accelerator": "cpu"}


def chosen(**flags):
    settings = open_sources(resolve(TrainSettings, flags)).settings
    return settings.optimizer, settings.steps


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({}, ("soap", 4000)),
        ({"steps": 50}, ("soap", 50)),
        ({"optimizer": "adam"}, ("adam", 15_000)),
        ({"history": 2}, ("adam", 15_000)),
        ({"model": "own_models:Anything"}, ("adam", 15_000)),
        ({"head": "l1", "optimizer": "soap"}, ("soap", 4000)),
    ],
)
def test_soap_is_the_default_where_the_plain_mlp_copies_a_program(flags, expected):
    assert chosen(**CLOCK, **flags) == expected


def test_recordings_keep_adam_and_an_experts_dataset_gets_soap(imported):
    Path("log.csv").write_text("episode,obs_0,action_0\n" + "".join(f"{n // 5},{n},{n % 3}\n" for n in range(20)))
    assert chosen(data=imported("log.csv")[1]["path"]) == ("adam", 15_000)
    assert chosen(data=bcnoise.collect(episodes=2, **CLOCK)["path"], **CLOCK) == ("soap", 4000)


def test_a_stored_config_that_names_no_optimiser_repeats_its_run_with_adam():
    bcnoise.train(optimizer="adam", snapshots=0, out="first", **TINY)
    stored = yaml.safe_load(Path("first/config.yaml").read_text())
    assert stored.pop("optimizer") == "adam"
    Path("first/config.yaml").write_text(yaml.safe_dump(stored))
    bcnoise.train(config="first/config.yaml", out="again", **CLOCK)
    bcnoise.train(snapshots=0, out="new", **TINY)
    first, again, new = (bcnoise.load_policy(run).fingerprint for run in ("first", "again", "new"))
    assert first == again != new


def test_all_arms_of_a_study_get_the_same_optimiser():
    bcnoise.study(sigmas=0, seeds=1, vary="history=1,2", out="study", **TINY)
    policies = [bcnoise.load_policy(file) for file in Path("study/policies").iterdir()]
    assert [policy.origin["settings"]["optimizer"] for policy in policies] == ["adam", "adam"]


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
    Path("dart.yaml").write_text("env: E\nmethod: dart\nrounds: 2")
    assert resolve(TrainSettings, {"config": "dart.yaml", "method": "bc"}).round_count == 1
    Path("bc.yaml").write_text("env: E\nrounds: 2")
    with pytest.raises(bcnoise.InputError, match="--rounds changes nothing"):
        resolve(TrainSettings, {"config": "bc.yaml"})
