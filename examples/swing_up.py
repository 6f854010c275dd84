"""A hand-written expert for Pendulum-v1: pump energy, then switch to a linear controller near the top."""

import numpy as np


def controller(observation: np.ndarray) -> list[float]:
    cos, sin, velocity = observation
    if cos > 0.85:
        return [-10 * np.arctan2(sin, cos) - 2 * velocity]
    missing_energy = 15 * (1 - cos) - velocity**2 / 2  # zero on the swing that just reaches the top
    return [np.sign(velocity) * missing_energy]
