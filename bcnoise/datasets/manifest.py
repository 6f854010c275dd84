"""A dataset's manifest says where its episodes come from."""

import uuid

from pydantic import BaseModel, JsonValue, PositiveFloat

from bcnoise.config.settings import OF_THE_EXPERT, Simulation
from bcnoise.core.files import Json
from bcnoise.core.formats import DATASET
from bcnoise.core.records import ExpertRecord
from bcnoise.core.spaces import Spaces
from bcnoise.core.success import When
from bcnoise.core.versions import library_versions
from bcnoise.experts.loading import Expert
from bcnoise.sim.conditions import Conditions
from bcnoise.sim.environment import Environment
from bcnoise.sim.used_starts import UsedStarts

MANIFEST = "manifest.json"


class Manifest(BaseModel):
    """A manifest holds all that a dataset records apart from its episodes."""

    format: int = DATASET.newest
    id: str | None = None  # tells it from any other dataset that comes to have its folder's name
    env: str | None = None
    env_kwargs: dict[str, JsonValue] = {}
    max_episode_steps: int | None = None
    engine: str | None = None
    evaluated_in: Conditions | None = None  # if the source declares others for evaluation
    reward_threshold: float | None = None
    expert: ExpertRecord | None = None
    expert_scatter: float | None = None  # if the expert has randomness of its own
    parallel_episodes: int | None = None  # as the user gave it
    statistics: str | None = None  # likewise
    expert_reads: tuple[str, ...] = ()  # likewise
    expert_output: str | None = None  # likewise
    success_key: str | None = None  # likewise
    success_when: When | None = None  # likewise
    suite_rule: When = "last"  # which holds where the user gave none
    cost_key: str | None = None
    used_starts: UsedStarts | None = None
    observation_columns: list[str] | None = None  # as the imported file names them
    action_names: list[str] | None = None  # likewise
    fps: PositiveFloat | None = None  # steps in a second, if the source says so
    colours: str | None = None  # the order in its pictures, likewise
    selected: bool = False  # whether `data select` chose its episodes, which are then no fair sample
    camera: int | None = None
    warnings: list[str] = []  # of the command that wrote it, which hold for whatever is made from it
    spaces: Json
    versions: dict[str, str]
    episodes: int | None = None  # set last, so None marks a dataset whose writer has not finished

    @property
    def conditions(self) -> Conditions:
        return Conditions.model_validate(self.model_dump(include=set(Conditions.model_fields)))

    @property
    def knows_time_limit(self) -> bool:
        """Say whether the time limit is known. An opened environment records its engine, and then None means none."""
        return self.max_episode_steps is not None or self.engine is not None


def new_manifest(spaces: Spaces, env: Environment | None = None, expert: ExpertRecord | None = None) -> Manifest:
    manifest = Manifest(id=uuid.uuid4().hex, spaces=spaces.to_json(), versions=library_versions(), expert=expert)
    if env is not None:
        manifest.env = env.id
        manifest.env_kwargs = env.kwargs
        manifest.engine = env.engine.name
        manifest.max_episode_steps = env.horizon
        manifest.suite_rule = env.suite_rule
        manifest.reward_threshold = env.registration.reward_threshold
    return manifest


def manifest_for(env: Environment, expert: Expert, settings: Simulation) -> Manifest:
    """Return the manifest of a dataset that is about to be collected."""
    about = settings.model_dump(
        include={"parallel_episodes", "success_key", "success_when", "cost_key", *OF_THE_EXPERT}
    )
    about |= {"expert_scatter": expert.scatter, "warnings": list(expert.warnings)}
    about |= {"camera": env.camera, "used_starts": env.used_starts}
    return new_manifest(env.spaces, env, expert.record).model_copy(update=about)
