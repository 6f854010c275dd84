"""Training on the recordings of `arms`."""

import numpy as np
from arms import JOINTS, reaches
from programs import is_expected

import bcnoise

FOUR = [*JOINTS, "last"]
START = np.array([-30.0, 40, 10])
OTHER_GOAL = np.array([-70.0, -20, 60])
FORMATS = ["onnx", "c"] if is_expected("cc") else ["onnx"]


def trained(**flags):
    result = bcnoise.train(**{"data": "d", "snapshots": 0, "workers": 1} | flags)
    return result, bcnoise.load_policy(result["path"])


def two_tasks():
    left = [e | {"task": "left"} for e in reaches(12, OTHER_GOAL, seed=1)]
    return [e | {"task": "right"} for e in reaches(12)] + left
