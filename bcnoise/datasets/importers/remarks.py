"""A recording may remark on each step: its time, its task, and whether a person had taken over from a policy."""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError
from bcnoise.core.spaces import Array

_SECONDS_IN = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_UNIT = rf"[ _(\[]+({'|'.join(_SECONDS_IN)})[)\]]?"
_OF_ROS = r"%time|(?:field\.)?header\.stamp"  # in nanoseconds
_NAMES = {
    "times": rf"{_OF_ROS}|(?:t|times?|(?:time[ _]?)?stamps?|datetime)(?:{_UNIT})?",
    "intervened": r"(?:.*[./])?(?:is[ _])?(?:human[ _])?(?:interven(?:tions?|ed|ing)|takeover)(?:_(?:flag|label)s?)?",
    "task": r"task(?:[ _]?(?:index|id|name))?|(?:language[ _])?instruction",
}
REMARKS = tuple(_NAMES)


def find_remarks(names: Iterable[str]) -> dict[str, str]:
    """Return the first of these names that holds each remark. Letter case is ignored."""
    found: dict[str, str] = {}
    for name in names:
        for role, pattern in _NAMES.items():
            if re.fullmatch(pattern, name.strip().lower()):
                found.setdefault(role, name)
    return found


def as_fields(source: object, remarks: Mapping[str, Any], steps: int) -> dict[str, Any]:
    """Turn an episode's remarks into its fields. A value for the observation after the last action is left out."""
    fields: dict[str, Any] = {}
    if "times" in remarks:
        fields["times"] = _clock(np.ravel(remarks["times"]), steps)
    if remarks.get("intervened") is not None:
        flags = np.ravel(remarks["intervened"])
        if flags.dtype.kind not in "fiub" or len(flags) not in (steps, steps + 1) or not np.isin(flags, (0, 1)).all():
            raise InputError(
                f"{source}: the flag of an intervention should be true or false at each step, since it says which "
                "actions are a person's. If it means something else, give it another name."
            )
        fields["intervened"] = flags[:steps].astype(np.float32)
    if remarks.get("task") is not None:
        names = [_as_text(one) for one in dict.fromkeys(np.ravel(remarks["task"]).tolist())]
        fields["task"] = ", then ".join(filter(None, names)) or None
    return fields


def _clock(values: Array, steps: int) -> Array | None:
    """Read a time for each step. Those that cannot be read lie between their neighbours, unless they are many."""
    if len(values) not in (steps, steps + 1):
        return None
    is_a_number = values.dtype.kind in "fiu"
    times = values.astype(float) if is_a_number else np.array([moment_in(_as_text(one)) for one in values])
    (known,) = np.nonzero(np.isfinite(times))
    if len(known) <= steps / 2:
        return None
    return np.asarray(np.interp(np.arange(steps), known, times[known]))


def number_in(text: str) -> float:
    """Read a number with either decimal mark, or give NaN."""
    with suppress(ValueError):
        return float(text.replace(",", "."))
    return math.nan


def moment_in(text: str) -> float:
    """Read a time as a number, or as the seconds of a date in ISO form, or give NaN."""
    if ":" in text:
        with suppress(ValueError):
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return number_in(text)


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def steps_per_second(name: str, times: Array) -> float | None:
    """Give the usual rate of a clock, if its name says its unit, or its steps are plainly fractions of a second."""
    usual = float(np.median(np.diff(times))) if len(times) > 1 else 0
    plain = name.strip().lower()
    if re.fullmatch(_OF_ROS, plain) and usual > 1e3:
        usual *= _SECONDS_IN["ns"]
    elif unit := re.search(f"{_UNIT}$", plain):
        usual *= _SECONDS_IN[unit[1]]
    elif not 1e-4 < usual < 1:
        return None
    return float(f"{1 / usual:.3g}") if usual > 0 else None
