"""Episodes run while the imitator trains, and that changes no result."""

import time

import pytest
from invocations import python

from bcnoise.core.errors import InputError
from bcnoise.core.notices import collecting_warnings, warn
from bcnoise.sim.workers import Workers

pytestmark = pytest.mark.usefixtures("blank_figures")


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
