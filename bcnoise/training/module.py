"""The LightningModule regresses a model on the expert's labels."""

import math
from contextlib import nullcontext
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from bcnoise.core.seeds import derive_seed
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.heads.base import Batch
from bcnoise.training.batches import Batches
from bcnoise.training.loss import training_loss, validation_loss
from bcnoise.training.soap import SOAP

_WARM_UP = 0.03


def learning_rate_share(update: int, updates: range) -> float:
    """Return the share of the learning rate at an update: a short linear warm-up, then a cosine down to zero."""
    done = update - updates.start
    return min((done + 1) / (_WARM_UP * len(updates)), 1) * (1 + math.cos(math.pi * done / len(updates))) / 2


class CloningModule(LightningModule):
    """The cloning module trains `model` for one round of `updates`, and logs `val_loss`.

    Lightning's hooks around each single update, and logging `train_loss`, slow a small network down. So they run only
    if `hooks` asks for them. `mixed` computes the training passes in bfloat16. The weights, and so the saved policy,
    stay in float32.
    """

    def __init__(
        self,
        model: nn.Module,
        blueprint: Blueprint,
        seed: int,
        updates: range,
        hooks: bool = False,
        mixed: bool = False,
    ) -> None:
        super().__init__()
        self.automatic_optimization = False  # a step makes many updates
        self.model = model
        self.blueprint = blueprint
        self.settings = blueprint.settings
        self.seed = seed
        self.updates = updates
        self.lr = self.settings.lr
        self.hooks = hooks
        self.mixed = mixed
        self.updates_done = updates.start
        self.optimizer_state: dict[str, Any] | None = None  # to resume from

    def forward(self, *inputs: Any) -> Tensor:
        actions: Tensor = self.model(*inputs)
        return actions

    def training_step(self, batches: Batches, batch_idx: int) -> Tensor:
        optimizer = self.optimizers() if self.hooks else self.optimizers(use_pl_optimizer=False)
        assert not isinstance(optimizer, list)
        backward = self.manual_backward if self.hooks else Tensor.backward
        precision = torch.autocast(self.device.type, torch.bfloat16) if self.mixed else nullcontext()
        # torch.manual_seed takes milliseconds, to note the seed for every kind of device.
        seed_with = torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed
        seed_with(derive_seed(self.seed, "dropout", batches.updates.start))  # so that resuming is exact
        losses = []
        for update, batch in zip(batches.updates, batches, strict=True):
            optimizer.param_groups[0]["lr"] = self.lr * learning_rate_share(update, self.updates)
            with precision:
                loss = training_loss(self.model, self.blueprint, batch)
            optimizer.zero_grad()
            backward(loss)
            if self.settings.gradient_clip is not None:
                nn.utils.clip_grad_norm_(self.parameters(), self.settings.gradient_clip)
            optimizer.step()
            losses.append(loss.detach())
        self.updates_done = batches.updates.stop
        mean_loss = torch.stack(losses).mean()
        if self.hooks:
            self.log("train_loss", mean_loss, batch_size=1)
        return mean_loss

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.log("val_loss", validation_loss(self.model, self.blueprint, batch), batch_size=len(batch.lowest))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        optimizer: torch.optim.Optimizer
        decay = self.settings.weight_decay
        if self.settings.optimizer == "soap":
            optimizer = SOAP(self.parameters(), self.lr, decay)
        else:
            optimizer = torch.optim.Adam(
                self.parameters(),
                self.lr,
                betas=(0.9, 0.99),
                weight_decay=decay,
                decoupled_weight_decay=True,
                fused=True,
            )
        if self.optimizer_state is not None:
            optimizer.load_state_dict(self.optimizer_state)
        return optimizer

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["bcnoise"] = checkpoint.get("bcnoise", {}) | {"updates": self.updates_done}
