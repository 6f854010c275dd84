"""A task that a few rounds can learn, and experts that set a limit to that. Tests name them as `goals:...`."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Reach(gymnasium.Env):
    """A point has eight steps to get within 0.1 of a goal. The last column is the goal."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-0.5, 0.5, (1,), np.float64)

    def __init__(self, doomed=0.0, one_start=False):
        self.doomed_share, self.one_start = doomed, one_start

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([0.0, 0.7]) if self.one_start else self.np_random.uniform(-1, 1, 2)
        self.is_doomed = self.np_random.random() < self.doomed_share  # whoever acts
        return self.state.copy(), {}

    def step(self, action):
        self.state[0] += action[0]
        distance = abs(self.state[1] - self.state[0])
        return self.state.copy(), -distance, False, False, {"is_success": distance < 0.1 and not self.is_doomed}


gymnasium.register("Reach-v0", Reach, max_episode_steps=8)


def towards(observation):
    return np.clip(observation[1:] - observation[:1], -0.5, 0.5)


def by_info(observation, info):
    return towards(observation)


class OnlyWhereItHasBeen(Reach):
    """It adds a column that repeats the goal, by which an expert can tell a made-up observation."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)

    def reset(self, *, seed=None, options=None):
        state, info = super().reset(seed=seed)
        return state[[0, 1, 1]], info

    def step(self, action):
        state, *rest = super().step(action)
        return state[[0, 1, 1]], *rest


gymnasium.register("Twice-v0", OnlyWhereItHasBeen, max_episode_steps=8)


def misleads(observation):
    return towards(observation[:2]) * (1 if observation[1] == observation[2] else -1)


def refuses(observation):
    if observation[1] != observation[2]:
        raise ValueError("that is no state of mine")
    return towards(observation[:2])
