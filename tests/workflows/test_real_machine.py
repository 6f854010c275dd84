"""What may move a real machine."""

import numpy as np
import pytest
import rigs
from invocations import QUICK

import bcnoise

pytestmark = pytest.mark.usefixtures("blank_figures")

NAMES = {"env": "rigs:Docking-v0", "expert": "rigs:halve", "workers": 1}
MACHINE = NAMES | {"parallel_episodes": 1}


@pytest.fixture
def deviations(monkeypatch):
    """How far each action that the machine gets lies from the expert's."""
    found = []
    step = rigs.Level.step

    def noting(self, action):
        found.append(abs(action[0] + self.state["level"] / 2))
        return step(self, action)

    monkeypatch.setattr(rigs.Level, "step", noting)
    return found


@pytest.mark.parametrize("flags", [MACHINE | {"method": "dagger"}, NAMES, NAMES | {"env": "rigs:Unseeded-v0"}])
def test_with_a_guard_nothing_acts_without_the_expert(deviations, flags):
    """An imitator that is hardly trained is taken over before it can be off by more than 0.02 / √0.1."""
    run = bcnoise.train(guard=0.02, **QUICK | flags | {"steps": 4, "snapshots": 2, "monitor_episodes": 2})
    again = bcnoise.evaluate(run, env=flags["env"], expert=flags["expert"], workers=1)
    assert max(deviations) < 0.0633
    for result in (run, again):
        assert result["guarded"]["takeovers"] == 10 and result["clean"]["imitator"] is None
    alone = bcnoise.evaluate(run, env=flags["env"], expert=flags["expert"], workers=1, guard="none")
    assert alone["guarded"] is None and max(deviations) > 0.1


def test_a_comparison_and_an_onnx_file_keep_a_runs_precautions(deviations):
    plain = bcnoise.train(**QUICK | NAMES | {"steps": 4, "snapshots": 0})
    careful = bcnoise.train(guard=0.02, **QUICK | MACHINE | {"steps": 4, "snapshots": 0})
    exported = bcnoise.export(careful, out="careful.onnx")["path"]
    deviations.clear()
    for policies in ((plain, careful), (exported,)):
        assert bcnoise.evaluate(*policies, episodes=3, **NAMES)["evaluation"]["one_instance"]
    assert max(deviations) < 0.0633


def test_one_instance_gets_random_actions_and_replays_only_when_asked(deviations):
    result = bcnoise.evaluate("rigs:halve", episodes=5, **MACHINE)
    bcnoise.sweep(sigmas=0, episodes=2, seeds=1, **MACHINE)
    assert not np.any(deviations)
    assert result["clean"]["normalized_score"] is result["alpha"] is result["clean"]["gap_at_most"] is None
    assert bcnoise.study(sigmas=0, episodes=2, steps=1, seeds=1, eval_episodes=2, **MACHINE)["random_return"] is None

    asked = bcnoise.evaluate("rigs:halve", episodes=5, open_loop=True, **MACHINE)
    assert asked["clean"]["normalized_score"] == 1 and asked["alpha"] is not None
