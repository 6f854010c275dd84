"""An imitator's error on episodes that it has not trained on is set beside predictors that have learnt nothing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bcnoise.core.circles import Circles
from bcnoise.core.episodes import Episode
from bcnoise.core.policy import action_errors
from bcnoise.core.records import Interval
from bcnoise.core.spaces import Array
from bcnoise.evaluation.intervals import student_interval, within
from bcnoise.evaluation.results import Baselines, BaselinesByAction, HeldOut
from bcnoise.imitator.adapting import given_everything
from bcnoise.imitator.policy import Imitator


@dataclass(frozen=True)
class Unseen:
    """These are episodes to measure an error on, with what is known of their actions."""

    episodes: Sequence[Episode]
    names: list[str] | None = None
    circles: Circles = Circles()  # noqa: RUF009
    joints: Sequence[int] = ()  # for each action, the recorded column that it is a target for
    recordings: Sequence[int] = ()  # that each is a piece of, where pieces of one are not independent

    def gain(self, theirs: Sequence[Array], ours: Sequence[Array]) -> Interval:
        """Return their squared error less ours as a share of both together, with its interval over the recordings.

        In the actions' own units, recordings that differ in how far they move would hide even a hundredfold gain.
        """
        squares: dict[int, Array] = defaultdict(lambda: np.zeros(2))
        for recording, *errors in zip(self.recordings or range(len(ours)), theirs, ours, strict=True):
            squares[recording] += [np.square(one).sum() for one in errors]
        shares = [(a - b) / (a + b) if a + b else 0 for a, b in squares.values()]
        return within(student_interval(np.array(shares)), -1, 1)


def held_out_error(errors: Sequence[Array], unseen: Unseen, mean_action: Sequence[float] | None) -> HeldOut:
    """Measure the error beside its baselines, from an array of errors for each episode.

    Without the `mean_action` of training, that of these episodes is taken.
    """
    circles = unseen.circles
    labels = [episode.labels.astype(float) for episode in unseen.episodes]
    mean = circles.straightened(np.concatenate(labels)).mean(axis=0) if mean_action is None else np.array(mean_action)
    from_the_mean = [circles.difference(actions, mean) for actions in labels]
    changes = [circles.difference(actions[1:], actions[:-1]) for actions in labels if len(actions) > 1]
    own = _by_action(errors)
    of_mean = _by_action(from_the_mean)
    of_previous = _by_action(changes) if changes else None
    return HeldOut(
        rmse=math.hypot(*own),
        by_action=own,
        baselines=Baselines(mean=math.hypot(*of_mean), previous=math.hypot(*of_previous) if of_previous else None),
        baselines_by_action=BaselinesByAction(mean=of_mean, previous=of_previous),
        gain_over_mean=unseen.gain(from_the_mean, errors),
        names=unseen.names,
        episodes=len(set(unseen.recordings)) or len(errors),
    )


def beside_holding_still(held_out: HeldOut, imitator: Imitator, unseen: Unseen) -> HeldOut:
    """Add the error of keeping the joints where they are, if the actions are targets for them.

    Both are measured over whole chunks, since the first steps of any chunk stay close to the joints.
    """
    read = imitator.spaces.recorded_columns
    anchors = [read[at] for at in imitator.window.anchors]
    joints = anchors or list(unseen.joints)
    if not joints:
        return held_out
    chunk = imitator.window.chunk
    own = action_errors(given_everything(imitator.executing(chunk)), unseen.episodes, unseen.circles)
    still = []
    for episode in unseen.episodes:
        when_planned = episode.observations[np.arange(len(episode)) // chunk * chunk]
        still.append(unseen.circles.difference(when_planned[:, joints], episode.labels.astype(float)))
    return held_out.replace(
        baselines=held_out.baselines.replace(still=math.hypot(*_by_action(still))),
        chunk_rmse=math.hypot(*_by_action(own)),
        gain_over_still=unseen.gain(still, own),
    )


def beside_a_blind_one(held_out: HeldOut, imitator: Imitator, blind: Imitator, unseen: Unseen) -> HeldOut:
    """Add the error of an imitator that sees no camera."""
    own, theirs = (action_errors(given_everything(one), unseen.episodes, unseen.circles) for one in (imitator, blind))
    return held_out.replace(
        baselines=held_out.baselines.replace(without_cameras=math.hypot(*_by_action(theirs))),
        gain_from_cameras=unseen.gain(theirs, own),
    )


def _by_action(errors: Iterable[Array]) -> list[float]:
    """Return the root mean square of each dimension, over all steps."""
    return list(np.sqrt(np.square(np.concatenate(list(errors))).mean(axis=0)).tolist())
