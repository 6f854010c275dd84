"""`train` and `eval` return these records. docs/theory.md defines each quantity. What does not apply is None."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from bcnoise.core.formats import RESULT
from bcnoise.core.records import ExpertRecord, Finding, Interval, NoiseLaw, RecipeRecord, Record, Requirement, Result
from bcnoise.core.success import When
from bcnoise.imitator.origin import Training
from bcnoise.sim.conditions import Conditions
from bcnoise.training.course import Estimate, Round, Test

_SMALL_ALPHA = 0.2


class Measured(Record):
    """The measured quantities are both policies' returns under one noise, with their gap and the action error."""

    expert: Interval | None = None
    imitator: Interval | None = None
    gap: Interval | None = None
    discounted_gap: Interval | None = None
    paired: bool | None = None
    starts: int | None = None  # how many different ones
    epsilon: float | None = None
    rmse: float | None = None
    rmse_floor: float | None = None  # a random expert's scatter


class Clean(Measured):
    """The clean quantities are those that were measured without noise."""

    normalized_score: float | None = None
    gap_at_most: float | None = None  # it allows for one failure that the episodes did not show


class Verdict(Record):
    """A verdict says how an imitator stands beside what it is held against, as a word and in sentences."""

    against: Literal["expert", "holding still", "the mean action"]
    # `is` is a keyword of Python, and is the name in JSON.
    is_: Annotated[
        Literal["better", "close", "worse", "undecided"], Field(validation_alias="is", serialization_alias="is")
    ]
    text: str


class Noisy(Measured):
    """The noisy quantities are measured with the same noise on both policies, and have the errors for the bounds."""

    wasserstein: float | None = None
    kl: float | None = None


class Alpha(Record):
    """α is the exponent of the rate ε^α, which the user gave or which is the highest that theory could promise."""

    value: float
    source: Literal["given", "ceiling"]

    @property
    def is_small(self) -> bool:
        """Say whether α is so small that ε^α hardly falls with ε."""
        return self.value < _SMALL_ALPHA


class Theorem8(Record):
    """Theorem 8 of the paper bounds the discounted gap with noise, and rests on a Q_max."""

    bound: float
    q_max: float
    q_max_source: Literal["declared", "observed"]
    vacuous: bool


class TighterBounds(Record):
    """The tighter bounds limit the gap with noise more closely than Theorem 8, and need Gaussian noise."""

    exact_tv: float
    exact_tv_vacuous: bool | None = None
    episode_kl: float | None
    episode_kl_vacuous: bool | None = None


class Certificate(Record):
    """A certificate is a guarantee for the imitator with noise, from the noisy expert's episodes alone."""

    confidence: float
    episodes: int
    success_return: float | None
    success_at_least: float | None = None
    gap_at_most: float | None = None
    no_guarantee: str | None = None  # why the episodes cannot carry one
    ceiling: float
    expert_success: float | None = None
    imitator_success: float | None = None


class Outcome(Record):
    """An outcome sums up one policy's own episodes without noise."""

    episodes: int  # identical ones count once
    starts: int | None = None  # how many different ones
    no_guarantee: str | None = None  # why the episodes cannot carry one
    successes: int | None = None
    successes_at_any_step: int | None = None  # where the last step's flag counts unasked, and gives fewer
    success: Interval | None = None
    success_at_least: float | None = None
    return_at_least: float | None = None  # in 90% of episodes
    worst_return: float
    max_reward: Interval
    cost: Interval | None = None
    violations: int | None = None  # episodes with a cost


class Outcomes(Record):
    """The outcomes of expert and imitator come with the definition of success that both were held to."""

    expert: Outcome | None = None
    imitator: Outcome | None = None
    success_gap: Interval | None = None
    success_return: float | None = None  # None if success is the environment's flag, or is not defined
    success_when: When | None = None  # None if success is a return, or is not defined


