"""Episodes run while the imitator trains, and that changes no result."""

import json
import time
from pathlib import Path

import pytest
from interruptions import train_until
from invocations import QUICK, python, untimed, without_path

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


def test_the_first_episodes_need_no_torch():
    assert python("-c", "import sys, bcnoise.workflows.train; sys.exit('torch' in sys.modules)").status == 0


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
