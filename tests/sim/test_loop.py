"""What the loop records of an episode, and what fixes it."""

import gymnasium
import numpy as np
import pytest
from collected_episodes import collected
from invocations import LANDER
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx

import bcnoise
from bcnoise.core.seeds import derive_seed, generator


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
