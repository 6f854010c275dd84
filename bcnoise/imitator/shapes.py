"""A network's shape says what it takes and gives, and how a torch module is called with that."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bcnoise.core.images import Pixels, Shape, as_last
from bcnoise.core.spaces import Array, Images, Spaces
from bcnoise.imitator.heads.base import Head, Predict
from bcnoise.imitator.windows import Window

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True)
class NetworkShape:
    """A network's shape sizes its inputs and outputs. A row has the window's features, the task, then the head's."""

    window: Window
    columns: int  # of one observation
    added: int  # inputs that say the task, and then those that the head adds
    outputs: int
    frames: Mapping[str, Shape]  # by name: height, width and channels

    @classmethod
    def of(cls, spaces: Spaces, window: Window, head: Head) -> Self:
        _, actions = window.sizes(spaces)
        frames = {part.name: as_last(part.shape) for part in spaces.images}
        added = len(window.tasks) + head.added_inputs(actions)
        return cls(window, window.columns(spaces), added, head.outputs(actions), frames)

    @property
    def features(self) -> int:
        return self.window.history * self.columns

    @property
    def inputs(self) -> int:
        return self.features + self.added

    def arguments(self, x: Tensor, images: Mapping[str, Tensor]) -> tuple[Any, ...]:
        """Return the arguments of a module's `forward`. A sequence gets an axis for its steps."""
        if self.window.sequence:
            import torch

            history = self.window.history
            steps = torch.stack([x[:, at * self.columns : (at + 1) * self.columns] for at in range(history)], dim=1)
            added = x[:, None, self.features :].expand(-1, history, -1)
            x = torch.cat([steps, added], dim=2) if self.added else steps
            images = {name: _by_step(stack, history) for name, stack in images.items()}
        return (x, images) if images else (x,)

    def predictor(self, module: nn.Module, features: Tensor, images: Mapping[str, Tensor]) -> Predict:
        """Return the function through which a head calls a torch module."""
        import torch

        def predict(*added: Tensor) -> Any:
            x = torch.cat([features, *added], dim=1) if added else features
            return module(*self.arguments(x, images))

        return predict

    def examples(self, count: int) -> tuple[Array, Images]:
        """Return inputs to try a network on. The images come from a formula, so that they need not be stored."""
        stacks = {}
        for name, (height, width, channels) in self.frames.items():
            shape = count, height, width, self.window.history * channels
            ramp = np.arange(math.prod(shape)).reshape(shape)
            stacks[name] = (ramp * 37 % 251).astype(np.uint8)
        return np.random.default_rng(0).standard_normal((count, self.inputs), np.float32), stacks


def _by_step(stack: Tensor, history: int) -> Tensor:
    count, channels, height, width = stack.shape
    return stack.reshape(count, history, channels // history, height, width)


def stacked(frames: Pixels) -> Pixels:
    """Put the steps of (batch, history, height, width, channels) side by side as channels, the oldest first."""
    count, _, height, width, _ = frames.shape
    return frames.transpose(0, 2, 3, 1, 4).reshape(count, height, width, -1)


def as_tensors(stacks: Mapping[str, Array | Tensor] | None) -> dict[str, Tensor]:
    """Turn uint8 stacks with the channels last into what torch takes: floats from 0 to 1 with the channels first."""
    import torch

    stacks = stacks or {}
    return {name: torch.as_tensor(stack).permute(0, 3, 1, 2).float().mul_(1 / 255) for name, stack in stacks.items()}
