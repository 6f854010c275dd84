"""The loss is the head's, unless the user's model has one of its own."""

import inspect
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.encoders.base import seeded_torch
from bcnoise.imitator.heads import HEADS
from bcnoise.imitator.heads.base import Batch, Head
from bcnoise.imitator.shapes import as_tensors


def training_loss(model: nn.Module, blueprint: Blueprint, batch: Batch) -> Tensor:
    head = blueprint.head
    added = head.added_in_training(batch)
    inputs = torch.cat([batch.observations, *added], dim=1) if added else batch.observations
    arguments = blueprint.shape.arguments(inputs, as_tensors(batch.images))
    own = getattr(model, "loss", None)
    if own is None:
        loss = head.loss(model(*arguments).float(), batch)
    elif "mask" in inspect.signature(own).parameters:
        mask = torch.ones_like(batch.labels) if batch.mask is None else batch.mask
        loss = own(*arguments, batch.labels, mask=mask)
    else:
        loss = own(*arguments, _targets_without_padding(model, head, arguments, batch))
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        raise ValueError("its loss should return a tensor with one number")
    return loss.reshape(()) if loss.ndim else loss


def _targets_without_padding(model: nn.Module, head: Head, arguments: tuple[Any, ...], batch: Batch) -> Tensor:
    """Fill the targets past an episode's end with the model's own predictions, for a loss that takes no mask.

    They then count as no error.
    """
    if batch.mask is None:
        return batch.labels
    modes = {module: module.training for module in model.modules()}
    with torch.no_grad():
        noise = torch.zeros_like(batch.labels) if head.samples else None
        predictions = head.actions(model.eval()(*arguments).float(), noise)
    for module, mode in modes.items():
        module.training = mode
    return torch.where(batch.mask.bool(), batch.labels, predictions)


def validation_loss(model: nn.Module, blueprint: Blueprint, batch: Batch) -> Tensor:
    """Return the mean squared error of the actions, whatever the head, so that heads and models can be compared."""
    predict = blueprint.shape.predictor(model, batch.observations, as_tensors(batch.images))
    actions = blueprint.head.typical_actions(predict, torch.zeros_like(batch.lowest))
    if not isinstance(actions, Tensor) or actions.shape != batch.lowest.shape:
        found = tuple(getattr(actions, "shape", ()))
        raise ValueError(f"its actions should be a tensor of the shape {tuple(batch.lowest.shape)}, and have {found}")
    return HEADS["mse"].loss(actions, batch)


def check_trainable(blueprint: Blueprint) -> None:
    """Try the user's model or head on one batch, before any long work."""
    blueprint.encoder.check(blueprint)
    shape = blueprint.shape
    _, size = blueprint.window.sizes(blueprint.spaces)
    labels = torch.zeros(4, size)
    observations = torch.linspace(-1, 1, 4)[:, None].repeat(1, shape.features + len(blueprint.window.tasks))
    _, stacks = shape.examples(4)
    held = {}
    for part in blueprint.spaces.images:
        height, width, channels = blueprint.encoder.held_shape(blueprint, part)
        pixels = np.resize(stacks[part.name], (4, height, width, blueprint.window.history * channels))
        held[part.name] = torch.from_numpy(pixels)
    batch = Batch(observations, labels, labels, images=held)
    with blueprint.blamed("on a first batch"), seeded_torch(0):
        model = blueprint.encoder.new_module(blueprint, 0, as_tensors(stacks))
        training_loss(model.train(), blueprint, batch).backward()
        with torch.no_grad():
            validation_loss(model.eval(), blueprint, batch)
