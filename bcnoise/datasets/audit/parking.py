"""This rule finds columns that never really move. Scaled to a spread of 1, the least shift of one would be huge."""

import numpy as np

from bcnoise.core.column_names import key_of_each_value
from bcnoise.core.spaces import Array
from bcnoise.datasets.audit.view import Fault, View, listed, step_energy, variance_within

_TINY = 0.02  # of the range of the columns that move beside it, or else of its own size
_JITTER = 0.25  # its mean squared step over its variance, which is far lower for anything that moves
_FEW_COUNTS = 5
_CHANCE = 5  # standard errors of a correlation


def parked_column(view: View) -> Fault | None:
    widths = view.ranges[0].width
    is_parked = (widths == 0) | (_is_tiny(view) & _is_only_noise(view))
    parked = [at for at in np.flatnonzero(is_parked).tolist() if at not in view.hidden]
    if not parked:
        return None
    names = [view.observation_names[at] for at in parked]
    problem = f"These observations never move, so a policy could not know what a shift means: {listed(names)}."
    repair = "Training does not let them steer it."
    return Fault("parked_column", problem, repair, view.noting(parked=tuple(parked)), columns=names)


def _is_tiny(view: View) -> Array:
    """Hold each column's range against the widest of its key, or against its own size."""
    observed, _ = view.ranges
    keys = np.array(key_of_each_value(view.dataset.spaces))
    widest = np.array([observed.width[keys == key].max() for key in keys])
    is_a_flag = np.isin(observed.low, (-1, 0)) & np.isin(observed.high, (0, 1))
    return np.asarray((observed.width <= _TINY * np.maximum(widest, np.abs(observed.low))) & ~is_a_flag)


def _is_only_noise(view: View) -> Array:
    """Say of each column whether it only jitters or steps by a few counts, and no action follows it."""
    pieces = [tables.observations for tables in view.sample]
    values = np.concatenate(pieces)
    width = view.ranges[0].width
    within = variance_within(pieces)
    is_a_joint = np.isin(np.arange(len(width)), view.joints)
    levels = 1 + (np.diff(np.sort(values, axis=0), axis=0) > 0).sum(axis=0)

    # A value that each episode sets anew, such as a goal, may be small. A joint that is left somewhere is not that.
    jitters = (step_energy(pieces) >= _JITTER * within) & (is_a_joint | (within > values.var(axis=0) / 2))
    steps_by_counts = (levels <= _FEW_COUNTS) & (width <= _TINY * np.abs(values).min(axis=0))
    moves_outside_the_sample = (width > 10 * np.ptp(values, axis=0)) & ~steps_by_counts
    return np.asarray((jitters | steps_by_counts) & ~moves_outside_the_sample & ~_is_followed(view, values))


def _is_followed(view: View, values: Array) -> Array:
    """Say of each column whether an action is correlated with it beyond chance. A joint's own target does not count."""
    labels = np.concatenate([tables.labels for tables in view.sample])
    if view.joints:
        labels = view.acted.difference(labels, values[:, view.joints])
    ours = values - values.mean(axis=0)
    theirs = labels - labels.mean(axis=0)
    covariance = np.abs(ours.T @ theirs)
    if view.joints:
        covariance[view.joints, range(len(view.joints))] = 0
    draws = 1 + (np.diff(values, axis=0) != 0).sum(axis=0)  # a value that stays is one draw, however long
    limit = np.minimum(_CHANCE / np.sqrt(draws), 0.9) * np.linalg.norm(ours, axis=0)
    return np.asarray((covariance > limit[:, None] * np.linalg.norm(theirs, axis=0)).any(axis=1))
