"""Queries are made up in the neighbourhood of some episodes, which are read one at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Array

_NEAREST = 0.05  # of a column's spread
_FARTHEST = 1.0
_LEAST_WEIGHT = 0.2  # of a step at which nothing moves, beside 1 for one that moves at the episode's mean speed
_MOST_WEIGHT = 5


class Neighbourhood:
    """A neighbourhood draws steps of the episodes at `positions`, and moves them."""

    def __init__(self, episodes: Sequence[Episode], positions: Sequence[int]) -> None:
        self._episodes = episodes
        self._positions = positions
        lengths = []
        means = []
        variances = []
        for observations in self._observations():
            lengths.append(len(observations))
            means.append(observations.mean(axis=0, dtype=float))
            variances.append(observations.var(axis=0, dtype=float))
        self._shares = np.array(lengths) / sum(lengths)
        between = np.square(means - self._shares @ np.array(means))
        self._spread = np.sqrt(self._shares @ (variances + between))

    def at_one_scale(self, count: int, scale: float, rng: np.random.Generator) -> Array:
        """Move equally likely steps by Gaussian noise of `scale` times each column's spread."""
        sizes = rng.multinomial(count, self._shares)
        pairs = zip(self._observations(), sizes, strict=True)
        centres = np.concatenate([steps[rng.integers(len(steps), size=size)] for steps, size in pairs])
        return np.asarray(centres + scale * self._spread * rng.standard_normal(centres.shape))

    def at_several_scales(self, count: int, rng: np.random.Generator) -> Array:
        """Move steps by various distances, in three kinds of direction.

        A quarter move in each column on its own, which shows what the expert ignores. Half move along the difference
        of any two steps, which keeps the columns' relations to each other, as a real drift does. The rest move along
        the difference of two episodes at the same time, as another start would have moved them.
        """
        sizes = rng.multinomial(count, self._shares)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        pairs = zip(self._observations(), sizes, strict=True)
        times = np.concatenate([rng.choice(len(steps), size, p=self._chances(steps)) for steps, size in pairs])
        centres = self._steps_at(owners, times)

        scales = np.exp(rng.uniform(np.log(_NEAREST), np.log(_FARTHEST), (count, 1)))
        moves = scales * self._spread * rng.standard_normal(centres.shape)
        kinds = rng.random(count)
        (related,) = np.nonzero(kinds < 0.5)
        first, second = rng.integers(count, size=(2, len(related)))
        moves[related] = scales[related] * (centres[first] - centres[second]) + 0.1 * moves[related]
        (restarted,) = np.nonzero(kinds > 0.75)
        first, second = rng.integers(len(sizes), size=(2, len(restarted)))
        differences = self._steps_at(first, times[restarted]) - self._steps_at(second, times[restarted])
        moves[restarted] = rng.uniform(-1, 1, (len(restarted), 1)) * differences + 0.3 * moves[restarted]
        return np.asarray(centres + moves)

    def _observations(self) -> Iterator[Array]:
        return (self._episodes[at].observations for at in self._positions)

    def _chances(self, steps: Array) -> Array:
        """Favour the steps at which something moves, since many episodes stand still once their task is done."""
        changes = np.diff(steps, axis=0, append=steps[-1:]) / np.where(self._spread > 0, self._spread, 1)
        speeds = np.linalg.norm(changes, axis=1)
        weights = _LEAST_WEIGHT + np.minimum(speeds / (speeds.mean() or 1), _MOST_WEIGHT)
        return np.asarray(weights / weights.sum())

    def _steps_at(self, owners: Array, times: Array) -> Array:
        """Return each owner's observation at its time, or its last one if it has ended by then."""
        found = np.empty((len(owners), len(self._spread)))
        for number, steps in enumerate(self._observations()):
            own = owners == number
            found[own] = steps[np.minimum(times[own], len(steps) - 1)]
        return found
