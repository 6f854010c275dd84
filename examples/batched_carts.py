"""A small simulator with the interface of rsl_rl's VecEnv: carts that are to stop at the origin, on a short track."""

import numpy as np
import torch
from torch import Tensor


class Carts:
    num_actions = 1
    max_episode_length = 100
    device = "cpu"

    def __init__(self, num_envs: int = 64) -> None:
        self.num_envs = num_envs
        self.episode_length_buf = torch.zeros(num_envs, dtype=torch.long)
        self.state = torch.zeros(num_envs, 2)  # position and speed
        self.mass = torch.ones(num_envs, 1)

    def get_observations(self) -> dict[str, Tensor]:
        return {"policy": self.state.clone(), "critic": torch.hstack([self.state, self.mass])}

    def step(self, actions: Tensor) -> tuple[dict[str, Tensor], Tensor, Tensor, dict[str, Tensor]]:
        self.state[:, 1:] += 0.1 * actions.clamp(-2, 2) / self.mass
        self.state[:, :1] += 0.1 * self.state[:, 1:]
        self.episode_length_buf += 1
        distance = self.state[:, 0].abs()
        time_outs = self.episode_length_buf >= self.max_episode_length
        dones = time_outs | (distance > 2)

        count = int(dones.sum())
        self.state[dones] = 2 * torch.rand(count, 2) - 1
        self.mass[dones] = 0.5 + torch.rand(count, 1)
        self.episode_length_buf[dones] = 0
        return self.get_observations(), 2 - distance, dones, {"time_outs": time_outs}


def teacher(observation: dict[str, np.ndarray]) -> list[float]:
    position, speed, mass = observation["critic"]
    return [-mass * (position + 1.5 * speed)]
