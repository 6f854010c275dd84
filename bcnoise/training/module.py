"""The LightningModule: an MLP regressed on the expert's labels."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from bcnoise.errors import RunError
from bcnoise.policy import MLP, Layer
from bcnoise.seeds import generator
from bcnoise.settings import Fitting
from bcnoise.training import network
from bcnoise.training.data import TrainingData

_WARM_UP = 0.03


@dataclass(frozen=True)
class Stretch:
    """Consecutive updates on one window of the data: the work of one Lightning step."""

    start: int
    stop: int
    turn: int


def initial_layers(widths: Sequence[int], seed: int) -> list[Layer]:
    """torch's default law for a Linear, drawn without its global generator."""
    rng = generator(seed, "weights")

    def draw(inputs: int, *shape: int) -> Any:
        return (rng.uniform(-1, 1, shape) / math.sqrt(inputs)).astype(np.float32)

    return [(draw(n, n, m), draw(n, m)) for n, m in itertools.pairwise(widths)]


def learning_rate_share(update: int, updates: range) -> float:
    """A short linear warm-up, then a cosine down to zero."""
    done = update - updates.start
    return min((done + 1) / (_WARM_UP * len(updates)), 1) * (1 + math.cos(math.pi * done / len(updates))) / 2


class Imitator(LightningModule):
    """Lightning's cost for each step exceeds that of an update on a small network, so a step makes many."""

    def __init__(
        self, layers: Sequence[Layer], data: TrainingData, settings: Fitting, seed: int, updates: range
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.data, self.settings, self.seed, self.updates = data, settings, seed, updates
        self.weights = nn.ParameterList(torch.tensor(weights.T.copy()) for weights, _ in layers)
        self.biases = nn.ParameterList(torch.tensor(biases) for _, biases in layers)
        self.activation = network.ACTIVATIONS[settings.activation]
        self.optimizer_state: dict[str, Any] | None = None
        self._layers = list(zip(self.weights, self.biases, strict=True))  # a ParameterList is slow to read
        self._columns = [data.spaces.observation_size, data.spaces.action_size, data.spaces.action_size]
        self._window: tuple[int, Tensor] | None = None
        validation = data.validation_table()
        self._validation = None if validation is None else torch.from_numpy(validation)

    def errors(self, rows: Tensor, with_gradients: bool = False) -> Tensor:
        observations, lowest, highest = rows.split_with_sizes(self._columns, dim=1)
        inputs, outputs = network.forward(self._layers, self.activation, observations)
        errors = network.clipped_error(outputs[-1], lowest, highest)
        if with_gradients:
            network.backward(self._layers, self.activation, inputs, outputs, errors)
        return errors

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self._layers = list(zip(self.weights, self.biases, strict=True))  # now on the device
        self._adam = torch.optim.Adam(self.parameters(), self.settings.lr, betas=(0.9, 0.99), fused=True)
        if self.optimizer_state is not None:
            self._adam.load_state_dict(self.optimizer_state)
        return self._adam

    def transfer_batch_to_device(self, batch: Stretch, device: torch.device, dataloader_idx: int) -> Stretch:
        if self._window is None or self._window[0] != batch.turn:
            self._window = None  # free one window before reading the next
            self._window = batch.turn, torch.from_numpy(self.data.table(batch.turn)).to(device)
        return batch

    @torch.no_grad()
    def training_step(self, stretch: Stretch) -> Tensor:
        assert self._window is not None
        table, count = self._window[1], stretch.stop - stretch.start
        # Batches depend on the update's number alone, so a resumed fit draws the same ones.
        picks = generator(self.seed, "batches", stretch.start).integers(
            len(table), size=(count, self.settings.batch_size)
        )
        losses = []
        for update, batch in enumerate(torch.from_numpy(picks).to(self.device), stretch.start):
            self._adam.param_groups[0]["lr"] = self.settings.lr * learning_rate_share(update, self.updates)
            losses.append(self.errors(table.index_select(0, batch), with_gradients=True).square_().mean())
            self._adam.step()
        return torch.stack(losses).mean()

    @torch.no_grad()
    def validation_loss(self) -> float | None:
        if self._validation is None:
            return None
        self._validation = self._validation.to(self.device)
        return float(torch.cat([self.errors(rows) for rows in self._validation.split(2048)]).square().mean())

    def policy(self) -> MLP:
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise RunError("Training diverged: the weights are not finite. Lower --lr.")
        layers = [(w.detach().cpu().numpy().T.copy(), b.detach().cpu().numpy().copy()) for w, b in self._layers]
        return MLP(layers, self.settings.activation, self.data.inputs, self.data.outputs, self.data.spaces)
