"""These rules cut episodes into pieces: where the clock jumps, and around the steps in which a person took over."""

import itertools
from dataclasses import replace

import numpy as np

from bcnoise.core.numbers import plural
from bcnoise.core.spaces import Array
from bcnoise.datasets.audit.view import Fault, Piece, View, listed

_USUAL_STEPS = 3.5  # that a gap exceeds, so that a frame or two may be dropped
_SLOW_STEPS = 3  # likewise, for a clock that ticks unevenly
_SLOW_SHARE = 0.9  # of the steps that are no longer than a slow one


def clock_gap(view: View) -> Fault | None:
    pieces = []
    broken = []
    longest = 0.0
    for position, start, stop in view.pieces:
        times = view.dataset[position].times
        gaps = {} if times is None else _gaps(times[start:stop])
        edges = [start, *(start + row for row in gaps), stop]
        pieces += [Piece(position, *edge) for edge in itertools.pairwise(edges)]
        if gaps:
            broken.append(position)
            longest = max(longest, *gaps.values())
    if not broken:
        return None
    problem = (
        f"The clock jumps {plural(len(pieces) - len(view), 'time')}, by up to {longest:,.0f} of its usual steps, "
        f"within these episodes: {listed(broken)}."
    )
    repair = "Training cuts them there, so that no history or chunk crosses a gap."
    return Fault("clock_gap", problem, repair, replace(view, pieces=pieces), broken)


def _gaps(times: Array) -> dict[int, float]:
    """Return the rows that follow a jump in either direction, each with its size in usual steps."""
    steps = np.abs(np.diff(times))
    ticks = np.sort(steps[steps > 0])  # a coarse clock stands still for some rows
    if not len(ticks):
        return {}
    usual = ticks[(len(ticks) - 1) // 2]
    slow = ticks[int(_SLOW_SHARE * (len(ticks) - 1))]
    rows = np.flatnonzero(steps > max(_USUAL_STEPS * usual, _SLOW_STEPS * slow))
    return {int(row) + 1: float(steps[row] / usual) for row in rows}


def intervention(view: View) -> Fault | None:
    """Keep only a person's steps of episodes that have the flag. If it is never set, they are plain demonstrations."""
    if not any(view.notes[position].has_interventions for position in view.positions):
        return None
    pieces = []
    flagged = set()
    by_the_person = 0
    for piece in view.pieces:
        flags = view.dataset[piece.position].intervened
        if flags is None:
            pieces.append(piece)
            continue
        own = flags[piece.start : piece.stop]
        edges = piece.start + np.flatnonzero(np.diff(own, prepend=0, append=0))
        pieces += [Piece(piece.position, *edge) for edge in edges.reshape(-1, 2).tolist()]
        by_the_person += int(own.sum())
        if not own.all():
            flagged.add(piece.position)
    if not flagged:
        return None
    repaired = replace(view, pieces=pieces)
    problem = (
        f"A person took over from a policy for {plural(by_the_person, 'step')}. That policy chose "
        f"{plural(view.steps - repaired.steps, 'action')}, in these episodes: {listed(sorted(flagged))}."
    )
    return Fault(
        "intervention", problem, "Training takes only the person's steps as labels.", repaired, sorted(flagged)
    )
