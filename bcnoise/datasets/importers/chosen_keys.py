"""The keys that were chosen from a source give a dataset its spaces, its names and its episodes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.files import MAX_DATA_BYTES, check_size
from bcnoise.core.images import MOST_VALUES, Frames, Pixels, as_last, with_side
from bcnoise.core.notices import tell
from bcnoise.core.spaces import IMAGE, Array, Part, Spaces
from bcnoise.datasets.importers.keys import Key
from bcnoise.datasets.importers.pictures import ArrayFrames
from bcnoise.datasets.importers.recordings import Recordings, Taken, as_floats, one_episode
from bcnoise.datasets.importers.sizes import Declared, check_as_floats

_LARGE_SIDE = 256

# Gives one episode's values of a key, as anything that has a shape and can be sliced.
# For an image it may instead give an iterator with a frame for each step.
Reader = Callable[[Key], Any]


class ChosenKeys:
    """These are the keys that become observations and actions. With `unkeyed`, the observation is one plain array."""

    def __init__(
        self, observations: Sequence[Key], actions: Sequence[Key], image_size: int | None, unkeyed: bool = False
    ) -> None:
        self.vectors = [key for key in observations if not key.image]
        self.images = [key for key in observations if key.image]
        self.actions = list(actions)
        self._image_size = image_size
        self._unkeyed = unkeyed
        self._array_frames = {key.name: ArrayFrames() for key in self.images}
        if len({key.short_name for key in observations}) < len(observations):
            raise InputError(f"Two of {', '.join(key.name for key in observations)} would have the same key.")
        for key in self.images:
            if key.size > MOST_VALUES:
                raise InputError(f"{key.name} has frames of the shape {key.shape}, which are too large to read.")
            if image_size is None and min(as_last(key.shape)[:2]) > _LARGE_SIDE:
                tell(f"{key.name} ({key.contents}) is stored in full size. --image-size 96 saves much room and time.")

    @property
    def keys(self) -> list[Key]:
        return [*self.vectors, *self.images, *self.actions]

    @property
    def spaces(self) -> Spaces:
        parts = tuple(Part(key.path, key.shape or (1,)) for key in self.vectors)
        if self._unkeyed and parts:
            parts = (Part((), (sum(part.size for part in parts),)),)
        dtype = np.float64 if any(key.dtype == "float64" for key in self.actions) else np.float32
        unbounded = Spaces.unbounded(0, sum(key.size for key in self.actions), dtype)
        return replace(unbounded, parts=parts, images=tuple(map(self._image_part, self.images)))

    def _image_part(self, key: Key) -> Part:
        shape = with_side(key.shape, self._image_size) if self._image_size else key.shape
        is_the_whole_observation = self._unkeyed and not self.vectors and len(self.images) == 1
        return Part((IMAGE,) if is_the_whole_observation else key.path, shape)

    def check_longest(self, source: object, steps: int, further: Iterable[Key] = ()) -> None:
        """Refuse a source whose longest episode is past the limit. Frames count in the size that they are kept in."""
        what = f"{source}: an episode of {steps:,} steps"
        keys = [*self.vectors, *self.actions, *further]
        check_as_floats(what, [Declared((steps, *key.shape), np.dtype(key.dtype)) for key in keys])
        for key in self.images:
            try:
                check_size(f"{what} of {key.name}", steps * math.prod(self._image_part(key).shape), MAX_DATA_BYTES)
            except InputError as error:
                raise InputError(f"{error} Make its frames smaller with --image-size.") from None

    def episode(
        self, where: str, read: Reader, others: Mapping[str, Any] | None = None, terminated: bool | None = None
    ) -> Episode:
        """Read one episode. `others` has its further fields, such as its rewards."""
        labels = side_by_side(where, self.actions, read)
        observations = side_by_side(where, self.vectors, read) if self.vectors else None
        episode = one_episode(where, {"observations": observations, "labels": labels, **(others or {})}, terminated)
        rows = None if observations is None else len(observations)
        return self.with_images(where, episode, read, rows)

    def with_images(self, where: str, episode: Episode, read: Reader, rows: int | None = None) -> Episode:
        """Add the episode's frames. An array of them has as many `rows` as the vectors, maybe one more than steps."""
        fitting_lengths = (rows,) if rows else (len(episode), len(episode) + 1)
        images = {}
        for key in self.images:
            part = self._image_part(key)
            values = read(key)
            if not isinstance(values, Iterator):
                if len(values) not in fitting_lengths:
                    raise InputError(f"{where}: {key.name} has {len(values)} frames for {len(episode)} steps.")
                values = self._array_frames[key.name].read(f"{where}: {key.name}", values, len(episode))
            images[part.name] = Frames.of(self._checked(where, key, values), part.shape)
            assert len(images[part.name]) == len(episode)
        return replace(episode, images=images)

    def _checked(self, where: str, key: Key, frames: Iterable[Pixels]) -> Iterator[Pixels]:
        for frame in frames:
            resizable = self._image_size and frame.shape[2:] == key.shape[2:] and frame.ndim == len(key.shape)
            if frame.shape != key.shape and not resizable:
                raise InputError(f"{where}: {key.name} has a frame of the shape {frame.shape}, and not {key.shape}.")
            yield frame

    def recordings(
        self,
        episodes: Iterable[Episode],
        count: int | None,
        available: Sequence[Key],
        episode_ends: str,
        others: Mapping[str, list[str]] | None = None,
        also_used: Iterable[str] = (),
    ) -> Recordings:
        """Return the episodes with an account of which keys were used.

        `others` names the keys that further fields came from, and `also_used` those that served otherwise.
        """
        roles = {"observations": self.vectors, "images": self.images, "labels": self.actions}
        fields = {role: [key.name for key in keys] for role, keys in roles.items() if keys or role != "images"}
        fields |= others or {}
        used = {*also_used, *(name for names in fields.values() for name in names)}
        unused = [key.name for key in available if key.name not in used]
        names_observations = self.vectors and (not self._unkeyed or any(key.value_names for key in self.vectors))
        names_actions = len(self.actions) > 1 or self.actions[0].value_names
        return Recordings(
            episodes,
            Taken(fields, episode_ends, unused, available=list(available)),
            self.spaces,
            count=count,
            observation_names=_value_names(self.vectors) if names_observations else None,
            action_names=_value_names(self.actions) if names_actions else None,
        )


def side_by_side(where: str, keys: Sequence[Key], read: Reader) -> Array:
    """Join the keys' values into a flat row of finite floats for each step."""
    tables: list[Array] = []
    for key in keys:
        values = read(key)
        if (tuple(values.shape[1:]) or (1,)) != (key.shape or (1,)):
            raise InputError(f"{where}: {key.name} has the shape {values.shape[1:]} at each step, not {key.shape}.")
        if tables and len(values) != len(tables[0]):
            raise InputError(f"{where}: {key.name} has {len(values)} rows, and {keys[0].name} has {len(tables[0])}.")
        tables.append(as_floats(where, key.name, values[:]))
    return np.hstack(tables)


def _value_names(keys: Sequence[Key]) -> list[str]:
    """Return the recorded names, after their keys' where they would be alike. Values without names get numbers."""
    recorded = [name for key in keys for name in key.value_names]
    distinct = len(set(recorded)) == len(recorded)
    names: list[str] = []
    for key in keys:
        if key.value_names and distinct:
            names += key.value_names
        elif key.shape:
            names += [f"{key.short_name}[{value}]" for value in key.value_names or range(key.size)]
        else:
            names.append(key.short_name)
    return names
