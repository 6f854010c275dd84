"""This table says where each reported quantity is in a result, what it is called and means, and how it is shown.

To report a new one, add a field to its record, fill it in where it is computed, and add a row to `QUANTITIES`. A row
that gives only the first five fields appears in the report's further results, in its glossary and in TensorBoard.
"""

import keyword
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from bcnoise.core.numbers import MISSING, interval, number, percent, rounded_down, rounded_up, score
from bcnoise.core.records import Interval, Record

# The records that a key can lead into, by the start of the key.
POLICY = ""
ARM = "arms[]."
SWEEP_LEVEL = "curves[].points[]."

TableName = Literal["outcomes", "estimates", "bounds", "size", "arms", "levels", "further"]
# These tables show one field of several parts of a result side by side, so they have no place for other keys.
_PARTS_IN_COLUMNS: dict[TableName | None, list[str]] = {
    "estimates": ["clean", "noisy"],
    "outcomes": ["outcomes.imitator"],
}


def _nearest(value: Interval | float) -> str:
    return interval(value) if isinstance(value, Interval) else number(value)


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _mean_alone(estimate: Interval) -> str:
    return number(estimate.mean)


def _mean_in_percent(share: Interval) -> str:
    return percent(share.mean)


def _in_percent(share: Interval) -> str:
    if share.low is None:
        return f"{share.mean:.1%}"
    return f"{share.mean:.1%} [{share.low:.1%}, {share.high:.1%}]"


def _in_points(difference: Interval) -> str:
    low, high = difference.limits
    return interval(Interval(mean=100 * difference.mean, low=100 * low, high=100 * high))


@dataclass(frozen=True)
class Tags:
    """A quantity's tags name it in TensorBoard. Stored runs hold those of curves, so they never change."""

    curve: str | None = None  # logged at each snapshot
    final: str | None = None  # logged once, as a column of the HParams table
    limits: bool = False  # whether the interval's ends are logged beside the curve, as "low" and "high"


_UNLOGGED = Tags()


@dataclass(frozen=True)
class Quantity:
    """A quantity is one reported number, with all that any output needs in order to show it."""

    key: str  # its path in the result's JSON, where "[]" stands for any item of a list
    name: str
    unit: Literal["return", "reward", "cost", "action", "share", "count", "bytes", "µs", "none"]
    meaning: str  # one sentence
    kind: Literal["estimate", "guarantee"]
    rounding: Callable[[Any], str] = _nearest
    table: TableName | None = "further"  # None for one that only sentences, figures and chosen cells show
    compared: bool = True  # whether a comparison's version of that table gets a column for it unasked
    heading: str = ""  # over a column, if that is not the label
    short: str = ""  # where there is little room, if that is not the heading
    term: str | None = None  # a pattern for the symbol that the meaning explains, wherever a page first uses it
    tags: Tags | None = None  # None for tags that are made from the key
    vacuous_if: str | None = None  # the key of the flag that says that this bound says nothing
    only_with: str | None = None  # the key of the bound without which a run's table leaves it out
    out_of: str | None = None  # the field beside it that holds the total, as in "3 of 12"

    def __post_init__(self) -> None:
        if self.kind == "guarantee" and self.rounding not in (rounded_up, rounded_down, percent):
            raise ValueError(f"{self.key} is a guarantee, so it must be rounded in the direction that keeps it true.")
        parts = _PARTS_IN_COLUMNS.get(self.table)
        if parts and self.key.rpartition(".")[0] not in parts:
            raise ValueError(f"{self.key} cannot be in the table of {self.table}, which shows {' and '.join(parts)}.")
        object.__setattr__(self, "heading", self.heading or self.label)
        object.__setattr__(self, "short", self.short or self.heading)

    @property
    def label(self) -> str:
        """Return the name as an axis or the middle of a sentence has it."""
        starts_with_a_symbol = not self.name[1:2].islower()
        return self.name if starts_with_a_symbol else self.name[0].lower() + self.name[1:]

    @property
    def heading_with_kind(self) -> str:
        """Return the heading for a table that mixes estimates and guarantees."""
        return f"{self.heading} ({self.kind})"

    @property
    def subject(self) -> str:
        """Say which record holds the quantity: `POLICY`, `ARM` or `SWEEP_LEVEL`."""
        before, marker, _ = self.key.rpartition("[].")
        return before + marker

    @property
    def field(self) -> str:
        """Return the last part of the key."""
        return self.key.rpartition(".")[2]

    @property
    def board_tags(self) -> Tags:
        """Return the row's own tags, or else those that follow from its key."""
        return self.tags or Tags(f"{self.key}/value", f"final/{self.key}", limits=True)

    def within(self, part: str) -> Self:
        """Return the same quantity in another part of the result, as "noisy" is to "clean"."""
        return replace(self, key=f"{part}.{self.field}", table=None)

    def value(self, record: Record) -> Any:
        """Return its value in a record of its subject, or None where it does not apply."""
        return value_at(record, self.key)

    def is_vacuous(self, record: Record) -> bool:
        return bool(self.vacuous_if and value_at(record, self.vacuous_if))

    def text(self, record: Record) -> str:
        """Return its value as it is shown, with a dash where it does not apply."""
        value = self.value(record)
        if value is None:
            return MISSING
        if self.out_of:
            total = value_at(record, self.key.removesuffix(self.field) + self.out_of)
            return f"{self.rounding(value)} of {total:,}"
        return self.rounding(value)

    def marked_text(self, record: Record) -> str:
        """Return its text, with a mark if it is a bound that says nothing."""
        return f"{self.text(record)} (vacuous)" if self.is_vacuous(record) else self.text(record)


