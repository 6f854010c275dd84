"""Files that are damaged, too new or too large, and stored runs whose sources have changed."""

import resource
import shutil
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy
import yaml
from hypothesis import given
from hypothesis import strategies as st
from invocations import QUICK, python
from stored_files import FIXTURES

import bcnoise
from bcnoise import InputError

pytestmark = pytest.mark.usefixtures("blank_figures")

BRIEF = {"steps": 5, "hidden": 8, "snapshots": 0}


def recordings(seed):
    observations = np.random.default_rng(seed).normal(size=(10, 20, 2))
    return [{"observations": x, "actions": x[:, :1]} for x in observations]


def zero_the_end(path, count):
    Path(path).write_bytes(Path(path).read_bytes()[:-count] + bytes(count))


@pytest.mark.parametrize("flags", [{}, {"history": 2}, {"model": "own_models:Line"}])
def test_a_policy_with_one_changed_bit_is_refused(flags):
    path = Path(bcnoise.train(data=recordings(0), **BRIEF, **flags)["path"], "policy.safetensors")
    whole = path.read_bytes()
    in_the_header = whole.index(b"mean_action") + 20
    for at in (len(whole) - 3, in_the_header):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(InputError, match="does not match its checksum"):
            bcnoise.load_policy(path, model=flags.get("model"))


def test_a_damaged_shard_or_checkpoint_is_refused():
    run = Path(bcnoise.train(env="Pendulum-v1", max_episode_steps=10, **QUICK | BRIEF)["path"])
    (run / "metrics.json").unlink()
    content = bytearray((run / "last.ckpt").read_bytes())
    weights = bcnoise.load_policy(run).dense.layers[0].biases.tobytes()
    content[content.index(weights)] ^= 1
    (run / "last.ckpt").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        bcnoise.train(resume=run)
    (data,) = Path("data").iterdir()
    zero_the_end(data / "shard-00000.safetensors", 8)
    with pytest.raises(InputError, match="does not match its checksum"):
        bcnoise.load_dataset(data)[0]


def test_files_without_a_checksum_are_refused_where_they_end_in_zeros():
    shutil.copy(FIXTURES / "format1/run/policy.safetensors", ".")
    zero_the_end("policy.safetensors", 16)
    with pytest.raises(InputError, match="ends in zeros"):
        bcnoise.load_policy("policy.safetensors")

    bcnoise.train(data=recordings(0), **BRIEF)
    (shard,) = Path("data").glob("*/shard-*")
    with safetensors.safe_open(shard, "np") as file:
        metadata = {"episodes": file.metadata()["episodes"]}
    shard.write_bytes(safetensors.numpy.save(safetensors.numpy.load_file(shard), metadata))
    bcnoise.train(data=shard.parent, **BRIEF)
    zero_the_end(shard, 800)
    assert len(list(bcnoise.load_dataset(shard.parent))) == 10
    with pytest.raises(InputError, match="end in zeros"):
        bcnoise.train(data=shard.parent, **BRIEF)


def test_a_stored_config_does_not_train_on_other_data_under_the_same_name():
    for seed in (0, 1):
        bcnoise.train(data=recordings(seed), out=f"run{seed}", **BRIEF)
    paths = [yaml.safe_load(Path(f"run{n}/config.yaml").read_text())["data"] for n in (0, 1)]
    assert bcnoise.train(config="run0/config.yaml", episodes=5)["train"]["episodes"] == 5
    shutil.rmtree(paths[0])
    shutil.copytree(paths[1], paths[0])
    with pytest.raises(InputError, match="no longer holds the episodes"):
        bcnoise.train(config="run0/config.yaml")
    assert bcnoise.train(config="run0/config.yaml", data=paths[0])["train"]["episodes"] == 10


def test_a_stored_config_does_not_clone_another_expert_under_the_same_name():
    flags = QUICK | BRIEF | {"env": "Pendulum-v1", "max_episode_steps": 10}
    shutil.copy(FIXTURES / "format1/run/policy.safetensors", "expert.safetensors")
    bcnoise.train(expert="expert.safetensors", out="run", **flags)
    shutil.copy("run/policy.safetensors", "expert.safetensors")
    with pytest.raises(InputError, match="no longer the one"):
        bcnoise.train(config="run/config.yaml")
    assert bcnoise.train(config="run/config.yaml", expert="expert.safetensors")["train"]["episodes"] == 20


@given(data=st.data(), name=st.sampled_from(["manifest.json", "shard-00000.safetensors", "policy.safetensors"]))
def test_a_truncated_file_is_refused_by_name_and_a_flipped_byte_never_crashes(data, name):
    shutil.copytree(FIXTURES / "format1/dataset", "copy", dirs_exist_ok=True)
    shutil.copy(FIXTURES / "format1/run/policy.safetensors", "copy")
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
    shutil.copytree(FIXTURES / "format1", ".", dirs_exist_ok=True)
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
