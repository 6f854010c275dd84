"""This rule finds the wait before an episode's first movement. Nothing shows when it ends, so it teaches to stay."""

from dataclasses import replace

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Array
from bcnoise.datasets.audit.view import Fault, Tables, View, listed

_MOVED = 0.02  # of a column's range
_AT_REST = 0.0025  # likewise
_NOISE = 6  # standard deviations, within which a column has not moved
_NOISIEST = 0.25  # of the widest action's range, beyond which noise would hide a movement
_SHORTEST_WAIT = 10  # steps
_SUDDEN = 3  # the wait over the time from rest to movement; a gentle start has less
_CUE = 0.3  # of a column's range
_OTHER_SHADE = 32  # of a pixel
_OTHER_PICTURE = 1e-3  # of the pixels
_FRAMES_COMPARED = 4


def idle_start(view: View) -> Fault | None:
    judge = _Judge(view)
    if not judge.can_see_rest:
        return None
    waits = [judge.wait_of(at) for at in range(len(view))]
    if not any(waits):
        return None
    found = [wait for wait in waits if wait]
    idle = sorted({piece.position for piece, wait in zip(view.pieces, waits, strict=True) if wait})
    steps = f"{min(found):,}" if min(found) == max(found) else f"{min(found):,} to {max(found):,}"
    problem = (
        f"These episodes start with {steps} steps in which nothing moves: {listed(idle)}. A policy would wait too."
    )
    pieces = [piece._replace(start=piece.start + wait) for piece, wait in zip(view.pieces, waits, strict=True)]
    return Fault("idle_start", problem, "Training leaves those steps out.", replace(view, pieces=pieces), idle)


class _Judge:
    """A judge knows how far each column must go to have moved."""

    def __init__(self, view: View) -> None:
        self._view = view
        observed, acted = view.ranges
        observed_noise, acted_noise = _noise_at_the_start(view)
        self._seen_moved = np.maximum(_MOVED * observed.width, _NOISE * observed_noise)
        self._cue = np.maximum(_CUE * observed.width, _NOISE * observed_noise)
        self._seen_moved[[*view.parked, *view.hidden]] = np.inf
        self._cue[[*view.parked, *view.hidden, *view.joints]] = np.inf
        self._moved = np.maximum(_MOVED * acted.width, _NOISE * acted_noise)
        self._moved[[action for action, joint in enumerate(view.joints) if joint in view.parked]] = np.inf
        self.can_see_rest = bool(_NOISE * acted_noise.max() < _NOISIEST * acted.width.max())
        self._at_rest = np.maximum(self._moved * _AT_REST / _MOVED, _NOISE / 2 * acted_noise)

    def wait_of(self, at: int) -> int:
        """Count the first steps of a piece in which neither the actions nor anything that is observed moves."""
        observations, labels = self._view.tables(at)
        away = _lasting(np.abs(labels - labels[0]) > self._moved)
        moved = int(np.argmax(away.any(axis=1))) if away.any() else 0
        if moved < _SHORTEST_WAIT:
            return 0
        # Only the actions that start the movement say when it began. The others may tremble.
        leading = labels[:moved, away[moved]]
        rests = np.abs(leading - np.median(leading, axis=0)) <= self._at_rest[away[moved]]
        wait = int(np.flatnonzero(rests.all(axis=1)).max(initial=-1)) + 1
        if wait < max(_SHORTEST_WAIT, _SUDDEN * (moved - wait)):
            return 0
        before = max(2 * wait - moved - 1, 1)  # a speed shows the movement earlier than a position does
        changes = np.abs(observations[: wait + 1] - observations[0])
        has_a_reason = _lasting(changes[:before] > self._seen_moved).any() or (changes > self._cue).any()
        return 0 if has_a_reason or _pictures_change(self._view[at], wait) else wait


def _lasting(flags: Array) -> Array:
    """Keep the flags that stay set for three steps, as a flicker does not."""
    return np.asarray(flags[:-2] & flags[1:-1] & flags[2:])


def _noise_at_the_start(view: View) -> Tables:
    """Estimate each column's noise from second differences, in which a steady movement cancels."""
    openings = [np.hstack(tables) for tables in view.openings]
    each = [np.square(np.diff(rows, 2, axis=0)).mean(axis=0) / 6 for rows in openings if len(rows) > 2]
    noise = np.sqrt(np.median(each, axis=0)) if each else np.zeros(openings[0].shape[1])
    return Tables(*np.split(noise, [view.dataset.spaces.observation_size]))


def _pictures_change(episode: Episode, last: int) -> bool:
    steps = np.linspace(0, last, _FRAMES_COMPARED).astype(int)
    for frames in episode.images.values():
        first, *later = frames[steps].astype(int)
        if any((np.abs(frame - first) > _OTHER_SHADE).mean() > _OTHER_PICTURE for frame in later):
            return True
    return False
