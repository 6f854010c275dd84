"""Flow matching (Lipman et al., 2023) samples one of several ways to act."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bcnoise.imitator.heads.base import Batch, Head, Predict

if TYPE_CHECKING:
    from torch import Tensor

_STEPS = 8  # stored policies act with this number


class FlowHead(Head):
    """Under flow matching, the network predicts the end of a straight path from noise.

    It is given a point on that path, and how far along the point is.
    """

    name = "flow"
    samples = True
    acts_on_arrays = True

    def added_inputs(self, size: int) -> int:
        return size + 1

    def added_in_training(self, batch: Batch) -> Sequence[Tensor]:
        import torch

        labels = batch.labels
        time = torch.rand(len(labels), 1, device=labels.device)
        return torch.lerp(torch.randn_like(labels), labels, time), time

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        return batch.mean((outputs - batch.labels).square())

    def act(self, predict: Predict, noise: Any) -> Any:
        """Take Euler steps from the noise, each towards the end that the network predicts."""
        sample = noise
        start = 0 * noise[:, :1]  # an array or a tensor, as the noise is
        for step in range(_STEPS):
            end = predict(sample, start + step / _STEPS)
            sample = sample + (end - sample) / (_STEPS - step)
        return sample

    def typical_actions(self, predict: Predict, zeros: Tensor) -> Any:
        """Return the mean action, which is what the network predicts at a path's start."""
        return predict(zeros, zeros[:, :1])
