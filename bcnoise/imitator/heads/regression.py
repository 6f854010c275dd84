"""The network's outputs are the actions themselves under these two heads, which differ only in their loss."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bcnoise.imitator.heads.base import Batch, Head

if TYPE_CHECKING:
    from torch import Tensor


class MeanHead(Head):
    """The mean head's loss is the mean squared distance from the nearest right answer."""

    name = "mse"
    outputs_are_actions = True
    acts_on_arrays = True

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        from torch.nn.functional import mse_loss

        nearest = batch.nearest_answers(outputs)
        if batch.mask is None:  # one fused operation, which a small network notices
            return mse_loss(outputs, nearest)
        return batch.mean((outputs - nearest).square())


class MedianHead(Head):
    """The median head's loss is the mean absolute distance, which a rare wild label moves less."""

    name = "l1"
    outputs_are_actions = True
    acts_on_arrays = True

    def loss(self, outputs: Tensor, batch: Batch) -> Tensor:
        return batch.mean((outputs - batch.nearest_answers(outputs)).abs())
