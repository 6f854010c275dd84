"""In the paper's two toy problems, a small error grows by a factor L_p at each step."""

from typing import Any

import gymnasium
import numpy as np

from bcnoise.core.spaces import Array

L_P = 1.15
L_R = 1.0
GAMMA = 0.9
HORIZON = 400  # 0.9 ** 400 is below the resolution of a float64


def example2_value(states: Array | float, gamma: float = GAMMA) -> Array:
    """Return the value function of Example 2, V(s) = L_r Σ γ^k clip(L_p^k s, -1, 1)."""
    steps = np.arange(HORIZON)
    rewards = L_R * np.clip(np.multiply.outer(states, L_P**steps), -1, 1)
    return np.asarray(rewards @ gamma**steps)


class Theorem4Env(gymnasium.Env[Array, Array]):
    """Theorem 4's MDP steps to s' = clip(L_p (s + a), 0, 1) from s = 0, with reward -L_r s. The best action is 0."""

    def __init__(self, l_p: float = L_P, l_r: float = L_R) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float64)
        self.action_space = gymnasium.spaces.Box(0, 1, (1,), np.float64)
        self._l_p = l_p
        self._l_r = l_r
        self._state = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = 0.0
        return np.array([self._state]), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        reward = -self._l_r * self._state
        self._state = min(max(self._l_p * (self._state + float(action[0])), 0.0), 1.0)
        return np.array([self._state]), reward, False, False, {}
