"""Find where episodes end in named arrays, as the common writers mark them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.sizes import Declared

NO_ENDS = "no marks were found, so the file is one episode"
_END_FLAGS = ("terminals", "dones", "timeouts")


@dataclass(frozen=True)
class Ends:
    last_steps: Array  # true for each
    found_by: list[str]


def ends_from_marks(source: object, marks: Mapping[str, Array], names: Mapping[str, str], steps: int) -> Ends:
    """`marks` has a value for each step, by role. `names` are the file's own for those roles."""
    ends = np.zeros(steps, bool)
    found_by = []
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
    if not jumps.any():
        return ends
    # A reset moves the observation further than a step does. Rounding, or a sensor that is read twice, does not.
    spread = np.where(observations.std(axis=0) > 0, observations.std(axis=0), 1)
    step = np.median(np.linalg.norm((following - observations) / spread, axis=1))
    gaps = np.linalg.norm((following[:-1] - observations[1:]) / spread, axis=1)[jumps[:-1]]
    if np.median(gaps) < step:
        warn(
            f"{source}: in {jumps.sum():,} rows, {name} differs a little from the next row's observation. These are "
            "not taken for the ends of episodes. If they are, mark them with timeouts."
        )
        return ends
    return Ends(ends.last_steps | jumps, [*ends.found_by, f"jumps in {name}"])


def is_by_episode(arrays: Mapping[str, Array | Declared]) -> bool:
    """Whether the arrays have the shape (episodes, steps, ...), and not a row for each step."""
    labels = arrays["labels"].shape
    scalars = [arrays[role] for role in ("rewards", "terminals", "dones", "timeouts") if role in arrays]
    if len(labels) < 2 or len(arrays["observations"].shape) < 2 or labels[1:] == (1,):
        return False
    return all(array.shape[:2] == labels[:2] for array in scalars) and (len(labels) > 2 or bool(scalars))


def as_rows(source: object, arrays: Mapping[str, Array], time_limit: int | None) -> tuple[dict[str, Array], Ends]:
    """Arrays of episodes × steps, end to end and without the padding that follows a short episode."""
    lengths = arrays.get("lengths")
    grids = {role: array for role, array in arrays.items() if role != "lengths"}
    shape = "episodes × steps"
    if _steps_come_first(source, arrays, time_limit):
        grids = {role: array.swapaxes(0, 1) for role, array in grids.items()}
        shape = "steps × episodes"
    count, steps = grids["labels"].shape[:2]
    if one_more := grids["observations"].shape[1] == steps + 1:
        observations = grids["observations"]
        grids |= {"observations": observations[:, :-1], "final_observation": observations[:, 1:]}
    for role, array in grids.items():
        if array.shape[:2] != (count, steps):
            raise InputError(f"{source}: {role} has the shape {array.shape}, for {count} episodes of {steps} steps.")
    if lengths is None:
        lengths = np.array(
            [_length({role: array[at] for role, array in grids.items()}, one_more) for at in range(count)]
        )
    if lengths.shape != (count,) or lengths.max() > steps:
        raise InputError(f"{source}: the lengths do not fit {count} episodes of up to {steps} steps.")
    kept = np.arange(steps) < lengths[:, None]
    last = np.arange(steps) == lengths[:, None] - 1
    padding = f", less {(~kept).sum():,} steps of padding" if not kept.all() else ""
    return {role: array[kept] for role, array in grids.items()}, Ends(last[kept], [f"arrays of {shape}{padding}"])


def _steps_come_first(source: object, arrays: Mapping[str, Array], time_limit: int | None) -> bool:
    """A vectorised collector saves steps × environments. The arrays' own evidence goes before any guess."""
    observations = arrays["observations"]
    shape = arrays["labels"].shape[:2]
    if observations.shape[:2] != shape:
        return bool(len(observations) == shape[0] + 1)
    if min(shape) == 1:
        return bool(shape[1] == 1)
    if "lengths" in arrays and shape[0] != shape[1]:
        return bool(len(arrays["lengths"]) == shape[1])
    # For each kind of evidence: whether it fits steps along the first axis, and along the second.
    evidence = []
    if (following := arrays.get("final_observation")) is not None and following.shape == observations.shape:
        down = np.mean(following[:-1] == observations[1:])
        across = np.mean(following[:, :-1] == observations[:, 1:])
        evidence.append((down > 2 * across, across > 2 * down))
    if flags := [arrays[role].reshape(shape) == 1 for role in _END_FLAGS if role in arrays]:
        ended = np.any(flags, axis=0)
        evidence.append((ended[-1].all() and not ended[0].any(), ended[:, -1].all() and not ended[:, 0].any()))
    evidence.append((shape[0] == time_limit, shape[1] == time_limit))
    sample = np.nan_to_num(observations[:200, :200].astype(float))
    evidence.append(((sample[0] == sample[0, 0]).all(), (sample[:, 0] == sample[0, 0]).all()))  # one fixed start
    evidence.append((_changes_smoothly(sample), _changes_smoothly(sample.swapaxes(0, 1))))
    for down, across in evidence:
        if down != across:
            return bool(down)
    warn(
        f"{source} is read as {shape[0]:,} episodes of {shape[1]:,} steps, and nothing in it shows that it is not the "
        "other way round. To settle it, give --max-episode-steps or add timeouts."
    )
    return False


def _changes_smoothly(sample: Array) -> bool:
    """Along time, neighbours are more alike than rows that are far apart. Along episodes, order means nothing."""
    near = np.abs(np.diff(sample, axis=0)).mean()
    far = np.abs(sample - np.roll(sample, len(sample) // 2, axis=0)).mean()
    return bool(len(sample) >= 4 and near < 0.6 * far)


def _length(episode: Mapping[str, Array], one_more: bool) -> int:
    """Padding is zeros or NaN, or whatever follows an end flag that stays set or a state that stays the same.

    With `one_more` observation than steps, the first row of padding holds the last of them.
    """
    steps = len(episode["labels"])
    observations, labels = (episode[role].reshape(steps, -1) for role in ("observations", "labels"))
    filled = np.nan_to_num(np.hstack([observations, labels])).any(axis=1)
    if "mask" in episode:
        valid = episode["mask"].reshape(steps) != 0
        # Some writers store 1 - done under this name, and then only the last step is masked.
        if not valid[-1] and valid[:-1].all() and filled[-1] and (observations[-1] != observations[-2]).any():
            return steps
        return int(valid.sum())
    flags = [episode[role].reshape(steps) == 1 for role in _END_FLAGS if role in episode]
    ended = np.any(flags, axis=0) if flags else np.zeros(steps, bool)
    if ended.any():
        stop = int(np.argmax(ended)) + 1
        if ended[stop:].all() or (observations[stop + 1 :] == observations[-1]).all():
            return stop
    length = int(np.flatnonzero(filled)[-1]) + 1 if filled.any() else steps
    only_the_last_observation = (
        one_more and not np.nan_to_num([*labels[length - 1], *episode["final_observation"][length - 1].ravel()]).any()
    )
    return length - 1 if length > 1 and only_the_last_observation else length
