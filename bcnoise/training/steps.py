"""Episodes lie end to end, and the window and the chunk of any step are gathered when they are needed."""

from collections.abc import Iterable, Iterator

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.spaces import Array, Spaces
from bcnoise.imitator.windows import Window

_VALUES_AT_ONCE = 2**20


class Steps:
    """The steps hold each observation and label once, however many windows and chunks it appears in."""

    def __init__(self, episodes: Iterable[Episode], spaces: Spaces, window: Window) -> None:
        self._window = window
        self._width = sum(window.sizes(spaces))
        seen = []
        labels = []
        marks = []
        for episode in episodes:
            seen.append(episode.observations[:, list(spaces.columns)] if spaces.whole else episode.observations)
            labels.append(spaces.clip(episode.labels))
            marks.append(window.marks(episode.task))
        self._marks = np.array(marks)
        self.seen = np.concatenate(seen)
        self.labels = np.concatenate(labels)
        self._edges = np.cumsum([0, *map(len, labels)])

    def __len__(self) -> int:
        return len(self.labels)

    def in_pieces(self, stride: int = 1) -> Iterator[Array]:
        """Yield the position of every `stride`-th step, in pieces whose windows and chunks take little memory."""
        positions = np.arange(0, len(self), stride)
        size = max(_VALUES_AT_ONCE // self._width, 1)
        return (positions[start : start + size] for start in range(0, len(positions), size))

    def features(self, at: Array) -> Array:
        """Return what the network sees at these steps, before scaling."""
        first, _ = self._extent(at)
        return self._window.features(self.seen[first[:, None] + self._window.past(at - first)])

    def chunks(self, at: Array) -> Array:
        """Return the labels from each of these steps on, in the shape (steps, chunk, actions)."""
        _, stop = self._extent(at)
        return np.asarray(self.labels[self._window.future(at, stop[:, None])])

    def targets(self, at: Array) -> Array:
        """Return what the network predicts at these steps, before scaling."""
        return self._window.targets(self.chunks(at), self.seen[at]).reshape(len(at), -1)

    def marks(self, at: Array) -> Array:
        """Return what the network is told of the task at these steps."""
        return np.asarray(self._marks[np.searchsorted(self._edges, at, side="right") - 1])

    def steps_left(self, at: Array) -> Array:
        _, stop = self._extent(at)
        return np.asarray(stop - at)

    def _extent(self, at: Array) -> tuple[Array, Array]:
        """Return where the episode of each step starts, and where the next one does."""
        following = np.searchsorted(self._edges, at, side="right")
        return self._edges[following - 1], self._edges[following]
