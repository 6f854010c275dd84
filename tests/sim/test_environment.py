"""From an id and its arguments to an environment."""

import pytest
from invocations import LANDER

from bcnoise.sim.environment import open_environment


@pytest.mark.parametrize(("retired", "current"), [("LunarLanderContinuous-v2", LANDER), ("Pendulum-v0", "Pendulum-v1")])
def test_a_retired_id_runs_on_its_successor(cli, retired, current):
    outcome = cli("collect --episodes 1 --workers 1 --json --env", retired)
    assert outcome.json["env"] == current
    assert outcome.err.count(f"running {current}") == 1


def test_a_retired_mujoco_id_runs_on_its_successor():
    assert open_environment("HalfCheetah-v3").id == "HalfCheetah-v5"


def test_environment_arguments_reach_the_environment(cli):
    result = cli("collect --env toy:Clock-v0 --expert toy:one --env-kwargs bound=0.25 --episodes 2 --workers 1 --json")
    assert result.json["return"]["mean"] == 2.5
