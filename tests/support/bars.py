"""The pictures that the task Spot in `scenes` shows."""

import numpy as np


def bar(column, side=16):
    picture = np.zeros((16, 16, 3), np.uint8)
    picture[:, column] = 255, 100, 0
    return picture.repeat(side // 16, axis=0).repeat(side // 16, axis=1)
