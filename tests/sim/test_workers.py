"""Workers that fail or must be stopped."""

import os

import pytest
from invocations import process

from bcnoise.core.seeds import derive_seed

pytestmark = pytest.mark.usefixtures("blank_figures")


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


def test_workers_are_stopped_with_no_program_on_the_path():
    outcome = process("collect --env Pendulum-v1 --episodes 30 --workers 2 --json", env=os.environ | {"PATH": ""})
    assert outcome.json["episodes"] == 30 and "Traceback" not in outcome.err
