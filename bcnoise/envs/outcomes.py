"""Read an episode's success and cost from the `info` of its steps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcnoise.core.notices import warn

NONE = "none"
_USUAL_SUCCESS, _USUAL_COST = ("is_success", "success"), ("cost",)


@dataclass(frozen=True)
class InfoKeys:
    """As the user named them. None stands for Gymnasium's usual keys."""

    success: str | None = None
    cost: str | None = None


class Tally:
    """What the `info`s of one episode have said so far."""

    def __init__(self, keys: InfoKeys) -> None:
        self._keys = keys
        self._last: Mapping[str, Any] = {}
        self.cost: float | None = None

    def add(self, info: Any) -> None:
        self._last = info if isinstance(info, Mapping) else {}
        if not self._last or (value := self._find(self._keys.cost, _USUAL_COST)) is None:
            return
        cost = float(value) if isinstance(value, int | float) else _as_number(value)
        if not math.isfinite(cost):
            warn("A cost in the environment's info is not a finite number, and counts as 1. See --cost-key.")
        self.cost = (self.cost or 0.0) + (cost if math.isfinite(cost) else 1.0)

    @property
    def success(self) -> bool | None:
        """The last step's flag, or None if it has none. One that cannot be read must not raise a guarantee."""
        if (value := self._find(self._keys.success, _USUAL_SUCCESS)) is None:
            return None
        flag = _as_number(value)
        if flag not in (0, 1):
            warn(
                "A success flag in the environment's info is not true or false, and counts as a failure. Name "
                "another with --success-key, or give --success-key none to go by the return."
            )
        return flag == 1

    def _find(self, named: str | None, usual: tuple[str, ...]) -> Any:
        if named is None:
            return next((self._last[key] for key in usual if key in self._last), None)
        return None if named == NONE else self._last.get(named)


def _as_number(value: Any) -> float:
    try:
        return float(np.asarray(value, float).item())
    except (TypeError, ValueError):
        return math.nan
