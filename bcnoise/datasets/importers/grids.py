"""Arrays of episodes × steps, or of steps × episodes, become arrays with a row for each step."""

from collections.abc import Mapping

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array
from bcnoise.datasets.importers.episode_ends import Ends
from bcnoise.datasets.importers.sizes import Declared

_END_FLAGS = ("terminals", "dones", "timeouts")


def is_by_episode(arrays: Mapping[str, Array | Declared]) -> bool:
    """Say whether the arrays have the shape (episodes, steps, ...), and not a row for each step."""
    labels = arrays["labels"].shape
    scalars = [arrays[role] for role in ("rewards", *_END_FLAGS) if role in arrays]
    if len(labels) < 2 or len(arrays["observations"].shape) < 2 or labels[1:] == (1,):
        return False
    return all(array.shape[:2] == labels[:2] for array in scalars) and (len(labels) > 2 or bool(scalars))


def as_rows(source: object, arrays: Mapping[str, Array], time_limit: int | None) -> tuple[dict[str, Array], Ends]:
    """Lay the episodes end to end, without the padding that follows a short one, and say where each ends."""
    lengths = arrays.get("lengths")
    grids = {role: array for role, array in arrays.items() if role != "lengths"}
    shape = "episodes × steps"
    if _steps_come_first(source, arrays, time_limit):
        grids = {role: array.swapaxes(0, 1) for role, array in grids.items()}
        shape = "steps × episodes"
    count, steps = grids["labels"].shape[:2]
    one_more = grids["observations"].shape[1] == steps + 1
    if one_more:
        observations = grids["observations"]
        grids |= {"observations": observations[:, :-1], "final_observation": observations[:, 1:]}
    for role, array in grids.items():
        if array.shape[:2] != (count, steps):
            raise InputError(f"{source}: {role} has the shape {array.shape}, for {count} episodes of {steps} steps.")
    if lengths is None:
        episodes = ({role: array[at] for role, array in grids.items()} for at in range(count))
        lengths = np.array([_length(episode, one_more) for episode in episodes])
    if lengths.shape != (count,) or lengths.max() > steps:
        raise InputError(f"{source}: the lengths do not fit {count} episodes of up to {steps} steps.")
    kept = np.arange(steps) < lengths[:, None]
    last = np.arange(steps) == lengths[:, None] - 1
    padding = f", less {(~kept).sum():,} steps of padding" if not kept.all() else ""
    rows = {role: array[kept] for role, array in grids.items()}
    return rows, Ends(last[kept], [f"arrays of {shape}{padding}"])


def _steps_come_first(source: object, arrays: Mapping[str, Array], time_limit: int | None) -> bool:
    """Say whether the arrays are steps × environments, as a vectorised collector saves them.

    The arrays' own evidence goes before any guess.
    """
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
    """Count an episode's steps before its padding.

    Padding is zeros or NaN, or whatever follows an end flag that stays set or a state that stays the same. With
    `one_more` observation than steps, the first row of padding holds the last of them.
    """
    steps = len(episode["labels"])
    observations = episode["observations"].reshape(steps, -1)
    labels = episode["labels"].reshape(steps, -1)
    filled = np.nan_to_num(np.hstack([observations, labels])).any(axis=1)
    if "mask" in episode:
        valid = episode["mask"].reshape(steps) != 0
        # Some writers store 1 - done under this name, and then only the last step is masked.
        only_last_is_masked = not valid[-1] and valid[:-1].all()
        if only_last_is_masked and filled[-1] and (observations[-1] != observations[-2]).any():
            return steps
        return int(valid.sum())
    flags = [episode[role].reshape(steps) == 1 for role in _END_FLAGS if role in episode]
    ended = np.any(flags, axis=0) if flags else np.zeros(steps, bool)
    if ended.any():
        stop = int(np.argmax(ended)) + 1
        if ended[stop:].all() or (observations[stop + 1 :] == observations[-1]).all():
            return stop
    length = int(np.flatnonzero(filled)[-1]) + 1 if filled.any() else steps
    if one_more and length > 1:
        rest_of_last_row = [*labels[length - 1], *episode["final_observation"][length - 1].ravel()]
        if not np.nan_to_num(rest_of_last_row).any():  # it holds only the last observation
            return length - 1
    return length
