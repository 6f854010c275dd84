"""An export or an import puts all of its files in place or none, whatever interrupts it."""

import errno
from pathlib import Path

import numpy as np
import pytest
from invocations import python
from made_up_policies import lopsided_policy
from stored_files import contents

import bcnoise
from bcnoise.core.files import new_folder
from bcnoise.core.stages import staged

EXPORT = "export policy.safetensors --format c --out"
DIES_BEFORE_MOVING = """
import os, pathlib, sys
from bcnoise.cli import main
rename = pathlib.Path.rename
pathlib.Path.rename = lambda file, target: os._exit(9) if target == pathlib.Path(sys.argv[1]) else rename(file, target)
main(sys.argv[2:])
"""


@pytest.fixture(autouse=True)
def policy(in_empty_folder, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    lopsided_policy()


def kill_before(file, line):
    assert python("-c", DIES_BEFORE_MOVING, file, *line.split()).status == 9


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize(("out", "stem"), [("out/p.c", "p"), ("out", "policy")])
def test_an_export_that_was_killed_between_its_files_can_be_run_again(cli, out, stem):
    kill_before(f"out/{stem}.c", f"{EXPORT} {out}")
    assert Path(f"out/{stem}.h").exists()
    assert cli(f"{EXPORT} {out}").text
    assert names("out") == [f"{stem}.c", f"{stem}.h"]


def test_a_header_that_was_edited_after_the_kill_is_the_users(cli):
    kill_before("out/p.c", f"{EXPORT} out/p.c")
    Path("out/p.h").write_text("mine")
    assert "already holds something" in cli(f"{EXPORT} out/p.c").err
    assert contents("out") == {Path("p.h"): b"mine"}


def test_an_import_that_was_killed_between_its_files_can_be_run_again(cli):
    rows = np.random.default_rng(0).normal(size=(30, 2))
    np.savez("in.npz", observations=rows, actions=rows, episode=np.repeat(np.arange(3), 10))
    kill_before("out/manifest.json", "data import in.npz --out out")
    assert Path("out/shard-00000.safetensors").exists()
    assert cli("data import in.npz --out out").text
    assert names("out") == ["manifest.json", "shard-00000.safetensors"]
    assert len(bcnoise.load_dataset("out")) == 3


def test_another_command_finds_the_folder_empty_after_a_kill():
    kill_before("out/policy.c", f"{EXPORT} out")
    assert names(new_folder(Path("out"), "data", "any")) == []


@pytest.mark.parametrize("step", ["replace", "rename"])
def test_a_disk_that_fills_at_the_second_file_leaves_neither(cli, monkeypatch, step):
    move = getattr(Path, step)

    def fill_up(file, target):
        if target.name == "p.c":
            raise OSError(errno.ENOSPC, "No space left on device")
        return move(file, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, step, fill_up)
        assert "The disk is full" in cli(f"{EXPORT} out/p.c").err
    assert names("out") == []
    assert cli(f"{EXPORT} out/p.c").text


def test_two_exports_cannot_write_the_same_files_but_can_share_a_folder(cli):
    with staged(Path(), "p.h", last="p.c"):
        assert "Another bcnoise command" in cli(f"{EXPORT} p.c").err
        assert cli(f"{EXPORT} q.c").text
    assert names(".") == ["policy.safetensors", "q.c", "q.h"]


def test_nothing_of_the_users_is_touched(cli):
    Path(".lock").write_text("mine")
    Path("p.h").write_text("mine")
    Path("q.h").symlink_to("elsewhere")
    before = contents(".")
    for name in ("p.c", "q.c"):
        assert "already holds something" in cli(f"{EXPORT} {name}").err
    assert contents(".") == before and Path("q.h").is_symlink()
