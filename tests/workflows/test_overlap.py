"""Episodes run while the imitator trains, and that changes no result."""

import json
import time
from pathlib import Path

import pytest
from interruptions import train_until
from invocations import QUICK, process, python, untimed, without_path

import bcnoise
from bcnoise.core.errors import InputError
from bcnoise.core.notices import collecting_warnings, warn
from bcnoise.sim.workers import Workers

pytestmark = pytest.mark.usefixtures("blank_figures")

RUN = QUICK | {
    "env": "Pendulum-v1",
    "sigma": 0.2,
    "steps": 100,
    "episodes": 4,
    "eval_episodes": 3,
    "monitor_episodes": 2,
}


def history(folder):
    return json.loads(Path(folder, "run.json").read_text())["history"]


def test_two_workers_give_the_result_and_the_curves_of_one_even_if_scores_were_under_way_at_an_interruption():
    alone = bcnoise.train(**RUN, out="alone")
    train_until(70, **RUN | {"workers": 2}, out="cut")
    record = json.loads(Path("cut/run.json").read_text())
    record["history"] = [point for point in record["history"] if "gap/mean" not in point["values"]]
    Path("cut/run.json").write_text(json.dumps(record))
    assert untimed(without_path(bcnoise.train(resume="cut"))) == untimed(without_path(alone))
    assert history("cut") == history("alone") and sum("gap/mean" in point["values"] for point in history("cut")) == 5


def test_the_first_episodes_and_the_terminal_need_neither_torch_nor_scipys_statistics():
    script = "import sys, bcnoise.workflows.train, bcnoise.reporting.terminal; "
    assert python("-c", script + "sys.exit(sorted({'torch', 'scipy.stats'} & set(sys.modules)) or 0)").status == 0


def test_work_ahead_keeps_its_warnings_and_its_error_until_it_is_asked_and_stops_with_the_pool():
    def doubtful():
        warn("Doubt.")
        return 7

    def failing():
        raise InputError("No.")

    with collecting_warnings(shown=False) as warnings, Workers(2) as workers:
        first, second = (workers.ahead(work, None) for work in (doubtful, failing))
        endless = workers.ahead(lambda: list(workers.as_completed(9 * [lambda: time.sleep(30)])), None)
        with pytest.raises(InputError, match="No"):
            second.result()
        assert warnings == [] and first.result() == 7 and warnings == ["Doubt."]
        assert [outcome for _, outcome in workers.as_completed([lambda: 1])] == [1] and endless.is_under_way()
    assert not endless.is_under_way()


def test_a_users_object_in_a_cycle_is_still_finalised_when_the_command_ends():
    Path("driver.py").write_text(
        "class Driver:\n"
        "    def __init__(self): self.me, self.log = self, open('log.txt', 'w')\n"
        "    def __del__(self): self.log.write('parked'); self.log.close()\n"
        "driver = Driver()\n"
        "def act(observation): return -observation[2:]\n"
    )
    flags = "--episodes 2 --steps 2 --snapshots 0 --eval-episodes 2 --max-episode-steps 5 --parallel-episodes 1"
    assert process(f"train --env Pendulum-v1 --expert driver:act {flags}").status == 0
    assert Path("log.txt").read_text() == "parked"
