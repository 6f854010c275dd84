"""Episodes are ranked by how far their actions lie from what the other episodes did in the nearest states."""

from dataclasses import dataclass

import numpy as np

from bcnoise.core.episodes import plain_task
from bcnoise.core.records import Record
from bcnoise.core.spaces import Array
from bcnoise.datasets.audit.view import View

_SHOWN = 5
_FEWEST_EPISODES = 4
_STEPS = 48  # of each episode that are compared
_REFERENCE_ROWS = 4096
_NEIGHBOURS = 5


class OddEpisode(Record):
    """An odd episode comes with the curves of the action in which it differs most."""

    episode: int
    disagreement: float  # as a multiple of the median episode's
    action: str
    steps: list[int]
    distances: list[float]  # at those steps, over all actions and in the unit of the `disagreement`
    recorded: list[float]
    expected: list[float]  # from the other episodes


@dataclass(frozen=True)
class _Rows:
    """These are some steps of one episode or of many."""

    steps: Array
    positions: Array  # of each one's episode
    tasks: Array
    states: Array
    origins: Array  # that the targets are offsets from
    targets: Array


def odd_episodes(view: View) -> list[OddEpisode]:
    """Return the few episodes that agree least with the others of their task, the oddest first.

    An episode that is in several pieces counts as the oddest of them.
    """
    if len(view.positions) < _FEWEST_EPISODES:
        return []
    judge = _Judge(view)
    scores = np.array([np.sqrt(judge.compare(at)[2].sum(axis=1).mean()) for at in range(len(view))])
    typical = np.median(scores[scores > 0]) if scores.any() else 1.0
    oddest_pieces: dict[int, int] = {}
    for at in np.argsort(-scores, kind="stable").tolist():
        oddest_pieces.setdefault(view.pieces[at].position, at)
    odd = []
    for at in list(oddest_pieces.values())[:_SHOWN]:
        rows, expected, squares = judge.compare(at)
        action = int(np.argmax(squares.mean(axis=0)))
        odd.append(
            OddEpisode(
                episode=view.pieces[at].position,
                disagreement=scores[at] / typical,
                action=view.action_names[action],
                steps=rows.steps.tolist(),
                distances=(np.sqrt(squares.sum(axis=1)) / typical).tolist(),
                recorded=(rows.origins + rows.targets)[:, action].tolist(),
                expected=(rows.origins + expected)[:, action].tolist(),
            )
        )
    return [one for one in odd if one.disagreement > 0]


class _Judge:
    """A judge holds a bounded sample of steps, among which it finds neighbours."""

    def __init__(self, view: View) -> None:
        self._view = view
        count = min(len(view), _REFERENCE_ROWS // 16)
        chosen = np.linspace(0, len(view) - 1, count).astype(int).tolist()
        each = [vars(self._rows_of(at, _REFERENCE_ROWS // count)) for at in chosen]
        self._known = _Rows(**{name: np.concatenate([one[name] for one in each]) for name in each[0]})
        spread = self._known.states.std(axis=0)
        self._centre = self._known.states.mean(axis=0)
        self._scale = np.where(spread > 0, spread, np.inf)
        self._states = (self._known.states - self._centre) / self._scale
        # An action that hardly varies must not rank the episodes by its noise.
        spreads = self._known.targets.std(axis=0)
        self._units = np.maximum(spreads, np.median(spreads[spreads > 0]) if spreads.any() else 1)

    def compare(self, at: int) -> tuple[_Rows, Array, Array]:
        """Return some steps of an episode, the targets that the others suggest, and the squared differences."""
        rows = self._rows_of(at, _STEPS)
        known = self._known
        others = (known.positions != rows.positions[0]) & (known.tasks == rows.tasks[0])
        expected = rows.targets
        if others.sum() > _NEIGHBOURS:
            states = (rows.states - self._centre) / self._scale
            distances = np.square(self._states).sum(axis=1) - 2 * states @ self._states.T
            nearest = np.argpartition(np.where(others, distances, np.inf), _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]
            expected = np.median(known.targets[nearest], axis=1)
        return rows, expected, np.square((rows.targets - expected) / self._units)

    def _rows_of(self, at: int, count: int) -> _Rows:
        view = self._view
        position, start, stop = view.pieces[at]
        steps = np.unique(np.linspace(0, stop - start - 1, count).astype(int))
        observations, labels = (table[steps].astype(float) for table in view.tables(at))
        origins = observations[:, view.joints] if view.joints else np.zeros_like(labels)
        states = np.delete(observations, [*view.parked, *view.hidden], axis=1)
        if not states.size:  # with only pictures, the time stands in for the state
            states = steps[:, None] / (stop - start)
        tasks = np.full(len(steps), hash(plain_task(view.dataset[position].task or "")))
        targets = view.acted.difference(labels, origins) if view.joints else labels
        return _Rows(start + steps, np.full(len(steps), position), tasks, states, origins, targets)
