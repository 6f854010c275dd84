import json
import resource
import shutil
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import yaml
from conftest import QUICK, Planted, contents, process, python
from hypothesis import given
from hypothesis import strategies as st

import bcnoise
from bcnoise.config.merging import resolve
from bcnoise.config.settings import TrainSettings

pytestmark = pytest.mark.usefixtures("blank_figures")

FIXTURES = Path(__file__).parent / "format1"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train --env Pendulom-v1", "Did you mean Pendulum-v1"),
        ("train --env CartPole-v1", "discrete"),
        ("train --env nowhere:Thing-v0", "Cannot import nowhere"),
        ("train --env Pendulum-v1 --sigma -0.1", "--sigma cannot be -0.1"),
        ("train --env Pendulum-v1 --sigma nan", "finite"),
        ("train --env Pendulum-v1 --episodes many", "--episodes cannot be many"),
        ("train --env Pendulum-v1 --hidden 0", "--hidden"),
        ("train --env Pendulum-v1 --return-range 0 -1e4", "LOW below HIGH"),
        ("train --env Pendulum-v1 --gamma 1", "--gamma"),
        ("train --env Pendulum-v1 --sigam 1", "--sigam"),
        ("train --env Pendulum-v1 --env-kwargs gravity=3", "gravity"),
        ("train --env Pendulum-v1 --method dart --episodes 3", "at least 8 episodes"),
        ("train --env Pendulum-v1 --expert toy:two_values", "wrong shape"),
        ("train --env Pendulum-v1 --expert toy:not_a_number", "NaN"),
        ("train --env Pendulum-v1 --expert toy:nobody", "does not exist"),
        ("train --env Pendulum-v1 --expert lost.zip", "does not exist"),
        ("train --env MountainCarContinuous-v0", "hf:OWNER/REPO"),
        ("train", "--env"),
        ("train --data lost", "does not exist"),
        ("train --resume lost", "does not exist"),
        ("collect --env toy:Clock-v0 --expert toy:one --engine envpool", "EnvPool has no"),
        ("eval", "runs is required"),
        ("eval .", "not a run"),
        ("sweep --env Pendulum-v1 --sigmas 0,1", "--sigmas"),
        ("study --env Pendulum-v1 --methods gail", "--methods"),
        ("expert train --env CartPole-v1", "discrete"),
        ("data info .", "not a bcnoise dataset"),
        ("data import .", "no recordings"),
        ("export lost.safetensors", "does not exist"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_nothing_behind(cli, line, cause):
    outcome = cli(line)
    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err and "Traceback" not in outcome.err
    assert not list(Path().iterdir())


def test_an_episode_that_never_ends_is_stopped_and_leaves_nothing_behind(cli, monkeypatch):
    monkeypatch.setattr("bcnoise.sim.loop.MAX_STEPS_WITHOUT_LIMIT", 1000)
    outcome = cli("collect --env toy:Endless-v0 --expert toy:one --workers 1")
    assert (outcome.status, outcome.out) == (2, "")
    assert "after 1,000 steps. Set --max-episode-steps" in outcome.err and "Traceback" not in outcome.err
    assert not list(Path().iterdir())


def test_a_network_of_the_wrong_shape_is_refused(cli):
    outcome = cli("train --env BipedalWalker-v3 --expert", FIXTURES / "run")
    assert outcome.status == 2 and "3 observations and 1 actions, not 24 and 4" in outcome.err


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


def test_nothing_is_overwritten_and_paths_may_have_spaces_and_accents(cli):
    line, out = "collect --env Pendulum-v1 --episodes 2 --workers 1 --out", "mes données/été 1"
    assert out in cli(line, out).text
    before = contents(out)
    assert cli(line, out).status == 2
    run = bcnoise.train(data=out, out="mes données/élève 1", snapshots=0, **QUICK | {"episodes": 2, "steps": 1})["path"]
    assert "élève-1" in cli("export", run).text
    assert contents(out) == before


@given(data=st.data(), name=st.sampled_from(["manifest.json", "shard-00000.safetensors", "policy.safetensors"]))
def test_a_truncated_file_is_refused_by_name_and_a_flipped_byte_never_crashes(data, name):
    shutil.copytree(FIXTURES / "dataset", "copy", dirs_exist_ok=True)
    shutil.copy(FIXTURES / "run/policy.safetensors", "copy")
    path = Path("copy", name)
    content = path.read_bytes().rstrip()
    at = data.draw(st.integers(0, len(content) - 1))

    def load():
        return bcnoise.load_policy("copy")([1, 0, 0]), list(bcnoise.load_dataset("copy"))

    path.write_bytes(content[:at])
    with pytest.raises(bcnoise.InputError, match=name):
        load()
    path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
    try:
        assert len(load()[1]) == 2
    except bcnoise.InputError as error:
        assert "copy" in str(error)


def test_files_of_a_newer_format_say_so(cli):
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True)
    for line, path, one in (
        ("data info dataset", Path("dataset/manifest.json"), b'"format": 1'),
        ("eval run", Path("run/policy.safetensors"), b'\\"format\\": 1'),
    ):
        path.write_bytes(path.read_bytes().replace(one, one.replace(b"1", b"7"), 1))
        outcome = cli(line)
        assert outcome.status == 2 and "format 7" in outcome.err and "upgrade" in outcome.err


def test_sizes_past_the_limits_are_refused_under_a_cap_on_memory():
    with zipfile.ZipFile("declared.npz", "w") as archive, archive.open("observations.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (2**36, 4)})
    with h5py.File("declared.hdf5", "w") as file:
        for name in ("observations", "actions"):
            file.create_dataset(name, (2**36, 4), "f4", chunks=True)
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", b"{}")
        archive.filelist[0].file_size = 3 * 2**30
    for name in ("huge.safetensors", "huge.csv"):
        with Path(name).open("wb") as file:
            file.truncate(2**34)
    lines = [f"data import {name}" for name in ("declared.npz", "declared.hdf5", "huge.csv")]
    lines += ["eval huge.safetensors", "collect --env Pendulum-v1 --expert bomb.zip"]
    script = f"from bcnoise.cli import main; print([main(line.split()) for line in {lines}])"
    outcome = python("-c", script, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)))
    assert outcome.json == 5 * [2]
    assert outcome.err.count("past the limit") == 5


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
    shutil.copytree(FIXTURES / "run", "run")
    Path("run/metrics.json").unlink()
    torch.save({"bcnoise": Planted()}, "run/last.ckpt")
    assert "more than data" in cli("train --resume run").err and not Path("planted").exists()


@pytest.mark.parametrize(
    ("module", "extra", "line"),
    [
        ("mujoco", "mujoco", "collect --env Hopper-v5"),
        ("envpool", "envpool", "collect --env Pendulum-v1 --engine envpool"),
        ("minari", "minari", f"data export {FIXTURES}/dataset"),
        ("onnx", "onnx", f"export {FIXTURES}/run"),
        ("distributed", "dask", "sweep --env Pendulum-v1 --scheduler 127.0.0.1:1"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch, module, extra, line):
    monkeypatch.setitem(sys.modules, module, None)
    outcome = cli(line)
    assert outcome.status == 2 and f'[{extra}]"' in outcome.err and "pip install" in outcome.err
    assert not list(Path().iterdir())


def test_only_the_result_goes_to_standard_output():
    outcome = process("collect --env toy:Faulty-v0 --env-kwargs fault=print --expert toy:one --episodes 2 --json")
    assert outcome.json["episodes"] == 2 and "chatter" in outcome.err
