"""These rules find an observed column that equals an action of its own row.

If the column is a joint, the action was copied from it. Otherwise the column was copied from the action.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bcnoise.core.spaces import Array
from bcnoise.datasets.audit.view import Fault, Tables, View, listed, step_energy, variance_within

_EQUAL = 0.01  # of an action's mean squared step. A servo that lags by one step is off by all of it.
_NEARER = 0.25  # likewise, in one episode, once the two are known to be equal in others
_FEWEST_STEPS = 20
_UNORDERED = 1.5  # a column's mean squared step over its variance, which is 2 for rows that are drawn independently
_SMOOTH = 0.1  # likewise
_CHANCE = 4  # standard errors of that ratio
_AN_ACTION = re.compile(r"action|(?<![a-z])(act|cmd|ctrl|control|command(ed)?|label)s?(?![a-z])", re.IGNORECASE)
_A_TARGET = re.compile(r"target|goal|desired|setpoint|leader|prev|last", re.IGNORECASE)
_A_STATE = re.compile(r"pos|joint|angle|gripper|(?<![a-z])q(?![a-z])", re.IGNORECASE)


def label_in_observation(view: View) -> Fault | None:
    pairs = _equal_pairs(view)
    hidden = sorted({column for column, action in pairs if not _is_a_state(view, column, action, pairs)})
    if not hidden:
        return None
    names = [view.observation_names[at] for at in hidden]
    problem = (
        f"These observations repeat the action of their own row, which a robot does not know yet: {listed(names)}. "
        "A policy would copy them."
    )
    repaired = view.noting(hidden=tuple(hidden))
    return Fault("label_in_observation", problem, "Training hides them from the imitator.", repaired, columns=names)


def action_equals_state(view: View) -> Fault | None:
    """Judge each episode by itself, since those of another day may have been recorded otherwise."""
    pairs = _equal_pairs(view)
    if not pairs:
        return None
    columns, actions = np.array(pairs).T
    late: dict[int, list[int]] = {}
    for at, piece in enumerate(view.pieces):
        observations, labels = view.tables(at)
        distance = np.square(observations[:, columns] - labels[:, actions]).mean(axis=0)
        if own := actions[distance < _NEARER * step_energy([labels[:, actions]])].tolist():
            late[piece.position] = sorted({*late.get(piece.position, ()), *own})
    if not late:
        return None
    names = [view.action_names[at] for at in sorted(set(actions))]
    problem = f"These actions equal the state of their own row, so a policy would learn to hold still: {listed(names)}."
    shortened = [piece._replace(stop=piece.stop - 1) if piece.position in late else piece for piece in view.pieces]
    repaired = replace(view, pieces=[piece for piece in shortened if piece.stop > piece.start], late=late)
    repair = "Training takes the next row's as the label."
    return Fault("action_equals_state", problem, repair, repaired, sorted(late), names)


def _equal_pairs(view: View) -> list[tuple[int, int]]:
    """List each column and action that differ by far less than the action moves in a step, in one episode or in all.

    A column that is named as an action may also be in other units throughout.
    """
    is_named = np.array([bool(_AN_ACTION.search(name)) for name in view.descriptions], bool)[:, None]
    could_be_copied = is_named | _is_a_movement([tables.labels for tables in view.sample])
    equal, in_other_units = _equal_in(view.sample, is_named)
    for tables in view.sample:
        if len(tables.labels) >= _FEWEST_STEPS:
            equal |= _equal_in([tables], is_named)[0]
    pairs = (equal & could_be_copied) | in_other_units
    pairs[list(view.hidden)] = False
    return [(column, action) for column, action in np.argwhere(pairs).tolist()]


def _is_a_movement(labels: Sequence[Array]) -> Array:
    """Say of each action whether its neighbouring rows are closer than chance would make those of a plain table."""
    steps = sum(map(len, labels))
    limit = min(_UNORDERED, 2 - _CHANCE * 2 / np.sqrt(steps))
    return np.asarray(step_energy(labels) < max(limit, _SMOOTH) * variance_within(labels))


def _equal_in(pieces: Sequence[Tables], is_named: Array) -> tuple[Array, Array]:
    observations = [tables.observations for tables in pieces]
    labels = [tables.labels for tables in pieces]
    limit = _EQUAL * step_energy(labels)
    distance, in_other_units = _distances(np.concatenate(observations), np.concatenate(labels))
    equal = distance < limit
    rescaled = is_named & (in_other_units < limit)
    if rescaled.any():  # along a plain path, the previous action is this one in other units too
        later = np.concatenate([own[1:] for own in observations])
        rescaled &= _distances(later, np.concatenate([own[:-1] for own in labels]))[0] >= limit
    return equal, rescaled


def _distances(observations: Array, labels: Array) -> tuple[Array, Array]:
    """Return each column's mean squared distance from each action, as it is and after the best change of units."""
    ours = observations - observations.mean(axis=0)
    theirs = labels - labels.mean(axis=0)
    covariance = ours.T @ theirs / len(labels)
    variance = ours.var(axis=0)[:, None]
    shift = observations.mean(axis=0)[:, None] - labels.mean(axis=0)
    explained = np.square(covariance) / np.where(variance > 0, variance, np.inf)
    distance = variance + theirs.var(axis=0) - 2 * covariance + shift**2
    return np.maximum(distance, 0), np.maximum(theirs.var(axis=0) - explained, 0)


def _is_a_state(view: View, column: int, action: int, pairs: list[tuple[int, int]]) -> bool:
    """Tell a joint from a copy of the action by its place or its name, or else by what else is observed."""
    spaces = view.dataset.spaces
    others = sorted(set(range(spaces.observation_size)) - {one for one, _ in pairs})
    description = view.descriptions[column]
    if column in view.joints:
        return True
    if _AN_ACTION.search(description) or _A_TARGET.search(description):
        return not (others or spaces.images or len(pairs) > len({one for _, one in pairs}))
    if _A_STATE.search(description) or not others:
        return True
    labels = [tables.labels[:, [action]] for tables in view.sample]
    offsets = np.concatenate([one.observations[:, others] - own for one, own in zip(view.sample, labels, strict=True)])
    variance = variance_within(labels)
    has_another_joint = np.square(offsets).mean(axis=0).min() < variance / 2
    return bool(step_energy(labels) < _SMOOTH * variance and not has_another_joint)
