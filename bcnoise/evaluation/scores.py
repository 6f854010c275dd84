"""Scores are the few numbers of each episode from which returns and successes are judged.

A task of a sweep or a study sends these back in place of its episodes.
"""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.records import Record
from bcnoise.evaluation.intervals import Sample
from bcnoise.evaluation.sampling import AS_PLANNED, Sampling


class Scores(Record):
    """Scores hold each episode's return, success flag and digests."""

    returns: list[float]
    flags: list[bool | None] = []
    starts: list[str] = []  # digests
    courses: list[str] = []  # likewise
    no_guarantee: str | None = None  # why the episodes cannot carry one

    @classmethod
    def of(cls, episodes: Iterable[Episode], sampling: Sampling = AS_PLANNED) -> Self:
        """Score the episodes, holding one at a time unless they must be compared with each other."""
        returns = []
        flags = []
        starts = []
        courses = []
        kept: list[Episode] = []
        for episode in episodes:
            returns.append(episode.total_reward or 0.0)
            flags.append(episode.flag)
            starts.append(episode.start_digest)
            courses.append(episode.course_digest)
            if not (kept and sampling.independent):
                kept.append(episode)
        return cls(returns=returns, flags=flags, starts=starts, courses=courses, no_guarantee=sampling.fault(kept))

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))


def returns_in(parts: Sequence[Scores]) -> Sample:
    """Join the returns of several tasks. Starts and courses count only if all of them have those."""
    values = np.concatenate([part.returns for part in parts])
    starts = [start for part in parts for start in part.starts]
    courses = [course for part in parts for course in part.courses]
    return Sample(values, starts, courses) if len(starts) == len(values) else Sample(values)
