"""Settings from YAML files, and the paths that they store."""

import json
import ntpath
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import bcnoise
from bcnoise.config.merging import resolve
from bcnoise.config.settings import TrainSettings
from bcnoise.core.files import relative_path

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("sigam: 0.1", "Did you mean 'sigma'"),
        ("sigma: 0.1\nSigma: 0.2", "set again on line 2"),
        ("sigma: yes", "not true or false"),
        ("sigma = 0.1", "name: value"),
        ("sigma: !!python/object/apply:os.system [touch planted]", "python/object"),
        ("hidden: &a [1]\nreturn_range: *a", "aliases"),
        ("#" * 2**21, "past the limit"),
    ],
    ids=range(7),
)
def test_faulty_configs_are_refused(cli, text, cause):
    Path("c.yaml").write_text(text)
    outcome = cli("train --env Pendulum-v1 --config c.yaml")
    assert outcome.status == 2 and cause in outcome.err and not Path("planted").exists()


def test_flags_override_a_config_in_any_order(cli):
    Path("c.yaml").write_text("\ufeffEnv: Pendulum-v1\r\nepisodes: 9\r\nsigma: 1e-1\r\nmax-episode-steps: 5", "utf-8")
    for line in ("--episodes 2 --config c.yaml", "--config c.yaml --episodes 2"):
        result = cli(f"collect {line} --workers 1 --json").json
        assert (result["steps"], result["groups"][0]["noise"]["sigma"]) == (10, 0.1)


@given(
    name=st.sampled_from(sorted(TrainSettings.model_fields.keys() - {"resume"})),
    value=st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5), st.lists),
)
def test_any_value_in_a_config_is_taken_or_refused(name, value):
    Path("c.yaml").write_text(yaml.safe_dump({"env": "Pendulum-v1", name: value}))
    try:
        settings = resolve(TrainSettings, {"config": "c.yaml"})
    except bcnoise.InputError as error:
        assert "--" in str(error)
    else:
        assert settings.sigma >= 0 and json.dumps(settings.model_dump(mode="json"), allow_nan=False)


def test_windows_paths_are_paths(cli, monkeypatch):
    assert "Cannot import c" in cli("collect --env Pendulum-v1 --expert c:act").err
    assert "ppo.zip does not exist" in cli("collect --env Pendulum-v1 --expert C:/agents/ppo.zip").err
    monkeypatch.setattr("os.path.relpath", lambda *_: ntpath.relpath("C:/data", "D:/run"))
    assert relative_path(Path("data"), Path("run")) == str(Path("data").resolve())
