"""An imitator's error on episodes that it has not trained on is set beside two predictors that have learnt nothing."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from bcnoise.core.spaces import Array
from bcnoise.evaluation.intervals import student_interval
from bcnoise.evaluation.results import Baselines, BaselinesByAction, HeldOut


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


def _by_action(errors: Iterable[Array]) -> list[float]:
    """Return the root mean square of each dimension, over all steps."""
    return list(np.sqrt(np.square(np.concatenate(list(errors))).mean(axis=0)).tolist())
