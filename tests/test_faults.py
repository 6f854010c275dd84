import json
import ntpath
import os
import random
import resource
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from conftest import QUICK, process, untimed
from kill_commands import kill_and_resume, start, wait_for_no_workers

import bcnoise
from bcnoise.config.runs import Run
from bcnoise.core.files import new_folder, relative_path, working_in
from bcnoise.core.seeds import derive_seed

pytestmark = pytest.mark.usefixtures("blank_figures")


@pytest.mark.parametrize("name", ["collect", "dart", "sweep"])
def test_killed_commands_resume_to_the_same_result(name):
    kill_and_resume(name, 1, random.Random(0))


@pytest.mark.parametrize("method", ["bc", "dart", "dagger"])
def test_a_run_stopped_at_each_snapshot_ends_with_the_same_policy(method, monkeypatch):
    flags = QUICK | {"env": "toy:Clock-v0", "expert": "toy:follow", "sigma": 0.1, "method": method}
    flags |= {"rounds": 1 if method == "bc" else 2}
    flags |= {"steps": 40, "snapshots": 4, "monitor_episodes": 0}
    bcnoise.train(out="whole", **flags)
    seen, snapshot = [], Run.snapshot

    def stop_once(run, update):
        seen.append(update)
        if seen.count(update) == 1:
            raise KeyboardInterrupt
        return snapshot(run, update)

    monkeypatch.setattr(Run, "snapshot", stop_once)
    for where in [{"out": "stopped"}, *3 * [{"resume": "stopped"}]]:
        with pytest.raises(KeyboardInterrupt):
            bcnoise.train(**where, **flags)
    bcnoise.train(resume="stopped", **flags)
    assert seen == [10, 10, 20, 20, 30, 30, 40, 40]  # each time from the last checkpoint, not from the start
    for name in ("policy.safetensors", "best.safetensors"):
        assert Path("stopped", name).read_bytes() == Path("whole", name).read_bytes()
    stopped, whole = (json.loads(Path(run, "metrics.json").read_text()) for run in ("stopped", "whole"))
    assert untimed(stopped) == untimed(whole)


def test_ctrl_c_stops_training_and_prints_the_command_that_resumes(request):
    folder = Path("my run")
    words = "train --env toy:Clock-v0 --expert toy:follow --steps 100000000 --snapshots 0 --workers 2"
    command = start([*words.split(), "--out", str(folder)], folder)
    request.addfinalizer(command.kill)  # it would train for hours
    while not list(Path("data").glob("*/shard-00008.safetensors")):
        assert command.poll() is None
        time.sleep(0.05)
    time.sleep(1)
    os.killpg(command.pid, signal.SIGINT)
    _, errors = command.communicate(timeout=60)
    assert command.returncode == 130 and "Traceback" not in errors
    again = shlex.split(errors.partition("To go on: ")[2])
    assert again == ["bcnoise", "train", "--resume", "my run", "--env", "toy:Clock-v0", "--expert", "toy:follow"]
    wait_for_no_workers(command)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--env toy:Faulty-v0 --expert toy:one", "OverflowError: the simulator broke"),
        ("--env toy:Faulty-v0 --expert toy:one --env-kwargs fault=spoil", "observation with NaN"),
        ("--env toy:Faulty-v0 --expert toy:one --env-kwargs fault=die", "A worker process died (SIGKILL"),
        ("--env toy:Clock-v0 --expert toy:fails_late", "ZeroDivisionError"),
    ],
)
def test_a_fault_in_a_worker_gives_its_cause_and_the_seed(cli, flags, cause):
    outcome = cli(f"collect {flags} --episodes 1 --workers 2")
    assert outcome.status != 0 and cause in outcome.err and str(derive_seed(0, "collection", 0)) in outcome.err


def test_a_write_that_fails_gives_its_cause_and_leaves_nothing_half_written(cli):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    outcome = process("collect --env Pendulum-v1 --episodes 9 --workers 1 --out kept", preexec_fn=small_disk)
    assert outcome.status == 1 and "File too large" in outcome.err and "kept/shard-00000" in outcome.err
    assert {path.name for path in Path("kept").iterdir()} == {"config.yaml", "manifest.json"}
    assert cli("collect --resume kept --json").json["episodes"] == 9


