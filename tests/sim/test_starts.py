"""What a guarantee ranges over, where the environment does not draw each episode from its seed."""

import numpy as np
import pytest
import rigs
from interruptions import train_until
from invocations import QUICK
from pytest import approx

import bcnoise
from bcnoise.theory.ordering import neighbours_are_alike

pytestmark = pytest.mark.usefixtures("blank_figures")

TINY = QUICK | {"steps": 4, "snapshots": 0, "expert": "rigs:halve", "alpha": 1}


@pytest.fixture
def stepped_from(monkeypatch):
    """The start of each episode that ran to its end."""
    starts = []
    step = rigs.Level.step

    def noting(self, action):
        if self.time == 0:
            self.began_at = self.state["level"]
        if self.time == 9:
            starts.append(self.began_at)
        return step(self, action)

    monkeypatch.setattr(rigs.Level, "step", noting)
    return starts


def test_each_episode_gets_a_new_instance_where_the_constructor_draws_something():
    result = bcnoise.evaluate("rigs:halve", env="rigs:Built-v0", episodes=400, workers=2)
    own = result["outcomes"]["imitator"]
    assert own["success"]["mean"] == approx(0.75, abs=0.07) and 0.6 < own["success_at_least"] < 0.78


def test_a_controller_that_must_run_alone_does_not_freeze_the_constructor():
    result = bcnoise.evaluate("rigs:resettable", env="rigs:Level-v0", episodes=4, workers=1)
    assert "one at a time" in result["warnings"][0] and not result["evaluation"]["one_instance"]


def test_an_environment_that_ignores_its_seed_runs_on_new_instances():
    result = bcnoise.collect(env="rigs:Unseeded-v0", expert="rigs:halve", episodes=30, workers=2)
    assert len({episode.start_digest for episode in bcnoise.load_dataset(result["path"])}) == 30
    assert "each on a new instance" in result["warnings"][0] and "unpaired" in result["warnings"][1]


@pytest.mark.parametrize(
    ("flags", "scope"),
    [
        ("--env rigs:TwoStarts-v0", "only 2 distinct starts"),
        ("--env rigs:Docking-v0 --parallel-episodes 1", "on one instance of rigs:Docking-v0"),
        ("--env rigs:Few-v0", "assumes that it draws its starts independently"),
    ],
)
def test_a_gate_says_what_its_guarantee_ranges_over(cli, flags, scope):
    assert scope in cli(f"eval rigs:halve --workers 1 --require-success 0.5 {flags}").text


def test_starts_that_recur_by_chance_are_not_passed_over(monkeypatch):
    """With this generator the four demonstrations are all different, and one is of the impossible start."""
    for seed in range(100):
        monkeypatch.setattr(rigs.Few, "generator", np.random.default_rng(seed))
        data = bcnoise.collect(env="rigs:Few-v0", expert="rigs:halve", episodes=4, workers=1)["path"]
        starts = {episode.observations[0, 0] for episode in bcnoise.load_dataset(data)}
        if len(starts) == 4 and 100 in starts:
            break
    assert len(starts) == 4 and 100 in starts
    result = bcnoise.train(data=data, env="rigs:Few-v0", **TINY | {"episodes": 4, "eval_episodes": 400})
    assert result["clean"]["starts"] == 8
    assert result["outcomes"]["expert"]["success"]["mean"] == approx(7 / 8, abs=0.05)


@pytest.mark.parametrize("flags", [{}, {"require_success": 0.8}, {"parallel_episodes": 1}])
def test_a_list_of_starts_that_is_played_in_turn_carries_no_guarantee(flags):
    result = bcnoise.evaluate("rigs:halve", env="rigs:Deck-v0", workers=1, **flags)
    own = result["outcomes"]["imitator"]
    assert own["success"]["mean"] == 1  # where the true rate is 0.75
    assert own["success_at_least"] is own["return_at_least"] is None and "list of starts" in own["no_guarantee"]
    assert not (result["requirement"] or {}).get("met")


def test_independent_draws_are_seldom_taken_for_ordered_ones():
    rng = np.random.default_rng(0)
    assert sum(neighbours_are_alike([rng.normal(size=(20, 2))]) for _ in range(300)) <= 2
    assert neighbours_are_alike([np.arange(20) + rng.normal(size=20)])
    assert not neighbours_are_alike([np.ones(20)])


def test_a_policy_whose_state_leaks_carries_no_guarantee():
    result = bcnoise.evaluate("rigs:derivative", env="rigs:Docking-v0", episodes=10, parallel_episodes=1)
    own = result["outcomes"]["imitator"]
    assert own["success_at_least"] is None and "keeps state" in own["no_guarantee"]


def test_a_replayed_sequence_gives_no_start_twice_across_an_interruption_and_an_evaluation(stepped_from):
    names = {"env": "rigs:SeededOnce-v0", "expert": "rigs:halve"}
    train_until(4, sigma=0.1, out="run", **TINY | names | {"snapshots": 2})
    bcnoise.train(resume="run", **names)
    result = bcnoise.evaluate("run", success_return=-1e9, workers=1, **names)
    assert len(stepped_from) == len(set(stepped_from)) > 200
    assert result["outcomes"]["imitator"]["success_at_least"] == approx(0.05 ** (1 / 10))


def test_a_policy_that_does_not_record_its_sequence_gets_no_guarantee_from_its_own_starts():
    names = {"env": "rigs:SeededOnce-v0", "expert": "rigs:halve"}
    policy = bcnoise.load_policy(bcnoise.train(**TINY | names)["path"])
    policy.origin["used_starts"] = None
    result = bcnoise.evaluate(policy, episodes=6, workers=1, success_return=-1e9, **names)
    assert "starts of the demonstrations again" in result["outcomes"]["imitator"]["no_guarantee"]
