"""`sweep`, `study`, `theory`, `trials`, `runs`, `expert train` and the exports return these records."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from bcnoise.core.records import ExpertRecord, Interval, NoiseLaw, RecipeRecord, Record, Requirement, Result
from bcnoise.evaluation.results import Footprint, Verdict
from bcnoise.sim.conditions import Conditions

# `return` is a keyword of Python, and is the name in JSON.
_RETURN = Field(validation_alias="return", serialization_alias="return")


class SweepPoint(Record):
    """A point holds an expert's return at one level of noise."""

    sigma: float
    return_: Annotated[Interval, _RETURN]
    drop: Interval | None
    paired: bool | None
    normalized_score: float | None
    episodes: int


class Curve(Record):
    """A curve holds one expert's returns on one environment, from the least noise up."""

    env: str
    conditions: Conditions
    expert: str
    statistics: str | None
    name: str
    fingerprint: str
    random_return: float | None
    largest_sigma: float | None
    points: list[SweepPoint]

    def return_that_keeps(self, share: float) -> float | None:
        """Compute the return that has `share` as its normalised score."""
        if not self.points or self.points[0].drop is None or self.random_return is None:
            return None
        clean = self.points[0].return_.mean + self.points[0].drop.mean
        return self.random_return + share * (clean - self.random_return)

    def surely_keeps_up_to(self, share: float) -> float | None:
        """Find the σ that `largest_sigma` would be by the far end of each drop's interval, and not by its mean."""
        least = self.return_that_keeps(share)
        if least is None or self.largest_sigma is None:
            return None
        largest = None
        for point in self.points:
            if point.drop is None or point.sigma > self.largest_sigma:
                break
            without_noise = point.return_.mean + point.drop.mean
            surely_kept = point.drop.high is not None and without_noise - point.drop.high >= least
            if point.sigma and not surely_kept:
                break
            largest = point.sigma
        return largest


class SweepEvaluation(Record):
    """A sweep's evaluation says how its episodes were drawn."""

    noise: str
    sigma_scale: tuple[float, ...] = ()
    episodes: int
    seeds: int
    seed: int
    engine: str


class Sweep(Result):
    """A sweep shows how much noise each expert can take."""

    conditions: Conditions  # without an environment, if there are several
    evaluation: SweepEvaluation
    keep: float
    curves: list[Curve]
    failed: list[str] = []


class StudyRun(Record):
    """A study's run is one training, as its task gives it back."""

    seed: int
    return_: Annotated[float, _RETURN]
    training_episodes: int | None = None
    labels: int
    demonstration_return: float | None  # None for stored episodes
    collection_return: float | None
    noise: NoiseLaw
    device: str | None = None  # of its training
    normalized_score: float | None = None
    file: str | None = None  # of its policy, from the study's folder
    policy: Footprint | None = None
    success: float | None = None
    success_at_least: float | None = None  # on its own, so the best of many is flattered


class Confirmation(Record):
    """A confirmation tests one of a study's policies on new episodes, which had no part in choosing it."""

    episodes: int  # identical ones count once
    successes: int
    file: str
    varied: dict[str, JsonValue]
    parameters: int
    starts: int | None = None  # how many different ones
    no_guarantee: str | None = None  # why the episodes cannot carry one
    success_at_least: float
    confirmed: bool


class Arm(Record):
    """An arm is one way of training, with its results across the training seeds."""

    method: str
    sigma: float
    episodes: int
    varied: dict[str, JsonValue] = {}
    policy: Footprint | None = None  # with the shortest of its runs' times
    success: Interval | None = None
    training_episodes: int
    labels: float
    normalized_score: Interval | None
    return_: Annotated[Interval, _RETURN]
    demonstration_return: Interval | None
    demonstration_cost: Interval | None = None  # what the expert returned from the same starts without noise, less that
    collection_return: Interval | None
    gain: Interval | None  # over plain cloning
    success_gain: Interval | None = None  # over plain cloning
    runs: list[StudyRun]


