"""Training reads episodes as tables of scaled observations and targets, within a memory budget."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.files import MIB
from bcnoise.core.notices import warn
from bcnoise.core.seeds import generator
from bcnoise.core.spaces import Array, Spaces
from bcnoise.datasets.rounding import could_be_rounding, rounding_in
from bcnoise.imitator.blueprint import Blueprint
from bcnoise.imitator.origin import Origin
from bcnoise.imitator.policy import Imitator
from bcnoise.imitator.scaling import Scaling
from bcnoise.imitator.windows import Window
from bcnoise.training.splits import VALIDATION_SHARE, Split, split_episodes
from bcnoise.training.steps import Steps

_MOST_VALIDATION_ROWS = 50_000
_MOST_VALIDATION_FRAMES = 1024
_VALIDATION_BUDGET = 1 / 8  # the share of the memory budget that the validation rows may take
_PASSES = 4  # over a dataset that does not fit in memory
_DRAWS_OF_A_LOADED_FRAME = 2
_PIECES_PER_PART = 32
_MARGIN = 0.1  # of the labels' range


def with_its_end_held_out(episode: Episode) -> list[Episode]:
    """Split a dataset's only episode into a part to train on and a part to validate on."""
    held_out = int(VALIDATION_SHARE * len(episode))
    if held_out < 2:
        warn("The dataset has one short episode, so nothing is held out and the error is not measured.")
        return [episode]
    warn(
        f"The dataset has one episode, so its last {held_out:,} steps of {len(episode):,} are held out in place of "
        "whole episodes. The error on them may understate the error on new episodes. If the recording holds "
        "several episodes, mark their ends and import it again."
    )
    parts = {"training": slice(None, -held_out), "validation": slice(-held_out, None)}
    return [episode.part(at, purpose) for purpose, at in parts.items()]


class _Moments:
    """The moments of columns are summed about the first row, so that a large mean costs no precision."""

    def __init__(self, first: Array) -> None:
        self._origin = first[0].astype(float)
        self._resolution = np.finfo(first.dtype).eps
        self._count = 0
        self._sum = np.zeros(first.shape[1])
        self._squares = np.zeros(first.shape[1])

    def add(self, rows: Array) -> None:
        shifted = rows - self._origin
        self._count += len(rows)
        self._sum += shifted.sum(axis=0)
        self._squares += np.square(shifted).sum(axis=0)

    def scaling(self) -> Scaling:
        """Return the standardising scaling. A column that varies by no more than its rounding is only centred."""
        shift = self._sum / self._count
        mean = self._origin + shift
        spread = np.sqrt(np.maximum(self._squares / self._count - shift**2, 0))
        return Scaling(mean, np.where(spread > 2 * self._resolution * np.abs(mean), spread, 1.0))


class _Range:
    def __init__(self) -> None:
        self.low: Array = np.array(np.inf)
        self.high: Array = np.array(-np.inf)

    def add(self, rows: Array) -> None:
        self.low = np.minimum(self.low, rows.min(axis=0))
        self.high = np.maximum(self.high, rows.max(axis=0))


