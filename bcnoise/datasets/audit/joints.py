"""A robot's actions may be targets close to its joints, whose names may list them in another order."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from bcnoise.core.lerobot import JOINTS
from bcnoise.datasets.audit.view import Fault, View, listed, step_energy, variance_within

_RUNS_TRIED = 3
_TOWARDS = 0.3  # the cosine between the joints' steps and the way to their targets


def with_joints(view: View) -> View:
    """Take LeRobot's state for the joints in the order of its columns, if the actions follow it."""
    spaces = view.dataset.spaces
    columns = spaces.named(np.arange(spaces.observation_size)[None]).get(JOINTS, np.zeros(0)).ravel().tolist()
    follows = len(columns) == spaces.action_size and _left_over(view, columns) < 0.5
    return view.noting(joints=tuple(columns)) if follows else view


def with_unnamed_joints(view: View) -> View:
    """Take the columns of the actions' names for the joints, or neighbouring ones that move towards the actions."""
    size = view.dataset.spaces.action_size
    if view.joints:
        return view
    named = [view.observation_names.index(name) for name in view.action_names if name in view.observation_names]
    if len(set(named) - set(view.hidden)) == size and _left_over(view, named) < 0.5:
        return view.noting(joints=tuple(named))
    rows = np.concatenate([np.hstack(tables) for tables in view.sample])[:: len(view.sample)]
    observations, labels = np.split(rows, [-size], axis=1)
    runs = [range(first, first + size) for first in range(observations.shape[1] - size + 1)]
    runs = [run for run in runs if not set(run) & set(view.hidden)]
    runs.sort(key=lambda run: np.square(view.acted.difference(labels, observations[:, run])).sum())
    for run in runs[:_RUNS_TRIED]:
        if _left_over(view, run) < 0.5 and _moves_towards_the_actions(view, run):
            return view.noting(joints=tuple(run))
    return view


def _moves_towards_the_actions(view: View, columns: Sequence[int]) -> bool:
    difference = view.acted.difference
    paths = [tables.observations[:, columns] for tables in view.sample]
    steps = np.concatenate([difference(path[1:], path[:-1]) for path in paths])
    leads = np.concatenate([difference(own.labels, path)[:-1] for own, path in zip(view.sample, paths, strict=True)])
    is_smooth = step_energy(paths).sum() < variance_within(paths).sum() / 2
    return bool(is_smooth and (steps * leads).sum() > _TOWARDS * np.linalg.norm(steps) * np.linalg.norm(leads))


def joint_order(view: View) -> Fault | None:
    """Find joints whose names are the actions' in another order. The numbers must bear the names out."""
    for columns in _groups_of_columns(view):
        names = [view.observation_names[at] for at in columns]
        ours = _stems(names)
        theirs = _stems(view.action_names)
        if ours == theirs or sorted(ours) != sorted(theirs) or len(set(ours)) < len(ours):
            continue
        by_name = [columns[ours.index(stem)] for stem in theirs]
        if _left_over(view, by_name) < min(0.5, _left_over(view, columns)):
            moved = [name for name, own, other in zip(names, ours, theirs, strict=True) if own != other]
            problem = f"These joints come in another order in the observations than in the actions: {listed(moved)}."
            repair = "Training matches each action to its joint by name."
            return Fault("joint_order", problem, repair, view.noting(joints=tuple(by_name)), columns=moved)
    return None


def _groups_of_columns(view: View) -> list[list[int]]:
    """List the keys that have a column for each action, and likewise the columns whose names start or end alike."""
    spaces = view.dataset.spaces
    groups = [own.ravel().tolist() for own in spaces.named(np.arange(spaces.observation_size)[None]).values()]
    for end in (0, -1):
        by_word: dict[str, list[int]] = {}
        for at, name in enumerate(view.observation_names):
            by_word.setdefault(_words(name)[end], []).append(at)
        groups += by_word.values()
    return [group for group in groups if len(group) == spaces.action_size > 1]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower()) or [name]


def _stems(names: Sequence[str]) -> list[str]:
    """Take off the words with which all of the names start or end, as in leader_elbow.pos."""
    words = [_words(name) for name in names]
    start = _shared_start(words)
    end = _shared_start([own[::-1] for own in words])
    return [" ".join(own[start : len(own) - end]) for own in words]


def _shared_start(words: Sequence[Sequence[str]]) -> int:
    return len(list(itertools.takewhile(lambda column: len(set(column)) == 1, zip(*words, strict=False))))


def _left_over(view: View, columns: Sequence[int]) -> float:
    """Return the share of the actions' variance that is left once these columns are taken off."""
    labels = np.concatenate([tables.labels for tables in view.sample])
    joints = np.concatenate([tables.observations[:, columns] for tables in view.sample])
    variance = labels.var(axis=0).sum()
    return float(view.acted.difference(labels, joints).var(axis=0).sum() / variance) if variance else np.inf
