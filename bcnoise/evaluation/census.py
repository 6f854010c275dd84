"""What a policy records of the episodes that it trained on, so that none of them can carry its certificate."""

import hashlib
import itertools
from dataclasses import dataclass
from functools import lru_cache

from bcnoise.datasets.store import Dataset
from bcnoise.evaluation import copies


@dataclass(frozen=True)
class Census:
    """The first episodes of a dataset, and what knows them again, also after an export."""

    labels: int
    digests: list[str]
    sketches: str
    starts: list[str]  # none if starts repeat anyway, so that a repeat says nothing

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(self.digests).encode()).hexdigest()[:32]


@lru_cache(maxsize=1)  # every snapshot asks, and the answer takes a pass over the dataset
def census(dataset: Dataset, count: int) -> Census:
    labels, digests, sketches, starts = 0, set(), [], []
    stride = count // copies.MOST_SKETCHES + 1
    for position, episode in enumerate(itertools.islice(dataset, count)):
        labels += len(episode)
        digests |= {episode.identity, episode.content_digest}
        if position % stride == 0:
            starts.append(episode.start_digest)
            if episode.index is None or episode.noise_law:  # one collected without noise has no noisy copy
                sketches.append(copies.sketch(episode))
    return Census(labels, sorted(digests), copies.encode(sketches), starts if len(set(starts)) == len(starts) else [])