class Guarded(Record):
    """A guarded outcome sums up a supervised trial, in which the expert takes over if the imitator strays too far."""

    threshold: float
    episodes: int
    takeovers: int
    successes: int | None  # with no takeover
    success_at_least: float | None  # of the imitator alone
    with_the_expert: Outcome  # of all the episodes, whoever ended them


class VariationRow(Record):
    """A row holds the results at one value of a varied condition."""

    value: JsonValue
    clean: Clean
    outcomes: Outcomes
    behind: bool | None  # measurably, in return or in success
    worse_than_unvaried: bool | None = None  # the imitator, beside its own episodes without the change

    @property
    def fault(self) -> str | None:
        """Say why the row's episodes cannot be taken for independent draws, if they cannot."""
        sides = (self.outcomes.imitator, self.outcomes.expert)
        return next((side.no_guarantee for side in sides if side and side.no_guarantee), None)


class Variation(Record):
    """A variation holds the results at each value of one condition, and the first at which the imitator is behind."""

    name: str
    rows: list[VariationRow]
    first_behind: JsonValue


class Baselines(Record):
    """The baselines are the errors of the mean action, of the previous one recorded, and of holding still."""

    mean: float
    previous: float | None
    still: float | None = None  # of keeping the joints where they are, over whole chunks
    without_cameras: float | None = None  # of an imitator that has learnt the same recordings from their vectors alone


class BaselinesByAction(Record):
    """The baselines by action are their errors in each dimension of the action."""

    mean: list[float]
    previous: list[float] | None


class HeldOut(Record):
    """The held-out errors are root mean squares on episodes that were not trained on, in the actions' own units."""

    rmse: float
    by_action: list[float]
    baselines: Baselines
    baselines_by_action: BaselinesByAction
    gain_over_mean: Interval | None = None  # from -1 to 1: see `Unseen.gain`
    chunk_rmse: float | None = None  # the imitator's over whole chunks, beside that of holding still
    gain_over_still: Interval | None = None  # likewise, as the gain over the mean is
    gain_from_cameras: Interval | None = None  # likewise
    names: list[str] | None  # of the actions, if the recording has them
    episodes: int
    chose_the_checkpoint: bool = False  # and so flatter it a little

    @property
    def beats_the_mean(self) -> bool:
        """Say whether the error is below that of the mean action. No error at all counts, even for constant actions."""
        return self.rmse < self.baselines.mean or not self.rmse

    @property
    def cameras_help(self) -> bool | None:
        """Say whether the error is measurably lower with the cameras, or None if it was not measured without them."""
        gain = self.gain_from_cameras
        if gain is None or self.baselines.without_cameras is None:
            return None
        return gain.excludes_zero and gain.mean > 0 and self.rmse < self.baselines.without_cameras


class Footprint(Record):
    """A footprint is a policy's size, and its time for one action, which differs from one command to the next."""

    parameters: int | None
    bytes: int | None
    microseconds: float | None
    expert_microseconds: float | None = None
    compiled: bool = False  # whether it was timed in C, without Python


class Metrics(Record):
    """The metrics are all that was measured of one imitator."""

    verdict: Verdict | None = None
    policy: Footprint | None = None
    held_out: HeldOut | None = None
    outcomes: Outcomes | None = None
    guarded: Guarded | None = None
    clean: Clean | None = None
    noisy: Noisy | None = None
    alpha: Alpha | None = None
    epsilon_alpha: float | None = None
    theorem8: Theorem8 | None = None
    bounds: TighterBounds | None = None
    certificate: Certificate | None = None

    @property
    def without_noise(self) -> Clean:
        """Return `clean`, with None for every quantity if nothing was measured."""
        return self.clean or Clean()

    @property
    def with_noise(self) -> Noisy:
        """Return `noisy`, with None for every quantity if nothing was measured."""
        return self.noisy or Noisy()

    @property
    def own_outcome(self) -> Outcome | None:
        """Return the outcome of the episodes in which the imitator acted without noise, alone or under a guard."""
        if self.guarded:
            return self.guarded.with_the_expert
        return self.outcomes.imitator if self.outcomes else None

    @property
    def counted(self) -> Guarded | Outcome | None:
        """Return the record of the successes that a guarantee rests on: under a guard, those with no takeover."""
        return self.guarded or self.own_outcome

    @property
    def no_guarantee(self) -> str | None:
        return self.own_outcome.no_guarantee if self.own_outcome else None

    @property
    def guaranteed_success(self) -> float | None:
        """Return the guarantee without noise if the imitator has acted, and else the certificate's, with noise."""
        source = self.counted or self.certificate
        return source.success_at_least if source else None


