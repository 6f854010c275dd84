"""These rules look at whole episodes: those that failed, those that are copies, and their tasks."""

import numpy as np
import scipy

from bcnoise.core.episodes import plain_task
from bcnoise.core.numbers import plural
from bcnoise.core.spaces import Array
from bcnoise.datasets.audit.view import Fault, View, listed

_SKETCHED = 8  # steps of an episode, and columns of its observations and of its labels
_ROUNDING = 1e-3  # of a column's spread in the sample


def failed_episodes(view: View) -> Fault | None:
    """Find people's failed attempts.

    Where no attempt at a task succeeded in a dataset, its flag says nothing. Corrections are of use however they
    ended, and so is an attempt that was flagged before its end, unless the user has said what success is.
    """
    notes = {at: view.notes[at] for at in view.positions if view.notes[at].could_be_a_persons}
    groups = {at: (view.dataset.source_of(at), plain_task(note.task or "")) for at, note in notes.items()}
    solved = {groups[at] for at, note in notes.items() if note.success}
    any_step_counts = view.dataset.manifest.success_when is None
    of_use = {at for at, note in notes.items() if note.has_interventions or (note.was_flagged and any_step_counts)}
    failed = [at for at, note in notes.items() if note.success is False and groups[at] in solved and at not in of_use]
    if not failed:
        return None
    problem = f"Of {plural(len(view), 'episode')}, these are marked as failures: {listed(failed)}."
    kept = view.of_episodes(set(view.positions) - set(failed))
    return Fault("failed_episodes", problem, "Training leaves them out.", kept, failed)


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
        elif view.notes[piece.position].could_be_a_persons and len(episode) >= _SKETCHED and len(columns):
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
    tree = scipy.spatial.KDTree(list(sketches.values()))
    copies: set[int] = set()
    for at, sketch in enumerate(tree.data):
        if at not in copies:
            copies.update(other for other in tree.query_ball_point(sketch, _ROUNDING, np.inf) if other > at)
    return [positions[at] for at in copies]


def several_tasks(view: View) -> Fault | None:
    counts = view.task_counts
    if len(counts) < 2:
        return None
    tasks = listed([f"{name!r} ({plural(count, 'episode')})" for name, count in counts.items()])
    problem = f"The episodes show {len(counts):,} tasks: {tasks}. A policy that is not told which would mix them."
    repair = "Training tells it, so start each episode with policy.episode(task=...)."
    return Fault("several_tasks", problem, repair, view.noting(tasks=tuple(counts)), view.positions)
