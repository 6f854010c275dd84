from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from conftest import LANDER, python
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import bcnoise
from bcnoise.core.seeds import derive_seed, generator
from bcnoise.evaluation.scores import Scores
from bcnoise.sim.engines import ENGINES
from bcnoise.sim.engines.base import Engine
from bcnoise.sim.environment import open_environment
from bcnoise.sim.loop import Rollout, run_episodes
from bcnoise.sim.plan import EpisodePlan
from bcnoise.sim.running import episodes_of

FIELDS = ("observations", "labels", "executed", "noise", "rewards", "final_observation", "terminated", "seed")


def collected(**flags):
    return bcnoise.load_dataset(bcnoise.collect(**{"workers": 1} | flags)["path"])


def assert_same_episodes(first, second):
    for a, b in zip(first, second, strict=True):
        for name in FIELDS:
            assert_array_equal(getattr(a, name), getattr(b, name))


@pytest.mark.parametrize("env_id", ["Pendulum-v1", LANDER, "BipedalWalker-v3"])
def test_replaying_an_episode_gives_its_observations_and_labels(env_id):
    expert = bcnoise.load_expert(env=env_id)
    for episode in collected(env=env_id, sigma=0.2, episodes=2):
        env = gymnasium.make(env_id)
        first, _ = env.reset(seed=episode.seed)
        observations, rewards, terminated, truncated, _ = zip(*map(env.step, episode.executed), strict=True)
        assert_array_equal([first, *observations], [*episode.observations, episode.final_observation])
        assert_array_equal(rewards, episode.rewards)
        assert np.flatnonzero(np.logical_or(terminated, truncated)).tolist() == [len(episode) - 1]
        assert episode.terminated == terminated[-1]
        assert_array_equal(episode.labels, [expert(observation) for observation in episode.observations])


def test_without_noise_the_labels_are_executed():
    for episode in collected(env="Pendulum-v1", episodes=3):
        assert_array_equal(episode.executed, episode.labels)
        assert not episode.noise.any()


@pytest.mark.parametrize(("law", "kurtosis"), [("gaussian", 3), ("uniform", 1.8)])
def test_noise_is_in_action_units_and_is_stored_before_clipping(law, kurtosis):
    episodes = collected(env="Pendulum-v1", sigma=0.5, episodes=30, noise=law, max_episode_steps=600)
    draws, labels, executed = (
        np.concatenate([getattr(e, name) for e in episodes]) for name in ("noise", "labels", "executed")
    )
    assert (draws.mean(), draws.std()) == approx((0, 0.5), abs=0.01)
    assert np.mean((draws / 0.5) ** 4) == approx(kurtosis, rel=0.07)
    assert len(np.unique(draws)) > 0.99 * len(draws)  # no stretch of draws is used twice
    assert np.abs(labels + draws).max() > 2
    assert_array_equal(executed, np.clip(labels + draws, -2, 2))


def test_one_and_two_workers_give_identical_walker_episodes():
    flags = {"env": "BipedalWalker-v3", "sigma": 0.1, "episodes": 27, "max_episode_steps": 150}
    one = collected(**flags)
    assert_same_episodes(one, collected(**flags, workers=2))
    assert_same_episodes(one[:1], collected(**flags | {"episodes": 1}))  # nor does the batch matter


def test_episodes_are_whole_and_short_ones_are_not_favoured():
    episodes = collected(env="toy:Fuse-v0", expert="toy:Counter", episodes=1000, workers=2)
    for episode in episodes:
        assert_array_equal(episode.observations[:, 1], np.arange(len(episode)))
        assert_array_equal(episode.labels[:, 0], np.arange(len(episode)))  # a new controller each time
    assert np.mean([len(e) for e in episodes]) == approx((120 + 5 * 15) / 20, abs=0.4)
    assert np.mean([e.terminated for e in episodes]) == approx(15 / 20, abs=0.04)


