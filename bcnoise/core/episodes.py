"""An episode has the same form whether it was collected or imported."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bcnoise.core.images import Frames
from bcnoise.core.noise import Noise
from bcnoise.core.spaces import Array

STEP_FIELDS = ("observations", "labels", "executed", "noise", "rewards", "times", "intervened")


@dataclass(frozen=True, eq=False, repr=False)
class Episode:
    """An episode holds T steps. An imported one may have None for all but `observations` and `labels`."""

    observations: Array  # (T, n), the raw vectors
    labels: Array  # (T, m), the expert's clean actions
    executed: Array | None = None  # (T, m), after noise and clipping
    noise: Array | None = None  # (T, m), the draws in action units, before clipping
    rewards: Array | None = None  # (T,)
    final_observation: Array | None = None
    terminated: bool | None = None  # False if the time limit ended it
    seed: int | None = None  # for the environment's `reset`
    actor: str | None = None  # "expert" or "imitator"
    noise_law: Noise | None = None
    purpose: str | None = None
    index: int | None = None  # among the episodes of its purpose
    success: bool | None = None  # by the rule of --success-when; None if there is no flag to go by
    cost: float | None = None  # summed over the steps
    takeover: int | None = None  # the step from which the expert acted in the imitator's place
    images: Mapping[str, Frames] = field(default_factory=dict)  # by name, with a frame for each step
    ever_flagged: bool | None = (
        None  # whether the success flag was set at any step; stored only for an imported failure
    )
    task: str | None = None  # as the recording names it
    times: Array | None = None  # (T,), by the recording's own clock and in its unit
    intervened: Array | None = None  # (T,), 1 where a person acted in a policy's place, and else 0

    def __len__(self) -> int:
        return len(self.observations)

    def __repr__(self) -> str:
        return f"Episode({len(self)} steps, seed={self.seed}, actor={self.actor}, purpose={self.purpose})"

    def with_columns(self, order: list[int] | None) -> "Episode":
        """Return the same episode with its observations' columns in another order."""
        if order is None:
            return self
        final = None if self.final_observation is None else self.final_observation[order]
        return replace(self, observations=self.observations[:, order], final_observation=final)

    def with_actions(self, order: list[int] | None) -> "Episode":
        """Return the same episode with its actions' columns in another order."""
        if order is None:
            return self
        executed = None if self.executed is None else self.executed[:, order]
        noise = None if self.noise is None else self.noise[:, order]
        return replace(self, labels=self.labels[:, order], executed=executed, noise=noise)

    def part(self, steps: slice, purpose: str | None = None) -> "Episode":
        """Return an episode that has the task, and only the observations, images and labels of these steps."""
        images = {name: frames.part(steps) for name, frames in self.images.items()}
        observations = self.observations[steps]
        return Episode(observations, self.labels[steps], seed=self.seed, purpose=purpose, images=images, task=self.task)

    @property
    def total_reward(self) -> float | None:
        return None if self.rewards is None else float(self.rewards.sum())

    @property
    def max_reward(self) -> float | None:
        return None if self.rewards is None else float(self.rewards.max())

    @property
    def flag(self) -> bool | None:
        """Return the episode's `success`, except that it is None only if no step at all had a flag."""
        return self.success if self.ever_flagged is None else bool(self.success)

    @property
    def undisturbed(self) -> bool:
        """Say whether the expert acted and no noise was added, as far as the recording shows."""
        has_draws = self.noise is not None and self.noise.any()
        return not self.noise_law and not has_draws and self.actor != "imitator"

    @property
    def identity(self) -> str:
        """Return a digest of the episode's start and noise stream or, if it was imported, of its content."""
        if self.index is None:
            return self.content_digest
        return _digest(f"{self.seed} {self.purpose} {self.index}".encode())

    @property
    def content_digest(self) -> str:
        """Return a digest that is equal for episodes whose observations, images and labels agree as float32."""
        arrays = (self.observations.astype(np.float32), self.labels.astype(np.float32), *self._frame_digests())
        return _digest(b"".join(array.tobytes() for array in arrays))

    @property
    def start_digest(self) -> str:
        """Return a digest that is equal for episodes that begin with the same observation and images."""
        frames = b"".join(digests[0].tobytes() for digests in self._frame_digests())
        return _digest(self.observations[0].astype(np.float32).tobytes() + frames)

    @property
    def course_digest(self) -> str:
        """Return a digest that is equal for episodes in which the same things were seen, done and earned."""
        arrays = (self.observations, self.executed, self.rewards, *self._frame_digests())
        return _digest(b"".join(array.tobytes() for array in arrays if array is not None))

    def _frame_digests(self) -> list[Array]:
        return [self.images[name].digests for name in sorted(self.images)]


def plain_task(name: str) -> str:
    """Give the form in which names of tasks are compared, since people type the same one in several ways."""
    return " ".join(name.casefold().split()).rstrip(".")


def _digest(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
