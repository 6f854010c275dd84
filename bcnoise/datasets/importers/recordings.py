"""Every importer returns `Recordings`, and makes its episodes with the checks that are shared here."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bcnoise.core.episodes import Episode
from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array, Spaces
from bcnoise.datasets.importers.keys import Key
from bcnoise.datasets.importers.remarks import REMARKS, as_fields
from bcnoise.datasets.importers.sizes import check_as_floats
from bcnoise.sim.conditions import Conditions

OUTCOMES = ("success", "cost")


@dataclass
class Taken:
    """This says what an import made of its source, in the source's names. It is complete once the episodes are read."""

    fields: dict[str, list[str]]  # for each field of an episode, the arrays or columns that it came from
    episode_ends: str  # how they were found
    unused: list[str]
    by_column: bool = False  # whether the observations' names are those of single columns
    available: list[Key] = field(default_factory=list)


@dataclass(frozen=True)
class Recordings:
    """This is what a reader finds in a source: its episodes, and whatever it says about them."""

    episodes: Iterable[Episode]  # they may be read from the source as they are asked for, and then only once
    taken: Taken
    # If the source describes them:
    spaces: Spaces | None = None
    conditions: Conditions = field(default_factory=Conditions)
    evaluated_in: Conditions | None = None  # where those are not the conditions to evaluate in
    reward_threshold: float | None = None
    count: int | None = None
    observation_names: list[str] | None = None  # one for each number
    action_names: list[str] | None = None
    fps: float | None = None
    colours: str | None = None

    @property
    def observation_columns(self) -> list[str] | None:
        """These name each number of an observation: by its column in a table, or else as the source does."""
        return self.taken.fields["observations"] if self.taken.by_column else self.observation_names

    @property
    def action_columns(self) -> list[str] | None:
        """These name each number of an action, in the same way."""
        return self.taken.fields["labels"] if self.taken.by_column else self.action_names


def with_spaces(source: object, episodes: Iterable[Episode], spaces: Spaces | None) -> tuple[Spaces, Iterator[Episode]]:
    """Return the source's own spaces, or else those of its first episode, and the episodes checked against them."""
    rest = iter(episodes)
    first = next(rest, None)
    if first is None:
        raise InputError(f"{source} holds no episodes.")
    sizes = _sizes(first)
    if spaces is None or spaces.sizes != sizes:
        spaces = Spaces.unbounded(*sizes, first.labels.dtype)

    def checked(episode: Episode) -> Episode:
        if _sizes(episode) != sizes:
            raise InputError(
                f"{source} mixes episodes with {sorted([sizes, _sizes(episode)])} (observations, actions)."
            )
        return episode

    return spaces, map(checked, itertools.chain([first], rest))


def _sizes(episode: Episode) -> tuple[int, int]:
    return episode.observations.shape[1], episode.labels.shape[1]


def as_floats(source: object, name: str, values: Any) -> Array:
    """Return one flat row of finite floats for each step. Whole numbers are continuous values like any other."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiub" or array.ndim == 0 or array.size == 0:
        raise InputError(f"{source}: {name} should be an array of numbers with a row for each step.")
    if array.dtype not in (np.float32, np.float64):
        check_as_floats(f"{source}: {name}", [array])
        array = narrowed(array.reshape(len(array), -1).astype(float))
    array = array.reshape(len(array), -1)
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise InputError(f"{source}: {name} has NaN or infinity in row {row}, column {column}.")
    return array


def narrowed(table: Array) -> Array:
    """Return the table as float32, unless that rounding would show against the spread of some column."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = table.astype(np.float32)
        spread = np.ptp(table, axis=0)
        lost = np.abs(narrow - table).max(axis=0)
    allowed = np.where(spread > 0, 1e-5 * spread, 1e-7 * np.abs(table[0]))
    return narrow if np.all(lost <= allowed) else table


def usable_outcome(name: str, values: Any) -> Array | None:
    """Return success flags or costs as floats. Nobody asked for them, so ones that mean something else give None."""
    array = np.asarray(values).ravel()
    numbers = array.dtype.kind in "fiub" and array.size > 0 and np.isfinite(array).all()
    if numbers and (name == "cost" or np.isin(array, (0, 1)).all()):
        return array.astype(float)
    expected = "a finite number" if name == "cost" else "true or false"
    warn(f"The recorded {name} is not {expected} throughout, and is not used.")
    return None


def one_episode(source: object, arrays: Mapping[str, Any], terminated: bool | None) -> Episode:
    """Make an episode from arrays named as its fields, with T or T + 1 observations, or with none beside images."""
    given = {name: values for name, values in arrays.items() if values is not None and name not in REMARKS}
    success = usable_outcome("success", given.pop("success")) if "success" in given else None
    cost = usable_outcome("cost", given.pop("cost")) if "cost" in given else None
    found = {name: as_floats(source, name, values) for name, values in given.items()}
    steps = len(found["labels"])
    observations = found.setdefault("observations", np.zeros((steps, 0), np.float32))
    if len(observations) == steps + 1:
        found["observations"] = observations[:-1]
        found["final_observation"] = observations[-1:]
    widths = {"rewards": 1, "final_observation": observations.shape[1], "observations": observations.shape[1]}
    for name, array in found.items():
        if name != "final_observation" and len(array) != steps:
            raise InputError(f"{source}: there are {len(array)} rows of {name} for {steps} actions.")
        if array.shape[1] != widths.get(name, found["labels"].shape[1]):
            raise InputError(f"{source}: {name} has {array.shape[1]} columns, which does not fit the rest.")
    return Episode(
        observations=found["observations"],
        labels=found["labels"],
        executed=found.get("executed"),
        noise=found.get("noise"),
        rewards=found["rewards"][:, 0].astype(float) if "rewards" in found else None,
        final_observation=found["final_observation"][0] if "final_observation" in found else None,
        terminated=terminated,
        success=None if success is None else bool(success[-1]),
        ever_flagged=None if success is None else bool(success.any()),
        cost=None if cost is None else float(cost.sum()),
        **as_fields(source, arrays, steps),
    )


def cut_episodes(source: object, columns: Mapping[str, Array], ends: Array, terminals: Array | None) -> list[Episode]:
    """Cut flat arrays into episodes. `ends` marks last steps, and what follows the last mark is one more.

    `observations` may have a row for each step, or one more for each episode.
    """
    steps = len(columns["labels"])
    stops = sorted({*(np.flatnonzero(ends) + 1).tolist(), steps})
    one_more_each = len(columns["observations"]) == steps + len(stops)
    one_more_in_all = len(columns["observations"]) == steps + 1
    for name, array in columns.items():
        if len(array) != steps and not (name == "observations" and (one_more_each or one_more_in_all)):
            raise InputError(
                f"{source}: there are {len(array)} rows of {name} for {steps} actions in {len(stops)} episodes."
            )
    episodes = []
    for number, (start, stop) in enumerate(itertools.pairwise([0, *stops])):
        arrays = {name: array[start:stop] for name, array in columns.items()}
        if one_more_each:
            arrays["observations"] = columns["observations"][start + number : stop + number + 1]
        elif "final_observation" in arrays:
            arrays["final_observation"] = arrays["final_observation"][-1:]
        terminated = None if terminals is None else bool(terminals[start:stop].any())
        episodes.append(one_episode(source, arrays, terminated))
    return episodes
