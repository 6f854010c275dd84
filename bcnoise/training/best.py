"""The best checkpoint is the one with the lowest validation loss."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor

from bcnoise.core.files import Json
from bcnoise.training.module import CloningModule


@dataclass(frozen=True)
class Best:
    """The best weights so far are kept with their validation loss, and with the latest loss to compare it to."""

    update: int
    loss: float
    weights: dict[str, Tensor]
    latest_loss: float


class KeepBest(Callback):
    """This callback keeps the best of the `candidates`. Snapshots add none, so that watching changes nothing."""

    def __init__(self, module: CloningModule, candidates: Collection[int], best: Best | None) -> None:
        self._module = module
        self._candidates = candidates
        self.best = best

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loss = float(trainer.callback_metrics["val_loss"])
        update = self._module.updates_done
        best = self.best
        if update not in self._candidates or not math.isfinite(loss):
            return
        if best is None or loss <= best.loss:
            weights = {name: x.detach().cpu().clone() for name, x in self._module.model.state_dict().items()}
            self.best = Best(update, loss, weights, loss)
        else:
            self.best = Best(best.update, best.loss, best.weights, loss)

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: Json) -> None:
        checkpoint["best"] = vars(self.best) if self.best else None
