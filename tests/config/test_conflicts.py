"""Settings that would change nothing."""

from pathlib import Path

import pytest

import bcnoise
from bcnoise.config.merging import resolve
from bcnoise.config.settings import TrainSettings
from bcnoise.training.sources import open_sources

pytestmark = pytest.mark.usefixtures("blank_figures")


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
