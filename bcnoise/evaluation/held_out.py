"""An imitator's error on episodes that it has not trained on is set beside predictors that have learnt nothing."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from bcnoise.config.recipes import JOINTS
from bcnoise.core.episodes import Episode
from bcnoise.core.policy import action_errors
from bcnoise.core.spaces import Array
from bcnoise.datasets.joints import actions_follow_the_joints
from bcnoise.evaluation.intervals import student_interval
from bcnoise.evaluation.results import Baselines, BaselinesByAction, HeldOut
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.policy import Imitator


def held_out_error(
    errors: Sequence[Array], labels: Sequence[Array], mean_action: Sequence[float] | None, names: list[str] | None
) -> HeldOut:
    """Measure the error beside its baselines, from an array of errors and one of labels for each episode.

    Without the `mean_action` of training, that of these episodes is taken.
    """
    mean = np.concatenate(labels).mean(axis=0, dtype=float) if mean_action is None else np.array(mean_action)
    own = _by_action(errors)
    of_mean = _by_action(actions - mean for actions in labels)
    changes = [np.diff(actions.astype(float), axis=0) for actions in labels if len(actions) > 1]
    of_previous = _by_action(changes) if changes else None
    gains = [np.square(actions - mean).mean() - np.square(d).mean() for actions, d in zip(labels, errors, strict=True)]
    return HeldOut(
        rmse=math.hypot(*own),
        by_action=own,
        baselines=Baselines(mean=math.hypot(*of_mean), previous=math.hypot(*of_previous) if of_previous else None),
        baselines_by_action=BaselinesByAction(mean=of_mean, previous=of_previous),
        gain_over_mean=student_interval(np.array(gains)),
        names=names,
        episodes=len(errors),
    )


def beside_holding_still(held_out: HeldOut, imitator: Imitator, episodes: Sequence[Episode]) -> HeldOut:
    """Add the error of keeping the joints where they are, if the actions are targets for them.

    Both are measured over whole chunks, since the first steps of any chunk stay close to the joints.
    """
    joints = _joint_columns(imitator, episodes)
    if not joints:
        return held_out
    chunk = imitator.window.chunk
    own = action_errors(given_everything(imitator.executing(chunk)), episodes)
    still = [e.observations[np.arange(len(e)) // chunk * chunk][:, joints] - e.labels.astype(float) for e in episodes]
    gains = [np.square(theirs).mean() - np.square(ours).mean() for theirs, ours in zip(still, own, strict=True)]
    return held_out.replace(
        baselines=held_out.baselines.replace(still=math.hypot(*_by_action(still))),
        chunk_rmse=math.hypot(*_by_action(own)),
        gain_over_still=student_interval(np.array(gains)),
    )


def _joint_columns(imitator: Imitator, episodes: Sequence[Episode]) -> list[int]:
    """Return, for each action, the recorded column that it is a target for, or nothing if there are none."""
    spaces = imitator.spaces
    if anchors := imitator.window.anchors:
        return [spaces.columns[at] if spaces.whole else at for at in anchors]
    recorded = spaces.recorded
    if not actions_follow_the_joints(episodes, recorded):
        return []
    return list(recorded.named(np.arange(recorded.observation_size)[None])[JOINTS].ravel().tolist())


def _by_action(errors: Iterable[Array]) -> list[float]:
    """Return the root mean square of each dimension, over all steps."""
    return list(np.sqrt(np.square(np.concatenate(list(errors))).mean(axis=0)).tolist())
