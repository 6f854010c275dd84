"""A robot's recorded actions may be targets close to its joints."""

from collections.abc import Sequence

import numpy as np

from bcnoise.config.recipes import JOINTS
from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Spaces

_SAMPLED_EPISODES = 20


def actions_follow_the_joints(episodes: Sequence[Episode], spaces: Spaces) -> bool:
    """Say whether taking the joints off the actions leaves less than half of their variance."""
    if not any(part.name == JOINTS and part.size == spaces.action_size for part in spaces.parts):
        return False
    sample = episodes[:_SAMPLED_EPISODES]
    actions = np.concatenate([episode.labels for episode in sample])
    joints = spaces.named(np.concatenate([episode.observations for episode in sample]))[JOINTS]
    offsets = actions - joints.reshape(actions.shape)
    return bool(offsets.var(axis=0).sum() < actions.var(axis=0).sum() / 2)