class StudyEvaluation(Record):
    """A study's evaluation says how the episodes that test its policies were drawn."""

    episodes: int
    seed: int
    engine: str
    one_instance: bool = False


class Study(Result):
    """A study compares ways of training on one environment."""

    env: str
    conditions: Conditions
    expert: ExpertRecord
    evaluation: StudyEvaluation
    recipe: RecipeRecord | None = None
    sigma_scale: tuple[float, ...] = ()
    expert_return: Interval | None
    expert_success: float | None = None
    random_return: float | None
    arms: list[Arm]
    confirmations: list[Confirmation] = []  # from the smallest up
    smallest: Confirmation | None = None
    requirement: Requirement | None = None
    failed: list[str] = []

    @property
    def scored(self) -> bool:
        """Say whether the arms have scores, and not only returns."""
        return bool(self.arms and self.arms[0].normalized_score)

    @property
    def arms_by_size(self) -> dict[int, list[Arm]]:
        """Group the arms by their number of demonstrations, from the fewest up."""
        sizes = sorted({arm.episodes for arm in self.arms})
        return {size: [arm for arm in self.arms if arm.episodes == size] for size in sizes}


class TheoryPoint(Record):
    """A point holds the gaps and their bounds at one action error, in the paper's example."""

    epsilon: float
    clean_gap: float
    noisy_gap: Interval
    theorem7: float
    theorem8: float
    exact_tv: float


class Theory(Result):
    """The result of `theory` shows how the gap falls with the error, with and without noise."""

    conditions: Conditions
    gamma: float
    sigma: float
    episodes: int
    critical_exponent: float
    alpha: float
    clean_slope: float
    noisy_slope: float
    noisy_expert: Interval
    points: list[TheoryPoint]


class TrainedExpert(Result):
    """The result of `expert train` names the chosen checkpoint, and has its return on new episodes."""

    env: str
    conditions: Conditions
    algo: str
    seed: int
    command: str
    checkpoint: str
    validation_return: float
    episodes: int
    return_: Annotated[Interval, _RETURN]


class TrialPolicy(Record):
    """A policy's trials on a real system are summed up as a mean and a guarantee."""

    name: str
    trials: int
    successes: int | None  # None for scores between 0 and 1
    mean: float
    success_at_least: float  # for scores, a bound on their mean


class TrialComparison(Record):
    """A comparison says which of two policies the trials show to be better, if they decide it."""

    first: str
    second: str
    verdict: Literal["first", "second", "undecided"]
    pairs: int
    decided_at: int | None
    more_pairs: int | None  # an estimate


class TaskTrials(Record):
    """The trials of one task are summed up for each policy and each two."""

    task: str
    policies: list[TrialPolicy]
    comparisons: list[TrialComparison]


class Trials(Result):
    """The result of `trials` judges the policies over all tasks and on each one."""

    policies: list[TrialPolicy]
    comparisons: list[TrialComparison]
    tasks: list[TaskTrials] = []  # if there are several
    requirement: Requirement | None


class PolicyExport(Result):
    """The result of `export` says how closely the exported actions match the policy's."""

    target: str
    observations: int
    max_difference: float | None  # None if there is no compiler to check C with
    policy: Footprint | None = None


class DatasetExport(Result):
    """The result of `data export` says how many episodes were written, and in which format."""

    target: str
    episodes: int


class ListedRun(Record):
    """A listed run has what tells it from the others. What its files do not say is None."""

    name: str
    state: Literal["finished", "unfinished", "unreadable"]
    env: str | None = None
    data: str | None = None
    episodes: int | None = None
    recipe: str | None = None
    held_out_rmse: float | None = None
    verdict: Verdict | None = None
    score: float | None = None
    success: float | None = None  # the share of its own episodes


class OverTasks(Record):
    """Runs on several environments are summed up by means over those, each of which counts once."""

    tasks: int
    score: Interval | None  # None unless every run has one
    success: Interval | None


class RunList(Result):
    """This is the result of `runs`, in the order of the runs' names."""

    runs: list[ListedRun]
    over_tasks: OverTasks | None = None