def value_at(record: Record, key: str) -> Any:
    """Follow a key from the record of its subject, and return None if any part of the way is missing."""
    value: Any = record
    for name in key.rpartition("[].")[2].split("."):
        value = getattr(value, f"{name}_" if keyword.iskeyword(name) else name, None)
    return value


_RETURNS = "J_E is the expert's mean return, J_I is the imitator's, and their difference is the gap."
_SCORE = "A score is a return on a scale where random actions get 0, and the expert without noise 1."

# Each table shows its quantities in this order.
QUANTITIES = [
    # The estimates of one policy. Where "noisy" has the same field as "clean", a second column shows it.
    Quantity(
        "clean.expert",
        "Expert's return J_E",
        "return",
        _RETURNS,
        "estimate",
        table="estimates",
        compared=False,
        term=r"\bJ_[EI]\b",
        tags=Tags("return/expert", "final/expert"),
    ),
    Quantity(
        "clean.imitator",
        "Imitator's return J_I",
        "return",
        _RETURNS,
        "estimate",
        table="estimates",
        compared=False,
        heading="return J_I",
        term=r"\bJ_[EI]\b",
        tags=Tags("return/imitator", "final/imitator"),
    ),
    Quantity(
        "clean.gap",
        "Gap J_E − J_I",
        "return",
        _RETURNS,
        "estimate",
        table="estimates",
        short="gap",
        term=r"\bJ_[EI]\b",
        tags=Tags("gap/mean", "final/gap", limits=True),
    ),
    Quantity(
        "clean.gap_at_most",
        "Gap at most, with one unseen failure",
        "return",
        "The gap at most is an upper limit that allows for one failure that the episodes did not show.",
        "estimate",
        rounded_up,
        table="estimates",
        heading="gap at most",
        tags=_UNLOGGED,
    ),
    Quantity(
        "clean.discounted_gap",
        "Discounted gap",
        "return",
        "In a discounted return, each reward counts γ times as much as the one before it.",
        "estimate",
        table="estimates",
        compared=False,
        term=r"γ|[Dd]iscounted",
        tags=_UNLOGGED,
    ),
    Quantity(
        "clean.normalized_score",
        "Score: 0 random, 1 expert",
        "none",
        _SCORE,
        "estimate",
        score,
        table="estimates",
        heading="score",
        term=r"\b[Ss]core\b",
        tags=Tags(final="final/score"),
    ),
    Quantity(
        "clean.rmse",
        "Root MSE over all steps",
        "action",
        "The root MSE, or root mean squared error, is the typical distance from the expert's action.",
        "estimate",
        table="estimates",
        compared=False,
        heading="root MSE",
        term=r"\bMSE\b",
        tags=_UNLOGGED,
    ),
    Quantity(
        "clean.rmse_floor",
        "Its floor: the expert's own scatter",
        "action",
        "The floor is the error that remains for any imitator, because the expert's actions are random.",
        "estimate",
        table="estimates",
        compared=False,
        tags=_UNLOGGED,
    ),
    Quantity(
        "clean.epsilon",
        "Action error ε",
        "action",
        "ε is the typical distance between the imitator's action and the expert's, with early steps counting most.",
        "estimate",
        table="estimates",
        short="ε",
        term="ε",
        tags=Tags("error/epsilon", "final/epsilon"),
    ),
    Quantity(
        "alpha.value",
        "Exponent α",
        "none",
        "α is an exponent between 0 and 1. Without noise, theory promises only that the gap shrinks as fast as ε^α.",
        "estimate",
        table=None,
        term="α",
        tags=_UNLOGGED,
    ),
    Quantity(
        "epsilon_alpha",
        "Rate ε^α (not a score)",
        "none",
        "The rate leaves out an unknown constant, so it does not say how large the gap is.",
        "estimate",
        table=None,
        short="rate ε^α",
        tags=Tags("error/epsilon_alpha", "final/epsilon_alpha"),
    ),
    Quantity(
        "held_out.rmse",
        "Held-out error",
        "action",
        "The held-out error is measured on recorded episodes that the imitator was not trained on.",
        "estimate",
        table=None,
        tags=_UNLOGGED,
    ),
    # The outcomes of the imitator's episodes. Further columns show those of the expert, and those under a guard.
    Quantity(
        "outcomes.imitator.success",
        "Success rate",
        "share",
        "The success rate is the share of the episodes that succeeded.",
        "estimate",
        _in_percent,
        table="outcomes",
        compared=False,
        tags=Tags(final="final/success"),
    ),
    Quantity(
        "outcomes.imitator.success_at_least",
        "Success at least (guarantee)",
        "share",
        "Success at least is a lower limit on the success rate in new episodes.",
        "guarantee",
        percent,
        table="outcomes",
        heading="at least",
        short="success ≥",
        tags=Tags(final="final/guaranteed_success"),
    ),
    Quantity(
        "outcomes.imitator.return_at_least",
        "Return in 90% of episodes (guarantee)",
        "return",
        "The return in 90% of episodes is one that at least nine in ten new episodes reach.",
        "guarantee",
        rounded_down,
        table="outcomes",
        heading="return in 90%",
        tags=_UNLOGGED,
    ),
    Quantity(
        "outcomes.imitator.worst_return",
        "Worst return",
        "return",
        "The worst return is the lowest that was seen, and a new episode can fall below it.",
        "estimate",
        table="outcomes",
        tags=_UNLOGGED,
    ),
    Quantity(
        "outcomes.imitator.max_reward",
        "Highest reward of an episode",
        "reward",
        "The highest reward of an episode is that of its best step, averaged over the episodes.",
        "estimate",
        table="outcomes",
        compared=False,
        tags=_UNLOGGED,
    ),
    Quantity(
        "outcomes.imitator.cost",
        "Cost of an episode",
        "cost",
        "The cost of an episode is the sum of the costs that the environment reports at its steps.",
        "estimate",
        table="outcomes",
        compared=False,
        tags=_UNLOGGED,
    ),
    Quantity(
        "outcomes.imitator.violations",
        "Episodes with a cost",
        "count",
        "An episode has a cost if the costs of its steps add up to more than 0.",
        "estimate",
        _count,
        table="outcomes",
        compared=False,
        heading="with a cost",
        tags=_UNLOGGED,
        out_of="episodes",
    ),
    Quantity(
        "guarded.takeovers",
        "Takeovers",
        "count",
        "A takeover is an episode in which the guard handed control to the expert.",
        "estimate",
        _count,
        table=None,
        tags=_UNLOGGED,
        out_of="episodes",
    ),
    # The bounds, with noise on both policies. Each is above the measured number that it bounds.
    Quantity(
        "theorem8.bound",
        "Discounted gap ≤ (Theorem 8)",
        "return",
        "Theorem 8 of the paper bounds the discounted gap, when expert and imitator both run with the noise.",
        "estimate",
        table="bounds",
        heading="Theorem 8 bound",
        short="Theorem 8",
        term="Theorem 8",
        tags=Tags("theorem8/bound", "final/theorem8"),
        vacuous_if="theorem8.vacuous",
    ),
    Quantity(
        "bounds.exact_tv",
        "Discounted gap ≤ (exact TV)",
        "return",
        "Exact TV is a tighter bound, from the total variation: how little the two noisy actions overlap.",
        "estimate",
        table="bounds",
        heading="exact TV bound",
        term="exact TV",
        tags=_UNLOGGED,
        vacuous_if="bounds.exact_tv_vacuous",
    ),
    Quantity(
        "noisy.discounted_gap",
        "Discounted gap, measured",
        "return",
        "The measured discounted gap is from episodes in which both policies had the noise.",
        "estimate",
        table="bounds",
        heading="discounted gap",
        tags=Tags("theorem8/discounted_gap", limits=True),
    ),
    Quantity(
        "bounds.episode_kl",
        "Gap ≤ (episode KL)",
        "return",
        "The episode KL bounds the gap with noise by how far the two policies' whole episodes differ.",
        "estimate",
        table="bounds",
        tags=_UNLOGGED,
        vacuous_if="bounds.episode_kl_vacuous",
        only_with="certificate.gap_at_most",
    ),
    Quantity(
        "certificate.gap_at_most",
        "Gap ≤ (certificate)",
        "return",
        "The certified gap is an upper limit on the gap with noise.",
        "guarantee",
        rounded_up,
        table="bounds",
        heading="gap ≤",
        tags=_UNLOGGED,
    ),
    Quantity(
        "noisy.gap",
        "Gap, measured",
        "return",
        "The measured gap is from episodes in which both policies had the noise.",
        "estimate",
        table="bounds",
        compared=False,
        tags=_UNLOGGED,
        only_with="certificate.gap_at_most",
    ),
    Quantity(
        "certificate.success_at_least",
        "Success ≥ (certificate)",
        "share",
        "The certified success is a lower limit on the imitator's success rate with noise.",
        "guarantee",
        percent,
        table="bounds",
        compared=False,
        heading="success ≥",
        tags=Tags(final="final/certified_success"),
    ),
    Quantity(
        "certificate.imitator_success",
        "Success, measured",
        "share",
        "The measured success is the share of the imitator's episodes with noise that succeeded.",
        "estimate",
        percent,
        table="bounds",
        compared=False,
        heading="measured (estimate)",
        tags=_UNLOGGED,
    ),
    Quantity(
        "noisy.wasserstein",
        "Mean action error, with noise",
        "action",
        "The mean action error is taken along the noisy expert's episodes, with early steps counting most.",
        "estimate",
        table=None,
        tags=_UNLOGGED,
    ),
    Quantity(
        "noisy.kl",
        "KL",
        "none",
        "KL, the Kullback-Leibler divergence, sums an episode's squared errors in units of σ, and halves that.",
        "estimate",
        table=None,
        term=r"\bKL\b",
        tags=_UNLOGGED,
    ),
    Quantity(
        "theorem8.q_max",
        "Q_max",
        "return",
        "Q_max is the largest size of the discounted return from any step on.",
        "estimate",
        table=None,
        term="Q_max",
        tags=_UNLOGGED,
    ),
    # The size and speed of a policy. A study's arm has them under the same keys.
    Quantity(
        "policy.parameters",
        "Parameters",
        "count",
        "The parameters are the numbers that training adjusts, or for an ONNX file all that it stores.",
        "estimate",
        _count,
        table="size",
        tags=_UNLOGGED,
    ),
    Quantity(
        "policy.bytes",
        "Bytes",
        "bytes",
        "The bytes are those of the policy's weights.",
        "estimate",
        _count,
        table="size",
        tags=_UNLOGGED,
    ),
    Quantity(
        "policy.microseconds",
        "Time for an action",
        "µs",
        "The time for an action was measured on the machine that wrote this page, and varies between commands.",
        "estimate",
        table="size",
        heading="µs for an action here",
        short="µs",
        tags=_UNLOGGED,
    ),
    # The arms of a study, each across its training seeds.
    Quantity(
        "arms[].training_episodes",
        "Trained on",
        "count",
        "Trained on counts the episodes that the imitator learnt from.",
        "estimate",
        _count,
        table="arms",
        tags=_UNLOGGED,
    ),
    Quantity(
        "arms[].labels",
        "Labels",
        "count",
        "A label is one recorded action of the expert's, whether for training or for validation.",
        "estimate",
        _count,
        table="arms",
        tags=_UNLOGGED,
    ),
    Quantity(
        "arms[].success",
        "Imitator's success rate",
        "share",
        "An arm's success is the share of episodes without noise that succeeded, averaged over its seeds.",
        "estimate",
        _mean_in_percent,
        table="arms",
        heading="success",
        tags=_UNLOGGED,
    ),
    Quantity(
        "arms[].success_gain",
        "Gain in success",
        "share",
        "The gain in points is an arm's success rate less that of cloning without noise, in percent.",
        "estimate",
        _in_points,
        table="arms",
        heading="its gain, in points",
        tags=_UNLOGGED,
    ),
    Quantity(
        "arms[].normalized_score",
        "Score: 0 random, 1 expert",
        "none",
        _SCORE,
        "estimate",
        table="arms",
        heading="score",
        term=r"\b[Ss]core\b",
    ),
    Quantity(
        "arms[].return",
        "Imitator's return",
        "return",
        "An arm's return is that of its imitators without noise, averaged over its seeds.",
        "estimate",
        table="arms",
        heading="return",
    ),
    Quantity(
        "arms[].gain",
        "Gain in return",
        "return",
        "An arm's gain is its return less that of cloning without noise, seed by seed.",
        "estimate",
        table="arms",
        tags=_UNLOGGED,
    ),
    Quantity(
        "arms[].demonstration_return",
        "Expert's return",
        "return",
        "While it demonstrates, the expert has the arm's noise, and other starts than in the evaluation.",
        "estimate",
        _mean_alone,
        table="arms",
        heading="expert's return while demonstrating",
        tags=_UNLOGGED,
    ),
    Quantity(
        "arms[].demonstration_cost",
        "Return that the expert loses",
        "return",
        "The expert's loss is its return without noise less that with noise, from the same starts.",
        "estimate",
        table=None,
        tags=_UNLOGGED,
    ),
    # The levels of noise in a sweep.
    Quantity(
        "curves[].points[].return",
        "Expert's return",
        "return",
        "The expert's return at a level of noise is the mean over all of that level's episodes.",
        "estimate",
        table="levels",
        heading="return",
    ),
    Quantity(
        "curves[].points[].drop",
        "Drop",
        "return",
        "A drop is the return that the noise costs.",
        "estimate",
        table="levels",
        tags=_UNLOGGED,
    ),
    Quantity(
        "curves[].points[].normalized_score",
        "Score",
        "none",
        _SCORE,
        "estimate",
        score,
        table="levels",
        term=r"\b[Ss]core\b",
        tags=_UNLOGGED,
    ),
]


def quantity(key: str) -> Quantity:
    """Return the row that has this key."""
    for row in QUANTITIES:
        if row.key == key:
            return row
    raise KeyError(key)


def quantities_of(subject: str) -> list[Quantity]:
    """Return the rows whose values one record holds: that of a `POLICY`, an `ARM` or a `SWEEP_LEVEL`."""
    return [row for row in QUANTITIES if row.subject == subject]


def listed_in(table: TableName, subject: str = POLICY) -> list[Quantity]:
    """Return the rows that one of a subject's tables shows."""
    return [row for row in quantities_of(subject) if row.table == table]
