"""The named arrays that a source offers, and which of them become observations and actions."""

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

_OBSERVATIONS = ("observations", "observation", "obs")
_STATES = ("states", "state")
_ACTIONS = ("actions", "action", "acts")
_UNDER_OBSERVATIONS = re.compile(r"(?:observations?|obs)[./]", re.IGNORECASE)
_MOST_LISTED = 60


@dataclass(frozen=True)
class Key:
    name: str  # the source's own
    shape: Shape = ()  # of one step's values
    dtype: str = "float32"
    image: bool = False
    fault: str | None = None  # why it cannot be imported, as in "holds text"
    renamed: tuple[str, ...] = ()  # its keys in the dataset, where those are not its name
    value_names: tuple[str, ...] = ()  # of each of its numbers, if they were recorded

    @classmethod
    def of_array(cls, name: str, shape: Shape, dtype: Any, float_images: bool = False) -> Self:
        """`shape` begins with the steps. With `float_images`, floats in three channels are a picture too."""
        dtype = np.dtype(dtype)
        of_a_step = tuple(map(int, shape[1:]))
        if dtype.kind not in "fiub":
            return cls(name, of_a_step, fault="does not hold numbers")
        if not shape or 0 in of_a_step:
            return cls(name, of_a_step, fault="has no values for each step")
        coloured = float_images and dtype.kind == "f" and len(of_a_step) == 3 and as_last(of_a_step)[2] == 3
        return cls(name, of_a_step, dtype.name, image=is_image(of_a_step, np.uint8 if coloured else dtype))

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
        shape = "×".join(map(str, self.shape or (1,)))
        return self.fault or (f"image {shape}" if self.image else shape)


def listing(keys: Sequence[Key]) -> str:
    shown = ", ".join(f"{key.name} ({key.contents})" for key in keys[:_MOST_LISTED])
    more = f" and {len(keys) - _MOST_LISTED:,} more" if len(keys) > _MOST_LISTED else ""
    return f"The keys are {shown}{more}." if keys else "It has no keys."


def usual_observations(keys: Sequence[Key]) -> list[Key]:
    """The key that is called so, or else those under such a name, as in `observation.state`, or else the state."""
    under = [key for key in keys if _UNDER_OBSERVATIONS.match(key.name)]
    vectors = [key for key in under if key.vector and len(key.shape) <= 1]
    images = [key for key in under if key.image]
    return (_first_named(keys, _OBSERVATIONS) or vectors or _first_named(keys, _STATES)) + images


def usual_actions(keys: Sequence[Key]) -> list[Key]:
    return _first_named(keys, _ACTIONS)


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
    """The observations and actions that the flags name, or else the usual ones that are given here.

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
        flags = [flag for flag, found in (("--observation", observations), ("--action", actions)) if not found]
        raise InputError(
            f"{source} needs arrays named observations and actions, or else a choice among its keys with "
            f"{' and '.join(f'{flag}-columns' for flag in flags)}. {listing(keys)}"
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
    chosen: list[Key] = []
    for pattern in patterns:
        exact = [at for at, key in enumerate(keys) if key.name == pattern]
        positions = exact or matching([key.short_name for key in keys], pattern)
        matches = [keys[at] for at in positions or matching([key.name for key in keys], pattern)]
        if not matches:
            raise InputError(f"{source}: no key matches {pattern!r}. {listing(keys)}")
        chosen += [key for key in matches if not key.fault] or matches
    return list(dict.fromkeys(chosen))
