"""A whole policy as one torch module, from raw observations to actions that are not yet clipped, can be traced."""

import torch
from torch import Tensor, nn

from bcnoise.core.spaces import Array
from bcnoise.experts.onnx_policy import image_input
from bcnoise.imitator.policy import Imitator


class InTorch(nn.Module):
    """This module follows `Imitator.plan` in torch. If it `is_flat`, it takes and gives plain rows."""

    def __init__(self, policy: Imitator, is_flat: bool) -> None:
        super().__init__()
        self.policy = policy
        self._is_flat = is_flat
        self.core = policy.encoder.as_module()
        self._names = list(self.example_inputs())

    def example_inputs(self) -> dict[str, Tensor]:
        spaces = self.policy.spaces
        window = self.policy.window
        typical = _constant(self.policy.inputs.centre[: spaces.observation_size])
        if self._is_flat:
            return {"observations": typical.repeat(2, 1)}
        inputs = {"observations": typical.repeat(2, window.history, 1)} if spaces.parts else {}
        for name, frame in self.policy.shape.frames.items():
            inputs[image_input(name)] = torch.zeros(2, window.history, *frame, dtype=torch.uint8)
        if self.policy.samples:
            inputs["noise"] = torch.zeros(2, window.chunk, spaces.action_size)
        if window.tasks and self.policy.task is None:
            inputs["task"] = torch.zeros(2, len(window.tasks))
        return inputs

    def forward(self, *given: Tensor) -> Tensor:
        policy = self.policy
        if self._is_flat:
            return self._actions(given[0][:, None], {}, None, None)[:, 0]
        inputs = dict(zip(self._names, given, strict=True))
        seen = inputs.get("observations")
        frames = {name: inputs[image_input(name)].float() for name in policy.shape.frames}
        images = {name: batch.permute(0, 1, 4, 2, 3).flatten(1, 2) * (1 / 255) for name, batch in frames.items()}
        images = dict(policy.encoder.traced_images(images))
        return self._actions(seen, images, inputs["noise"].flatten(1) if policy.samples else None, inputs.get("task"))

    def _features(self, raw: Tensor) -> Tensor:
        window = self.policy.window
        seen: Tensor = window.encoded(raw, torch)
        if not window.shows_changes:
            return seen.flatten(1)
        changes = [seen[:, at] - seen[:, at - 1] for at in range(window.history - 1, 0, -1)]
        return torch.cat([seen[:, -1], *changes], dim=1)

    def _scaled(self, raw: Tensor) -> Tensor:
        coarse, rest = self.policy.inputs.centre_in_two_parts()
        return (raw - _constant(coarse) - _constant(rest)) / _constant(self.policy.inputs.scale)

    def _actions(
        self, seen: Tensor | None, images: dict[str, Tensor], noise: Tensor | None, marks: Tensor | None
    ) -> Tensor:
        policy = self.policy
        window = policy.window
        if seen is None:  # with no vectors, the features are a batch of empty rows
            any_image = next(iter(images.values()))
            features = any_image[:, 0, 0, :0]
        else:
            features = self._scaled(self._features(seen))
        if window.tasks:
            if marks is None:
                marks = _constant(window.marks(policy.task)).expand(features.shape[0], -1)
            features = torch.cat([features, marks], dim=1)
        scaled: Tensor = policy.head.act(policy.shape.predictor(self.core, features, images), noise)
        targets = scaled * _constant(policy.outputs.scale) + _constant(policy.outputs.centre)
        targets = targets.reshape(-1, window.chunk, policy.spaces.action_size)
        actions: Tensor = window.actions(targets, None if seen is None else seen[:, -1], torch)
        return actions


def _constant(values: Array) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
