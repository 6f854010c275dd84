"""A monitor keeps the snapshots and the learning curves while a run trains."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bcnoise.config.runs import CurvePoint, Run
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn
from bcnoise.core.policy import Policy
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.policy import Imitator
from bcnoise.training.batches import snapshot_updates
from bcnoise.training.fit import Observer
from bcnoise.training.origins import Share, origin_of
from bcnoise.training.sources import Sources

Values = dict[str, float]  # by their tags in TensorBoard


class Monitor:
    """A monitor saves each snapshot, and tries it with `score` if there is one.

    `show` is given each point of the curves and its update.
    """

    def __init__(
        self,
        run: Run,
        sources: Sources,
        dataset: Dataset,
        done: int,
        score: Callable[[Policy], Values] | None,
        show: Callable[[Values, int], None],
    ) -> None:
        self._run = run
        self._sources = sources
        self._dataset = dataset
        self._score = score
        self._show = show
        # What came after the checkpoint is about to be done again.
        self._history = [point for point in run.read_record().history if point.update <= done]
        for point in self._history:
            show(point.values, point.update)

    def observer(self, round_: int, noise: Noise) -> Observer:
        settings = self._sources.settings
        snapshots = snapshot_updates(settings.steps, settings.snapshots)
        return Observer(
            self._on_losses, partial(self._on_snapshot, noise), snapshots, self._run.checkpoint, round_, noise
        )

    def save_snapshot(self, noise: Noise, update: int, imitator: Imitator, share: Share | None = None) -> None:
        origin = origin_of(imitator, self._sources, self._dataset, noise, update, share)
        replace(imitator, origin=origin.to_json()).save(self._run.snapshot(update))

    def _on_snapshot(self, noise: Noise, update: int, imitator: Imitator) -> None:
        self.save_snapshot(noise, update, imitator)
        if self._score is None:
            return
        try:
            self._note(update, self._score(given_everything(imitator)))
        except InputError as error:  # a half-trained imitator can break an environment
            warn(f"The snapshot at update {update} is not monitored. {error}")

    def _on_losses(self, update: int, training: float, validation: float | None) -> None:
        losses = {"loss/training": training, "loss/validation": validation}
        self._note(update, {tag: x for tag, x in losses.items() if x is not None and math.isfinite(x)})

    def _note(self, update: int, values: Values) -> None:
        self._history.append(CurvePoint(update=update, values=values))
        self._run.update_record(history=self._history)
        self._show(values, update)
