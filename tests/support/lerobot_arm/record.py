"""Write demonstrations of the simulated arm with LeRobot's own writer: python -m lerobot_arm.record FOLDER"""

import sys

import numpy as np
from arms import reaches, view_of
from lerobot.datasets import LeRobotDataset
from lerobot.utils.feature_utils import hw_to_dataset_features

from lerobot_arm import NAMES, ToyArm

joints = dict.fromkeys(NAMES, float)
features = hw_to_dataset_features(joints | dict.fromkeys(ToyArm.cameras, (128, 128, 3)), "observation")
features |= hw_to_dataset_features(joints, "action")

if __name__ == "__main__":
    dataset = LeRobotDataset.create("local/arm", 30, features=features, root=sys.argv[1])
    for episode in reaches(12):
        for state, action in zip(*np.float32(list(episode.values())), strict=True):
            frames = {f"observation.images.{name}": view_of(state, at, 128) for at, name in enumerate(ToyArm.cameras)}
            dataset.add_frame({"observation.state": state, "action": action, "task": "reach", **frames})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
