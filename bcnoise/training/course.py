"""A run with a target records its course: what each round was to do, and what was then measured."""

import math
from typing import Literal

from bcnoise.core.noise import Noise
from bcnoise.core.records import NoiseLaw, Record

Trial = Literal["noise", "width", "no queries"]


class Estimate(Record):
    """An estimate of a policy's success rate or score comes with its standard error."""

    value: float
    error: float
    episodes: int

    def is_below(self, other: "Estimate") -> bool:
        """Say whether it is lower by more than a standard error. That is enough to choose by, and proves nothing."""
        return other.value - self.value > math.hypot(self.error, other.error)


class Plan(Record):
    """A round's plan says what it collects, asks and trains, and on how many episodes its policy is screened."""

    after: int | None = None  # the round whose weights it starts from
    demonstrations: int = 0
    noisy: bool = False  # whether those get a noise that is fitted to the imitator's error
    retried: list[int] = []  # episodes of the last test, which the imitator runs again for the expert to label
    queries: int = 0  # new ones
    with_queries: bool = False  # whether it trains on those of the rounds so far
    updates: int
    hidden: list[int]
    screening: int = 0
    trial: Trial | None = None  # what it tries, to be dropped if that makes things worse


class Test(Record):
    """A test ran one frozen policy on episodes that were used for nothing before."""

    estimate: Estimate
    shown: bool
    worst: list[int] = []  # the indices of the episodes that there is most to learn from
    no_guarantee: str | None = None  # why the episodes cannot show anything


class Round(Record):
    """A finished round has its plan, what it used, and how its policy did."""

    plan: Plan
    noise: NoiseLaw = Noise()  # of its demonstrations
    trained_on: int  # the first episodes of the dataset
    stored: int  # episodes in the dataset at its end
    episodes: int  # that it collected or screened
    steps: int  # of those
    labels: int  # that the expert gave in it, queries included
    trained_rmse: float  # on episodes that it trained on
    new_rmse: float | None  # on those that it did not
    mean_action_rmse: float  # of always giving the mean action, on the first of those two
    screened: Estimate | None = None
    test: Test | None = None
    is_undone: bool = False  # whether its trial made things worse
    query_failed: bool = False  # whether the expert failed at one, and is not asked again

    @property
    def estimate(self) -> Estimate | None:
        return self.test.estimate if self.test else self.screened

    @property
    def underfits(self) -> bool:
        """Say whether it errs nearly as much where it was trained as elsewhere, so that more data would not help."""
        return self.new_rmse is None or self.trained_rmse > 0.6 * self.new_rmse


class Course(Record):
    """A course holds the finished rounds, and all else that a resumed run must not measure again."""

    rounds: list[Round] = []
    tests: int = 0  # that have spent their share of the confidence
    random_returns: list[float] | None = None
    expert_returns: list[float] = []  # of a few episodes without noise
    expert: Estimate | None = None  # its own success rate, once that has been tested
    expert_falls_short: bool = False  # whether the target is shown to lie above what the expert does

    def updates_before(self, number: int) -> int:
        return sum(round_.plan.updates for round_ in self.rounds[:number])

    def queries_before(self, number: int) -> int:
        return sum(round_.plan.queries for round_ in self.rounds[:number])

    @property
    def episodes(self) -> int:
        return sum(round_.episodes for round_ in self.rounds)

    @property
    def best(self) -> int:
        """Return the latest round that reaches what the best is fairly sure to. Later ones have learnt from more."""
        known = {at: one.estimate for at, one in enumerate(self.rounds) if one.estimate and not one.is_undone}
        if not known:
            return len(self.rounds) - 1
        bar = max(estimate.value - estimate.error for estimate in known.values())
        return max(at for at, estimate in known.items() if estimate.value >= bar)
