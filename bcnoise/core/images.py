"""This module says which arrays are images, resizes them, and keeps an episode's frames compressed without loss."""

import hashlib
import math
import os
import tempfile
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bcnoise.core.errors import InputError

Pixels = NDArray[np.uint8]
Shape = tuple[int, ...]

SMALLEST_SIDE = 8
MOST_VALUES = 2**26  # in one frame


def is_image(shape: Shape, dtype: Any) -> bool:
    """Say whether an array is uint8 of height × width, with an axis of channels before, after or not at all.

    A further first axis is a stack of such frames, as Gymnasium's FrameStackObservation makes.
    """
    return np.dtype(dtype) == np.uint8 and len(shape) in (2, 3, 4) and min(as_last(shape)[:2]) >= SMALLEST_SIDE


def channels_first(shape: Shape) -> bool:
    """Say whether an image's channels come before its height and width, which only their sizes show."""
    if len(shape) == 4:
        return channels_first(shape[1:])
    return len(shape) == 3 and shape[2] > 4 and shape[0] < shape[2]


def as_last(shape: Shape) -> Shape:
    """Return an image's height, width and channels. The channels of a stack's frames lie side by side."""
    if len(shape) == 4:
        height, width, channels = as_last(shape[1:])
        return height, width, shape[0] * channels
    if channels_first(shape):
        return (*shape[1:], shape[0])
    return (*shape, 1)[:3]  # an image with no axis of channels has one channel


def channels_last(frames: Pixels) -> Pixels:
    """Rearrange a batch of frames to the shape (frames, height, width, channels)."""
    if frames.ndim == 5:
        return np.concatenate([channels_last(frames[:, at]) for at in range(frames.shape[1])], axis=3)
    if channels_first(frames.shape[1:]):
        return np.moveaxis(frames, 1, -1)
    return frames.reshape(*frames.shape[:3], -1)


def with_side(shape: Shape, side: int) -> Shape:
    """Return the shape that the same image has as a square of this side."""
    if len(shape) == 4:
        return (shape[0], *with_side(shape[1:], side))
    return (shape[0], side, side) if channels_first(shape) else (side, side, *shape[2:])


def resized(frames: Pixels, shape: Shape) -> Pixels:
    """Resize a batch of frames. A new pixel is the mean of those that it covers, so thin lines stay."""
    if frames.shape[1:] == shape:
        return frames
    if len(shape) == 4:
        return resized(frames.reshape(-1, *frames.shape[2:]), shape[1:]).reshape(-1, *shape)
    from PIL import Image

    height, width, channels = as_last(shape)
    frames = channels_last(frames)

    def resize(planes: Pixels) -> Pixels:
        return np.asarray(Image.fromarray(planes).resize((width, height), Image.Resampling.BOX))

    if channels == 3:
        small = np.stack([resize(frame) for frame in frames])
    else:
        small = np.stack([np.dstack([resize(frame[..., at]) for at in range(channels)]) for frame in frames])
    return np.moveaxis(small, -1, 1) if channels_first(shape) else small.reshape(len(frames), *shape)


def as_seen(frame: Pixels, shape: Shape) -> Pixels:
    """Resize one frame, and put its channels last."""
    seen: Pixels = channels_last(resized(frame[None], shape))[0]
    return seen


def pictures_in(channels: int) -> int:
    """Count the pictures in a frame, which are RGB if its channels come in threes, and otherwise grey."""
    return channels if channels % 3 else channels // 3


def separate_pictures(stacks: Pixels, history: int) -> Pixels:
    """Turn stacks of `history` frames, with their channels last, into (batch, pictures, height, width, 1 or 3)."""
    count, height, width, channels = stacks.shape
    pictures = history * pictures_in(channels // history)
    return stacks.reshape(count, height, width, pictures, -1).transpose(0, 3, 1, 2, 4)


def frame_digest(frame: Pixels) -> bytes:
    return hashlib.blake2b(frame.tobytes(), digest_size=8).digest()


class Packed(NamedTuple):
    """A packed frame holds its compressed pixels and their digest."""

    content: bytes
    digest: bytes

    @classmethod
    def of(cls, frame: Pixels) -> Self:
        return cls(zlib.compress(frame.tobytes(), 1), frame_digest(frame))


@dataclass(frozen=True, eq=False, repr=False)
class Frames:
    """Frames are what one camera saw in an episode. `numpy.asarray`, an index or a slice gives them as uint8."""

    frame_shape: Shape
    sizes: NDArray[np.int64]  # of each compressed frame
    digests: Pixels  # a row for each frame, so that episodes are told apart without reading them
    read: Callable[[], bytes]  # gives the compressed frames end to end, from memory or from a file

    @classmethod
    def of(cls, frames: Iterable[Pixels], shape: Shape) -> Self:
        """Resize the frames to `shape` and compress them, one at a time so that few are in memory."""
        return cls.joining([Packed.of(resized(frame[None], shape)[0]) for frame in frames], shape)

    @classmethod
    def joining(cls, packed: list[Packed], shape: Shape) -> Self:
        """Put frames together that are compressed already."""
        sizes = np.array([len(one.content) for one in packed], np.int64)
        digests = np.frombuffer(b"".join(one.digest for one in packed), np.uint8).reshape(-1, 8)
        return cls(shape, sizes, digests, partial(bytes, b"".join(one.content for one in packed)))

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        return f"Frames({self.shape})"

    @property
    def shape(self) -> Shape:
        return (len(self), *self.frame_shape)

    @property
    def dtype(self) -> np.dtype[np.uint8]:
        return np.dtype(np.uint8)

    def __iter__(self) -> Iterator[Pixels]:
        return self.at(range(len(self)))

    def __getitem__(self, steps: Any) -> Pixels:
        chosen = np.arange(len(self))[steps]
        frames = np.fromiter(self.at(np.ravel(chosen)), (np.uint8, self.frame_shape), np.size(chosen))
        return frames.reshape(*np.shape(chosen), *self.frame_shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def part(self, steps: slice) -> "Frames":
        """Return the frames of consecutive steps, without reading any."""
        start, stop, stride = steps.indices(len(self))
        assert stride == 1
        content = slice(int(self.sizes[:start].sum()), int(self.sizes[:stop].sum()))
        return Frames(self.frame_shape, self.sizes[steps], self.digests[steps], partial(self._bytes, content))

    def _bytes(self, content: slice) -> bytes:
        return self.read()[content]

    def at(self, steps: Iterable[int]) -> Iterator[Pixels]:
        """Unpack the frames of these steps, one at a time."""
        content = memoryview(self.read())
        ends = np.cumsum(self.sizes)
        size = math.prod(self.frame_shape)
        for step in steps:
            compressed = content[ends[step] - self.sizes[step] : ends[step]]
            try:
                raw = zlib.decompressobj().decompress(compressed, size + 1)  # a longer frame is never unpacked whole
                yield np.frombuffer(raw, np.uint8).reshape(self.frame_shape)
            except (zlib.error, ValueError) as error:
                raise InputError(f"Frame {step} of a stored episode is damaged ({error}).") from error


class Scratch:
    """A scratch file holds frames, so that many episodes need little memory. It is deleted with the last of them."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def holding(self, frames: Frames) -> Frames:
        """Copy the frames into the file, and return frames that are read from there."""
        content = frames.read()
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(content)
        return replace(frames, read=partial(self._read, start, len(content)))

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)
