"""Supervised trials, in which the expert stands by."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rigs
from invocations import QUICK
from numpy.testing import assert_array_equal
from pytest import approx
from rigs import wild

import bcnoise
from bcnoise.sim.environment import open_environment
from bcnoise.sim.loop import Rollout, run_episodes

pytestmark = pytest.mark.usefixtures("blank_figures")

DOCKING = {"env": "rigs:Docking-v0", "expert": "rigs:halve", "workers": 1, "alpha": 1}
NAMED = "--env rigs:Docking-v0 --expert rigs:halve --workers 1 --alpha 1"


def test_a_guarded_episode_without_takeover_equals_the_unguarded_one():
    env = open_environment("rigs:Docking-v0")
    expert, imitator = (bcnoise.load_expert(one, env=env.id) for one in ("rigs:halve", lambda o: wild(o) + 0.001))
    alone = Rollout(env, imitator, 0, "evaluation", range(20))
    pairs = list(zip(run_episodes(alone), run_episodes(replace(alone, labeller=expert, guard=0.2)), strict=True))
    assert {watched.takeover for _, watched in pairs} == {None, 0}
    for unguarded, watched in pairs:
        assert (watched.takeover == 0) == (watched.observations[0, 0] > 1.7)
        assert_array_equal(watched.executed, unguarded.executed if watched.takeover is None else watched.labels)


def test_the_guard_takes_over_when_the_running_mean_passes_the_threshold():
    """An error of 0.5 in one of two dimensions: 0.125 (1 - 0.9^n) first passes 0.2² at n = 4."""
    env = open_environment("toy:Clock-v0", {"size": 2})
    expert, imitator = (bcnoise.load_expert(lambda _, x=x: [x, 0], env=env.id, size=2) for x in (1, 1.5))
    (episode,) = run_episodes(Rollout(env, imitator, 0, "evaluation", [0], labeller=expert, guard=0.2))
    assert episode.takeover == 3 and episode.executed[:, 0].tolist() == 3 * [1.5] + 7 * [1]


def test_a_supervised_trial_bounds_the_imitator_alone_and_never_runs_it_alone(monkeypatch, cli):
    actions, step = [], rigs.Level.step
    with monkeypatch.context() as patch:
        patch.setattr(rigs.Level, "step", lambda self, action: actions.append(action[0]) or step(self, action))
        result = bcnoise.evaluate(wild, guard=0.2, episodes=200, **DOCKING | {"alpha": None})
    watched, alone = result["guarded"], bcnoise.evaluate(wild, episodes=200, **DOCKING)["outcomes"]["imitator"]
    assert max(actions) < 0.1 and result["outcomes"]["imitator"] is result["clean"]["gap"] is None
    assert watched["takeovers"] == approx(60, abs=20) and watched["with_the_expert"]["successes"] == 200
    assert watched["successes"] == 200 - watched["takeovers"] == alone["successes"]
    assert watched["success_at_least"] == alone["success_at_least"] < 0.7
    assert "not promised" in cli(f"eval rigs:wild rigs:biased {NAMED} --guard 0.2 --episodes 5").text


def test_dagger_collects_under_the_guard():
    flags = QUICK | {"env": "rigs:Level-v0", "expert": "rigs:halve", "method": "dagger", "rounds": 2, "snapshots": 0}
    bcnoise.train(guard=0.01, **flags | {"steps": 2, "episodes": 8})
    for episode in bcnoise.load_dataset(*Path("data").iterdir())[4:]:
        assert episode.takeover is not None
        assert_array_equal(episode.executed[episode.takeover :], episode.labels[episode.takeover :])
        assert np.abs(episode.executed - episode.labels).max() <= 0.01 / 0.1**0.5