def test_commands_started_together_get_different_folders():
    with ThreadPoolExecutor(8) as threads:
        assert len(set(threads.map(lambda _: new_folder(None, "checkpoints", "run"), range(40)))) == 40


def test_a_folder_in_use_cannot_be_resumed_and_settings_cannot_change(cli):
    cli("collect --env Pendulum-v1 --episodes 1 --workers 1 --out kept")
    with working_in(Path("kept")):
        assert "Another bcnoise command" in cli("collect --resume kept").err
    assert "cannot change on --resume" in cli("collect --resume kept --sigma 0.3").err


def test_a_full_gpu_is_one_message_that_says_how_to_go_on(cli, monkeypatch):
    def fail(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("lightning.pytorch.Trainer.fit", fail)
    outcome = cli("train --env toy:Clock-v0 --expert toy:one --episodes 2 --snapshots 0 --workers 1")
    assert outcome.status == 1 and "--batch-size" in outcome.err and "--resume" in outcome.err


def test_a_stray_checkpoint_is_not_resumed_under_slurm(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "1")
    monkeypatch.setenv("SLURM_JOB_NAME", "job")
    Path("hpc_ckpt_1.ckpt").write_text("another job's")
    assert bcnoise.train(env="toy:Clock-v0", expert="toy:follow", snapshots=0, **QUICK)["clean"]["rmse"] < 0.05


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_help_results_and_errors_are_utf8_where_the_terminals_encoding_has_no_greek(encoding):
    western = {"env": os.environ | {"PYTHONIOENCODING": encoding}, "encoding": "utf-8"}
    assert "discount factor of ε" in process("train --help-all", **western).text
    assert "σ = 0" in process("collect --env Pendulum-v1 --episodes 1 --workers 1", **western).text
    refused = process("data import σ.csv", **western)
    assert refused.status == 2 and "σ.csv does not exist" in refused.err


@pytest.mark.parametrize("flags", ["--json", "", "--help"])
def test_a_closed_pipe_gives_no_traceback(flags):
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "bcnoise", *f"collect --env Pendulum-v1 --episodes 1 --workers 1 {flags}".split()]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert "BrokenPipe" not in done.stderr and "Traceback" not in done.stderr
    assert flags == "--help" or len(bcnoise.load_dataset(*Path("data").iterdir())) == 1


def test_workers_are_stopped_with_no_program_on_the_path():
    outcome = process("collect --env Pendulum-v1 --episodes 30 --workers 2 --json", env=os.environ | {"PATH": ""})
    assert outcome.json["episodes"] == 30 and "Traceback" not in outcome.err


def test_a_simulators_printf_stays_out_of_the_json():
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    outcome = process("collect --env rigs:Chatty-v0 --expert rigs:halve --episodes 2 --workers 1 --json", env=buffered)
    assert outcome.json["episodes"] == 2 and "ready" in outcome.err


@pytest.mark.parametrize("flags", ["--out checkpoints/here", ""])
def test_eval_finds_that_it_cannot_write_before_any_episode(cli, pendulum_run, monkeypatch, flags):
    Path("checkpoints").touch()
    monkeypatch.setattr("gymnasium.make", None)
    outcome = cli(f"eval {flags}", pendulum_run)
    assert outcome.status == 2 and "Cannot write in checkpoints" in outcome.err


def test_windows_paths_are_paths(cli, monkeypatch):
    assert "Cannot import c" in cli("collect --env Pendulum-v1 --expert c:act").err
    assert "ppo.zip does not exist" in cli("collect --env Pendulum-v1 --expert C:/agents/ppo.zip").err
    monkeypatch.setattr("os.path.relpath", lambda *_: ntpath.relpath("C:/data", "D:/run"))
    assert relative_path(Path("data"), Path("run")) == str(Path("data").resolve())
