"""Environments and experts that break the usual assumptions. Tests name them as `rigs:...`.

All are one plant: a level that starts in [1, 2], moves by the action, and is paid minus its size. `halve` halves
it at each of ten steps, so that an episode from x returns -x (1 - 2^-10).
"""

import ctypes

import gymnasium
import numpy as np
from gymnasium.spaces import Box

SHARE = 1 - 2**-10
DEVICE = {}
LOG = []


class Level(gymnasium.Env):
    observation_space = Box(-np.inf, np.inf, (1,), np.float64)
    action_space = Box(-5, 5, (1,), np.float64)

    def __init__(self, gain=1.0, leak=0.0, model=None):
        self.gain, self.leak, self.state = gain, leak, {}

    def start(self):
        return self.np_random.uniform(1, 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state["level"], self.time = self.start(), 0
        return np.array([self.state["level"]]), {}

    def step(self, action):
        self.time += 1
        self.state["level"] += self.gain * action[0] - self.leak
        return np.array([self.state["level"]]), -abs(self.state["level"]), False, False, {}


class Shared(Level):
    def __init__(self):
        super().__init__()
        self.state = DEVICE


class SharedBonus(Level):
    """Instances share only what the last step pays, which is the start."""

    def start(self):
        DEVICE["bonus"] = super().start()
        return DEVICE["bonus"]

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + DEVICE["bonus"] * (self.time == 10), *rest


class Licensed(Level):
    def __init__(self, seats=1):
        if LOG.count("open") - LOG.count("close") >= seats:
            raise RuntimeError("no seat is free")
        super().__init__()
        LOG.append("open")

    def close(self):
        LOG.append("close")


class Unseeded(Level):
    generator = np.random.default_rng(0)

    def start(self):
        return self.generator.uniform(1, 2)


class SeededOnce(Level):
    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng(0)

    def start(self):
        return self.generator.uniform(1, 2)


class LateCoin(Level):
    def __init__(self):
        super().__init__()
        self.generator = np.random.default_rng(0)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 100 * (self.time == 50 and self.generator.random() < 0.5), *rest


class Docking(Level):
    """Succeeds if it ends within 0.01 of zero, which the return hardly shows. Each step below zero costs 1."""

    def step(self, action):
        observation, *rest, _ = super().step(action)
        return observation, *rest, {"is_success": abs(observation[0]) < 0.01, "cost": observation[0] < 0}


class Gusty(Docking):
    """`halve` succeeds in exactly 90% of episodes, since a gust that follows from the seed spoils the rest."""

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, {"is_success": info["is_success"] and self.np_random.random() < 0.9}


class Built(Docking):
    """Its constructor draws its motor. `halve` succeeds with three in four of them."""

    generator = np.random.default_rng(0)

    def __init__(self):
        super().__init__(gain=1.0 if self.generator.random() < 0.75 else 0.1)


class Deck(Docking):
    """Plays 200 starts in turn, from near to far. `halve` fails from the last quarter."""

    turn = -1

    def start(self):
        self.turn += 1
        return 10.24 * (self.turn % 200 + 0.5) / 150


class Few(Docking):
    """Draws one of eight starts without its seed. `halve` fails from one."""

    generator = np.random.default_rng(0)

    def start(self):
        return self.generator.choice([1, 2, 3, 4, 5, 6, 7, 100.0])


class TwoStarts(Gusty):
    def start(self):
        return self.np_random.choice([1.0, 2.0])


class Passing(Level):
    """`halve` sets the flag on its way to zero, and ends without it. It terminates if it goes below -1."""

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, observation[0] < -1, False, {"success": 0.1 < observation[0] < 0.3}


class Fixed(Level):
    def start(self):
        return 2.0


class Chatty(Level):
    def start(self):
        ctypes.CDLL(None).printf(b"ready\n")
        return super().start()


for _env in (
    *(Level, Shared, SharedBonus, Licensed, Unseeded, SeededOnce, LateCoin, Docking, Fixed, Chatty),
    *(Gusty, Built, Deck, Few, TwoStarts, Passing),
):
    gymnasium.register(f"{_env.__name__}-v0", f"rigs:{_env.__name__}", max_episode_steps=10)
gymnasium.register("Level-v1", Level, max_episode_steps=10, kwargs={"leak": 0.1})


def halve(observation):
    return -observation / 2


def biased(observation):
    """Settles at -0.02, so that it ends with nearly the expert's return and never succeeds."""
    return -observation / 2 - 0.01


def wild(observation):
    """The expert, except from a start above 1.7, where it is off by 2."""
    return -observation / 2 + 2 * (observation > 1.7)


def hasty(observation):
    """It has the higher return, since it is near zero at once. From a start above 1.5 it stays too far to succeed."""
    return -observation + 0.02 * (observation > 1.5) + observation * (abs(observation - 0.02) < 1e-9)


_jitter = np.random.default_rng(0)


def shaky(observation):
    return -observation / 2 + 0.3 * _jitter.standard_normal()


def slips(observation):
    """Random only now and then."""
    return -observation / 2 + (_jitter.random() < 0.2)


class Shaky:
    """Random, and with state of its own for each episode."""

    def __init__(self):
        self.drift = 0.0

    def __call__(self, observation):
        self.drift += 0.1 * _jitter.standard_normal()
        return -observation / 2 + self.drift


class Derivative:
    def __init__(self):
        self.last = None

    def __call__(self, observation):
        change = 0 if self.last is None else observation - self.last
        self.last = observation
        return -observation / 2 - 0.1 * change


class Resettable(Derivative):
    def reset(self):
        self.last = None


class InTheModule:
    """Forgets when it is made, and shares its memory with every other instance."""

    def __init__(self):
        DEVICE["memory"] = Derivative()

    def __call__(self, observation):
        return DEVICE["memory"](observation)


derivative, resettable = Derivative(), Resettable()


def integrating(observation):
    DEVICE["sum"] = DEVICE.get("sum", 0) + observation
    return -observation / 2 - 0.001 * DEVICE["sum"]


def waving(observation):
    DEVICE["calls"] = DEVICE.get("calls", 0) + 1
    return -observation / 2 + 0.1 * np.sin(DEVICE["calls"])


def delayed(observation):
    DEVICE["queue"] = [*DEVICE.get("queue", 3 * [0 * observation]), -observation / 10]
    return DEVICE["queue"].pop(0)


def warming_up(observation):
    """Its state stops changing after five calls."""
    DEVICE["calls"] = DEVICE.get("calls", 0) + 1
    return -observation / 2 * min(DEVICE["calls"] / 5, 1)


def shaky_derivative(observation):
    return derivative(observation) + 0.001 * _jitter.standard_normal()


def make_level():
    return gymnasium.wrappers.TimeLimit(Level(), 10)
