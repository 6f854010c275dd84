"""Read an episode's success and cost from the `info` of its steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcnoise.core.errors import InputError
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
        if self._last and (cost := self._number(self._keys.cost, _USUAL_COST)) is not None:
            self.cost = (self.cost or 0.0) + cost

    @property
    def success(self) -> bool | None:
        """The last step's flag, or None if it has none."""
        flag = self._number(self._keys.success, _USUAL_SUCCESS)
        if flag in (None, 0, 1):
            return None if flag is None else bool(flag)
        self._complain(self._keys.success, "success flag", "true or false")
        return None

    def _number(self, named: str | None, usual: tuple[str, ...]) -> float | None:
        for key in usual if named is None else () if named == NONE else (named,):
            if (value := self._last.get(key)) is None:
                continue
            try:
                number = float(value if isinstance(value, int | float) else np.asarray(value, float).item())
            except (TypeError, ValueError):
                number = np.nan
            if np.isfinite(number):
                return number
            self._complain(named, repr(key), "one finite number or flag")
        return None

    def _complain(self, named: str | None, what: str, expected: str) -> None:
        fault = f"The {what} in the environment's info is not {expected}"
        if named:
            raise InputError(f"{fault}.")
        warn(f"{fault}, so it is not used.")
