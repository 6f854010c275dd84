"""An adapted policy acts in an environment that has more observations than it reads, or has them in another form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.policy import Act, Policy, Scene
from bcnoise.core.spaces import Array, Images, Spaces


def mismatch(own: Spaces, spaces: Spaces) -> str | None:
    """Say how a policy's `own` spaces do not fit `spaces`, or return None if they do."""
    if _has_images_in_its_row(own, spaces):
        return None
    if spaces.columns_read_by(own) is not None and own.action_size == spaces.action_size:
        return own.image_missing_from(spaces)
    return own.mismatch(spaces)


def fitted_to(policy: Policy, spaces: Spaces, columns: list[int] | None = None) -> Policy:
    """Adapt the policy to take observations in the form of `spaces`, and to clip to its box as well.

    It reads the `columns`, or else those of its own names.
    """
    own = policy.spaces.with_box(spaces.clip(policy.spaces.low), spaces.clip(policy.spaces.high))
    if _has_images_in_its_row(own, spaces):
        return _Adapted(policy.with_spaces(own), None, spaces.without_camera().with_box(own.low, own.high))
    columns = columns or spaces.columns_read_by(own)
    offered = replace(own, parts=spaces.parts, whole=(), columns=())
    if columns is None or columns == list(range(spaces.observation_size)):
        return policy.with_spaces(offered)
    return _Adapted(policy.with_spaces(own), columns, offered)


def given_everything(policy: Policy) -> Policy:
    """Adapt the policy to take all of the vectors that it was recorded with, and to choose its own from them."""
    return fitted_to(policy, policy.spaces.recorded) if policy.spaces.whole else policy


def _has_images_in_its_row(own: Spaces, spaces: Spaces) -> bool:
    """Say whether a policy takes each pixel as a column, as do SB3's MLPs and ONNX files from other tools."""
    spaces = spaces.without_camera()
    return bool(spaces.images and not own.images and not own.mismatch(spaces.flat_images()))


@dataclass(frozen=True, eq=False)
class _Adapted(Policy):
    policy: Policy
    columns: list[int] | None  # None joins the images to the row
    spaces: Spaces

    def _rows(self, observations: Array, images: Images) -> Array:
        return self.spaces.joined(observations, images) if self.columns is None else observations[:, self.columns]

    def begin(self, seeds: Sequence[int]) -> Act:
        act = self.policy.begin(seeds)

        def adapted(observations: Array, rows: Array, scene: Scene) -> Array:
            return act(self._rows(observations, scene.images), rows, scene)

        return adapted

    def along(self, episode: Episode, seed: int) -> Array:
        joined = self.spaces.images if self.columns is None else ()
        rows = self._rows(episode.observations, {part.name: episode.images[part.name][:] for part in joined})
        return self.policy.along(replace(episode, observations=rows), seed)

    def __call__(self, observations: Any) -> Array:
        return self.policy(observations if self.spaces.images else self._own(observations))

    def as_in(self, episode: Episode) -> Self:
        return replace(self, policy=self.policy.as_in(episode))

    def for_task(self, task: str) -> Self:
        return replace(self, policy=self.policy.for_task(task))

    def episode(
        self, seed: int | None = None, *, task: str | None = None, check: bool = True
    ) -> Callable[[Any], Array]:
        if self.spaces.images:
            return super().episode(seed, task=task, check=check)
        step = self.policy.episode(seed, task=task, check=check)
        return lambda observation: step(self._own(observation))

    def _own(self, observations: Any) -> Any:
        """Return what the policy reads of a user's observations. The keys that it does not read may be left out."""
        own = self.policy.spaces
        if own.keyed and self.spaces.keyed:
            if isinstance(observations, Mapping):
                return observations
            if np.shape(observations)[-1:] == (own.observation_size,) != (self.spaces.observation_size,):
                return observations
        return self.spaces.flatten(observations)[..., self.columns]

    def with_spaces(self, spaces: Spaces) -> Self:
        inner = self.policy.spaces.with_box(spaces.low, spaces.high)
        return replace(self, policy=self.policy.with_spaces(inner), spaces=spaces)

    @property
    def fingerprint(self) -> str:
        return self.policy.fingerprint

    @property
    def memoryless(self) -> bool:
        return self.policy.memoryless

    @property
    def why_it_has_memory(self) -> str | None:
        return self.policy.why_it_has_memory

    @property
    def is_random(self) -> bool:
        return self.policy.is_random

    @property
    def reads(self) -> tuple[str, ...] | None:
        return self.policy.reads

    @property
    def parameters(self) -> int | None:
        return self.policy.parameters

    @property
    def weight_bytes(self) -> int | None:
        return self.policy.weight_bytes

    @property
    def compiled(self) -> bool:
        return self.policy.compiled

    def seconds_for_an_action(self, episode: Episode) -> float:
        if self.compiled:
            return self.policy.seconds_for_an_action(episode.with_columns(self.columns))
        return super().seconds_for_an_action(episode)
