"""A trial is one attempt of one policy at a task, wherever it was written down."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Trial:
    """A trial has its outcome, and what pairs it with another policy's."""

    policy: str
    score: float  # 1 or 0 for a success or a failure
    pair: str | None  # trials with the same one had the same start
    where: str
    session: str = ""  # with which the trials' numbers may start over
    task: str = ""

    @property
    def series(self) -> tuple[str, str, str]:
        """This is equal for the trials that one run of numbers counts."""
        return self.policy.casefold(), self.task.casefold(), self.session.casefold()

    @property
    def place(self) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
        """This is equal for the trials of a pair. It sorts by task, session and number, with 2 before 10."""
        return self.task.casefold(), _in_natural_order(self.session), _in_natural_order(self.pair or "")


def _in_natural_order(name: str) -> tuple[str, ...]:
    return tuple(piece.zfill(20) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", name.casefold()))
