"""An exported policy is held against the one that it came from along made-up episodes."""

import math

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.images import Frames
from bcnoise.core.spaces import Array
from bcnoise.imitator.policy import Imitator

_EPISODES = 10
_STEPS = 200
_STEPS_WITH_IMAGES = 10
_STEPS_IN_A_LIMIT = 4


def made_up_episodes(policy: Imitator) -> list[Episode]:
    """Make up observations that spread half as wide again as those of training, so that clipping is checked too.

    A policy with a history gets a random walk, whose steps are as large as those that it was trained on. So does one
    with a limit on its steps, which would otherwise hide what the network gives.
    Each column is as fine as it was in training, so that what an export's float32 loses shows as a difference.
    """
    rng = np.random.default_rng(0)
    spaces = policy.spaces
    size = spaces.observation_size
    steps = _STEPS_WITH_IMAGES if spaces.images else _STEPS
    centre, scales = _in_recorded_units(policy)
    pace = _pace(policy)
    tasks = policy.window.tasks or (None,)
    episodes = []
    for seed in range(max(_EPISODES, len(tasks))):
        draws = 1.5 * rng.standard_normal((steps, size))
        observations = centre + scales[0] * draws
        if policy.window.shows_changes or pace < 1:
            change = np.minimum(scales[1], scales[0]) if policy.window.shows_changes else pace * scales[0]
            observations = observations[0] + np.cumsum(change * draws, axis=0)
        images = {
            part.name: Frames.of(rng.integers(0, 256, (steps, *part.shape), np.uint8), part.shape)
            for part in spaces.images
        }
        labels = np.zeros((steps, spaces.action_size))
        observations = np.where(float64_columns(policy), observations, observations.astype(np.float32))
        episodes.append(Episode(observations, labels, seed=seed, images=images, task=tasks[seed % len(tasks)]))
    return episodes


def _pace(policy: Imitator) -> float:
    """Return the share of their spreads by which observations can change in a step, and seldom reach the limit."""
    smoothing = policy.window.smoothing
    if smoothing is None or not smoothing.steps:
        return 1.0
    widths = np.abs(policy.outputs.scale[: policy.spaces.action_size])
    if policy.window.anchors:
        widths = widths + _in_recorded_units(policy)[1][0, list(policy.window.anchors)]
    return min(float(np.median(smoothing.steps / widths)) / _STEPS_IN_A_LIMIT, 1.0)


def _in_recorded_units(policy: Imitator) -> tuple[Array, Array]:
    """Return each observed column's centre, and a row of its spreads for each step of the history."""
    size = policy.spaces.observation_size
    centre = policy.inputs.centre[:size].copy()
    scales = policy.inputs.scale.reshape(policy.window.history, -1)[:, :size]
    scales = np.where(np.isinf(scales), 1.0, scales)
    for angle in policy.window.observed.angles:
        centre[angle.column] = angle.centre
        scales[:, angle.column] *= angle.period / math.tau
    return centre, scales


def float64_columns(policy: Imitator) -> Array:
    """Say for each observed column whether it had digits in training that float32 does not hold.

    Where the file does not say so, the column's exact extremes show it. With no record at all, any column may have.
    """
    if (recorded := policy.origin.get("float64_columns")) is not None:
        return np.array(recorded, bool)
    if policy.trained_range is None:
        return np.ones(policy.spaces.observation_size, bool)
    extremes = np.array(policy.trained_range)
    return np.asarray((extremes != extremes.astype(np.float32)).any(axis=0))
