"""A driver for CarRacing that reads the 96 × 96 picture: it steers to the road ahead, and slows down for bends."""

import numpy as np

CAR_ROW = 70
CAR_COLUMN = 47.5
ANGLES = np.radians(np.arange(-90, 91, 3))  # of the rays that look for the road's edge
STEPS = np.arange(5, 66)  # along each ray, in pixels
ROWS = (CAR_ROW - np.outer(np.cos(ANGLES), STEPS)).round().astype(int)
COLUMNS = (CAR_COLUMN + np.outer(np.sin(ANGLES), STEPS)).round().clip(0, 95).astype(int)


def drive(picture: np.ndarray) -> list[float]:
    """Steering, gas and brake."""
    seen = picture[ROWS, COLUMNS].astype(int)
    road = seen[..., 1] - seen[..., 0] < 25  # and not grass, which is green
    # From the grass, a ray counts the road that it meets. On the road, it counts until it first leaves.
    on_the_road = np.logical_and.accumulate(road, axis=1).sum(axis=1)
    reach = on_the_road if on_the_road.any() else road.sum(axis=1)
    weights = (np.minimum(reach, 30) / 30) ** 6 * np.cos(ANGLES / 2) ** 2 + 1e-12
    heading = float(ANGLES @ weights / weights.sum())
    speed = picture[86:95, 13, 0].sum() / 255  # the height of the dashboard's white bar
    wanted = 1.6 + 0.04 * on_the_road[len(ANGLES) // 2]
    gas = np.clip(0.6 * (wanted - speed), 0, 0.6) * max(1 - 2 * abs(heading), 0.15)
    return [0.8 * heading, gas, np.clip(0.5 * (speed - wanted), 0, 0.6)]
