"""A policy as a Stable-Baselines3 PPO agent that acts on raw observations and can go on training."""

import io
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO

from bcnoise.core.errors import InputError
from bcnoise.core.spaces import Array
from bcnoise.imitator.mlp import MLP
from bcnoise.imitator.mlp_module import ACTIVATIONS
from bcnoise.imitator.scaling import Scaling
from bcnoise.sim.environment import Environment

_EXPLORATION = 0.1  # of the labels' spread; PPO's own σ of 1 would drown the imitator


class _SpacesOnly(gymnasium.Env[Array, Array]):
    """PPO takes its spaces from an environment, and demands finite action bounds."""

    def __init__(self, policy: MLP, env: Environment | None) -> None:
        largest = np.finfo(np.float32).max
        low, high = (np.clip(b, -largest, largest) for b in (policy.spaces.low, policy.spaces.high))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (policy.spaces.observation_size,))
        self.action_space = gymnasium.spaces.Box(low, high, dtype=low.dtype.type)
        if env is not None:
            with env.make() as real:
                seen: Any = real.observation_space
                if env.spaces.keyed:
                    seen = gymnasium.spaces.flatten_space(seen)
                self.observation_space = seen
                if env.spaces.bounded:
                    self.action_space = real.action_space


def to_sb3(policy: MLP, env: Environment | None) -> bytes:
    if policy.squash or policy.input_limit or policy.output_limit or policy.activation not in ACTIVATIONS:
        raise InputError("Only imitators export to SB3. This is an expert: use the zoo folder that it came from.")
    hidden = [len(biases) for _, biases in policy.layers[:-1]]
    options = {"net_arch": hidden, "activation_fn": ACTIVATIONS[policy.activation]}
    agent = PPO("MlpPolicy", _SpacesOnly(policy, env), policy_kwargs=options, device="cpu")
    linears = [*list(agent.policy.mlp_extractor.policy_net)[::2], agent.policy.action_net]
    # SB3 has no place for the scalings, so they are folded into the first and last layers.
    layers = policy.layers_for(*map(Scaling.identity, policy.spaces.sizes))
    for linear, (weights, biases) in zip(linears, layers, strict=True):
        linear.load_state_dict({"weight": torch.from_numpy(weights.T), "bias": torch.from_numpy(biases)})
    with torch.no_grad():
        agent.policy.log_std.copy_(torch.from_numpy(np.log(_EXPLORATION * policy.outputs.scale)))
    content = io.BytesIO()
    agent.save(content)
    return content.getvalue()


def sb3_actions(content: bytes, observations: Array) -> Array:
    """`content` must come from `to_sb3`: SB3's loader runs what it reads."""
    agent = PPO.load(io.BytesIO(content), device="cpu")
    shaped = observations.reshape(len(observations), *(agent.observation_space.shape or ()))
    return np.asarray(agent.predict(shaped, deterministic=True)[0]).reshape(len(observations), -1)
