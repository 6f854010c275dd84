"""A source offers named arrays, its keys, of which some are chosen as observations and some as actions."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bcnoise.config.settings import ImportSettings
from bcnoise.core.column_names import matching
from bcnoise.core.errors import InputError
from bcnoise.core.images import Shape, as_last, is_image
from bcnoise.core.notices import tell

OBSERVATIONS = ("observations", "observation", "obs")
# The usual names of the array that holds each field of an episode.
FIELDS = {
    "observations": (*OBSERVATIONS, "states"),
    "labels": ("actions", "action", "acts"),
    "executed": ("executed", "executed_actions"),
    "noise": ("noise",),
    "rewards": ("rewards", "reward", "rews"),
    "final_observation": ("next_observations", "next_observation", "next_obs", "next_states"),
    "success": ("success", "is_success", "successes"),
    "cost": ("costs", "cost"),
}
_STATES = ("states", "state")
_UNDER_OBSERVATIONS = re.compile(r"(?:observations?|obs)[./]", re.IGNORECASE)
_MOST_LISTED = 60


@dataclass(frozen=True)
class Key:
    """A key describes one named array of a source, which need not have been read."""

    name: str  # the source's own
    shape: Shape = ()  # of one step's values
    dtype: str = "float32"
    image: bool = False
    fault: str | None = None  # why it cannot be imported, as in "holds text"
    renamed: tuple[str, ...] = ()  # its keys in the dataset, where those are not its name
    value_names: tuple[str, ...] = ()  # of each of its numbers, if they were recorded

    @classmethod
    def of_array(cls, name: str, shape: Shape, dtype: Any, float_images: bool = False) -> Self:
        """Describe an array whose first axis is the steps. With `float_images`, floats in 3 channels are an image."""
        dtype = np.dtype(dtype)
        of_a_step = tuple(map(int, shape[1:]))
        if dtype.kind not in "fiub":
            return cls(name, of_a_step, fault="does not hold numbers")
        if not shape or 0 in of_a_step:
            return cls(name, of_a_step, fault="has no values for each step")
        coloured = float_images and dtype.kind == "f" and len(of_a_step) == 3 and as_last(of_a_step)[2] == 3
        image = is_image(of_a_step, np.uint8 if coloured else dtype)
        return cls(name, of_a_step, dtype.name, image=image)

    @property
    def path(self) -> tuple[str, ...]:
        return self.renamed or (self.name,)

    @property
    def short_name(self) -> str:
        return ".".join(self.path)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def vector(self) -> bool:
        return not self.image and self.fault is None

    @property
    def contents(self) -> str:
        """This says in a few words what the key holds, or why it cannot be imported."""
        shape = "×".join(map(str, self.shape or (1,)))
        return self.fault or (f"image {shape}" if self.image else shape)


def listing(keys: Sequence[Key]) -> str:
    """Return a sentence that lists the keys, for a message that asks the user to choose among them."""
    shown = ", ".join(f"{key.name} ({key.contents})" for key in keys[:_MOST_LISTED])
    more = f" and {len(keys) - _MOST_LISTED:,} more" if len(keys) > _MOST_LISTED else ""
    return f"The keys are {shown}{more}." if keys else "It has no keys."


def usual_observations(keys: Sequence[Key]) -> list[Key]:
    """Find the key called observations, or else those under such a name, as `observation.state` is, or the state."""
    under = [key for key in keys if _UNDER_OBSERVATIONS.match(key.name)]
    vectors = [key for key in under if key.vector and len(key.shape) <= 1]
    images = [key for key in under if key.image]
    usual = _first_named(keys, OBSERVATIONS) or vectors or _first_named(keys, _STATES)
    return usual + images


def usual_actions(keys: Sequence[Key]) -> list[Key]:
    return _first_named(keys, FIELDS["labels"])


def with_all_images(usual: Sequence[Key], keys: Sequence[Key]) -> list[Key]:
    return [*usual, *(key for key in keys if key.image and key not in usual)]


def _first_named(keys: Sequence[Key], names: Iterable[str]) -> list[Key]:
    return [key for name in names for key in keys if key.name.lower() == name][:1]


def choose_keys(
    source: object,
    keys: Sequence[Key],
    settings: ImportSettings,
    observations: Sequence[Key],
    actions: Sequence[Key],
    images_unasked: bool = False,
) -> tuple[list[Key], list[Key]]:
    """Return the observations and actions that the flags name, or else the usual ones that are given here.

    Images are large and their videos are often missing, so beside vectors they are taken only when asked for.
    """
    actions = _requested(source, keys, settings.action_columns) or list(actions)
    if settings.observation_columns:
        observations = _requested(source, keys, settings.observation_columns)
    else:
        observations = [key for key in observations if key not in actions]
        vectors = [key for key in observations if not key.image]
        if vectors and len(vectors) < len(observations) and not (images_unasked or settings.image_size):
            observations = vectors
            tell("The images are left out. To import them, give --image-size or name them in --observation-columns.")
    if not (observations and actions):
        by_flag = {"--observation-columns": observations, "--action-columns": actions}
        missing = " and ".join(flag for flag, found in by_flag.items() if not found)
        raise InputError(
            f"{source} needs arrays named observations and actions, or else a choice among its keys with "
            f"{missing}. {listing(keys)}"
        )
    for key in (*observations, *actions):
        if key.fault:
            raise InputError(f"{source}: {key.name} cannot be imported, because it {key.fault}. {listing(keys)}")
    for key in actions:
        if key.image or key in observations:
            fault = "an image" if key.image else "an observation too"
            raise InputError(f"{source}: {key.name} cannot be an action, because it is {fault}. {listing(keys)}")
    return list(observations), actions


def _requested(source: object, keys: Sequence[Key], patterns: Sequence[str]) -> list[Key]:
    names = [key.name for key in keys]
    short_names = [key.short_name for key in keys]
    chosen: list[Key] = []
    for pattern in patterns:
        exact = [at for at, key in enumerate(keys) if key.name == pattern]
        positions = exact or matching(short_names, pattern) or matching(names, pattern)
        matches = [keys[at] for at in positions]
        if not matches:
            raise InputError(f"{source}: no key matches {pattern!r}. {listing(keys)}")
        chosen += [key for key in matches if not key.fault] or matches
    return list(dict.fromkeys(chosen))
