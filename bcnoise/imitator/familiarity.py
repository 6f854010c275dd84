"""A policy that has learnt from recordings keeps a sample of them, and measures how far an observation is from it.

The LeRobot plugin is built with this file too, so it imports nothing of bcnoise.
"""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_SIDE = 6  # of a thumbnail
MEMORY = 50  # steps, over which the running mean of the distances forgets
SUDDEN = 4  # times the threshold, from which a single distance is enough


@cache
def shrinking(pixels: int) -> Array:
    """Return the matrix that averages a line of so many pixels into a thumbnail's."""
    bands = np.arange(pixels) * _SIDE // pixels == np.arange(_SIDE)[:, None]
    return np.asarray(bands / bands.sum(axis=1, keepdims=True), np.float32)


def thumbnails(frames: Array) -> Array:
    """Shrink frames of the shape (batch, height, width, channels)."""
    count, height, width, channels = frames.shape
    rows = shrinking(height) @ frames.reshape(count, height, width * channels).astype(np.float32)
    return np.asarray(shrinking(width) @ rows.reshape(count, _SIDE, width, channels))


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric turns observations into points, between which the plain distance counts."""

    centre: Array  # of each column
    weights: Array  # of each column, which is 0 for one that does not steer the policy
    periods: Array  # of each column, which is 0 unless it is an angle
    unsigned: Array  # for each column, whether it belongs to a quaternion
    camera_weights: Array

    def of_vectors(self, vectors: Array) -> Array:
        """An angle becomes a point on a circle of its own length."""
        values = np.where(self.unsigned, np.abs(vectors), vectors) - self.centre
        is_an_angle = self.periods > 0
        radii = self.periods[is_an_angle] / math.tau
        radians = values[:, is_an_angle] / radii
        values[:, is_an_angle] = radii * np.sin(radians)
        cosines = radii * (np.cos(radians) - 1)
        return np.hstack([values * self.weights, cosines * self.weights[is_an_angle]])

    def of_thumbnails(self, camera: int, small: Array) -> Array:
        return np.asarray((small.reshape(len(small), -1) - 127.5) * self.camera_weights[camera])

    def points(self, vectors: Array, small: list[Array]) -> Array:
        pictures = [self.of_thumbnails(camera, own) for camera, own in enumerate(small)]
        return np.hstack([self.of_vectors(vectors), *pictures])


def squared_distances(points: Array, others: Array) -> Array:
    """Return a row for each of the points, with a column for each of the others."""
    squares = np.square(points).sum(axis=1)[:, None] + np.square(others).sum(axis=1) - 2 * points @ others.T
    return np.asarray(np.maximum(squares, 0))


def followed(mean: Any, distance: Any) -> Any:
    """Return the running mean after one more distance. It starts from 0."""
    return mean + (distance - mean) / MEMORY


def straying(means: Array, distances: Array) -> Array:
    """Say how far episodes have strayed. Good ones pass through new places too, but do not stay there."""
    return np.asarray(np.maximum(means, distances / SUDDEN))


def straying_along(distances: Array) -> Array:
    """Return that for each step of one episode."""
    _, *means = itertools.accumulate(distances.tolist(), followed, initial=0.0)
    return straying(np.array(means), distances)


@dataclass(frozen=True, eq=False)
class Familiarity:
    """This is the sample, with how far the recordings strayed from it while each was left out of it in turn."""

    metric: Metric
    vectors: Array  # the episodes' first observations come first
    small: list[Array]  # for each camera, a uint8 thumbnail for each row of the vectors
    starts: int  # how many of the rows are first observations
    threshold: float  # that few episodes pass at any step
    false_alarms: float  # the chance that a new episode like the recordings passes it, at most
    camera_reaches: list[float]  # the longest distance from a first frame to the nearest of another episode

    @cached_property
    def points(self) -> Array:
        return self.metric.points(self.vectors, self.small)

    @cached_property
    def _squares(self) -> Array:
        return np.asarray(np.square(self.points).sum(axis=1))

    def distances(self, vectors: Array, frames: list[Array]) -> Array:
        """Return each observation's distance from the nearest in the sample, as a multiple of the threshold."""
        points = self.metric.points(vectors, [thumbnails(batch) for batch in frames])
        squares = (self._squares - 2 * points @ self.points.T).min(axis=1) + np.square(points).sum(axis=1)
        return np.asarray(np.sqrt(np.maximum(squares, 0)) / self.threshold)

    def describe(self) -> dict[str, Any]:
        """Return all of it that is not among its `tensors`."""
        return {name: getattr(self, name) for name in _DESCRIBED}

    def tensors(self) -> dict[str, Array]:
        tensors = {field.name: getattr(self.metric, field.name) for field in fields(Metric)}
        tensors |= {"vectors": self.vectors, **{f"thumbnails.{camera}": own for camera, own in enumerate(self.small)}}
        return {f"familiar.{name}": np.ascontiguousarray(tensor) for name, tensor in tensors.items()}

    @classmethod
    def read(cls, described: Mapping[str, Any], tensor: Callable[[str], Array]) -> Self:
        metric = Metric(*(tensor(f"familiar.{field.name}") for field in fields(Metric)))
        small = [tensor(f"familiar.thumbnails.{camera}") for camera in range(len(metric.camera_weights))]
        return cls(metric, tensor("familiar.vectors"), small, **{name: described[name] for name in _DESCRIBED})


_DESCRIBED = ("starts", "threshold", "false_alarms", "camera_reaches")
