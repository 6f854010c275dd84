"""This is the policy as LeRobot's commands call it."""

import math
import shutil
import sys
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig, parser
from lerobot.policies import PreTrainedPolicy
from torch import Tensor

from .configuration_bcnoise import NOT_TRAINED_HERE, BcnoiseConfig
from .episodes import Episodes
from .exported import FILES, Exported
from .familiarity import Array

_JOINTS = "observation.state"
_ROLLOUTS_OWN_FPS = "30"
_SAME_RATE = 0.1  # by which two frame rates may differ


class BcnoisePolicy(PreTrainedPolicy):
    """It acts on the processor, whatever the device. `unfamiliarity` has a number for each episode's latest step."""

    config_class = BcnoiseConfig
    name = "bcnoise"

    def __init__(self, config: BcnoiseConfig, folder: Path | None = None, **_: Any) -> None:
        if folder is None:
            raise NotImplementedError(NOT_TRAINED_HERE)
        super().__init__(config)
        self._exported = Exported(folder)
        self._order_of_joints = None
        self._has_acted = False
        if Path(sys.argv[0]).stem.replace("_", "-") == "lerobot-rollout":
            _check_the_rate(self._exported.facts["fps"])
            self._order_of_joints = _as_recorded(self._exported.facts)
        self.reset()

    @classmethod
    def from_pretrained(
        cls, pretrained_name_or_path: str | Path, *, config: BcnoiseConfig | None = None, **_: Any
    ) -> Self:
        policy = cls(config or PreTrainedConfig.from_pretrained(pretrained_name_or_path), Path(pretrained_name_or_path))
        policy.eval()
        return policy

    def _save_pretrained(self, save_directory: Path) -> None:
        self.config._save_pretrained(save_directory)
        for name in FILES:
            shutil.copyfile(self._exported.folder / name, save_directory / name)

    def reset(self) -> None:
        is_corrected = parser.parse_arg("strategy.type") == "dagger"  # which resets the policy after each correction
        self._episodes = Episodes(self._exported, self.config.check, self._has_acted and is_corrected)

    def drop_queued_actions(self) -> None:
        self._episodes.drop_the_plan()

    def count_queued_actions(self) -> int:
        return self._episodes.queued

    @property
    def unfamiliarity(self) -> Array | None:
        return self._episodes.unfamiliarity

    def select_action(self, batch: dict[str, Any], noise: Tensor | None = None, **_: Any) -> Tensor:
        if missing := [key for key in self._exported.keys if key not in batch]:
            given = ", ".join(key for key in batch if key.startswith("observation"))
            raise ValueError(f"The observation lacks {missing[0]}, and has {given}. Rename one with --rename_map.")
        arrays = {key: batch[key].numpy(force=True) for key in self._exported.keys}
        if self._order_of_joints:
            arrays[_JOINTS] = arrays[_JOINTS][:, self._order_of_joints]
        tasks = batch.get("task") or ""

        def draw(shape: tuple[int, ...]) -> Array:
            return np.asarray((torch.randn(shape) if noise is None else noise).numpy(force=True), np.float32)

        actions = self._episodes.step(arrays, [tasks] if isinstance(tasks, str) else tasks, draw)
        self._has_acted = True
        return torch.from_numpy(actions)

    def predict_action_chunk(self, batch: dict[str, Tensor], **_: Any) -> NoReturn:
        raise NotImplementedError("A bcnoise policy fades its own chunks, step by step. Use --inference.type=sync.")

    def forward(self, batch: dict[str, Tensor]) -> NoReturn:
        raise NotImplementedError(NOT_TRAINED_HERE)

    def get_optim_params(self) -> NoReturn:
        raise NotImplementedError(NOT_TRAINED_HERE)


def _check_the_rate(recorded: float | None) -> None:
    """Refuse to move the robot faster or slower than it was shown. LeRobot does not tell a policy its rate."""
    given = parser.parse_arg("fps")
    is_in_a_file = given is None and parser.parse_arg("config_path") is not None
    rate = float(given or _ROLLOUTS_OWN_FPS)
    if recorded and not is_in_a_file and not math.isclose(rate, recorded, rel_tol=_SAME_RATE):
        raise ValueError(
            f"This policy has learnt {recorded:g} steps a second, and --fps is {rate:g}. Give --fps={recorded:g}."
        )


def _as_recorded(facts: dict[str, Any]) -> list[int] | None:
    """Return where each recorded joint is among a robot's, which LeRobot brings into the order of the actions."""
    joints = facts["state_names"]
    actions = facts["action_names"]
    if not (joints and actions and sorted(joints) == sorted(actions)):
        return None
    return [actions.index(name) for name in joints]
