"""An episode's success and cost are read from the `info` of its steps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcnoise.core.notices import warn
from bcnoise.core.success import When

NONE = "none"
_USUAL_SUCCESS = ("is_success", "success")
_USUAL_COST = ("cost",)
# The packages of Meta-World and of LeRobot's simulators, whose own evaluations count the flag at any step.
# MuJoCo Playground sets it for one step, and then draws a new goal.
_AT_ANY_STEP = {"metaworld", "lerobot", "gym_aloha", "gym_pusht", "gym_xarm", "playground"}


def suite_of(instance: Any) -> str | None:
    """Return the package of an environment, if it is one with a rule of its own."""
    packages = {kind.__module__.partition(".")[0] for kind in type(instance.unwrapped).__mro__}
    return min(packages & _AT_ANY_STEP, default=None)


def rule_of(suite: str | None) -> When:
    """Return when the success flag counts in a suite's own evaluations."""
    return "any" if suite in _AT_ANY_STEP else "last"


@dataclass(frozen=True)
class InfoKeys:
    """These keys of `info` are the ones that the user named. None stands for Gymnasium's usual keys."""

    success: str | None = None
    cost: str | None = None
    when: When | None = None  # if None, the rule of the environment's suite

    @property
    def wanted(self) -> set[str]:
        """Return every key that a tally may read."""
        return {*_USUAL_SUCCESS, *_USUAL_COST, *filter(None, (self.success, self.cost))}

    @property
    def ask_for_a_flag(self) -> bool:
        return self.success not in (None, NONE) or self.when in ("last", "any")


class Tally:
    """A tally holds what the `info`s of one episode have said so far."""

    def __init__(self, keys: InfoKeys) -> None:
        self._keys = keys
        self._last: Mapping[str, Any] = {}
        self.cost: float | None = None
        self.success: bool | None = None  # the latest step's flag, or None if that had none
        self.ever_flagged: bool | None = None  # None until a step has a flag

    def add(self, info: Any) -> None:
        self._last = info if isinstance(info, Mapping) else {}
        self.success = self._flag() if self._last else None
        if self.success is not None:
            self.ever_flagged = self.ever_flagged or self.success
        value = self._find(self._keys.cost, _USUAL_COST) if self._last else None
        if value is None:
            return
        cost = _as_number(value)
        if not math.isfinite(cost):
            warn("A cost in the environment's info is not a finite number, and counts as 1. See --cost-key.")
            cost = 1.0
        self.cost = (self.cost or 0.0) + cost

    def _flag(self) -> bool | None:
        """Read the latest step's flag. One that cannot be read is a failure, since it must not raise a guarantee."""
        if (value := self._find(self._keys.success, _USUAL_SUCCESS)) is None:
            return None
        flag = _as_number(value)
        if flag not in (0, 1):
            warn(
                "A success flag in the environment's info is not true or false, and counts as a failure. Name "
                "another with --success-key, or give --success-return to go by the return."
            )
        return flag == 1

    def _find(self, named: str | None, usual: tuple[str, ...]) -> Any:
        if named is None:
            return next((self._last[key] for key in usual if key in self._last), None)
        return None if named == NONE else self._last.get(named)


def _as_number(value: Any) -> float:
    if isinstance(value, int | float):
        return float(value)
    try:
        return float(np.asarray(value, float).item())
    except (TypeError, ValueError):
        return math.nan
