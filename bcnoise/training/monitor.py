"""A monitor keeps the snapshots and the learning curves while a run trains."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bcnoise.config.runs import CurvePoint, Run
from bcnoise.core.errors import InputError
from bcnoise.core.noise import Noise
from bcnoise.core.notices import warn
from bcnoise.core.policy import Policy
from bcnoise.datasets.store import Dataset
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.files import read_policy
from bcnoise.imitator.own_code import Confirmed
from bcnoise.imitator.policy import Imitator
from bcnoise.sim.workers import Later
from bcnoise.training.batches import snapshot_updates
from bcnoise.training.fit import Observer
from bcnoise.training.origins import Share, origin_of
from bcnoise.training.rounds import Round
from bcnoise.training.sources import Sources

Values = dict[str, float]  # by their tags in TensorBoard


class Monitor:
    """A monitor saves each snapshot, and tries it with `score` if there is one, while training goes on.

    `show` is given each point of the curves and its update.
    """

    def __init__(
        self,
        run: Run,
        sources: Sources,
        dataset: Dataset,
        done: int,
        score: Callable[[Policy], Later[Values]] | None,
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
        self._scores: deque[tuple[int, Later[Values]]] = deque()
        if score:
            scored = {point.update for point in self._history if _is_a_score(point)}
            for update in sorted(self._snapshots - scored):  # which an interruption has cut short
                if update <= done and run.snapshot(update).exists():
                    self._start_scoring(update, read_policy(run.snapshot(update), Confirmed.by(sources.settings)))

    @property
    def _snapshots(self) -> set[int]:
        return snapshot_updates(self._sources.settings.steps, self._sources.settings.snapshots)

    def finish(self) -> None:
        """Wait for the scores that are still under way."""
        self._note_scores(wait=True)

    def begin_round(self, number: int, round_: Round, noise: Noise) -> None:
        """Note at its first update how many episodes a round has, and the noise with which it collected its own."""
        values = values_of_a_round(number, round_.positions.stop, noise, self._sources.blueprint.spaces.action_size)
        if not any(point.values.get("rounds/number") == number + 1 for point in self._history):
            self._note(round_.updates.start, values)

    def observer(self, round_: int, noise: Noise) -> Observer:
        on_snapshot = partial(self._on_snapshot, noise)
        return Observer(self._on_losses, on_snapshot, self._snapshots, self._run.checkpoint, round_, noise)

    def save_snapshot(self, noise: Noise, update: int, imitator: Imitator, share: Share | None = None) -> None:
        origin = origin_of(imitator, self._sources, self._dataset, noise, update, share)
        replace(imitator, origin=origin.to_json()).save(self._run.snapshot(update))

    def _on_snapshot(self, noise: Noise, update: int, imitator: Imitator) -> None:
        self.save_snapshot(noise, update, imitator)
        self._start_scoring(update, imitator)

    def _start_scoring(self, update: int, imitator: Imitator) -> None:
        if self._score is not None:
            self._scores.append((update, self._score(given_everything(imitator))))
            self._note_scores()

    def _note_scores(self, wait: bool = False) -> None:
        while self._scores and (wait or not self._scores[0][1].is_under_way()):
            update, later = self._scores.popleft()
            try:
                self._note(update, later.result())
            except InputError as error:  # a half-trained imitator can break an environment
                warn(f"The snapshot at update {update} is not monitored. {error}")

    def _on_losses(self, update: int, training: float, validation: float | None) -> None:
        losses = {"loss/training": training, "loss/validation": validation}
        self._note(update, {tag: x for tag, x in losses.items() if x is not None and math.isfinite(x)})
        self._note_scores()

    def _note(self, update: int, values: Values) -> None:
        self._history.append(CurvePoint(update=update, values=values))
        self._history.sort(key=lambda point: (point.update, _is_a_score(point)))
        self._run.update_record(history=self._history)
        self._show(values, update)


def values_of_a_round(number: int, episodes: int, noise: Noise, actions: int) -> Values:
    """Give a round's number from 1 up, the episodes so far, and its σ, also for each action if it was fitted."""
    deviations = noise.deviations(actions)
    values = {"rounds/number": number + 1.0, "rounds/episodes": float(episodes)}
    values["rounds/noise"] = float(np.sqrt(np.square(deviations).mean()))
    if noise.covariance is not None and actions > 1:
        values |= {f"rounds/noise of action {at}": float(sigma) for at, sigma in enumerate(deviations)}
    return values


def _is_a_score(point: CurvePoint) -> bool:
    return not all(tag.startswith(("loss/", "rounds/")) for tag in point.values)
