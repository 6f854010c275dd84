"""This is what LeRobot reads of an exported folder's config.json."""

from dataclasses import dataclass
from typing import NoReturn

from lerobot.configs import PreTrainedConfig

NOT_TRAINED_HERE = "LeRobot runs a bcnoise policy and does not train it. Use `bcnoise train --init RUN`."


@PreTrainedConfig.register_subclass("bcnoise")
@dataclass
class BcnoiseConfig(PreTrainedConfig):
    """`--policy.check=false` lets an episode start from an observation that is far from the recordings."""

    action_feature_names: list[str] | None = None  # into whose order LeRobot brings a robot's joints
    check: bool = True

    @property
    def observation_delta_indices(self) -> None:
        return None

    @property
    def action_delta_indices(self) -> None:
        return None

    @property
    def reward_delta_indices(self) -> None:
        return None

    def get_optimizer_preset(self) -> NoReturn:
        raise NotImplementedError(NOT_TRAINED_HERE)

    def get_scheduler_preset(self) -> None:
        return None

    def validate_features(self) -> None:
        """The features are checked against each observation, where a fault can be named."""
