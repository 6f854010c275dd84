"""Exported code holds the action box, and the action for a bad observation, in float32."""

import numpy as np

from bcnoise.core.spaces import Array, Spaces
from bcnoise.imitator.policy import Imitator

LARGEST = float(np.finfo(np.float32).max)


def action_box(spaces: Spaces) -> tuple[Array, Array]:
    """Return finite float32 bounds, rounded inwards so that they stay inside a box of float64."""
    lowest = np.clip(spaces.low, -LARGEST, LARGEST).astype(np.float32)
    highest = np.clip(spaces.high, -LARGEST, LARGEST).astype(np.float32)
    return (
        np.where(lowest < spaces.low, np.nextafter(lowest, highest), lowest),
        np.where(highest > spaces.high, np.nextafter(highest, lowest), highest),
    )


def mean_action(policy: Imitator) -> Array:
    """Return the mean action of the demonstrations, inside the box. It is an action, and never an offset."""
    mean = policy.origin.get("mean_action")
    if mean is None:
        mean = policy.outputs.centre[: policy.spaces.action_size]
        if policy.window.anchors:
            mean = mean + policy.inputs.centre[list(policy.window.anchors)]
    return np.asarray(np.clip(np.asarray(mean, np.float32), *action_box(policy.spaces)))
