"""Training episodes are known again, so that none carries a certificate, even after an export has rounded them."""

import base64
import hashlib
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Array
from bcnoise.datasets.store import Dataset

_STEPS = (0, 1, 2, 4, 8, 16, 32, 64)
_VALUES = 2 * len(_STEPS)
_DRAWS = 8
_NEAR_VALUES = 0.02  # root mean square, in units of each column's spread
_NEAR_DRAWS = 0.1  # likewise, in units of σ
_BARELY_ROUNDED = 1e-4
_CHANCE = 1e-3  # that independent episodes are taken for copies
MOST_SKETCHES = 10_000


def sketch(episode: Episode) -> Array:
    """Pick a few raw values of observations and labels, then the first noise draws, with NaN for a missing draw."""
    steps = [max(step for step in _STEPS if step < len(episode) and step <= wanted) for wanted in _STEPS]
    observations, labels = _tables(episode)
    values = [*observations[steps, _columns(observations)], *labels[steps, _columns(labels)]]
    draws = [] if episode.noise is None else episode.noise.ravel()[:_DRAWS].tolist()
    missing = [math.nan] * (_DRAWS - len(draws))
    return np.array([*values, *draws, *missing])


def _tables(episode: Episode) -> tuple[Array, Array]:
    """Return the observations and the labels. The labels stand in for both in an episode that has only images."""
    observations = episode.observations if episode.observations.size else episode.labels
    return observations, episode.labels


def _columns(table: Array) -> Array:
    """Choose a column for each of the steps, spread over the table's width."""
    width = table.shape[1]
    count = len(_STEPS)
    return np.array([n % width if width < count else n * width // count for n in range(count)])


def encode(sketches: Iterable[Array]) -> str:
    """Pack sketches into text, for a policy file's header."""
    return base64.b64encode(b"".join(one.astype("<f4").tobytes() for one in sketches)).decode()


def decode(text: str) -> Array:
    """Unpack the text that `encode` gave, with a row for each sketch."""
    return np.frombuffer(base64.b64decode(text), "<f4").reshape(-1, _VALUES + _DRAWS).astype(float)


def count_copies(episodes: Sequence[Episode], sigma: Array, trained_on: Array) -> int:
    """Count the noisy episodes that lie nearer to the sketches of training episodes than chance would put them."""
    sample = episodes[:: len(episodes) // 200 + 1]
    sampled = [_tables(episode) for episode in sample]
    tables = [np.concatenate(of_one_kind) for of_one_kind in zip(*sampled, strict=True)]
    spreads = np.concatenate([table.std(axis=0, dtype=float)[_columns(table)] for table in tables])
    units = np.concatenate([np.where(spreads > 0, spreads, 1), np.resize(sigma, _DRAWS)])
    ours = np.array([sketch(episode) for episode in episodes]).astype(np.float32) / units
    theirs = trained_on / units

    without_draws = np.isnan(theirs[:, _VALUES])
    return max(_copies_by_draws(ours, theirs[~without_draws]), _copies_by_values(ours, theirs[without_draws]))


def _copies_by_draws(ours: Array, theirs: Array) -> int:
    """Count copies by their draws, which are near by a known chance however alike a fixed start makes the rest."""
    copies = 0
    expected = 0.0
    for one in ours:
        near = theirs[_distances(theirs[:, :_VALUES], one[:_VALUES]) < _NEAR_VALUES]
        apart = near[:, _VALUES:] - one[_VALUES:]
        counts = np.isfinite(apart).sum(axis=1)
        copies += bool((np.nansum(apart**2, axis=1) < counts * _NEAR_DRAWS**2).any())
        expected += float(_chance_of_near_draws(counts).sum()) if len(near) else 0
    return copies if _beyond_chance(copies, expected) else 0


def _copies_by_values(ours: Array, theirs: Array) -> int:
    """Count copies with no draws to go by. Chance is measured by how often episodes of one set lie near each other."""
    if len(theirs) == 0:
        return 0
    new = scipy.spatial.KDTree(ours[:, :_VALUES] / math.sqrt(_VALUES))
    old = scipy.spatial.KDTree(theirs[:, :_VALUES] / math.sqrt(_VALUES))
    nearest = np.asarray(old.query(new.data)[0])
    for radius, benefit_of_doubt in ((_BARELY_ROUNDED, 0), (_NEAR_VALUES, 3)):
        near_pairs = sum(_pairs_within(tree, radius) for tree in (new, old)) + benefit_of_doubt
        share = near_pairs / (math.comb(new.n, 2) + math.comb(old.n, 2))
        copies = int((nearest < radius).sum())
        if _beyond_chance(copies, share * new.n * old.n):
            return copies
    return 0


def count_repeated_draws(episodes: Sequence[Episode], sigma: Array) -> int:
    """Count the episodes that start with another's noise draws, as when a generator is seeded anew for each."""
    draws = sorted(((np.asarray(episode.noise)[:_DRAWS] / sigma).ravel() for episode in episodes), key=len)
    long_enough = [one[:_DRAWS] for one in draws if len(one) >= _DRAWS]
    shorter = [list(group) for size, group in itertools.groupby(draws, len) if size < _DRAWS]
    groups = [long_enough, *shorter]
    repeated = 0
    for group in (np.array(group, float) for group in groups if len(group) > 1):
        count, size = group.shape
        tree = scipy.spatial.KDTree(group / math.sqrt(size))
        distances, _ = tree.query(tree.data, k=2)  # each row's nearest is itself
        twins = int((np.asarray(distances)[:, 1] < _NEAR_DRAWS).sum())
        expected = math.comb(count, 2) * float(_chance_of_near_draws(np.array(size)))
        repeated += twins if _beyond_chance(twins // 2, expected) else 0
    return repeated


def _distances(rows: Array, row: Array) -> Array:
    return np.asarray(np.sqrt(np.square(rows - row).mean(axis=1)))


def _pairs_within(tree: "scipy.spatial.KDTree", radius: float) -> int:
    return (int(tree.count_neighbors(tree, radius)) - tree.n) // 2


def _chance_of_near_draws(counts: Array) -> Array:
    """Return the chance that so many independent unit draws are near. The difference of two has a variance of 2."""
    return np.asarray(scipy.stats.chi2.cdf(counts * _NEAR_DRAWS**2 / 2, counts))


def _beyond_chance(seen: int, expected: float) -> bool:
    return seen > 0 and bool(scipy.stats.poisson.sf(seen - 1, expected) < _CHANCE)


@dataclass(frozen=True)
class Census:
    """A census counts the first episodes of a dataset, and has what knows them again, also after an export."""

    labels: int
    digests: list[str]
    sketches: str
    starts: list[str]  # none if starts repeat anyway, so that a repeat says nothing

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(self.digests).encode()).hexdigest()[:32]


@lru_cache(maxsize=1)  # every snapshot asks, and the answer takes a pass over the dataset
def census(dataset: Dataset, count: int) -> Census:
    return census_of(dataset, count)


def census_of(episodes: Sequence[Episode], count: int) -> Census:
    labels = 0
    digests = set()
    sketches = []
    starts = []
    stride = count // MOST_SKETCHES + 1
    for position, episode in enumerate(itertools.islice(episodes, count)):
        labels += len(episode)
        digests |= {episode.identity, episode.content_digest}
        if position % stride == 0:
            starts.append(episode.start_digest)
            if episode.index is None or episode.noise_law:  # one collected without noise has no noisy copy
                sketches.append(sketch(episode))
    return Census(labels, sorted(digests), encode(sketches), starts if len(set(starts)) == len(starts) else [])
