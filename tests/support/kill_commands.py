"""Kill commands at random moments, resume them, and compare with uninterrupted ones.

Run as `python tests/support/kill_commands.py [KILLS]`. `make experiments` has a few seeded cases.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from invocations import untimed

import bcnoise

_SMALL = "--env Pendulum-v1 --workers 2 --hidden 16 --accelerator cpu --eval-episodes 4"
_TRAIN = f"train {_SMALL} --sigma 0.2 --episodes 60 --steps 1500 --snapshots 4 --monitor-episodes 2 --alpha 1"
COMMANDS = {
    "collect": "collect --env Pendulum-v1 --workers 2 --sigma 0.2 --episodes 400",
    "train": _TRAIN,
    "dart": f"{_TRAIN} --method dart --rounds 3",
    "chunks": f"{_TRAIN} --history 2 --chunk 4 --head flow --optimizer soap --select best",
    "queries": f"{_TRAIN} --method dagger --rounds 3 --queries 30000",
    "target": "train --env Pendulum-v1 --workers 2 --accelerator cpu --alpha 1 --until-score 0.9",
    "images": f"train {_SMALL} --camera 16 --history 2 --episodes 6 --steps 1000 --random-shift 1 --monitor-episodes 0",
    "sweep": "sweep --env Pendulum-v1 --workers 2 --sigmas 0 0.2 --episodes 25 --seeds 6",
    "study": f"study {_SMALL} --sigmas 0 0.2 --episodes 4 --steps 1000 --seeds 3",
}


def start(words, folder):
    """The running command, once it has stored its settings and taken its folder."""
    command = subprocess.Popen(
        [sys.executable, "-m", "bcnoise", *words, "--json"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    )
    while not ((folder / "config.yaml").exists() and (folder / ".lock").exists()) and command.poll() is None:
        time.sleep(0.005)
    return command


def wait_for_no_workers(command):
    def alive():
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == command.pid and process.status() != psutil.STATUS_ZOMBIE:
                    return True
        return False

    deadline = time.monotonic() + 30
    while alive():
        assert time.monotonic() < deadline, "a worker outlived its parent"
        time.sleep(0.05)


def outcome(command, folder):
    """All that must not depend on interruptions."""
    printed, errors = command.communicate(timeout=300)
    assert command.returncode == 0, errors
    stored = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.safetensors")}
    history = json.loads((folder / "run.json").read_text())["history"] if (folder / "run.json").exists() else None
    return untimed(json.loads(printed)) | {"path": None}, stored, history


def finished_work(folder):
    """Whatever can be seen must be whole."""
    for path in folder.rglob("*.json"):
        json.loads(path.read_text())
    for path in [*folder.glob("policy.safetensors"), *folder.glob("snapshots/*.safetensors")]:
        bcnoise.load_policy(path)
    for path in Path().rglob("manifest.json"):
        assert all(len(episode) == 200 for episode in bcnoise.load_dataset(path.parent))
    return {path: path.stat().st_mtime_ns for path in [*folder.glob("tasks/*.json"), *Path().rglob("shard-*")]}


def kill_and_resume(name, kills, rng):
    """Make `kills` kills in the current directory, each of the command or of its resumption."""
    words, whole = COMMANDS[name].split(), Path("whole")
    command = start([*words, "--out", str(whole)], whole)
    began = time.monotonic()
    expected = outcome(command, whole)
    duration, attempt = time.monotonic() - began, 0
    while kills:
        attempt += 1
        folder, kept = Path(f"killed-{attempt}"), {}
        command = start([*words, "--out", str(folder)], folder)
        for _ in range(min(kills, 5)):
            time.sleep(rng.uniform(0, 0.5) * duration)
            command.kill()
            if command.wait() != -signal.SIGKILL:
                break
            kills -= 1
            wait_for_no_workers(command)
            command.communicate()
            kept = finished_work(folder) | kept
            (folder / ".lock").unlink(missing_ok=True)  # only so that `start` can see the next one
            command = start([words[0], "--resume", str(folder)], folder)
        assert outcome(command, folder) == expected, f"{name} differs after kills"
        assert kept.items() <= finished_work(folder).items(), f"{name} did finished work again"


if __name__ == "__main__":
    each = int(sys.argv[1] if len(sys.argv) > 1 else 50) // len(COMMANDS)
    for name in COMMANDS:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            kill_and_resume(name, each, random.Random(name))
        print(f"{name}: killed {each} times, and resumed to the same result", flush=True)
