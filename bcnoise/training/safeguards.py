"""A policy's safeguards are taken from its recordings: how fast it may move, and what it has seen."""

from dataclasses import replace

import numpy as np

from bcnoise.core.notices import tell
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.smoothing import Smoothing
from bcnoise.training.calibration import ONE_ALARM_IN, familiarity_with
from bcnoise.training.lessons import Lessons
from bcnoise.training.steps import Steps

_MARGIN = 1.1  # times the largest step that was demonstrated
_UNLIMITED = float(np.finfo(np.float32).max)


def with_safeguards(blueprint: Blueprint, lessons: Lessons) -> Blueprint:
    smoothing = _smoothing(blueprint, lessons)
    window = blueprint.window
    if smoothing.steps or window.chunk > 1:
        window = window.replace(smoothing=smoothing)
    familiarity = familiarity_with(blueprint, lessons)
    if familiarity and familiarity.false_alarms > 1 / ONE_ALARM_IN:
        tell(
            f"It takes {ONE_ALARM_IN - 1} whole recordings for the policy to call at most {1 / ONE_ALARM_IN:.0%} of "
            "good episodes unfamiliar. With these, it may do so more often."
        )
    return replace(blueprint, window=window, familiarity=familiarity)


def _smoothing(blueprint: Blueprint, lessons: Lessons) -> Smoothing:
    """Find the limits in the training episodes. Those of the policy that it starts from were demonstrated too."""
    spaces = blueprint.spaces
    window = blueprint.window
    view = lessons.view
    earlier = (blueprint.start.window.smoothing if blueprint.start else None) or Smoothing()
    if not (window.anchors or view.joints or earlier.steps):
        tell("The actions follow no observed joints, so their steps are not limited. --relative-to names such joints.")
        return Smoothing()
    read = spaces.recorded_columns
    seen = [read.index(at) for at in view.joints] if set(view.joints) <= set(read) else []
    joints = list(window.anchors or earlier.joints or seen)

    steps = np.zeros(spaces.action_size)
    leads = np.zeros(len(joints))
    for at in lessons.split.training:
        own = Steps([view[at]], spaces, window)
        labels = window.acted.signed(own.labels.astype(float))
        steps = np.maximum(steps, np.abs(window.acted.shortest(np.diff(labels, axis=0))).max(axis=0, initial=0))
        if joints:
            leads = np.maximum(leads, np.abs(window.acted.shortest(labels - own.seen[:, joints])).max(axis=0))
    if all(view.pieces[at].stop - view.pieces[at].start == 1 for at in lessons.split.training):
        return earlier  # single rows show no step
    steps = np.maximum(_MARGIN * steps, earlier.steps or 0)
    leads = np.maximum(_MARGIN * leads, earlier.leads or 0)
    for quaternion in window.acted.quaternions if joints else ():  # whose joints may come with the other sign
        leads[quaternion.columns] = _UNLIMITED
    return Smoothing(steps=tuple(steps.tolist()), joints=tuple(joints), leads=tuple(leads.tolist()))
