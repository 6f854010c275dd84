"""A recording may remark on each step: its time, its task, and whether a person had taken over from a policy.

Nobody asks for these, so one that means something else never stops an import.
"""

import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from bcnoise.core.notices import warn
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


def as_fields(remarks: Mapping[str, Any], steps: int) -> dict[str, Any]:
    """Turn an episode's remarks into its fields. A task may be given once, or for each step."""
    fields: dict[str, Any] = {}
    clock = np.ravel(remarks.get("times", []))
    if clock.dtype.kind in "OSU":
        clock = np.array([moment_in(_as_text(one)) for one in clock])
    if (times := _one_number_each(clock, steps)) is not None:
        fields["times"] = times
    if remarks.get("intervened") is not None:
        flags = _one_number_each(remarks["intervened"], steps)
        if flags is not None and np.isin(flags, (0, 1)).all():
            fields["intervened"] = flags.astype(np.float32)
        else:
            warn("The recorded flag of an intervention is not true or false at every step, and is not used.")
    if remarks.get("task") is not None:
        names = [_as_text(one) for one in dict.fromkeys(np.ravel(remarks["task"]).tolist())]
        fields["task"] = ", then ".join(filter(None, names)) or None
    return fields


def _one_number_each(values: Any, steps: int) -> Array | None:
    """A value for the last observation, after the last action, is left out."""
    array = np.ravel(values)
    is_usable = array.dtype.kind in "fiub" and len(array) in (steps, steps + 1) and np.isfinite(array).all()
    return array[:steps].astype(float) if is_usable else None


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
