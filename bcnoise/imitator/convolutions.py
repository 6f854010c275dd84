"""The built-in image encoder in NumPy, which acts without torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bcnoise.core.images import Pixels, Shape
from bcnoise.core.spaces import Array


@dataclass(frozen=True, eq=False)
class Convolution:
    """Without padding, and followed by a ReLU."""

    weights: Array  # (size, size, inputs, outputs)
    biases: Array
    stride: int

    def __post_init__(self) -> None:
        if self.weights.ndim != 4 or self.biases.shape != self.weights.shape[3:] or self.stride < 1:
            raise ValueError(f"a convolution has the shape {self.weights.shape} and the stride {self.stride}")

    def __call__(self, maps: Array) -> Array:
        """Each image gets a product of its own, so that its rounding does not depend on the batch."""
        size, _, _, outputs = self.weights.shape
        patches = sliding_window_view(maps, (size, size), (1, 2))[:, :: self.stride, :: self.stride]
        count, height, width = patches.shape[:3]
        rows = patches.transpose(0, 1, 2, 4, 5, 3).reshape(count, height * width, -1)
        result = rows @ self.weights.reshape(-1, outputs) + self.biases
        return np.asarray(np.maximum(result, 0).reshape(count, height, width, outputs))


def encoded(layers: Sequence[Convolution], stacks: Pixels) -> Array:
    """A row of features for each stack of frames, of shape (height, width, channels)."""
    maps: Array = stacks * np.float32(1 / 255)
    for layer in layers:
        maps = layer(maps)
    return maps.reshape(len(maps), -1)


def stacked(frames: Pixels) -> Pixels:
    """(batch, history, height, width, channels), with the history's channels side by side and the oldest first."""
    count, _, height, width, _ = frames.shape
    return frames.transpose(0, 2, 3, 1, 4).reshape(count, height, width, -1)


def stack_shape(frame: Shape, history: int) -> Shape:
    """As torch takes it, with the channels first. `frame` has them last."""
    return history * frame[2], frame[0], frame[1]
