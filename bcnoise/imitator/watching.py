"""A policy that has learnt from recordings looks at each observation of an episode before it acts on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.images import channels_last, resized
from bcnoise.core.notices import warn
from bcnoise.core.policy import Act, Policy, Scene
from bcnoise.core.spaces import Array
from bcnoise.imitator.admission import Admission
from bcnoise.imitator.familiarity import followed, straying


@dataclass
class Watched:
    """A watched episode is called with each observation in turn, and gives its action.

    After each call, `unfamiliarity` says how far the episode has strayed from the recordings. Above 1, that is farther
    than nearly all of them did from the others. It is None for a policy that keeps no sample of recordings.
    """

    policy: Policy
    act: Act
    admission: Admission | None
    check: bool
    unfamiliarity: float | None = None
    mean_distance: float = 0
    steps: int = 0
    has_warned: bool = False

    def __call__(self, observation: Any) -> Array:
        row, given = self.policy.batch_of_one(observation)
        images = {part.name: resized(given[part.name], part.shape) for part in self.policy.spaces.images}
        if self.admission:
            self._look(self.admission, row, [channels_last(batch) for batch in images.values()])
        self.steps += 1
        return np.asarray(self.act(row, np.zeros(1, int), Scene(images))[0])

    def _look(self, admission: Admission, row: Array, frames: Sequence[Array]) -> None:
        is_checked = self.check and self.steps == 0
        if is_checked and (reason := admission.why_refused(row[0], [batch[0] for batch in frames])):
            raise InputError(f"{reason} If it is right, start with policy.episode(check=False).")
        if admission.familiarity is None:
            return
        (distance,) = admission.familiarity.distances(row, list(frames))
        self.mean_distance = followed(self.mean_distance, distance)
        self.unfamiliarity = float(straying(np.array(self.mean_distance), distance))
        if self.check and self.unfamiliarity > 1 and not self.has_warned:
            self.has_warned = True
            warn(f"At step {self.steps} of this episode, the policy has left what its recordings show, and may fail.")
