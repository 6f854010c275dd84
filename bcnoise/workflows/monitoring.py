"""What is kept while a run trains: snapshots, learning curves and their TensorBoard copy."""

import math
from collections.abc import Callable
from dataclasses import replace

from bcnoise.errors import InputError
from bcnoise.evaluation.benchmark import Benchmark
from bcnoise.files import Json
from bcnoise.notices import warn
from bcnoise.policy import MLP
from bcnoise.processes import Workers
from bcnoise.reporting.tensorboard import Board, curve_values
from bcnoise.runs import Run
from bcnoise.training.fit import Observer


class Monitor:
    """`benchmark` holds the monitoring episodes, or is None if snapshots are only saved."""

    def __init__(
        self,
        run: Run,
        board: Board,
        done: int,
        snapshots: set[int],
        origin: Callable[[Json], Json],
        benchmark: Benchmark | None,
        workers: Workers,
    ) -> None:
        self._run, self._board, self._snapshots, self._origin = run, board, snapshots, origin
        self._benchmark, self._workers = benchmark, workers
        self._record = run.read_record()
        # What came after the checkpoint is about to be done again.
        self.history = self._record["history"] = [entry for entry in run.history() if entry["update"] <= done]
        board.arrange()
        for entry in self.history:
            board.add_scalars(entry["values"], entry["update"])

    def observer(self, context: Json) -> Observer:
        def on_snapshot(update: int, imitator: MLP) -> None:
            replace(imitator, origin=self._origin(context) | {"updates": update}).save(self._run.snapshot(update))
            if self._benchmark is None:
                return
            try:
                self._note(update, curve_values(self._benchmark.assess(imitator, self._workers).metrics))
            except InputError as error:  # a half-trained imitator can break an environment
                warn(f"The snapshot at update {update} is not monitored. {error}")

        return Observer(self._on_losses, on_snapshot, self._snapshots, self._run.checkpoint, context)

    def _on_losses(self, update: int, training: float, validation: float | None) -> None:
        losses = {"loss/training": training, "loss/validation": validation}
        self._note(update, {tag: x for tag, x in losses.items() if x is not None and math.isfinite(x)})

    def _note(self, update: int, values: dict[str, float]) -> None:
        self.history.append({"update": update, "values": values})
        self._run.write_record(self._record)
        self._board.add_scalars(values, update)
