"""The task of `batches`, behind the interface of rsl_rl and of its earlier releases."""

import torch
from batches import LIMIT, UNLUCKY
from rsl_rl.env import VecEnv
from tensordict import TensorDict


class Legged(VecEnv):
    """It starts with its episodes under way, and writes into the same tensors at every step."""

    def __init__(self, slots=16, seed=0, final=False, endless=False):
        self.num_envs, self.num_actions, self.max_episode_length = slots, 1, LIMIT
        self.device, self.cfg = "cpu", {}
        self.final, self.endless = final, endless
        self.generator = torch.Generator().manual_seed(seed)
        self.episode_length_buf = torch.randint(3, LIMIT, (slots,), generator=self.generator)
        self.state = torch.stack([torch.ones(slots), self.episode_length_buf.float()], dim=1)

    def get_observations(self):
        return TensorDict({"policy": self.state, "critic": self.state.repeat(1, 2)}, batch_size=[self.num_envs])

    def step(self, actions):
        self.episode_length_buf += 1
        self.state[:, 1] = self.episode_length_buf
        time_outs = (self.episode_length_buf >= LIMIT) & (not self.endless)
        dones = time_outs | ((self.state[:, 0] < UNLUCKY) & (self.episode_length_buf == 2))
        extras = {"time_outs": time_outs, "success": time_outs, "log": {"/mean": 0.0}}
        if self.final:
            extras["final_obs"] = Legged.get_observations(self).clone()
        self.episode_length_buf[dones] = 0
        self.state[dones, 0] = torch.rand(int(dones.sum()), generator=self.generator)
        self.state[dones, 1] = 0
        return Legged.get_observations(self), actions[:, 0].clone(), dones.long(), extras


class OlderLegged(Legged):
    def __init__(self, release):
        super().__init__()
        self.release = release

    def get_observations(self):
        return self.state if self.release == 1 else (self.state, {"observations": {"critic": self.state.repeat(1, 2)}})

    def get_privileged_observations(self):
        return self.state.repeat(1, 2)

    def step(self, actions):
        groups, rewards, dones, extras = super().step(actions)
        if self.release == 1:
            return groups["policy"], groups["critic"], rewards, dones.bool(), extras
        return groups["policy"], rewards, dones, extras | {"observations": {"critic": groups["critic"]}}
