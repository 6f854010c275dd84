"""The frames of training episodes are unpacked once each, however long the history, and stacked for each batch."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bcnoise.core.episodes import Episode
from bcnoise.core.images import Pixels, as_last
from bcnoise.core.spaces import Part
from bcnoise.imitator.encoders.base import Unpack, as_pictures
from bcnoise.imitator.windows import Window

_LEAST_SIDE_TO_SHIFT = 48
_SHIFTS_IN_A_SIDE = 24


@dataclass(frozen=True)
class Film:
    """A film holds the unpacked frames of some episodes, and says which of them each row sees."""

    frames: dict[str, Tensor]  # by name: uint8 of shape (frames, height, width, channels)
    past: Tensor  # for each row of the table, the positions of the frames that it sees

    @classmethod
    def of(
        cls,
        episodes: Sequence[Episode],
        images: Sequence[Part],
        window: Window,
        stride: int = 1,
        unpack: Unpack = as_pictures,
    ) -> Self:
        """Unpack the frames that every `stride`-th step of each episode sees."""
        needed = []
        past = []
        start = 0
        for episode in episodes:
            seen = window.past(np.arange(0, len(episode), stride))
            steps, places = np.unique(seen, return_inverse=True)
            needed.append(steps)
            past.append(start + places.reshape(seen.shape))
            start += len(steps)
        frames = {part.name: torch.from_numpy(_unpacked(episodes, needed, part, unpack)) for part in images}
        return cls(frames, torch.from_numpy(np.concatenate(past)))

    def to(self, device: torch.device) -> "Film":
        return Film({name: frames.to(device) for name, frames in self.frames.items()}, self.past.to(device))

    def stacks(self, rows: Tensor) -> dict[str, Tensor]:
        """Stack each camera's frames as uint8 of shape (rows, height, width, history × channels), the oldest first."""
        steps = self.past[rows].T
        return {name: torch.cat([one.index_select(0, at) for at in steps], dim=3) for name, one in self.frames.items()}


def _unpacked(episodes: Sequence[Episode], needed: Sequence[np.ndarray], part: Part, unpack: Unpack) -> Pixels:
    each = (unpack(episode.images[part.name], part, steps) for episode, steps in zip(episodes, needed, strict=True))
    frames = itertools.chain.from_iterable(each)
    first = next(frames)
    return np.fromiter(itertools.chain([first], frames), (np.uint8, first.shape), sum(map(len, needed)))


def shifted(stacks: Tensor, most: int, rng: np.random.Generator) -> Tensor:
    """Move each stack by up to `most` pixels each way, repeating its edge, as in DrQ (Kostrikov et al., 2021)."""
    count, height, width, channels = stacks.shape

    def positions(side: int) -> Tensor:
        moves = torch.from_numpy(rng.integers(-most, most + 1, (count, 1))).to(stacks.device)
        return (torch.arange(side, device=stacks.device) + moves).clamp(0, side - 1)

    lines = height * torch.arange(count, device=stacks.device)[:, None] + positions(height)
    pixels = width * lines[:, :, None] + positions(width)[:, None, :]
    return stacks.reshape(-1, channels).index_select(0, pixels.flatten()).reshape(stacks.shape)


def shift_for(asked: int | None, images: Sequence[Part]) -> int:
    """Return the shift that was `asked` for, or else a 24th of the shortest side if that is long enough.

    In a smaller picture, even one pixel may be all the difference between two states.
    """
    if asked is not None:
        return asked
    side = min((min(as_last(part.shape)[:2]) for part in images), default=0)
    return side // _SHIFTS_IN_A_SIDE if side >= _LEAST_SIDE_TO_SHIFT else 0
