"""Find where episodes end in named arrays, as the common writers mark them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bcnoise.errors import InputError
from bcnoise.notices import warn
from bcnoise.spaces import Array

NO_ENDS = "no marks were found, so the file is one episode"


@dataclass(frozen=True)
class Ends:
    last_steps: Array  # true for each
    found_by: list[str]


def ends_from_marks(source: object, marks: Mapping[str, Array], names: Mapping[str, str], steps: int) -> Ends:
    """`marks` has a value for each step, by role. `names` are the file's own for those roles."""
    ends, found_by = np.zeros(steps, bool), []
    for role, values in marks.items():
        if len(values) != steps:
            raise InputError(f"{source}: there are {len(values)} values of {names[role]} for {steps} actions.")
        if role in ("starts", "episode"):
            marked = np.append((values[1:] if role == "starts" else np.diff(values)) != 0, True)
        else:
            marked = values != 0
        if marked.any():
            found_by.append(names[role])
        ends |= marked
    return Ends(ends, found_by)


def with_jumps(source: object, ends: Ends, observations: Array, following: Array, name: str) -> Ends:
    """Within an episode, a step's next observation is the next step's observation."""
    if observations.shape != following.shape:
        return ends
    tolerance = 1e-3 * np.ptp(observations, axis=0) + 1e-6 * np.abs(observations).max(axis=0)
    jumps = np.append((np.abs(following[:-1] - observations[1:]) > tolerance).any(axis=1), False) & ~ends.last_steps
    if jumps.sum() > (~ends.last_steps).sum() / 2:
        warn(
            f"{source}: in most rows, {name} is not the next row's observation. The steps may be shuffled, and "
            "then the episodes, their returns and the held-out error are not those of whole episodes."
        )
        return ends
    return Ends(ends.last_steps | jumps, [*ends.found_by, f"jumps in {name}"]) if jumps.any() else ends


def is_by_episode(arrays: Mapping[str, Array]) -> bool:
    """Whether the arrays have the shape (episodes, steps, ...), and not a row for each step."""
    labels = arrays["labels"]
    scalars = [arrays[role] for role in ("rewards", "terminals", "dones", "timeouts") if role in arrays]
    if labels.ndim < 2 or arrays["observations"].ndim < 2 or (labels.shape[1] == 1 and labels.ndim == 2):
        return False
    return all(array.shape[:2] == labels.shape[:2] for array in scalars) and (labels.ndim > 2 or bool(scalars))


def as_rows(source: object, arrays: Mapping[str, Array]) -> tuple[dict[str, Array], Ends]:
    """Arrays of episodes × steps, end to end and without the padding that follows a short episode."""
    lengths = arrays.get("lengths")
    grids = {role: array for role, array in arrays.items() if role != "lengths"}
    shape = "episodes × steps"
    if _steps_come_first(grids["observations"], grids["labels"]):
        grids, shape = {role: array.swapaxes(0, 1) for role, array in grids.items()}, "steps × episodes"
    count, steps = grids["labels"].shape[:2]
    if grids["observations"].shape[1] == steps + 1:
        observations = grids["observations"]
        grids |= {"observations": observations[:, :-1], "final_observation": observations[:, 1:]}
    for role, array in grids.items():
        if array.shape[:2] != (count, steps):
            raise InputError(f"{source}: {role} has the shape {array.shape}, for {count} episodes of {steps} steps.")
    if lengths is None:
        lengths = np.array([_length({role: array[at] for role, array in grids.items()}) for at in range(count)])
    if lengths.shape != (count,) or lengths.max() > steps:
        raise InputError(f"{source}: the lengths do not fit {count} episodes of up to {steps} steps.")
    kept, last = np.arange(steps) < lengths[:, None], np.arange(steps) == lengths[:, None] - 1
    padding = f", less {(~kept).sum():,} steps of padding" if not kept.all() else ""
    return {role: array[kept] for role, array in grids.items()}, Ends(last[kept], [f"arrays of {shape}{padding}"])


def _steps_come_first(observations: Array, labels: Array) -> bool:
    """A vectorised collector saves steps × environments. Observations change less along time than across episodes."""
    if observations.shape[:2] != labels.shape[:2]:
        return len(observations) == len(labels) + 1
    if min(labels.shape[:2]) == 1:
        return bool(labels.shape[1] == 1)
    sample = np.nan_to_num(observations[:200, :200].astype(float))
    down, across = (np.abs(np.diff(sample, axis=axis)).mean() for axis in (0, 1))
    return bool(down < across / 2)


def _length(episode: Mapping[str, Array]) -> int:
    """Padding is zeros or NaN, or whatever follows an end flag that stays set or a state that stays the same."""
    steps = len(episode["labels"])
    if "mask" in episode:
        return int(np.count_nonzero(episode["mask"]))
    observations, labels = (episode[role].reshape(steps, -1) for role in ("observations", "labels"))
    flags = [episode[role].reshape(steps) == 1 for role in ("terminals", "dones", "timeouts") if role in episode]
    ended = np.any(flags, axis=0) if flags else np.zeros(steps, bool)
    if ended.any():
        stop = int(np.argmax(ended)) + 1
        if ended[stop:].all() or (observations[stop + 1 :] == observations[-1]).all():
            return stop
    filled = np.nan_to_num(np.hstack([observations, labels])).any(axis=1)
    length = int(np.flatnonzero(filled)[-1]) + 1 if filled.any() else steps
    # With T + 1 observations, the first row of padding holds the last of them.
    return length - 1 if length > 1 and np.isnan(labels[length - 1]).all() else length
