"""The common writers mark the ends of episodes by flags, numbers, counts of steps, or next observations."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.notices import warn
from bcnoise.core.spaces import Array

END_OF_FILE = "the end of each file"
NO_ENDS = "no marks were found, so the file is one episode"
_OUTCOMES = ("terminals", "dones", "timeouts")


@dataclass(frozen=True)
class Ends:
    """This says where a source's episodes end, and how that was found."""

    last_steps: Array  # true at each episode's last step
    found_by: list[str]  # what showed them, in the source's own names

    @property
    def in_words(self) -> str:
        return ", ".join(self.found_by) or NO_ENDS


def ends_from_marks(source: object, marks: Mapping[str, Array], names: Mapping[str, str], known: Array) -> Ends:
    """Add the ends that `marks` show to the `known` ones. Each has a value for each step, and a name by its role."""
    steps = len(known)
    found_by = []
    for role, values in marks.items():
        if len(values) != steps:
            raise InputError(f"{source}: there are {len(values)} values of {names[role]} for {steps} actions.")
        if marked_last_steps(role, values).any():
            found_by.append(names[role])
    return Ends(last_steps_of(marks, known), found_by)


def last_steps_of(marks: Mapping[str, Array], known: Array) -> Array:
    """Join the ends. A flag of an outcome that is set on an episode's last few steps ends it only once.

    That is so where such a run of flags leads to an end that is marked as one, or where every flag comes in a run.
    """
    stated = known.copy()
    flagged = np.zeros(len(known), bool)
    for role, values in marks.items():
        (flagged if role in _OUTCOMES else stated)[marked_last_steps(role, values)] = True
    is_followed = flagged & ~stated & np.append((flagged | stated)[1:], False)
    (candidates,) = np.nonzero((flagged | stated) & ~is_followed)
    (doubled,) = np.nonzero(is_followed)
    run_ends = candidates[np.searchsorted(candidates, doubled)]
    all_come_in_runs = len(set(run_ends.tolist())) == flagged[candidates].sum() > 1 and flagged.mean() < 0.5
    if not all_come_in_runs:
        has_stated_ends = stated[:-1].any()
        doubled = doubled[stated[run_ends] & has_stated_ends]
    flagged[doubled] = False
    return np.asarray(flagged | stated)


def marked_last_steps(role: str, values: Array) -> Array:
    """Say of each step whether this mark makes it an episode's last."""
    if role == "starts":
        return np.append(values[1:] != 0, True)
    if role == "episode":
        return np.append(np.diff(values) != 0, True)
    return np.asarray(values != 0)


def restarts(steps: Array, last_steps: Array, has_episode_names: bool) -> tuple[Array, int | None]:
    """Find the unmarked steps after which the count of steps goes back, and the first row that is out of order.

    A count that goes back is out of order if the episodes have names, or if it does not return to its lowest value.
    """
    goes_back = np.append(np.diff(steps) <= 0, False) & ~last_steps
    starts_over = np.roll(steps, -1) == steps.min()
    disordered = goes_back if has_episode_names else goes_back & ~starts_over
    row = int(np.argmax(disordered)) + 1 if disordered.any() else None
    return goes_back, row


def terminations(marks: Mapping[str, Array]) -> Array | None:
    """Return where episodes terminate, if that is known. `dones` is set at a time limit too, so it needs `timeouts`."""
    if "terminals" in marks:
        return marks["terminals"]
    if "dones" in marks and "timeouts" in marks:
        return np.asarray((marks["dones"] != 0) & (marks["timeouts"] == 0))
    return None


def with_jumps(source: object, ends: Ends, observations: Array, following: Array, name: str) -> Ends:
    """Add an end wherever a step's next observation is not the next step's observation, as after a reset."""
    if observations.shape != following.shape:
        return ends
    tolerance = 1e-3 * np.ptp(observations, axis=0) + 1e-6 * np.abs(observations).max(axis=0)
    mismatch = following[:-1] - observations[1:]
    differs = (np.abs(mismatch) > tolerance).any(axis=1)
    jumps = np.append(differs, False) & ~ends.last_steps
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
    gaps = np.linalg.norm(mismatch / spread, axis=1)[jumps[:-1]]
    if np.median(gaps) < step:
        warn(
            f"{source}: in {jumps.sum():,} rows, {name} differs a little from the next row's observation. These are "
            "not taken for the ends of episodes. If they are, mark them with timeouts."
        )
        return ends
    return Ends(ends.last_steps | jumps, [*ends.found_by, f"jumps in {name}"])
