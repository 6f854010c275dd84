"""Running episodes keep the past observations and the planned actions that the graph does not."""

import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from .exported import Exported
from .familiarity import Array, followed, straying

log = logging.getLogger(__name__)

Draw = Callable[[tuple[int, ...]], Array]  # gives standard normal numbers in a shape


class Episodes:
    """These are a batch of episodes that start together and step together."""

    def __init__(self, exported: Exported, check: bool, resume: bool = False) -> None:
        self._exported = exported
        self._check = check
        self._refuses = check and not resume  # a person may hand the robot back in any pose
        self._past: dict[str, Array] = {}  # by the graph's input, with the oldest step first
        self._planned: Array | None = None
        self._steps = 0
        self._mean_distances = np.zeros(1)
        self._warned: set[int] = set()
        self.queued = 0  # actions that are planned and not yet run
        self.unfamiliarity: Array | None = None

    def step(self, batch: Mapping[str, Array], tasks: Sequence[str], draw: Draw) -> Array:
        exported = self._exported
        vectors = exported.vectors_of(batch)
        frames = exported.frames_of(batch)
        self._look(vectors, frames)
        inputs = [camera["input"] for camera in exported.facts["cameras"].values()]
        for name, newest in (("observations", vectors), *zip(inputs, frames, strict=True)):
            past = self._past.get(name, np.repeat(newest[:, None], exported.facts["history"], axis=1))
            self._past[name] = np.concatenate([past[:, 1:], newest[:, None]], axis=1)
        if self._planned is None or not self.queued:
            self._planned = self._plan(tasks, draw)
            self.queued = exported.facts["execute"]
        self._steps += 1
        self.queued -= 1
        return self._last_actions(self._planned)

    def drop_the_plan(self) -> None:
        """Plan anew at the next step, as if the old plan had been to stay where it is."""
        if self._planned is not None and self.queued:
            self._planned[:] = self._last_actions(self._planned)[:, None]
            self.queued = 0

    def _last_actions(self, planned: Array) -> Array:
        return np.array(planned[:, self._exported.facts["execute"] - self.queued - 1])

    def _plan(self, tasks: Sequence[str], draw: Draw) -> Array:
        exported = self._exported
        count = len(self._past["observations"])
        feed = {name: past for name, past in self._past.items() if name in exported.inputs}
        if "task" in exported.inputs:
            feed["task"] = np.broadcast_to(exported.marks_of(tasks), (count, exported.inputs["task"][1]))
        if "noise" in exported.inputs:
            feed["noise"] = draw((count, *exported.inputs["noise"][1:]))
        if exported.facts["smooths"] and self._planned is not None:
            feed["previous"] = self._planned
        actions, finite = exported.session.run(["actions", "finite"], feed)
        if not finite.all():
            raise ValueError("The observation is so large that the network overflows, so there is no action.")
        return np.asarray(actions)

    def _look(self, vectors: Array, frames: list[Array]) -> None:
        admission = self._exported.admission
        if admission is None:
            return
        for row in range(len(vectors) if self._refuses and self._steps == 0 else 0):
            if reason := admission.why_refused(vectors[row], [batch[row] for batch in frames]):
                raise ValueError(f"{reason} If it is right, add --policy.check=false.")
        if admission.familiarity is None:
            return
        distances = admission.familiarity.distances(vectors, frames)
        self._mean_distances = followed(self._mean_distances, distances)
        self.unfamiliarity = straying(self._mean_distances, distances)
        alarms = set(np.flatnonzero(self.unfamiliarity > 1).tolist())
        if self._check and alarms - self._warned:
            self._warned |= alarms
            log.warning("At step %d, the policy has left what its recordings show, and may fail.", self._steps)
