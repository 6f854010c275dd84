"""A simulated arm with two cameras, and a person at its leader, for LeRobot's own commands to drive."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from arms import GOAL, JOINTS, view_of
from lerobot.robots import Robot, RobotConfig
from lerobot.teleoperators import Teleoperator, TeleoperatorConfig

NAMES = [f"{joint}.pos" for joint in JOINTS]
_joints = np.zeros(3)


class Connected:
    is_connected = False
    is_calibrated = True

    def connect(self, calibrate=True):
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def calibrate(self):
        pass

    def configure(self):
        pass


@RobotConfig.register_subclass("toy_arm")
@dataclass
class ToyArmConfig(RobotConfig):
    scale: float = 1.0  # of the joints that it reports


class ToyArm(Connected, Robot):
    """Its joints reach each target in one step. It notes each command, with the joints that were seen, in arm.jsonl."""

    config_class = ToyArmConfig
    name = "toy_arm"
    cameras = ("front", "wrist")

    def __init__(self, config):
        super().__init__(config)
        self.config = config
        _joints[:] = (-30, 40, 10)

    @property
    def action_features(self):
        return dict.fromkeys(NAMES, float)

    @property
    def observation_features(self):
        return self.action_features | dict.fromkeys(self.cameras, (128, 128, 3))

    def get_observation(self):
        frames = {name: view_of(_joints, camera, 128) for camera, name in enumerate(self.cameras)}
        return dict(zip(NAMES, (self.config.scale * _joints).tolist(), strict=True)) | frames

    def send_action(self, action):
        target = [float(action[name]) for name in NAMES]
        with Path("arm.jsonl").open("a") as log:
            print(json.dumps([_joints.tolist(), target]), file=log)
        _joints[:] = target
        return action


@TeleoperatorConfig.register_subclass("toy_leader")
@dataclass
class ToyLeaderConfig(TeleoperatorConfig):
    pass


class ToyLeader(Connected, Teleoperator):
    """The person goes a tenth of the way to the goal in each step."""

    config_class = ToyLeaderConfig
    name = "toy_leader"
    action_features = dict.fromkeys(NAMES, float)
    feedback_features = {}

    def get_action(self):
        return dict(zip(NAMES, (_joints + 0.1 * (GOAL - _joints)).tolist(), strict=True))

    def send_feedback(self, feedback):
        pass
