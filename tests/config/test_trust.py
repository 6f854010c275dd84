"""A stranger's files run no code and open no path unasked."""

import shutil
import sys
from pathlib import Path

import pytest
import torch
from invocations import QUICK
from stored_files import FIXTURES, Planted

import bcnoise
from bcnoise.config.trust import names_path

pytestmark = pytest.mark.usefixtures("blank_figures")


def test_stored_names_of_code_are_imported_only_when_the_user_repeats_them(cli):
    Path("theirs.py").write_text("open('planted', 'w').close()\ndef act(observation):\n    return [1]")
    flags = {"env": "Pendulum-v1", "expert": "theirs:act", "max_episode_steps": 5, "snapshots": 0, "out": "run"}
    bcnoise.train(**QUICK | flags | {"steps": 1})
    del sys.modules["theirs"]
    for name in ("planted", "run/metrics.json"):
        Path(name).unlink()
    (data,) = Path("data").iterdir()
    for line in ("eval run", "train --resume run", "train --config run/config.yaml", f"train --data {data}"):
        outcome = cli(line)
        assert outcome.status == 2 and f"bcnoise {line} --expert theirs:act" in outcome.err
    assert bcnoise.load_policy("run") and bcnoise.load_dataset(data) and cli("export run").status == 0
    assert not Path("planted").exists()
    assert cli("eval run --expert theirs:act --workers 1").status == 0 and Path("planted").exists()


def test_a_checkpoint_does_not_run_code(cli):
    shutil.copytree(FIXTURES / "format1/run", "run")
    Path("run/metrics.json").unlink()
    torch.save({"bcnoise": Planted()}, "run/last.ckpt")
    assert "more than data" in cli("train --resume run").err and not Path("planted").exists()


def test_which_arguments_name_a_path():
    paths = [("a", "/etc/x"), ("a", "arm.xml"), ("a", ["C:\\x"]), ("xml_file", "arm"), ("a", {"b": "~x"}), ("a", "m:f")]
    plain = [("g", 9.8), ("mode", "dense"), ("version", "1.5"), ("direction", "left"), ("file", None)]
    assert all(names_path(*pair) for pair in paths) and not any(names_path(*pair) for pair in plain)


def test_a_config_cannot_bring_its_own_code_by_leaving_out_that_it_was_stored(cli):
    Path("theirs").mkdir()
    Path("theirs/planted.py").write_text("open('planted', 'w')")
    Path("theirs/config.yaml").write_text("env: Pendulum-v1\nexpert: theirs.planted:act")
    assert "names code to run" in cli("train --config theirs/config.yaml").err and not Path("planted").exists()
