"""An ONNX graph keeps no state, so it is given its own previous output to smooth the next plan against."""

from typing import Any

import numpy as np

from bcnoise.core.errors import require
from bcnoise.experts.onnx_policy import PREVIOUS
from bcnoise.export.onnx_checks import is_far
from bcnoise.export.onnx_nodes import Nodes
from bcnoise.export.safe_actions import action_box
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.smoothing import Smoothing, shares_of_the_old


class Smoother:
    """A smoother follows `Smoothing` in ONNX. It adds an input of the actions' `shape`, which is NaN unless given."""

    def __init__(self, graph: Any, policy: Imitator, shape: list[int]) -> None:
        onnx = require("onnx", "onnx")
        graph.input.append(onnx.helper.make_tensor_value_info(PREVIOUS, onnx.TensorProto.FLOAT, [None, *shape]))
        graph.initializer.append(onnx.numpy_helper.from_array(np.full((1, *shape), np.nan, np.float32), PREVIOUS))
        self._nodes = Nodes(graph, "smoothing.")
        self._apply = self._nodes.apply
        self._policy = policy
        self._window = policy.window
        self._smoothing = policy.window.smoothing or Smoothing()
        self._shape = shape
        self._previous = self._nodes.shaped(PREVIOUS, self._window.chunk, -1)
        self._last = self._step(self._previous, self._window.execute - 1)
        self._has_started = self._nodes.is_finite(self._last)

    def last_or(self, otherwise: str) -> str:
        """Return the action that was run last, or at an episode's start the other."""
        last = self._apply("Where", self._has_started, self._last, otherwise)
        return self._nodes.shaped(last, *[1] * (len(self._shape) - 1), -1)

    def smoothed(self, planned: str) -> str:
        chunks = self._faded(self._nodes.shaped(planned, self._window.chunk, -1))
        if self._smoothing.steps:
            chunks = self._limited(chunks)
        return self._nodes.shaped(chunks, *self._shape)

    def _faded(self, chunks: str) -> str:
        window = self._window
        shares = shares_of_the_old(window.chunk, window.execute)
        if not len(shares):
            return chunks
        new = self._nodes.part(chunks, 1, 0, len(shares))
        old = self._nodes.part(self._previous, 1, window.execute, window.execute + len(shares))
        faded = self._moved(new, self._apply("Mul", self._way(new, old), shares[:, None]))
        return self._starting_with([self._apply("Where", self._has_started, faded, new)], len(shares), chunks)

    def _limited(self, chunks: str) -> str:
        smoothing = self._smoothing
        first = self._step(chunks, 0)
        later = self._towards(first, self._last, smoothing.steps)
        if smoothing.joints:
            first = self._towards(first, self._start(), smoothing.leads)
        rows = [self._apply("Where", self._has_started, later, first)]
        for step in range(1, self._window.execute):
            rows.append(self._towards(self._step(chunks, step), rows[-1], smoothing.steps))
        return self._starting_with(rows, len(rows), chunks)

    def _start(self) -> str:
        """Follow `Smoothing.start_in`."""
        policy = self._policy
        history = self._window.history
        newest = self._step(self._nodes.shaped("observations", history, -1), history - 1)
        joints = self._as_recorded(self._nodes.columns(newest, self._smoothing.joints))
        believed = self._nodes.clipped(joints, *action_box(policy.spaces))
        if policy.admission is None:
            return believed
        is_doubted = self._nodes.shaped(is_far(self._nodes, newest, policy.admission), 1, 1)
        return self._apply("Where", is_doubted, self._nodes.clipped(joints, *action_box(policy.planned_in)), believed)

    def _towards(self, targets: str, start: str, limits: tuple[float, ...]) -> str:
        most = self._nodes.constant(limits)
        way = self._way(start, targets)
        allowed = self._nodes.clipped(way, self._apply("Neg", most), most)
        is_too_far = self._apply("Greater", self._apply("Abs", way), most)
        return self._apply("Where", is_too_far, self._moved(start, allowed), targets)

    def _way(self, start: str, targets: str) -> str:
        return self._wrapped(self._apply("Sub", targets, start), [-one.period / 2 for one in self._window.acted.angles])

    def _moved(self, start: str, way: str) -> str:
        return self._as_recorded(self._apply("Add", start, way))

    def _as_recorded(self, values: str) -> str:
        return self._wrapped(values, [one.low for one in self._window.acted.angles])

    def _wrapped(self, values: str, lows: list[float]) -> str:
        """Bring each angle to within one turn from its low. The other columns have a period of 0."""
        angles = self._window.acted.angles
        if not angles:
            return values
        low, period, frequency = np.zeros((3, self._policy.spaces.action_size))
        columns = [angle.column for angle in angles]
        low[columns] = lows
        period[columns] = [angle.period for angle in angles]
        frequency[columns] = 1 / period[columns]
        turns = self._apply("Floor", self._apply("Mul", self._apply("Sub", values, low), frequency))
        return self._apply("Sub", values, self._apply("Mul", turns, period))

    def _step(self, chunks: str, step: int) -> str:
        return self._nodes.part(chunks, 1, step, step + 1)

    def _starting_with(self, pieces: list[str], steps: int, chunks: str) -> str:
        rest = [self._nodes.part(chunks, 1, steps, self._window.chunk)] if steps < self._window.chunk else []
        return self._apply("Concat", *pieces, *rest, axis=1)
