"""Tasks that a memoryless network on the expert's own observation cannot do. Tests name them as `scenes:...`."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict


class Cart(gymnasium.Env):
    """Shows its position, and hides its speed, which is the last change of position. It starts at rest."""

    observation_space = Box(-np.inf, np.inf, (1,), np.float64)
    action_space = Box(-5, 5, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.speed = self.np_random.uniform(-1, 1), 0.0
        return self.observe(), {"speed": 0.0}

    def observe(self):
        return np.array([self.position])

    def step(self, action):
        self.speed += action[0]
        self.position += self.speed
        return self.observe(), -abs(self.position), False, False, {"speed": self.speed}


def by_info(observation, info):
    return [-0.3 * observation[0] - 0.8 * info["speed"]]


def by_env(observation, env):
    return [-0.3 * env.unwrapped.position - 0.8 * env.unwrapped.speed]


class ByConstructor:
    def __init__(self, env):
        self.env = env

    def __call__(self, observation):
        return by_env(observation, self.env)


def trembling(observation, env, rng):
    return by_env(observation, env) + 0.01 * rng.standard_normal(1)


class OpenCart(Cart):
    observation_space = Dict({name: Box(-np.inf, np.inf, (1,), np.float64) for name in ("position", "speed")})

    def observe(self):
        return {"position": np.array([self.position]), "speed": np.array([self.speed])}


def by_keys(observation):
    return -0.3 * observation["position"] - 0.8 * observation["speed"]


class Obstacle(gymnasium.Env):
    """Moves forward by itself. At the third step there is a pillar, 1 wide, in the middle of the way."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-2, 2, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.time = self.np_random.uniform(-0.01, 0.01), 0
        return np.array([0.0, 0.0]), {}

    def step(self, action):
        self.side, self.time = self.side + action[0], self.time + 1
        crashed = self.time == 3 and abs(self.side) < 0.5
        return np.array([round(self.side), self.time], float), 1.0, crashed, False, {"is_success": not crashed}


def either_way(observation, rng):
    return [rng.choice([-1.0, 1.0]) if observation[1] == 2 else -observation[0]]


class Signs(gymnasium.Env):
    """Shows the sign of the last action, and pays 1 for a positive one, so its episodes can be listed."""

    observation_space = Box(-1, 1, (1,), np.float64)
    action_space = Box(-100, 100, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mood = self.np_random.choice([0.5, 0.9])  # which only the expert knows
        return np.zeros(1), {}

    def step(self, action):
        return np.sign(action), float(action[0] > 0), False, False, {}


def moody(observation, env):
    return [env.unwrapped.mood]


class Spot(gymnasium.Env):
    """A bright bar is at a new place in each step, and the right action is that place. A gain is shown beside it."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space = Dict({"gain": Box(0, 1, (1,)), "top": Box(0, 255, (16, 16, 3), np.uint8)})
    action_space = Box(-2, 2, (1,))

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def picture(self):
        picture = np.zeros((16, 16, 3), np.uint8)
        picture[:, self.column] = 255, 100, 0
        return picture

    def observe(self):
        self.column, self.gain = self.np_random.integers(16), self.np_random.uniform(0.5, 1)
        return {"gain": np.float32([self.gain]), "top": self.picture()}

    def step(self, action):
        reward = -abs(action[0] - self.gain * (self.column / 7.5 - 1))
        return self.observe(), float(reward), False, False, {}

    def render(self):
        return self.picture().repeat(4, axis=0).repeat(4, axis=1)


def pointing(observation):
    return observation["gain"] * (observation["top"][0, :, 0].argmax() / 7.5 - 1)


for _env, _steps in ((Cart, 12), (OpenCart, 12), (Obstacle, 5), (Signs, 4), (Spot, 20)):
    gymnasium.register(f"{_env.__name__}-v0", _env, max_episode_steps=_steps)