class TrainingData:
    """Training data have a row for each step, as in a `Batch`: [scaled window, task | lowest | highest right answers].

    With a chunk, a last column holds how many of its steps lie inside the episode. `spaces` are the imitator's own.
    If the steps and their frames exceed `budget` bytes, they are split into parts that fit, which are loaded in turn.
    `queried` holds further labels, which are shared among the parts and have no say in the scalings.
    """

    def __init__(
        self,
        episodes: Sequence[Episode],
        count: int,
        spaces: Spaces,
        seed: int,
        budget: int,
        window: Window | None = None,
        split: Split | None = None,
        frame_bytes: int | None = None,
    ) -> None:
        self.spaces = spaces
        self.window = window or Window()
        self._episodes = episodes
        self._frame_bytes = frame_bytes or sum(part.size for part in spaces.images)
        self.training, self.validation = split or split_episodes(episodes, count, seed)
        self.queried: Sequence[Episode] = ()
        self._earlier_box = np.array(np.inf), np.array(-np.inf)
        self._survey()
        self.warnings = self._leave_rounding_unscaled()
        inputs, outputs = self.window.sizes(spaces)
        self.widths = [inputs + len(self.window.tasks), outputs, outputs]
        if self.window.chunk > 1:
            self.widths.append(1)
        self._budget = budget
        self._parts = self._split_into_parts(generator(seed, "split", 1))

    @classmethod
    def of(
        cls, blueprint: Blueprint, episodes: Sequence[Episode], count: int, seed: int, split: Split | None = None
    ) -> Self:
        """Read the first `count` episodes as the blueprint's imitator sees them, within its memory budget."""
        budget = blueprint.settings.memory_budget * MIB
        return cls(episodes, count, blueprint.spaces, seed, budget, blueprint.window, split, blueprint.frame_bytes)

    def _survey(self) -> None:
        first = self._steps([self._episodes[self.training[0]]])
        start = np.zeros(1, int)
        observed = _Moments(first.features(start))
        labelled = _Moments(first.targets(start))
        self._step_bytes = first.seen[0].nbytes + first.labels[0].nbytes
        self._observed_range = _Range()
        self._label_range = _Range()
        self._label_sum = np.zeros(self.spaces.action_size)
        self._lengths = {}
        self._beyond_float32 = np.zeros(self.spaces.observation_size, bool)
        for at in self.training:
            steps = self._steps([self._episodes[at]])
            for piece in steps.in_pieces():
                observed.add(steps.features(piece))
                labelled.add(steps.targets(piece))
            self._observed_range.add(steps.seen)
            self._beyond_float32 |= (steps.seen != steps.seen.astype(np.float32)).any(axis=0)
            self._label_range.add(self.window.acted.signed(steps.labels))
            self._label_sum += self.window.acted.straightened(steps.labels).sum(axis=0, dtype=float)
            self._lengths[at] = len(steps)
        self.inputs = self._with_round_circles(observed.scaling())
        if self.window.sequence:  # a recurrent network needs each step in the same units
            newest = slice(-self.window.columns(self.spaces), None)
            centre = np.tile(self.inputs.centre[newest], self.window.history)
            self.inputs = Scaling(centre, np.tile(self.inputs.scale[newest], self.window.history))
        self.outputs = labelled.scaling()

    def _with_round_circles(self, inputs: Scaling) -> Scaling:
        """Give an angle's sine and cosine one scale, since the cosine of a nearly fixed angle hardly varies."""
        scale = inputs.scale.reshape(self.window.history, -1).copy()
        sines = [angle.column for angle in self.window.observed.angles]
        cosines = slice(self.spaces.observation_size, None)
        scale[:, sines] = scale[:, cosines] = np.maximum(scale[:, sines], scale[:, cosines])
        return Scaling(inputs.centre, scale.ravel())

    def ignore(self, columns: Sequence[int]) -> None:
        """Let the network get nothing of these observed columns."""
        size = self.spaces.observation_size
        cosines = [at for at, angle in enumerate(self.window.observed.angles, size) if angle.column in columns]
        scale = self.inputs.scale.reshape(self.window.history, -1).copy()
        scale[:, [*columns, *cosines]] = np.inf
        self.inputs = Scaling(self.inputs.centre, scale.ravel())

    def go_on_from(self, start: Imitator) -> None:
        """Take a policy's scalings, and count what it has seen and done as seen and done."""
        self.inputs = start.inputs
        self.outputs = start.outputs
        if start.trained_range is not None:
            self._observed_range.add(np.array(start.trained_range))
        self._beyond_float32 |= np.array(start.origin.get("float64_columns") or False)
        self._earlier_box = start.planned_in.low, start.planned_in.high

    def loads(self, draws: int = 1) -> int:
        """Count the parts that are loaded, one after another, in a fit that draws so many rows.

        A loaded frame is drawn only a few times, or the network would learn one part after another by heart.
        """
        passes = math.ceil(draws / self.labels / _DRAWS_OF_A_LOADED_FRAME) if self.spaces.images else _PASSES
        return 1 if len(self._parts) == 1 else passes * len(self._parts)

    def all_episodes(self) -> Iterable[Episode]:
        return (self._episodes[at] for at in (*self.training, *self.validation))

    def episodes_of(self, load: int) -> Iterable[Episode]:
        return (self._episodes[at] for at in self._parts[load % len(self._parts)])

    @property
    def gathers_rows(self) -> bool:
        """Say whether rows are made for each batch, since a table would repeat each step in every window or chunk."""
        return self.window.history > 1 or self.window.chunk > 1

    def steps_of(self, load: int) -> Steps:
        return self._steps(self.episodes_of(load))

    def rows(self, steps: Steps, at: Array) -> Array:
        labels = steps.chunks(at)
        scaled = self.outputs.apply(steps.targets(at))
        is_clipped = np.ones(self.spaces.action_size, bool)
        is_clipped[self.window.acted.columns] = False  # past its limit, an angle goes round
        lowest = np.where((is_clipped & (labels <= self.spaces.low)).reshape(scaled.shape), -np.inf, scaled)
        highest = np.where((is_clipped & (labels >= self.spaces.high)).reshape(scaled.shape), np.inf, scaled)
        marks = [steps.marks(at)] if self.window.tasks else []
        steps_left = [steps.steps_left(at)[:, None]] if self.window.chunk > 1 else []
        return np.hstack(
            [self.inputs.apply(steps.features(at)), *marks, lowest, highest, *steps_left], dtype=np.float32
        )

    def table(self, load: int) -> Array:
        """Return all of the rows of one loaded part, with its share of the queries."""
        count = len(self._parts)
        part = load % count
        queried = [one.part(slice(part, None, count)) for one in self.queried if len(one) > part]
        size = sum(self._lengths[at] for at in self._parts[part]) + sum(map(len, queried))
        table = np.empty((size, sum(self.widths)), np.float32)
        start = 0
        for episode in itertools.chain(self.episodes_of(load), queried):
            table[start : start + len(episode)] = self._rows_of(episode)
            start += len(episode)
        return table

    @property
    def validation_stride(self) -> int:
        """Return n, where validation takes every n-th step of its episodes."""
        return max(math.ceil(self._expected_validation_steps / self._validation_rows), 1)

    @property
    def _expected_validation_steps(self) -> float:
        return len(self.validation) * self.labels / len(self.training)

    @property
    def _validation_rows(self) -> int:
        expected = math.ceil(self._expected_validation_steps)
        most = _MOST_VALIDATION_FRAMES if self.spaces.images else _MOST_VALIDATION_ROWS
        fitting = int(_VALIDATION_BUDGET * self._budget) // self._validation_row_bytes
        return max(min(expected, most, fitting), 1)

    @property
    def _validation_row_bytes(self) -> int:
        return 4 * sum(self.widths) + self.window.history * self._frame_bytes

    def validation_table(self) -> Array:
        return np.concatenate([self._rows_of(episode, self.validation_stride) for episode in self.held_out()])

    def held_out(self) -> Iterable[Episode]:
        """Yield the validation episodes, with their labels as they were recorded."""
        return (self._episodes[at] for at in self.validation)

    @property
    def labels(self) -> int:
        return sum(self._lengths.values())

    @property
    def facts(self) -> Origin:
        """Return what a policy records of the data that it was trained on."""
        observed = self._observed_range.low.tolist(), self._observed_range.high.tolist()
        return Origin(
            observed_range=observed,
            float64_columns=self._beyond_float32.tolist(),
            mean_action=self.window.acted.as_recorded(self._label_sum / self.labels).tolist(),
        )

    def confined_spaces(self) -> Spaces:
        """Return the spaces with a bound a little beyond the labels, wherever the action box has none."""
        low = self._label_range.low
        high = self._label_range.high
        spaces = self.spaces
        margin = _MARGIN * (high - low)
        earlier_low, earlier_high = self._earlier_box
        dtype = spaces.low.dtype
        return spaces.with_box(
            np.where(np.isinf(spaces.low), np.minimum(low - margin, earlier_low), spaces.low).astype(dtype),
            np.where(np.isinf(spaces.high), np.maximum(high + margin, earlier_high), spaces.high).astype(dtype),
        )

    def _steps(self, episodes: Iterable[Episode]) -> Steps:
        return Steps(episodes, self.spaces, self.window)

    def _rows_of(self, episode: Episode, stride: int = 1) -> Array:
        steps = self._steps([episode])
        return np.concatenate([self.rows(steps, piece) for piece in steps.in_pieces(stride)])

    def _leave_rounding_unscaled(self) -> list[str]:
        """Undo the scaling of columns that vary only by rounding, and return the warnings about them.

        Scaled to a spread of 1, such a column would turn a slightly larger error into a huge input.
        """
        size = self.spaces.observation_size
        suspect = could_be_rounding(self.inputs.centre[:size], self.inputs.scale[:size])
        if not suspect.any():
            return []
        found = rounding_in(self._episodes, self.training)
        # A sample can miss the few rows in which a column really varies.
        constant = suspect & (found.constant[list(self.spaces.columns)] if self.spaces.whole else found.constant)
        constant = np.append(constant, np.zeros(len(self.window.observed.angles), bool))
        scale = np.where(np.tile(constant, self.window.history), 1.0, self.inputs.scale)
        self.inputs = Scaling(self.inputs.centre, scale)
        return found.warnings

    def _split_into_parts(self, rng: np.random.Generator) -> list[list[int]]:
        """Shuffle runs of neighbouring episodes, which share a shard, and deal them into parts that fit the budget."""
        budget = self._budget - self._validation_rows * self._validation_row_bytes
        # Steps that are gathered from are held twice while their episodes are joined.
        vector_bytes = 2 * self._step_bytes if self.gathers_rows else 4 * sum(self.widths)
        capacity = budget // (vector_bytes + self._frame_bytes)
        if self.spaces.images and self.labels > capacity:
            capacity //= 2  # the next part's frames are unpacked while this one is in use
        count = min(math.ceil(self.labels / max(capacity, 1)), len(self.training))
        pieces = np.array_split(self.training, min(count * _PIECES_PER_PART, len(self.training)))
        order = rng.permutation(len(pieces))
        return [sorted(int(at) for piece in order[n::count] for at in pieces[piece]) for n in range(count)]
