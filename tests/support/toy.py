"""Small environments and experts whose numbers can be worked out by hand. Tests name them as `toy:...`."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling


class Clock(gymnasium.Env):
    """Shows a random number and the time, and pays the action. Nothing depends on earlier actions."""

    def __init__(self, size=1, bound=1e3):
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float64)
        self.action_space = Box(-bound, bound, (size,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def observe(self):
        return np.array([self.np_random.uniform(-1, 1), self.time])

    def step(self, action):
        self.time += 1
        return self.observe(), float(action[0]), False, False, {}


class Fuse(Clock):
    """Terminates after 1 to 20 steps, each as likely as the others."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.length = self.np_random.integers(1, 21)
        return result

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, self.time == self.length, False, {}


class Faulty(Clock):
    """Goes wrong at its fifth step, which is after the trial that precedes every command."""

    def __init__(self, fault="raise"):
        super().__init__()
        self.fault = fault

    def step(self, action):
        observation, *rest = super().step(action)
        if self.time == 5 and self.fault == "raise":
            raise OverflowError("the simulator broke")
        if self.time == 5 and self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "print":
            os.write(1, b"chatter from the simulator\n")
        return observation * (np.nan if self.time == 5 and self.fault == "spoil" else 1), *rest


class Echo(Clock):
    """Its `info` has the action that was executed."""

    def step(self, action):
        *rest, _ = super().step(action)
        return *rest, {"executed": action[0]}


class Lopsided(gymnasium.Env):
    """Actions in [0, 100] × [-2, 2]. One observation is constant, and one has a mean far above its spread."""

    def __init__(self):
        self.observation_space = Box(-np.inf, np.inf, (3,))
        self.action_space = Box(np.float32([0, -2]), np.float32([100, 2]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def observe(self):
        x, y = self.np_random.uniform(-1, 1, 2)
        return np.float32([x, 7, 50 + y])

    def step(self, action):
        return self.observe(), 0.0, False, False, {}


def lopsided_expert(observation):
    return [50 + 70 * observation[0], 1.5 * (observation[2] - 50)]


class Keyed(Clock):
    def __init__(self):
        super().__init__()
        self.observation_space = Dict([("speed", Box(-1, 1, (1,))), ("joints", Box(-1, 1, (2, 2)))])

    def observe(self):
        draws = self.np_random.uniform(-1, 1, 5).astype(np.float32)
        return {"joints": draws[1:].reshape(2, 2), "speed": draws[:1]}


def keyed_expert(observation):
    return observation["speed"] - observation["joints"][1, 0]


for _env in (Clock, Faulty, Echo, Lopsided, Keyed):
    gymnasium.register(f"{_env.__name__}-v0", _env, max_episode_steps=10)
gymnasium.register("Fuse-v0", Fuse, max_episode_steps=15)
gymnasium.register("Endless-v0", Clock)


def follow(observation):
    return observation[:1]


def eager(observation):
    return np.abs(observation[:1])


def one(observation):
    return [1.0]


def tick(observation):
    return observation[1:]


def two_values(observation):
    return [1.0, 2.0]


def not_a_number(observation):
    return [np.nan]


def fails_late(observation):
    return [1 / int(observation[1] - 5)]


def fails_when_pushed(observation, info):
    """Bears noise of 0.1, and not of 0.5."""
    if abs(info.get("executed", 1) - 1) > 0.5:
        raise OverflowError("the controller broke")
    return [1.0]


class Counter:
    """Stateful: gives the number of its earlier calls."""

    def __init__(self):
        self.calls = -1

    def __call__(self, observation):
        self.calls += 1
        return [self.calls]


def linear_policy(env, weights, biases):
    layer = np.array(weights, float), np.array(biases, float)
    return Imitator(Dense([layer], "identity"), *map(Scaling.identity, env.spaces.sizes), env.spaces)
