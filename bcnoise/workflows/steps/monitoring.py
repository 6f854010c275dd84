"""What is kept while a run trains: snapshots, learning curves and their TensorBoard copy."""

import math
from dataclasses import replace
from functools import partial

from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn
from bcnoise.core.runs import Run
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.files import Network
from bcnoise.reporting.tensorboard import Board, curve_values
from bcnoise.sim.workers import Workers
from bcnoise.training.batches import snapshot_updates
from bcnoise.training.fit import Observer
from bcnoise.workflows.steps.demonstrations import Sources
from bcnoise.workflows.steps.evaluator import Evaluator
from bcnoise.workflows.steps.run_dataset import origin_of


class Monitor:
    """`evaluator` holds the monitoring episodes, or is None if snapshots are only saved."""

    def __init__(
        self,
        run: Run,
        board: Board,
        sources: Sources,
        dataset: Dataset,
        done: int,
        evaluator: Evaluator | None,
        workers: Workers,
    ) -> None:
        self._run = run
        self._board = board
        self._sources = sources
        self._dataset = dataset
        self._evaluator = evaluator
        self._workers = workers
        self._record = run.read_record()
        # What came after the checkpoint is about to be done again.
        self._record["history"] = [entry for entry in run.history() if entry["update"] <= done]
        board.arrange()
        for entry in self._record["history"]:
            board.add_scalars(entry["values"], entry["update"])

    def observer(self, round_: int, noise: Noise) -> Observer:
        settings = self._sources.settings
        snapshots = snapshot_updates(settings.steps, settings.snapshots)
        return Observer(
            self._on_losses, partial(self._on_snapshot, noise), snapshots, self._run.checkpoint, round_, noise
        )

    def _on_snapshot(self, noise: Noise, update: int, imitator: Network) -> None:
        origin = origin_of(imitator, self._sources, self._dataset, noise, update)
        replace(imitator, origin=origin.to_json()).save(self._run.snapshot(update))
        if self._evaluator is None:
            return
        try:
            metrics = self._evaluator.measure(given_everything(imitator), self._workers).metrics
            self._note(update, curve_values(metrics, self._sources.settings.monitor_episodes))
        except InputError as error:  # a half-trained imitator can break an environment
            warn(f"The snapshot at update {update} is not monitored. {error}")

    def _on_losses(self, update: int, training: float, validation: float | None) -> None:
        losses = {"loss/training": training, "loss/validation": validation}
        self._note(update, {tag: x for tag, x in losses.items() if x is not None and math.isfinite(x)})

    def _note(self, update: int, values: dict[str, float]) -> None:
        self._record["history"].append({"update": update, "values": values})
        self._run.write_record(self._record)
        self._board.add_scalars(values, update)
