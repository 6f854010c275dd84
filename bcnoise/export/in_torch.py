"""A whole policy as one torch module, from raw observations to actions that are not yet clipped, for tracing."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bcnoise.core.images import as_last
from bcnoise.core.spaces import Array
from bcnoise.experts.onnx_policy import image_input
from bcnoise.imitator.convolutions import Convolution
from bcnoise.imitator.mlp import MLP
from bcnoise.imitator.mlp_module import MLPModel
from bcnoise.imitator.own_model import TorchPolicy
from bcnoise.imitator.windowed import Windowed


class InTorch(nn.Module):
    """It follows `Windowed.plan`. A policy with no window takes and gives plain rows."""

    def __init__(self, policy: TorchPolicy | Windowed) -> None:
        super().__init__()
        core = policy.core if isinstance(policy, Windowed) else policy
        self.policy = policy
        self.takes_images = isinstance(core, TorchPolicy)
        self.core = MLPModel(core.layers, core.activation).float() if isinstance(core, MLP) else core.module
        self._names = list(self.example_inputs())

    def example_inputs(self) -> dict[str, Tensor]:
        policy = self.policy
        spaces = self.policy.spaces
        typical = _constant(policy.inputs.centre[: spaces.observation_size])
        if not isinstance(policy, Windowed):
            return {"observations": typical.repeat(2, 1)}
        window = policy.window
        inputs = {"observations": typical.repeat(2, window.history, 1)} if spaces.parts else {}
        for part in spaces.images:
            inputs[image_input(part.name)] = torch.zeros(2, window.history, *as_last(part.shape), dtype=torch.uint8)
        return inputs | ({"noise": torch.zeros(2, window.chunk, spaces.action_size)} if window.flow_steps else {})

    def forward(self, *inputs: Tensor) -> Tensor:
        policy = self.policy
        if isinstance(policy, Windowed):
            return self._plan(policy, dict(zip(self._names, inputs, strict=True)))
        return self._unscaled(self.core(self._scaled(inputs[0])))

    def _plan(self, policy: Windowed, inputs: dict[str, Tensor]) -> Tensor:
        window = policy.window
        seen = inputs.get("observations")
        frames = {part.name: inputs[image_input(part.name)].float() for part in policy.spaces.images}
        stacks = {name: batch.permute(0, 1, 4, 2, 3).flatten(1, 2) * (1 / 255) for name, batch in frames.items()}
        known = [_encoded(layers, stacks[name]) for name, layers in policy.encoders.items()]
        if seen is None:
            known += [] if known else [next(iter(stacks.values()))[:, 0, 0, :0]]
        else:
            changes = [seen[:, at] - seen[:, at - 1] for at in range(window.history - 1, 0, -1)]
            known.append(self._scaled(torch.cat([seen[:, -1], *changes], dim=1)))
        images = [stacks] if stacks and self.takes_images else []
        if window.flow_steps:
            scaled = inputs["noise"].flatten(1)
            for step in range(window.flow_steps):
                time = torch.ones_like(scaled[:, :1]) * (step / window.flow_steps)
                end = self.core(torch.cat([*known, scaled, time], dim=1), *images)
                scaled = scaled + (end - scaled) / (window.flow_steps - step)
        else:
            scaled = self.core(torch.cat(known, dim=1), *images)
        offsets = self._unscaled(scaled).reshape(-1, window.chunk, policy.spaces.action_size)
        return offsets + seen[:, -1:, list(window.anchors)] if seen is not None and window.anchors else offsets

    def _scaled(self, raw: Tensor) -> Tensor:
        """The centre is taken off in two parts, since it can be far larger than the spread."""
        centre = self.policy.inputs.centre
        scale = self.policy.inputs.scale
        coarse = centre.astype(np.float32)
        return (raw - _constant(coarse) - _constant(centre - coarse)) / _constant(scale)

    def _unscaled(self, scaled: Tensor) -> Tensor:
        return scaled * _constant(self.policy.outputs.scale) + _constant(self.policy.outputs.centre)


def _encoded(layers: Sequence[Convolution], maps: Tensor) -> Tensor:
    for layer in layers:
        weights = _constant(layer.weights.transpose(3, 2, 0, 1).copy())
        maps = nn.functional.conv2d(maps, weights, _constant(layer.biases), layer.stride).relu()
    return maps.permute(0, 2, 3, 1).flatten(1)


def _constant(values: Array) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