def test_purposes_and_neighbouring_seeds_share_no_start_and_no_noise():
    purposes = ("training", "validation", "monitoring", "evaluation", "collection")
    keys = [(seed, purpose, index) for seed in range(3) for purpose in purposes for index in range(100)]
    seeds = {derive_seed(*key) for key in keys}
    assert len(seeds) == len({generator(*key).random() for key in keys}) == len(keys)
    assert max(seeds) < 2**31


def test_dict_observations_are_flattened_in_a_recorded_order():
    dataset = collected(env="toy:Keyed-v0", expert="toy:keyed_expert", episodes=2)
    assert [part["keys"] for part in dataset.manifest.spaces["observation"]] == [["speed"], ["joints"]]
    assert_allclose(dataset[0].labels[:, 0], dataset[0].observations[:, 0] - dataset[0].observations[:, 3], atol=1e-6)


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


def test_an_envpool_episode_depends_on_its_seed_alone():
    env = open_environment(LANDER, engine="envpool")
    rollout = Rollout(env, bcnoise.load_expert(env=LANDER), 0, "collection", range(6))
    assert_same_episodes(run_episodes(rollout)[4:5], run_episodes(replace(rollout, indices=[4])))
    assert collected(env=LANDER, engine="envpool", episodes=1).manifest.engine == "envpool"


@pytest.mark.filterwarnings("error::UserWarning")
def test_envpool_gives_no_warning_about_its_own_spaces():
    assert len(collected(env="Pendulum-v1", engine="envpool", episodes=1)[0]) == 200


@pytest.mark.parametrize(
    ("env_id", "episodes", "target", "floor"),
    [("Pendulum-v1", 200, -190, -190), (LANDER, 50, 260, 260), ("BipedalWalker-v3", 25, 280, 245)],
)
def test_bundled_experts_are_good_on_both_engines(env_id, episodes, target, floor):
    """Scatter counts against the expert. The walker now and then falls, so few episodes put its floor lower."""
    expert = bcnoise.load_expert(env=env_id)
    assert expert.origin["command"].startswith(f"bcnoise expert train --env {env_id} --algo ppo --seed ")
    assert expert.origin["episodes"] == 200 and expert.origin["return"]["mean"] >= target
    plans = [EpisodePlan(open_environment(env_id, engine=name), 7, episodes) for name in ("gymnasium", "envpool")]
    returns = np.array([Scores.of(episodes_of(plan.rollout(expert, "expert"))).returns for plan in plans])
    assert returns.mean() - 1.96 * returns.std(ddof=1) / np.sqrt(returns.size) >= floor
    medians = np.median(returns, axis=1)
    assert medians.min() >= target and np.ptp(medians) < 10


def test_acting_collecting_and_help_need_no_torch():
    script = """
import sys, bcnoise, bcnoise.cli
bcnoise.cli.build_parser().format_help()
bcnoise.load_expert(env="Pendulum-v1")([1, 0, 0])
bcnoise.cli.main("collect --env Pendulum-v1 --episodes 1 --workers 1".split())
print({"torch", "lightning", "stable_baselines3", "matplotlib"} & set(sys.modules))
"""
    assert python("-c", script).text.endswith("set()")


def test_a_new_engine_is_one_class(monkeypatch):
    class Generous(Engine):
        """It pays twice the action for three steps, where the environment itself pays the action for ten."""

        name = "generous"
        block_size = 4
        repeatable = True

        def reset(self):
            self.time = 0
            return np.array([[seed % 7, 0.0] for seed in self.seeds])

        def step(self, actions, rows):
            self.time += 1
            return np.ones((len(rows), 2)), 2.0 * actions[:, 0], np.full(len(rows), self.time == 3), rows < 0

        def close(self):
            pass

    monkeypatch.setitem(ENGINES, "generous", Generous)
    result = bcnoise.collect(env="toy:Clock-v0", expert="toy:one", engine="generous", episodes=6, workers=1)
    dataset = bcnoise.load_dataset(result["path"])
    assert [episode.total_reward for episode in dataset] == 6 * [6] and dataset.manifest.engine == "generous"
