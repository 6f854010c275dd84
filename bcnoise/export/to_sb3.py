"""A policy is exported as a Stable-Baselines3 PPO agent that acts on raw observations and can go on training."""

import io
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO

from bcnoise.core.errors import InputError
from bcnoise.core.spaces import Array
from bcnoise.imitator.activations import ACTIVATIONS
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.sim.environment import Environment

_EXPLORATION = 0.1  # of the labels' spread; PPO's own σ of 1 would drown the imitator


class _SpacesOnly(gymnasium.Env[Array, Array]):
    """This environment has only spaces, since PPO takes its own from one and demands finite action bounds."""

    def __init__(self, policy: Imitator, env: Environment | None) -> None:
        largest = np.finfo(np.float32).max
        low = np.clip(policy.spaces.low, -largest, largest)
        high = np.clip(policy.spaces.high, -largest, largest)
        self.observation_space: Any = gymnasium.spaces.Box(-np.inf, np.inf, (policy.spaces.observation_size,))
        self.action_space = gymnasium.spaces.Box(low, high, dtype=low.dtype.type)
        if env is not None:
            seen: Any = env.simulator.observation_space
            self.observation_space = gymnasium.spaces.flatten_space(seen) if env.spaces.keyed else seen
            if env.spaces.bounded:
                self.action_space = env.simulator.action_space


def dense_for_sb3(policy: Imitator) -> Dense:
    """Return the policy's layers, or refuse a policy that SB3 cannot hold."""
    if policy.plain_dense is None or policy.spaces.whole:
        raise InputError(
            "Only the built-in MLP exports to SB3, and only if it maps all of one observation to one action. "
            "Give --format onnx for your own model or head, a history, a chunk, --observe, images, angles or tasks."
        )
    if not policy.plain_dense.ends_linearly:
        raise InputError("Only imitators export to SB3. This is an expert: use the zoo folder that it came from.")
    return policy.plain_dense


def to_sb3(policy: Imitator, env: Environment | None) -> bytes:
    dense = dense_for_sb3(policy)
    activation = getattr(torch.nn, ACTIVATIONS[dense.activation].module)
    options = {"net_arch": dense.widths[1:-1], "activation_fn": activation}
    agent = PPO("MlpPolicy", _SpacesOnly(policy, env), policy_kwargs=options, device="cpu")
    hidden = list(agent.policy.mlp_extractor.policy_net)[::2]  # an activation follows each
    linears = [*hidden, agent.policy.action_net]
    # SB3 has no place for the scalings, so they are folded into the first and last layers.
    unscaled = Scaling.identity(policy.spaces.observation_size), Scaling.identity(policy.spaces.action_size)
    folded = dense.rescaled((policy.inputs, policy.outputs), unscaled)
    for linear, layer in zip(linears, folded.layers, strict=True):
        linear.load_state_dict({"weight": torch.from_numpy(layer.weights.T), "bias": torch.from_numpy(layer.biases)})
    with torch.no_grad():
        agent.policy.log_std.copy_(torch.from_numpy(np.log(_EXPLORATION * policy.outputs.scale)))
    content = io.BytesIO()
    agent.save(content)
    return content.getvalue()


def sb3_actions(content: bytes, observations: Array) -> Array:
    """Run an exported agent. `content` must come from `to_sb3`, since SB3's loader runs what it reads."""
    agent = PPO.load(io.BytesIO(content), device="cpu")
    shaped = observations.reshape(len(observations), *(agent.observation_space.shape or ()))
    return np.asarray(agent.predict(shaped, deterministic=True)[0]).reshape(len(observations), -1)
