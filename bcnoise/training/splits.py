"""Some episodes are held out. Whether one of a dataset is depends on that episode alone, so runs can be compared."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from bcnoise.core.episodes import Episode, plain_task
from bcnoise.core.seeds import generator
from bcnoise.imitator.origin import Origin

if TYPE_CHECKING:
    from bcnoise.datasets.audit.view import View  # which imports Gymnasium, and a fit needs none

VALIDATION_SHARE = 0.1
_MOST_EXCESS = 0.25  # of a single recording, which may be held out beside the tenth to keep a piece whole
_FEWEST = 2  # that are held out, for an interval, wherever a tenth rounds to as many


class Split(NamedTuple):
    """A split has the positions of the training and of the validation episodes."""

    training: list[int]
    validation: list[int]


def split_episodes(episodes: Sequence[Episode], count: int, seed: int) -> Split:
    """Split the first `count` episodes. Those that were collected for validation are for it, or else a drawn tenth."""
    held_out = {at for at in range(count) if episodes[at].purpose == "validation"}
    if not held_out or len(held_out) == count:
        held_out = set(generator(seed, "split").choice(count, _a_tenth(count), replace=False).tolist())
    return Split([at for at in range(count) if at not in held_out], sorted(held_out))


def _a_tenth(count: int) -> int:
    return min(max(round(VALIDATION_SHARE * count), 1), count - 1)


def stable_split(view: View, start: Origin | None = None) -> Split:
    """Split a view's pieces by the lot of their recorded episodes, and keep the split of the policy to `start` from.

    Where too few lots are low, the next lowest are held out too. Each task keeps an episode to train on.
    """
    validated = set(start.validated_on) if start else set()
    trained = set(start.trained_on) - validated if start else set()
    lots = {}
    tasks = {}
    for position in view.positions:
        episode = view.dataset[position]
        tasks[position] = plain_task(episode.task or "")
        if episode.content_digest not in trained:
            lots[position] = 0 if episode.content_digest in validated else _lot(episode)
    if len(tasks) == 1:
        first_held_out = _first_piece_of_the_end(view) if lots and len(view) > 1 else len(view)
        return Split(list(range(first_held_out)), list(range(first_held_out, len(view))))

    left = Counter(tasks.values())
    fewest = min(_a_tenth(len(tasks)), _FEWEST)
    chosen: set[int] = set()
    for position in sorted(lots, key=lots.__getitem__):
        is_wanted = lots[position] < VALIDATION_SHARE or len(chosen) < fewest
        if is_wanted and left[tasks[position]] > 1:
            left[tasks[position]] -= 1
            chosen.add(position)
    sides = [piece.position in chosen for piece in view.pieces]
    return Split([at for at, side in enumerate(sides) if not side], [at for at, side in enumerate(sides) if side])


def with_a_short_end(view: View) -> View:
    """Cut a single recording once more, if its last pieces would be too much to hold out."""
    if len(view.positions) > 1 or len(view) == 1:
        return view
    at = _first_piece_of_the_end(view)
    excess = replace(view, pieces=view.pieces[at:]).steps - math.ceil(VALIDATION_SHARE * view.steps)
    if at > 0 and excess <= _MOST_EXCESS * view.steps:
        return view
    piece = view.pieces[at]
    halves = [piece._replace(stop=piece.start + excess), piece._replace(start=piece.start + excess)]
    return replace(view, pieces=[*view.pieces[:at], *halves, *view.pieces[at + 1 :]])


def _first_piece_of_the_end(view: View) -> int:
    """Find the piece from which on a tenth of the steps or more are left."""
    left = itertools.accumulate(piece.stop - piece.start for piece in reversed(view.pieces))
    return len(view) - 1 - sum(steps < VALIDATION_SHARE * view.steps for steps in left)


def _lot(episode: Episode) -> float:
    """Return a number from 0 to 1, which is below a tenth for a tenth of all episodes."""
    if episode.index is None:
        return int(episode.content_digest, 16) / 2**64
    if episode.purpose == "collection":
        return (9 - episode.index % 10) / 10
    return 0 if episode.purpose == "validation" else 1  # a run has made the choice
