"""The frames of training episodes are unpacked once each, however long the history, and stacked for each batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bcnoise.core.episodes import Episode
from bcnoise.core.images import Pixels, as_last, channels_last, resized
from bcnoise.core.spaces import Part
from bcnoise.imitator.windows import Window

_LEAST_SIDE_TO_SHIFT = 48


@dataclass(frozen=True)
class Film:
    """A film holds the unpacked frames of some episodes, and says which of them each row sees."""

    frames: dict[str, Tensor]  # by name: uint8 of shape (frames, height, width, channels)
    past: Tensor  # for each row of the table, the positions of the frames that it sees

    @classmethod
    def of(cls, episodes: Sequence[Episode], images: Sequence[Part], window: Window, stride: int = 1) -> Self:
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
        frames = {part.name: torch.from_numpy(_unpacked(episodes, needed, part)) for part in images}
        return cls(frames, torch.from_numpy(np.concatenate(past)))

    def to(self, device: torch.device) -> "Film":
        return Film({name: frames.to(device) for name, frames in self.frames.items()}, self.past.to(device))

    def stacks(self, rows: Tensor) -> dict[str, Tensor]:
        """Stack each camera's frames as uint8 of shape (rows, height, width, history × channels), the oldest first."""
        steps = self.past[rows].T
        return {name: torch.cat([one.index_select(0, at) for at in steps], dim=3) for name, one in self.frames.items()}


def _unpacked(episodes: Sequence[Episode], needed: Sequence[np.ndarray], part: Part) -> Pixels:
    frames = np.empty((sum(map(len, needed)), *as_last(part.shape)), np.uint8)
    start = 0
    for episode, steps in zip(episodes, needed, strict=True):
        for at, frame in enumerate(episode.images[part.name].at(steps), start):
            frames[at] = channels_last(resized(frame[None], part.shape))[0]
        start += len(steps)
    return frames


def shifted(stacks: Tensor, most: int) -> Tensor:
    """Move each stack by up to `most` pixels each way, repeating its edge, as in DrQ (Kostrikov et al., 2021)."""
    count, height, width, channels = stacks.shape

    def positions(side: int) -> Tensor:
        moves = torch.randint(-most, most + 1, (count, 1), device=stacks.device)
        return (torch.arange(side, device=stacks.device) + moves).clamp(0, side - 1)

    lines = height * torch.arange(count, device=stacks.device)[:, None] + positions(height)
    pixels = width * lines[:, :, None] + positions(width)[:, None, :]
    return stacks.reshape(-1, channels).index_select(0, pixels.flatten()).reshape(stacks.shape)


def shift_for(asked: int | None, images: Sequence[Part]) -> int:
    """Return the shift that was `asked` for, or else one pixel if all of the pictures are large enough.

    In a smaller picture, even one pixel may be all the difference between two states.
    """
    if asked is not None:
        return asked
    return int(all(min(as_last(part.shape)[:2]) >= _LEAST_SIDE_TO_SHIFT for part in images))
