"""The heads: how a model's prediction is held against the labels, unless the model has a loss of its own."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bcnoise.imitator.own_model import as_arguments


class Batch(NamedTuple):
    """Standardised windows of observations, and the range of the right answers for each one's chunk of actions.

    Both ends equal the label, unless it is on a bound of the action box. The policy clips, so every prediction
    beyond that bound is right too, and that end is infinite.
    """

    observations: Tensor
    lowest: Tensor
    highest: Tensor
    mask: Tensor | None = None  # 0 where a chunk runs past its episode's end, and the last label is repeated
    images: Mapping[str, Tensor] | None = None  # uint8 stacks of frames, with the channels last

    @property
    def labels(self) -> Tensor:
        return torch.where(self.lowest.isinf(), self.highest, self.lowest).nan_to_num(posinf=0)

    def nearest_answers(self, predictions: Tensor) -> Tensor:
        return predictions.detach().clamp(self.lowest, self.highest)

    def mean(self, errors: Tensor) -> Tensor:
        return errors.mean() if self.mask is None else (errors * self.mask).sum() / self.mask.sum()


def mse(predictions: Tensor, batch: Batch) -> Tensor:
    """The mean squared distance from the nearest right answer."""
    nearest = batch.nearest_answers(predictions)
    if batch.mask is None:  # one fused operation, which a small network notices
        return nn.functional.mse_loss(predictions, nearest)
    return batch.mean((predictions - nearest).square())


def l1(predictions: Tensor, batch: Batch) -> Tensor:
    """The mean absolute distance, which a rare wild label moves less."""
    return batch.mean((predictions - batch.nearest_answers(predictions)).abs())


def flow(predictions: Tensor, batch: Batch) -> Tensor:
    """Flow matching (Lipman et al., 2023), in the form that predicts where a straight path from noise will end."""
    return batch.mean((predictions - batch.labels).square())


HEADS = {"mse": mse, "l1": l1, "flow": flow}


def loss_of(model: nn.Module, batch: Batch, head: str = "mse") -> Tensor:
    inputs = _with_a_point_on_the_path(batch) if head == "flow" else batch.observations
    arguments = as_arguments(inputs, batch.images) if batch.images else (inputs,)
    own = getattr(model, "loss", None)
    if own is None:
        return HEADS[head](model(*arguments).float(), batch)
    if "mask" in inspect.signature(own).parameters:
        mask = torch.ones_like(batch.labels) if batch.mask is None else batch.mask
        loss = own(*arguments, batch.labels, mask=mask)
    else:
        loss = own(*arguments, _targets_without_padding(model, arguments, batch))
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        raise ValueError("its loss should return a tensor with one number")
    return loss.reshape(())


def _targets_without_padding(model: nn.Module, arguments: tuple[Any, ...], batch: Batch) -> Tensor:
    """For a loss that takes no mask, a target past the episode's end is the model's own prediction, and no error."""
    if batch.mask is None:
        return batch.labels
    modes = {module: module.training for module in model.modules()}
    with torch.no_grad():
        predictions = model.eval()(*arguments).float()
    for module, mode in modes.items():
        module.training = mode
    return torch.where(batch.mask.bool(), batch.labels, predictions)


def validation_loss(model: nn.Module, batch: Batch, head: str) -> Tensor:
    """Always the mean squared error, so that heads can be compared. At a path's start, a flow predicts the mean."""
    start = batch.lowest.new_zeros(len(batch.lowest), batch.lowest.shape[1] + 1)
    inputs = torch.hstack([batch.observations, start]) if head == "flow" else batch.observations
    return mse(model(*as_arguments(inputs, batch.images)), batch)


def _with_a_point_on_the_path(batch: Batch) -> Tensor:
    """The observations, a point on the line from noise to the labels, and how far along it that is."""
    labels = batch.labels
    time = torch.rand(len(labels), 1, device=labels.device)
    return torch.hstack([batch.observations, torch.lerp(torch.randn_like(labels), labels, time), time])
