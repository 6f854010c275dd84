"""Commands that are killed at a random moment, or stopped with Ctrl-C, can be resumed."""

import os
import random
import shlex
import signal
import time
from pathlib import Path

import pytest
from kill_commands import kill_and_resume, start, wait_for_no_workers


@pytest.mark.parametrize("name", ["collect", "dart", "sweep", "target"])
def test_killed_commands_resume_to_the_same_result(name):
    kill_and_resume(name, 1, random.Random(0))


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
