"""Results travel as typed records, and become JSON only when they are written."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PlainSerializer, PlainValidator, model_serializer

from bcnoise.core.files import Json
from bcnoise.core.formats import RESULT
from bcnoise.core.noise import Noise

NoiseLaw = Annotated[
    Noise,
    PlainValidator(lambda value: value if isinstance(value, Noise) else Noise.from_json(value)),
    PlainSerializer(Noise.to_json),
]


class Record(BaseModel):
    """A record is a frozen, typed value that can be written as JSON."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)

    def to_json(self) -> Json:
        return self.model_dump(mode="json", by_alias=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Result(Record):
    """A result is what a command gives back. Its stored form has no `path`, so that its folder can be moved."""

    format: int = RESULT.newest
    warnings: list[str] = []
    path: str = Field(default="", exclude=True)

    def with_path(self) -> Json:
        """Return the stored form with the `path` added, which is what `--json` prints."""
        return self.to_json() | {"path": self.path}


class Interval(Record):
    """An interval is a mean with its 95% limits, which are None where there is a single value."""

    mean: float
    low: float | None = None
    high: float | None = None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)

    @property
    def limits(self) -> tuple[float, float]:
        """Return the low and the high limit, which equal the mean where there is no interval."""
        low = self.mean if self.low is None else self.low
        high = self.mean if self.high is None else self.high
        return low, high


class Requirement(Record):
    """A requirement is the rate of --require-success, which every guarantee of a result must reach."""

    success: float
    met: bool
    lowest: float

    @classmethod
    def of(cls, required: float | None, guarantees: Iterable[float | None]) -> Self | None:
        """Judge the lowest guarantee against `required`, if that is given. A missing guarantee counts as 0."""
        lowest = min(guarantee or 0 for guarantee in guarantees)
        return None if required is None else cls(success=required, met=lowest >= required, lowest=lowest)


class ExpertRecord(Record):
    """An expert's record says how it was named, and which policy that name led to."""

    spec: str
    fingerprint: str
    statistics: str | None = None  # the file that an SB3 agent's observations are normalised with
    reads: list[str] | None = None  # the keys of a Dict that it is given, where they are known

    @model_serializer
    def _as_text(self) -> dict[str, str | list[str]]:
        """Write the fields, with the keys `statistics` and `reads` only where they apply."""
        return {name: value for name, value in vars(self).items() if value is not None}


class RecipeRecord(Record):
    """A recipe's record holds its name, and the run's value for each setting that recipes decide."""

    name: str
    values: dict[str, JsonValue]


FindingKind = Literal[
    "idle_start",
    "parked_column",
    "action_equals_state",
    "label_in_observation",
    "repeated_episodes",
    "wrapped_angle",
    "joint_order",
    "clock_gap",
    "failed_episodes",
    "several_tasks",
    "intervention",
]


class Finding(Record):
    """A finding is a fault of some recordings. Its text also says what training does about it."""

    kind: FindingKind
    episodes: list[int]  # counted from 0; none where the fault is a column's
    columns: list[str]
    text: str
