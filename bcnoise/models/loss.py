"""The loss: the mean squared error of standardised actions, unless the model has one of its own."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class Batch(NamedTuple):
    """Standardised observations, and the range of the right answers to each.

    Both ends equal the label, unless it is on a bound of the action box. The policy clips, so every prediction
    beyond that bound is right too, and that end is infinite.
    """

    observations: Tensor
    lowest: Tensor
    highest: Tensor

    @property
    def labels(self) -> Tensor:
        return torch.where(self.lowest.isinf(), self.highest, self.lowest).nan_to_num(posinf=0)


def mse(predictions: Tensor, batch: Batch) -> Tensor:
    """The mean squared distance from the nearest right answer."""
    nearest = predictions.detach().clamp(batch.lowest, batch.highest)
    return nn.functional.mse_loss(predictions, nearest)


def loss_of(model: nn.Module, batch: Batch) -> Tensor:
    own = getattr(model, "loss", None)
    if own is None or isinstance(own, nn.Module):
        return mse(model(batch.observations), batch)
    loss: Tensor = own(batch.observations, batch.labels)
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        raise ValueError("its loss should return a tensor with one number")
    return loss.reshape(())
