"""These rules look at whole episodes: those that failed, those that are copies, and their tasks."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from bcnoise.core.episodes import Episode, plain_task
from bcnoise.core.numbers import plural
from bcnoise.core.spaces import Array
from bcnoise.datasets.audit.view import Fault, View, listed

_SKETCHED = 8  # steps of an episode, and columns of its observations and of its labels
_ROUNDING = 1e-3  # of a column's spread in the sample


def failed_episodes(view: View) -> Fault | None:
    """Find people's failed attempts. Where no attempt at a task succeeded, its flag says nothing."""
    outcomes = {
        piece.position: (plain_task(episode.task or ""), episode.success)
        for piece, episode in zip(view.pieces, view, strict=True)
        if _could_be_a_persons(episode)
    }
    solved = {task for task, success in outcomes.values() if success}
    failed = [position for position, (task, success) in outcomes.items() if success is False and task in solved]
    if not failed:
        return None
    problem = f"Of {plural(len(view), 'episode')}, these are marked as failures: {listed(failed)}."
    kept = view.of_episodes(set(view.positions) - set(failed))
    return Fault("failed_episodes", problem, "Training leaves them out.", kept, failed)


def _could_be_a_persons(episode: Episode) -> bool:
    """An expert that fails under noise has still given the right labels."""
    return episode.index is None and episode.undisturbed


def repeated_episodes(view: View) -> Fault | None:
    """Find copies of earlier episodes, also where an export has rounded them.

    An expert that does the same from another seed has made no copy.
    """
    columns, spreads = _widest_columns(view)
    known = set()
    copies = []
    sketches: dict[object, dict[int, Array]] = {}
    for piece, episode in zip(view.pieces, view, strict=True):
        task = plain_task(episode.task or "")
        identity = task, episode.content_digest, None if episode.index is None else episode.identity
        if identity in known:
            copies.append(piece.position)
        elif _could_be_a_persons(episode) and len(episode) >= _SKETCHED and len(columns):
            steps = np.arange(_SKETCHED) * (len(episode) - 1) // (_SKETCHED - 1)
            rows = np.hstack([episode.observations[steps], episode.labels[steps]])[:, columns] / spreads
            frames = tuple(episode.images[name].digests[steps].tobytes() for name in sorted(episode.images))
            sketches.setdefault((task, len(episode), frames), {})[piece.position] = rows.ravel()
        known.add(identity)
    for alike in sketches.values():
        copies += _rounded_copies(alike)
    if not copies:
        return None
    copies.sort()
    problem = f"Of {plural(len(view), 'episode')}, these are copies of earlier ones: {listed(copies)}."
    kept = view.of_episodes(set(view.positions) - set(copies))
    return Fault("repeated_episodes", problem, "Training counts each recording once.", kept, copies)


def _widest_columns(view: View) -> tuple[Array, Array]:
    """Choose the observed columns and the actions that rounding changes least, and give their spreads."""
    spreads = np.ptp(np.concatenate([np.hstack(tables) for tables in view.sample]), axis=0)
    groups = np.split(np.arange(len(spreads)), [view.dataset.spaces.observation_size])
    columns = np.concatenate([own[np.argsort(-spreads[own], kind="stable")[:_SKETCHED]] for own in groups])
    columns = columns[spreads[columns] > 0]
    return columns, spreads[columns]


def _rounded_copies(sketches: dict[int, Array]) -> list[int]:
    if len(sketches) < 2:
        return []
    positions = list(sketches)
    tree = KDTree(list(sketches.values()))
    copies: set[int] = set()
    for at, sketch in enumerate(tree.data):
        if at not in copies:
            copies.update(other for other in tree.query_ball_point(sketch, _ROUNDING, np.inf) if other > at)
    return [positions[at] for at in copies]


def several_tasks(view: View) -> Fault | None:
    counts = count_tasks(view.dataset[position] for position in view.positions)
    if len(counts) < 2:
        return None
    tasks = listed([f"{name!r} ({plural(count, 'episode')})" for name, count in counts.items()])
    problem = f"The episodes show {len(counts):,} tasks: {tasks}. A policy that is not told which would mix them."
    repair = "Training tells it, so start each episode with policy.episode(task=...)."
    return Fault("several_tasks", problem, repair, replace(view, tasks=tuple(counts)), view.positions)


def count_tasks(episodes: Iterable[Episode]) -> dict[str, int]:
    """Count the episodes of each task, under the name that its first one has."""
    names: dict[str, str] = {}
    tasks = (episode.task for episode in episodes if episode.task is not None)
    return dict(Counter(names.setdefault(plain_task(task), task) for task in tasks))
