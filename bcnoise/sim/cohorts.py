"""An actor keeps one clock for all the episodes that it begins. So those that begin later get a state of their own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcnoise.core.policy import Act, Actor, Policy, Scene
from bcnoise.core.spaces import Array


class Cohorts:
    """It acts for a block of episodes that begin at different times, as one `Act` does for those that begin at once."""

    def __init__(self, actor: Actor, seeds: Sequence[int]) -> None:
        self._actor = actor
        self._seeds = seeds
        self._for_all: Act | None = None
        self._cohorts: dict[int, tuple[Act, Array]] = {}  # each one's function and rows, by its first row
        self._cohort_of = np.zeros(len(seeds), int)  # by row
        self._place_of = np.zeros(len(seeds), int)  # by row: its position in its cohort

    def begin(self, rows: Array) -> None:
        has_no_state = isinstance(self._actor, Policy) and self._actor.memoryless
        if len(rows) == len(self._seeds) or has_no_state:
            self._for_all = self._for_all or self._actor.begin(self._seeds)
            return
        self._cohorts[int(rows[0])] = self._actor.begin([self._seeds[row] for row in rows]), rows
        self._cohort_of[rows] = rows[0]
        self._place_of[rows] = np.arange(len(rows))

    def __call__(self, observations: Array, rows: Array, scene: Scene) -> Array:
        if self._for_all:
            return self._for_all(observations, rows, scene)
        cohorts = self._cohort_of[rows]
        self._cohorts = {first: self._cohorts[first] for first in dict.fromkeys(cohorts.tolist())}
        positions = []
        actions = []
        for first, (act, members) in self._cohorts.items():
            at = np.flatnonzero(cohorts == first)
            images = {name: frames[at] for name, frames in scene.images.items()}
            own_scene = Scene(images, _InfosOf(scene.infos, members))
            actions.append(act(observations[at], self._place_of[rows[at]], own_scene))
            positions.append(at)
        return np.concatenate(actions)[np.argsort(np.concatenate(positions))]


@dataclass(frozen=True)
class _InfosOf:
    """These are the infos of a block, by the positions in one of its cohorts."""

    infos: Any
    members: Array

    def __getitem__(self, place: int) -> Any:
        return self.infos[int(self.members[place])]
