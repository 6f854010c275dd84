"""Batched simulators as users write them. Tests name their functions as `batches:...`.

In all of them an episode observes its luck and its age. It is paid its action. One whose luck is below 0.3 fails
after two steps, and any other succeeds at the time limit of twenty. So of the first to end, nearly all are failures.
"""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.vector import AutoresetMode, SyncVectorEnv

LIMIT = 20
UNLUCKY = 0.3
MADE = []
RSL = {"env": "batches:rsl", "engine": "vector", "expert": "batches:by_group"}
GYMNASIUM = {"env": "batches:gymnasiums", "engine": "vector", "expert": "batches:by_luck"}


class Luck(gymnasium.Env):
    observation_space = Dict({"luck": Box(0, 1, (1,)), "age": Box(0, LIMIT, (1,))})
    action_space = Box(-5, 5, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.luck, self.age = self.np_random.random(), 0
        return self.observe(), {"success": False, "age": 0}

    def observe(self):
        return {"luck": np.float32([self.luck]), "age": np.float32([self.age])}

    def step(self, action):
        self.age += 1
        failed = bool(self.luck < UNLUCKY and self.age == 2)
        info = {"success": self.age == LIMIT, "cost": 1.0, "age": self.age}
        return self.observe(), float(action[0]), failed, False, info


gymnasium.register("Luck-v0", Luck, max_episode_steps=LIMIT)


def gymnasiums(mode="NextStep", slots=8):
    MADE.append(mode)
    return SyncVectorEnv([lambda: gymnasium.make("Luck-v0")] * slots, autoreset_mode=AutoresetMode(mode))


def rsl(**options):
    from rsl_batches import Legged

    return Legged(**options)


def older_rsl(release):
    from rsl_batches import OlderLegged

    return OlderLegged(release)


def by_luck(observation):
    return observation["luck"]


def by_group(observation):
    return observation["policy"][:1]


class Counting:
    def __init__(self):
        self.count = -1

    def __call__(self, observation, info):
        self.count += 1
        return [self.count]
