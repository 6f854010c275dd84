"""Defaults that depend on what is trained. Each holds only where the user has left the setting open."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from bcnoise.config.settings import Fitting, StudySettings, TrainSettings
from bcnoise.core.files import Json
from bcnoise.core.notices import tell
from bcnoise.core.spaces import Spaces
from bcnoise.datasets.store import Dataset

S = TypeVar("S", TrainSettings, StudySettings)

# An update, and a step of the environment, each cost about ten times as much with images.
FOR_IMAGES: Json = {
    "steps": 4000,
    "batch_size": 64,
    "lr": 0.002,
    "activation": "relu",
    "eval_episodes": 50,
    "monitor_episodes": 4,
}
FOR_SOAP: Json = {"steps": 4000}
WITH_A_SIMULATOR: Json = {"select": "auto"}
WITHOUT_A_SIMULATOR: Json = {"select": "best"}

_JOINTS = "observation.state"  # as LeRobot names them
# At the usual rate and length, a few demonstrations are memorised before the first validation.
_LR_FOR_JOINTS = 0.001
_PASSES_FOR_JOINTS = 100
_FEWEST_STEPS = 1000
_SAMPLED_EPISODES = 20


def with_defaults(
    settings: S, arms: Sequence[tuple[Fitting, Spaces]], can_run: bool = True, has_expert: bool = True
) -> S:
    """`arms` are the settings and the imitator's own spaces of each run. They all get the same defaults.

    A resumed command has had its defaults filled in.
    """
    if settings.resume:
        return settings
    has_images = any(seen.images for _, seen in arms)
    soap_wins = has_expert and not has_images and all(_is_plain(arm) for arm, _ in arms)
    optimizer = settings.optimizer or ("soap" if soap_wins else "adam")
    defaults = FOR_SOAP if all((arm.optimizer or optimizer) == "soap" for arm, _ in arms) else {}
    defaults = defaults | (WITH_A_SIMULATOR if can_run else WITHOUT_A_SIMULATOR) | (FOR_IMAGES if has_images else {})
    if settings.model:
        defaults.pop("activation", None)
    return _where_left_open(settings, defaults).model_copy(update={"optimizer": optimizer})


def _is_plain(arm: Fitting) -> bool:
    """SOAP gains where a label is an exact function of the input. It did not with windows of people's recordings."""
    return arm.model is None and (arm.history, arm.chunk, arm.head) == (1, 1, "mse")


def _where_left_open(settings: S, defaults: Json) -> S:
    left_open = type(settings).model_fields.keys() - settings.model_fields_set
    return settings.model_copy(update={name: value for name, value in defaults.items() if name in left_open})


def with_defaults_for_joint_targets(settings: TrainSettings, dataset: Dataset) -> TrainSettings:
    """Where a robot's actions are targets close to its joints, a network that has learnt nothing should hold still."""
    spaces = dataset.spaces
    has_joints = any(part.name == _JOINTS and part.size == spaces.action_size for part in spaces.parts)
    if not has_joints or settings.resume or settings.observe or "relative_to" in settings.model_fields_set:
        return settings
    sample = dataset[:_SAMPLED_EPISODES]
    actions = np.concatenate([episode.labels for episode in sample])
    joints = spaces.named(np.concatenate([episode.observations for episode in sample]))[_JOINTS]
    if (actions - joints.reshape(actions.shape)).var(axis=0).sum() >= actions.var(axis=0).sum() / 2:
        return settings
    tell(f"The actions follow {_JOINTS}, so they are learnt as offsets from it. --relative-to none turns that off.")
    defaults: Json = {"relative_to": (_JOINTS,)}
    if not spaces.images:
        labels = len(actions) * (settings.episodes or len(dataset)) // len(sample)
        steps = max(_PASSES_FOR_JOINTS * labels // settings.batch_size, _FEWEST_STEPS)
        defaults |= {"lr": _LR_FOR_JOINTS, "steps": min(steps, settings.steps)}
    return _where_left_open(settings, defaults)
