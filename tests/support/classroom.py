"""An environment with observation groups, and the checks that the tests of every kind of teacher share."""

import pickle

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from numpy.testing import assert_allclose

import bcnoise
from bcnoise.core.policy import replay, replay_together

ENV = "classroom:Groups-v0"
BRIEFLY = {"env": ENV, "workers": 1}
QUICKLY = BRIEFLY | {"steps": 8, "hidden": [8], "episodes": 4, "eval_episodes": 2, "snapshots": 0, "accelerator": "cpu"}


class Groups(gymnasium.Env):
    """Shows random numbers under each key, and ends after 3 to 30 steps. The action stirs what it shows next."""

    def __init__(self, widths=None, bound=np.inf):
        widths = widths or {"extra": 2, "privileged_state": 7, "state": 5}
        self.observation_space = Dict([(key, Box(-np.inf, np.inf, (width,))) for key, width in widths.items()])
        self.action_space = Box(-bound, bound, (3,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(3, 31)
        return self.observe(0), {}

    def observe(self, shift):
        boxes = self.observation_space.items()
        return {key: self.np_random.normal(1 + shift, 2, box.shape).astype("f4") for key, box in boxes}

    def step(self, action):
        self.left -= 1
        return self.observe(np.tanh(action[0])), -float(np.abs(action).sum()), self.left == 0, False, {}


gymnasium.register("Groups-v0", Groups, max_episode_steps=40)


def of_the_state(observation):
    return observation[:3] * len(observation)


def of_the_dict(observation):
    return observation["state"][:3]


def collected(expert, **flags):
    result = bcnoise.collect(expert=expert, **BRIEFLY | {"episodes": 6, "sigma": 0.1} | flags)
    return bcnoise.load_dataset(result["path"])


def observations_of(dataset, episode):
    named = dataset.spaces.named(episode.observations)
    return [{key: values[step] for key, values in named.items()} for step in range(len(episode))]


def check_labels(expert, new_episode, reads=("state",), **flags):
    """Hold the labels of episodes that ran side by side against the teacher's own runtime, which runs each alone."""
    dataset = collected(expert, **flags)
    assert dataset.manifest.expert.reads == (reads and list(reads))
    assert len({len(episode) for episode in dataset}) > 2
    for episode in dataset:
        act = new_episode()
        own = [np.ravel(act(observation)) for observation in observations_of(dataset, episode)]
        assert np.ptp(own, axis=0).min() > 1e-3
        assert_allclose(episode.labels, own, rtol=0, atol=1e-5)
    return dataset


def check_copies(expert, dataset, **flags):
    """Check that a worker's copy gives the very same labels, alone and side by side."""
    policy = pickle.loads(pickle.dumps(bcnoise.load_expert(expert, env=ENV, **flags)))
    for episode, together in zip(dataset, replay_together(policy, list(dataset)), strict=True):
        assert np.array_equal(together, episode.labels)
        assert np.array_equal(replay(policy, episode), episode.labels)
