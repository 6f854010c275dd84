"""How an evaluation's episodes came about decides whether they can be taken for new, independent draws."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.theory.ordering import neighbours_are_alike

_STRETCH = 3  # starts in a row, which chance does not repeat where starts are all different
_CHANCE = 1e-3  # that independent starts are taken for the demonstrations'
_REMEDY = "Draw each start in reset, from self.np_random"


@dataclass(frozen=True)
class Sampling:
    """A sampling says how some episodes were drawn, as far as that bears on a guarantee."""

    may_stop: bool = False  # whether the number of episodes depends on their outcomes
    independent: bool = True  # whether each episode is known to follow from its own seed alone
    trained_on: Sequence[Sequence[str]] = ()  # the starts of each policy's demonstrations, in their order
    leaking: Collection[str] = ()  # the actors that keep state from one episode to the next

    def fault(self, episodes: Sequence[Episode]) -> str | None:
        """Say why these episodes cannot carry a guarantee, if they cannot, in words that can follow "since"."""
        if episodes and episodes[0].actor in self.leaking:
            return f"the {episodes[0].actor} keeps state from one episode to the next"
        if self.independent or not episodes:
            return None
        if replayed_prefix(episodes, self.trained_on) or _shares_starts(episodes, self.trained_on):
            return f"the environment gave the starts of the demonstrations again. {_REMEDY}, or seed the simulator anew"
        starts = np.array([episode.observations[0] for episode in episodes])
        returns = np.array([episode.total_reward for episode in episodes])
        if neighbours_are_alike([starts]) or neighbours_are_alike([returns]):
            return (
                "successive episodes are more alike than independent ones, as when the environment plays a list of "
                f"starts in turn, or drifts. {_REMEDY}"
            )
        return None


def replayed_prefix(episodes: Sequence[Episode], trained_on: Sequence[Sequence[str]]) -> int:
    """Count the first episodes, up to the end of the last stretch that replays the demonstrations' starts.

    Single starts that recur are no sign of a replay, and leaving those out would change the task.
    """
    starts = [episode.start_digest for episode in episodes]
    if len(set(starts)) < len(starts):
        return 0
    known = {stretch for sequence in trained_on for stretch in _stretches(sequence)}
    return max((at + _STRETCH for at, stretch in enumerate(_stretches(starts)) if stretch in known), default=0)


def _shares_starts(episodes: Sequence[Episode], trained_on: Sequence[Sequence[str]]) -> bool:
    """Say whether more starts are the demonstrations' than chance explains, in whatever order they come.

    If no start recurs within either set, then by chance each recurrence is as likely in any pair of episodes.
    """
    starts = {episode.start_digest for episode in episodes}
    if len(starts) < len(episodes):
        return False
    for sequence in filter(None, trained_on):
        share_across = len(starts) * len(sequence) / math.comb(len(starts) + len(sequence), 2)
        if share_across ** len(starts.intersection(sequence)) < _CHANCE:
            return True
    return False


def _stretches(starts: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(starts[at : at + _STRETCH]) for at in range(len(starts) - _STRETCH + 1)]


AS_PLANNED = Sampling()  # a fixed number of independent episodes
