"""Frames are read as uint8 from arrays, from encoded pictures and from videos."""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError, reading, require
from bcnoise.core.images import MOST_VALUES, Pixels, Shape
from bcnoise.core.spaces import Array

_BLOCK_VALUES = 2**23  # that are read from an array at once
_PICTURE_FORMATS = ("PNG", "JPEG", "WEBP", "BMP")  # Pillow runs other programs for some of the rest
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n")
_OFF_TIME = 0.25  # of the time between frames, by which a frame may miss its step


class ArrayFrames:
    """This reads one camera's arrays. Floats run from 0 to 255 or to 1, and the first that are not black say which."""

    def __init__(self) -> None:
        self._scale: int | None = None

    def read(self, what: str, values: Any, steps: int) -> Iterator[Pixels]:
        at_once = max(_BLOCK_VALUES // math.prod(values.shape[1:]), 1)
        for start in range(0, steps, at_once):
            block = np.asarray(values[start : min(start + at_once, steps)])
            yield from block if block.dtype == np.uint8 else self._as_pixels(what, block)

    def _as_pixels(self, what: str, block: Array) -> Pixels:
        lowest = block.min()
        highest = block.max()
        if self._scale is None and highest > 0:
            self._scale = 255 if highest <= 1 else 1
        scaled = block * (self._scale or 1)
        rounded = np.rint(scaled)
        in_range = lowest >= 0 and scaled.max() <= 255
        if not in_range or (self._scale == 1 and not np.array_equal(rounded, scaled)):
            raise InputError(
                f"{what} has values from {lowest:g} to {highest:g}. The pixels of an image are whole numbers from 0 "
                "to 255, or else lie between 0 and 1 throughout. Save it as uint8, or leave it out."
            )
        return np.asarray(rounded, np.uint8)


class EncodedFrames:
    """This stands in for an HDF5 array that has a picture file in each row. A slice is decoded when it is used."""

    dtype = np.dtype(np.uint8)

    def __init__(self, rows: Any, wanted: range, frame_shape: Shape) -> None:
        self._rows = rows
        self._wanted = wanted
        self.shape = (len(wanted), *frame_shape)

    @classmethod
    def in_place_of(cls, array: Any) -> Any:
        """Wrap the array if its first row of bytes starts as a JPEG or PNG file does, and else return it as it is."""
        is_padded = array.dtype == np.uint8 and array.ndim == 2
        is_ragged = array.dtype.kind in "OS" and array.ndim == 1
        if not ((is_padded or is_ragged) and array.size) or array.size // len(array) > MOST_VALUES:
            return array
        first = array[0]
        if not isinstance(first, bytes | np.ndarray) or not bytes(first).startswith(_SIGNATURES):
            return array
        return cls(array, range(len(array)), declared_shape(bytes(first)))

    def __len__(self) -> int:
        return len(self._wanted)

    def __getitem__(self, rows: slice | tuple[()]) -> "EncodedFrames":
        return EncodedFrames(self._rows, self._wanted[rows], self.shape[1:]) if isinstance(rows, slice) else self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Pixels:
        frames = np.empty(self.shape, np.uint8)
        for place, row in enumerate(self._wanted):
            frame = decoded(bytes(self._rows[row]))
            if frame.shape != self.shape[1:]:
                raise ValueError(f"row {row} of {self._rows.name} has a picture of another size than the first")
            frames[place] = frame
        return frames


def declared_shape(content: bytes) -> Shape:
    """Return the shape that `decoded` would give, from the file's header."""
    with _open_picture(content) as picture:
        return (picture.height, picture.width, 3)


def decoded(content: bytes) -> Pixels:
    """Return a PNG or JPEG file's pixels, as RGB."""
    with _open_picture(content) as picture:
        if 3 * picture.height * picture.width > MOST_VALUES:
            raise ValueError(f"a picture of {picture.height}×{picture.width} pixels is too large to read")
        return np.asarray(picture.convert("RGB"))


def _open_picture(content: bytes) -> Any:
    from PIL import Image

    picture = Image.open(io.BytesIO(content), formats=_PICTURE_FORMATS)
    if picture.mode.startswith(("I", "F")):
        raise ValueError("a picture has more than 8 bits for each value")
    return picture


def video_frames(path: Path, times: Array, fps: float) -> Iterator[Pixels]:
    """Yield the frame at each of the rising `times`, in seconds. A missing one is never replaced by a neighbour."""
    tolerance = _OFF_TIME / fps
    with reading(path, "an MP4 video"), path.open("rb") as file, _open_video(file) as video:
        stream = video.streams.video[0]
        stream.thread_type = "AUTO"
        video.seek(int(max(times[0] - tolerance, 0) / stream.time_base), stream=stream)
        frames = video.decode(stream)
        for step, time in enumerate(times):
            frame = _next_from(frames, time - tolerance)
            if frame is None or frame.time > time + tolerance:
                found = "it ends before then" if frame is None else f"its next is at {frame.time:.3f} s"
                raise InputError(
                    f"{path} has no frame at {time:.3f} s, for step {step} of {len(times)}: {found}. "
                    "The video is cut short, has dropped frames, or belongs to another episode."
                )
            yield frame.to_ndarray(format="rgb24")


def frames_in_video(path: Path) -> int:
    with reading(path, "an MP4 video"), path.open("rb") as file, _open_video(file) as video:
        return int(video.streams.video[0].frames)


def _next_from(frames: Iterator[Any], time: float) -> Any:
    return next((frame for frame in frames if frame.time >= time), None)


def _open_video(file: Any) -> Any:
    """The format is named, because ffmpeg would also take a playlist and open whatever that lists."""
    return require("av", "recordings").open(file, "r", format="mp4")