class Evaluation(Record):
    """An evaluation's record says how its episodes were drawn, and what follows for its guarantees."""

    noise: NoiseLaw
    episodes: int
    seed: int | None = None
    engine: str | None = None
    repeated: bool = False  # whether these are the episodes of the run's own evaluation again
    gate: bool = False  # whether they were run until a required success rate was decided
    one_instance: bool = False  # whether one instance of the environment ran them all
    seeded: bool = True  # whether the environment follows its seed
    repeatable: bool = True  # whether the same command gives the same episodes
    run_conditions: dict[str, JsonValue] = {}  # the run's, where they are not those of the evaluation
    run_sigma: float | None = None  # of the run's own evaluation, if that had another
    unchecked: list[str] = []  # what a certificate from these episodes has to assume


class Heading(Record):
    """A heading says what a policy was evaluated on, and how."""

    format: int = RESULT.newest
    env: str | None
    expert: ExpertRecord | None
    conditions: Conditions = Conditions()
    gamma: float
    evaluation: Evaluation


class PolicyMetrics(Metrics, Heading):
    """A policy's metrics come with how it was evaluated and how it was trained."""

    train: Training | None = None
    recipe: RecipeRecord | None = None


Limit = Literal["expert", "data", "observations", "training", "margin", "episodes"]


class Until(Record):
    """This record says whether a run showed its target, what that took, and otherwise what limits it."""

    reached: bool
    success: float | None  # the target, which is one of these two
    score: float | None
    rounds: int
    episodes: int  # that were used to train or to screen
    steps: int  # of those
    labels: int  # the queries among them
    tests: int
    test_episodes: int  # the imitator's
    kept_round: int  # from 1 up
    last_test: Test  # of that round's policy, which is the run's evaluation
    tested_score: Interval | None  # in that test, with an interval that allows for a rare failure
    expert: Estimate | None  # its own success rate, if that was tested
    limit: Limit | None
    unseen: list[str]  # what the expert goes by and the imitator does not get
    history: list[Round]


class RunResult(Result, PolicyMetrics):
    """A run's result is what `train` returns, and `eval` on one policy."""

    until: Until | None = None
    findings: list[Finding] = []  # in the recordings that it trained on, or was evaluated on
    varied: list[Variation] | None = None
    requirement: Requirement | None = None
    python_objects: list[str] = []  # the settings that the stored files cannot rebuild


class Standing(Record):
    """A standing says how a policy did beside the best of those that were run."""

    difference_from_best: Interval | None = None
    success_from_best: float | None = None  # its success rate less the best's
    distinguishable: bool | None = None
    firmly_behind: bool | None = None  # even if the best has a failure that is too rare to have appeared
    paired: bool | None = None


class Ranked(Standing):
    """A ranked policy is one of a comparison, with its rank and its metrics."""

    rank: int
    name: str
    policy: str
    settings: dict[str, JsonValue]  # those that differ among the policies
    metrics: PolicyMetrics
    since_first_snapshot: Interval | None = None  # its return less that of its run's earliest snapshot here


class Comparison(Result, Heading):
    """A comparison is the result of `eval` on several policies, which all ran on the same episodes."""

    runs: list[Ranked]  # the best first
    findings: list[Finding] = []  # in the recordings that they were evaluated on
    requirement: Requirement | None = None
    python_objects: list[str] = []
