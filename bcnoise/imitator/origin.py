"""An origin is what a policy file says of how its policy was made."""

from bcnoise.core.files import Json
from bcnoise.core.records import ExpertRecord, Finding, NoiseLaw, RecipeRecord, Record
from bcnoise.sim.conditions import Conditions
from bcnoise.sim.used_starts import UsedStarts


def precautions(settings: Json) -> Json:
    """Pick out those of a run's settings that protect a real machine."""
    kept: Json = {}
    if settings.get("guard") is not None:
        kept["guard"] = settings["guard"]
    if settings.get("parallel_episodes") == 1:
        kept["parallel_episodes"] = 1
    return kept


class Training(Record):
    """A training record says how a policy was trained, and on how much data."""

    method: str
    noise: NoiseLaw | None  # of the last round
    episodes: int
    training_episodes: int | None = None
    labels: int  # the queries among them
    queries: int = 0
    seed: int
    validation_rmse: float | None = None
    device: str | None = None
    selected: str | None = None  # the checkpoint that became the policy: last or best
    best_update: int | None = None  # with the lowest validation loss


class Origin(Record):
    """An origin has all that `eval` needs of a file that has left its folder. An expert's has only some of it."""

    env: str | None = None
    expert: ExpertRecord | None = None
    train: Training | None = None
    recipe: RecipeRecord | None = None
    settings: Json = {}
    trained_on: list[str] = []  # digests
    updates: int | None = None
    conditions: Conditions | None = None
    observation_columns: list[str] | None = None
    sketches: str | None = None
    starts: list[str] = []
    used_starts: UsedStarts | None = None
    validated_on: list[str] = []  # the digests of those in `trained_on` that were held out
    observed_range: tuple[list[float], list[float]] | None = None  # of each column that it reads, in training
    float64_columns: list[bool] | None = None  # for each of those, whether float32 would have rounded it
    mean_action: list[float] | None = None
    findings: list[Finding] = []  # of its recordings, with what was done about each
    action_names: list[str] | None = None
    fps: float | None = None  # of its recordings
    tasks: list[str] = []  # likewise
    colours: str | None = None  # the order in its recordings' pictures
