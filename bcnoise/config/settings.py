"""Every option is declared here once, with its type, default, range and help text."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainSerializer,
    PrivateAttr,
    field_validator,
    model_validator,
)

from bcnoise.config.recipes import RECIPES, Recipe
from bcnoise.core.errors import InputError
from bcnoise.core.success import When

if TYPE_CHECKING:
    from bcnoise.core.noise import Noise
    from bcnoise.core.records import RecipeRecord

T = TypeVar("T")

DEFAULT_EPISODES = 200
MAX_EPISODES = 1_000_000
MAX_EVALUATION_EPISODES = 100_000
MAX_HISTORY = 256
MAX_CHUNK = 1024
# These settings belong to one expert, so they are inherited with it and not without it.
OF_THE_EXPERT = ("statistics", "expert_reads", "expert_output")


def _listed(value: Any) -> Any:
    if isinstance(value, str | int | float | Path):
        return [value]
    return value.tolist() if hasattr(value, "tolist") else value


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(values))


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number, not true or false")
    return value


def _as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _in_lower_case(value: Any) -> Any:
    """Put a name in lower case, unless it names a class of the user's own."""
    return value.lower() if isinstance(value, str) and ":" not in value and "<" not in value else value


def _as_number(value: Any) -> Any:
    """Turn text that spells a number into that number, since YAML 1.1 reads 1e-3 as text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _from_words(value: Any) -> Any:
    """Read arguments that are written as KEY=VALUE words, or as one JSON object."""
    import yaml

    words = [value] if isinstance(value, str) else value
    if not isinstance(words, list):
        return {} if value is None else value
    try:
        if len(words) == 1 and str(words[0]).lstrip().startswith("{"):
            return json.loads(words[0])
        pairs = [str(word).split("=", 1) for word in words]
        return {key: _as_number(yaml.safe_load(text)) for key, text in pairs}
    except (ValueError, yaml.YAMLError):
        raise ValueError("it should look like g=5 wind=true, or '{\"g\": 5}'") from None


def _usable_sigma(sigma: float) -> float:
    if 0 < sigma < 1e-12:
        raise ValueError("it should be 0 or at least 1e-12")
    return sigma


_any_case = BeforeValidator(_in_lower_case)

Number = Annotated[float, BeforeValidator(_not_boolean)]
Count = Annotated[int, BeforeValidator(_not_boolean)]
Sigma = Annotated[Number, Field(ge=0, le=1e12), AfterValidator(_usable_sigma)]
Limit = Annotated[
    Annotated[Number, Field(gt=0)] | None, BeforeValidator(lambda value: None if value == "none" else value)
]
Share = Annotated[Number, Field(gt=0, lt=1)]
Spec = Annotated[str, BeforeValidator(lambda value: fspath(value) if isinstance(value, PathLike) else value)]
Location = Annotated[Path, AfterValidator(Path.expanduser)]
Episodes = Annotated[Count, Field(ge=1, le=MAX_EPISODES)]
EvaluationEpisodes = Annotated[Count, Field(ge=2, le=MAX_EVALUATION_EPISODES)]
Side = Annotated[Count, Field(ge=8, le=1024)]
Actions = Annotated[Count, Field(ge=1, le=MAX_CHUNK)]
Several = Annotated[tuple[T, ...], BeforeValidator(_listed)]
Columns = Several[Annotated[str, BeforeValidator(_as_text)]]
Choices = Annotated[Several[T], Field(min_length=1, max_length=1000), AfterValidator(_distinct)]
Locations = Annotated[
    Annotated[Several[Location], Field(min_length=1, max_length=1000)],
    PlainSerializer(lambda paths: str(paths[0]) if len(paths) == 1 else list(map(str, paths)), when_used="json"),
]

Arguments = Annotated[dict[str, JsonValue], BeforeValidator(_from_words)]
# It names an entry of a table in another part, which refuses any other name.
Name = Annotated[str, _any_case]
SuccessWhen = Annotated[When, _any_case]
Law = Annotated[Literal["gaussian", "uniform"], _any_case]
Remedy = Literal["queries", "own-states", "noise", "width"]
Algorithm = Literal["ppo", "a2c", "trpo", "ars", "ddpg", "td3", "sac", "tqc"]

_ENV = "an id of Gymnasium or EnvPool, or module:Id-v0"
_EXPERT = "a path, module:name, hf:OWNER/REPO or ppo, sac, ...; if omitted, the bundled one"
_SIGMA = "standard deviation of the noise on actions"
_REQUIRE = "exit with status 3 unless this success rate is guaranteed"
_SUCCESS_RETURN = "the return that counts as success; if omitted, the flag in info, or else the reward threshold"
_SUCCESS_WHEN = (
    "success is the flag at the last step, the flag at any step, or no termination before the time limit; "
    "if omitted, the suite's own rule, or else last"
)
_GUARD = "the imitator acts only with the expert standing by, who takes over where they disagree by more than this"
_TASK = "the task to do, for a policy that has learnt several"
_RESUME = "the folder of an interrupted command, to finish"
_BY_RECIPE = RECIPES["expert"].values  # the defaults that stand until a command has chosen its recipe


@dataclass(frozen=True)
class Provenance:
    """Provenance says where a command's settings came from."""

    flags: frozenset[str] = frozenset()  # those that were given as flags or keywords
    named: frozenset[str] = frozenset()  # those that the user asks for on purpose, here or in a file
    repeated: Mapping[str, Any] | None = None  # the `stored` entry of a file that a command wrote
    saw_everything: bool = False  # whether that file is from when an empty `observe` meant every key


class Settings(BaseModel):
    """Settings are frozen and checked. A command's settings inherit from each group of options that it takes."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    section: ClassVar[str | None] = None  # of --help-all, for the options that a class itself declares
    common: ClassVar[tuple[str, ...]] = ()  # the options that --help shows; all of them if it is empty
    _provenance: Provenance = PrivateAttr(Provenance())

    @property
    def provenance(self) -> Provenance:
        return self._provenance

    @classmethod
    def decided_by_recipes(cls) -> list[str]:
        """Give the settings whose defaults are a recipe's."""
        return []

    def with_provenance(self, provenance: Provenance) -> Self:
        known = self.model_copy()
        known._provenance = provenance
        return known


class Output(Settings):
    """A command that writes a folder takes this option."""

    out: Location | None = Field(None, description="where to write; if omitted, a new folder")


class Seeded(Settings):
    """A command that draws random numbers, in one process or several, takes these options."""

    section = "seeds and workers"

    seed: Count = Field(0, ge=0, lt=2**32, description="the root of every random stream")
    workers: Count | None = Field(None, ge=1, le=256, description="processes; if omitted, one for each core, up to 8")
    parallel_episodes: Count | None = Field(
        None,
        ge=1,
        le=10_000,
        description="environments open at once in a worker; 1 means one instance in all, reset for each episode",
    )


class EnvironmentArguments(Settings):
    """A command that makes an environment takes its arguments."""

    section = "environment"

    env_kwargs: Arguments = Field({}, description="arguments of the environment, as KEY=VALUE or as one JSON object")


class EnvironmentOptions(EnvironmentArguments):
    """A command that needs an environment's time limit takes that beside its arguments."""

    max_episode_steps: Count | None = Field(
        None, ge=1, le=10_000_000, description="time limit; if omitted, the environment's own"
    )


class ScaledNoise(Settings):
    """A command that has a σ takes a factor on it for each action."""

    section = "rounds and noise"

    sigma_scale: Several[Annotated[Number, Field(ge=1e-9, le=1e9)]] = Field(
        (), description="a factor on σ for each action dimension, for actuators with different units"
    )

    def noise_at(self, sigma: float) -> "Noise":
        """Return the noise that these settings describe at the level `sigma`."""
        from bcnoise.core.noise import Noise  # which needs NumPy, and --help does not

        scale = self.sigma_scale if sigma and self.sigma_scale else None
        return Noise(getattr(self, "noise", "gaussian"), sigma, scale=scale)

    def check_sigma_scale(self, actions: int) -> None:
        if self.sigma_scale and len(self.sigma_scale) != actions:
            raise InputError(f"--sigma-scale has {len(self.sigma_scale)} factors, and there are {actions} actions.")


class Simulation(Output, Seeded, EnvironmentOptions, ScaledNoise):
    """A command that runs an expert in an environment takes these options."""

    section = "environment"

    success_key: str | None = Field(
        None, description="the success flag in info, or none; if omitted, is_success or success"
    )
    success_when: SuccessWhen | None = Field(None, description=_SUCCESS_WHEN)
    cost_key: str | None = Field(None, description="the cost of a step in info, or none; if omitted, cost")
    engine: Name | None = Field(
        None,
        description="gymnasium, envpool, or vector for a batched simulator that --env names as module:function; "
        "if omitted, by the id",
    )
    noise: Law = Field("gaussian", description="the law of the noise")
    statistics: Spec | None = Field(
        None, description="an SB3 agent's VecNormalize file, or none; if omitted, the one that belongs to the agent"
    )
    expert_reads: Several[str] = Field(
        (), description="the observation keys that the expert gets, in its order; if omitted, the only one that fits"
    )
    expert_output: Annotated[str, BeforeValidator(_as_text)] | None = Field(
        None, description="the expert's output that is the action; if omitted, it is found by its name or its size"
    )

    @field_validator("statistics")
    @classmethod
    def _from_any_directory(cls, choice: str | None) -> str | None:
        if choice is None:
            return None
        return "none" if choice.lower() == "none" else str(Path(choice).expanduser().absolute())


class Scoring(Settings):
    """A command that scores policies takes this option."""

    section = "environment"

    open_loop: bool = Field(
        False,
        description="with --parallel-episodes 1, also run random actions (for the score) and replays (for α)",
    )


class Filming(Settings):
    """A command that collects demonstrations can add a camera to the environment."""

    section = "environment"

    camera: Side | None = Field(None, description="add the rendered picture as the key pixels, this many pixels a side")


class Seeing(Settings):
    """These options decide what the imitator sees and predicts."""

    section = "what the imitator sees and predicts"

    observe: Columns = Field(
        (),
        description="the observation keys or column numbers that the imitator sees; if omitted, what the expert reads, "
        "without privileged keys",
    )
    history: Count = Field(1, ge=1, le=MAX_HISTORY, description="how many of the latest observations it sees")
    chunk: Actions = Field(1, description="how many actions it predicts at a time")
    execute: Actions | None = Field(
        None, description="how many of those it runs before it looks again; if omitted, half of --chunk"
    )
    relative_to: Annotated[Columns, AfterValidator(lambda names: () if names == ("none",) else names)] = Field(
        _BY_RECIPE["relative_to"], description="predict actions as offsets from these keys or column numbers, or none"
    )
    head: Name = Field(
        _BY_RECIPE["head"],
        description="predict the mean action (mse) or the median (l1), sample one (flow), or use your own module:Class",
    )
    image_size: Side | None = Field(None, description="resize the images that it sees to this many pixels a side")
    random_shift: Count | None = Field(
        None,
        ge=0,
        le=256,
        description="shift training images at random, by up to this many pixels; if omitted, by a 24th of the side",
    )
    keypoints: Count = Field(32, ge=0, le=1024, description="points that it learns to find in each camera's picture")
    encoder: str | None = Field(
        None, description="a frozen pretrained image encoder, by its name in timm; if omitted, a small one is learnt"
    )

    @model_validator(mode="after")
    def _executes_what_it_predicts(self) -> Self:
        if (self.execute or 1) > self.chunk:
            raise ValueError(f"--execute {self.execute} is more than the {self.chunk} actions of --chunk")
        return self


class Fitting(Seeing):
    """These options decide the imitator's network and how it is trained."""

    section = "training"
    has_own_default: ClassVar[tuple[str, ...]] = ()  # although a recipe has a value for it

    recipe: Name | None = Field(None, description="another set of defaults than the data would get")
    model: str | None = Field(None, description="your own torch module, as module:Class")
    model_kwargs: Arguments = Field({}, description="further arguments of --model, as KEY=VALUE or as one JSON object")
    steps: Count = Field(_BY_RECIPE["steps"], ge=1, le=10**9, description="updates, over all rounds")
    batch_size: Count = Field(_BY_RECIPE["batch_size"], ge=1, le=2**16, description="labels in each update")
    lr: Number = Field(_BY_RECIPE["lr"], gt=0, le=1, description="peak learning rate of the cosine schedule")
    optimizer: Annotated[Literal["adam", "soap"], _any_case] = Field(
        _BY_RECIPE["optimizer"], description="the optimiser"
    )
    weight_decay: Number = Field(
        _BY_RECIPE["weight_decay"],
        ge=0,
        le=1000,
        description="each update shrinks the weights by this times the learning rate, as in AdamW",
    )
    gradient_clip: Limit = Field(
        _BY_RECIPE["gradient_clip"], description="scale a gradient with a larger norm down to this one, or none"
    )
    hidden: Several[Annotated[Count, Field(ge=1, le=4096)]] = Field(
        _BY_RECIPE["hidden"], max_length=12, description="widths of the hidden layers"
    )
    activation: Annotated[Literal["tanh", "relu", "silu", "gelu", "elu"], _any_case] = Field(
        _BY_RECIPE["activation"], description="activation of the hidden layers"
    )
    select: Annotated[Literal["auto", "last", "best"], _any_case] = Field(
        "auto", description="the checkpoint that becomes the policy; auto takes the best where nothing can be run"
    )
    accelerator: Annotated[Literal["auto", "cpu", "gpu", "cuda", "mps"], _any_case] = Field(
        "auto", description="where to train; auto takes CUDA if there is a GPU for it, unless the network is small"
    )
    threads: Count = Field(1, ge=1, le=256, description="CPU threads for training; can change the rounding")
    memory_budget: Count = Field(
        512, ge=1, description="MiB of training data held at once; a larger dataset is read in parts"
    )

    @model_validator(mode="after")
    def _can_be_trained(self) -> Self:
        if self.recipe not in (None, *RECIPES):
            raise ValueError(f"--recipe cannot be {self.recipe}: it should be one of {', '.join(RECIPES)}")
        if self.encoder and self.model:
            raise ValueError("give only one of --encoder and --model")
        if self.encoder and self.random_shift:
            raise ValueError(
                "the features of --encoder are computed once, from unshifted pictures: leave out --random-shift"
            )
        if self.weight_decay * self.lr >= 1:
            raise ValueError("--weight-decay times --lr should be below 1, or an update would erase the weights")
        return self

    @classmethod
    def decided_by_recipes(cls) -> list[str]:
        return [name for name in _BY_RECIPE if name in cls.model_fields and name not in cls.has_own_default]

    def following(self, recipe: Recipe, labels: int | None = None) -> Self:
        """Fill in what the user has left open from `recipe`, or from the one that --recipe names."""
        recipe = RECIPES[self.recipe] if self.recipe else recipe
        values = recipe.values_for(labels)
        left_open = [name for name in self.decided_by_recipes() if name not in self.model_fields_set]
        return self.model_copy(update={"recipe": recipe.name} | {name: values[name] for name in left_open})

    @property
    def recipe_record(self) -> "RecipeRecord | None":
        from bcnoise.core.records import RecipeRecord  # which needs NumPy, and --help does not

        values = self.model_dump(mode="json", include=set(self.decided_by_recipes()))
        return RecipeRecord(name=self.recipe, values=values) if self.recipe else None


class Demonstrating(Settings):
    """These options decide how a method gathers its demonstrations."""

    section = "rounds and noise"

    rounds: Count = Field(
        4, ge=1, le=1000, description="rounds of collecting and fitting in dart and dagger; with a target, the most"
    )
    clean_fraction: Number = Field(0, ge=0, le=1, description="share of episodes collected without noise")
    dart_prior: Number | None = Field(
        None, gt=0, description="expected total squared error per episode, to which dart scales its noise"
    )
    queries: Count = Field(
        0, ge=0, le=10**8, description="further labels from the expert, at observations near the demonstrated ones"
    )
    query_scale: Number | None = Field(
        None,
        gt=0,
        le=100,
        description="how far a query lies from a demonstration, in each column's standard deviations; "
        "if omitted, at several distances",
    )


class Stored(Settings):
    """A command that can train on stored episodes takes these options."""

    section = "stored episodes"

    data: Locations | None = Field(None, description="datasets to train on, in place of collecting")
    as_recorded: bool = Field(False, description="make none of the audit's repairs to --data")


class Aiming(Settings):
    """With a target, a run goes on in rounds until a test shows it."""

    section = "training until a target is shown"

    until_success: Number | None = Field(
        None, gt=0, le=0.999, description="go on in rounds until this success rate is guaranteed"
    )
    until_score: Number | None = Field(None, gt=0, le=100, description="or this score, where the expert has 1")
    remedies: Annotated[Several[Remedy], AfterValidator(_distinct)] | None = Field(
        None,
        description="what the rounds may use, of queries, own-states, noise and width; "
        "if omitted, all that the expert and the other flags allow",
    )

    @property
    def target(self) -> float:
        """Return the success rate or the score to reach, or 0 if there is none."""
        return self.until_success or self.until_score or 0

    @property
    def has_target(self) -> bool:
        return self.target > 0

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if self.until_success is not None and self.until_score is not None:
            raise ValueError("give only one of --until-success and --until-score")
        if self.remedies is not None and not self.has_target:
            raise ValueError("--remedies changes nothing without --until-success or --until-score")
        return self


VARIABLE = {*Fitting.model_fields, *Demonstrating.model_fields} - {"model_kwargs", "recipe"}  # by a study


class OwnCode(Settings):
    """A stored policy's own code is used only if the user names it again."""

    section = "a run with code of your own"

    model: Several[str] = Field((), description="module:Class, which confirms the import of a run's own model")
    head: Several[str] = Field((), description="module:Class, likewise for its own head")
    model_kwargs: Arguments = Field({}, description="those arguments of its model that name a path, likewise")


class Assumptions(Settings):
    """These options state what the bounds assume."""

    section = "what the bounds assume"

    gamma: Number = Field(0.99, gt=0, lt=1, description="discount factor of ε and the bounds")
    alpha: Number | None = Field(None, gt=0, le=1, description="Hölder exponent; if omitted, it is estimated")
    r_max: Number | None = Field(
        None, gt=0, le=1e30, description="known bound on |reward|; if omitted, Q_max is observed"
    )
    return_range: tuple[Number, Number] | None = Field(
        None, description="lowest and highest possible return, known in advance"
    )
    success_return: Number | None = Field(None, description=_SUCCESS_RETURN)

    @field_validator("return_range")
    @classmethod
    def _ordered(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds is not None and not 0 < bounds[1] - bounds[0] < 1e30:
            raise ValueError("it should be LOW HIGH, with LOW below HIGH")
        return bounds


class Distributed(Settings):
    """A command whose tasks can run on a cluster takes these options."""

    scheduler: str | None = Field(None, description="address of a Dask scheduler that runs the tasks")
    resume: Location | None = Field(None, description=_RESUME)


class CollectSettings(Simulation, Filming):
    """These settings say which expert's episodes to store as a dataset, and under what noise."""

    common = ("env", "expert", "sigma", "episodes", "seed", "resume", "out")

    env: str = Field(description=_ENV)
    expert: Spec | None = Field(None, description=_EXPERT)
    sigma: Sigma = Field(0.0, description=_SIGMA)
    episodes: Episodes = Field(DEFAULT_EPISODES, description="episodes to collect")
    resume: Location | None = Field(None, description=_RESUME)


class TrainSettings(Simulation, Scoring, Filming, Assumptions, Stored, Aiming, Demonstrating, Fitting):
    """These settings describe a run: where its demonstrations come from, and how it is fitted and evaluated."""

    common = (
        "env",
        "expert",
        "data",
        "until_success",
        "until_score",
        "sigma",
        "episodes",
        "model",
        "seed",
        "resume",
        "out",
    )

    env: str | None = Field(None, description=_ENV)
    expert: Spec | None = Field(None, description=_EXPERT)
    sigma: Sigma = Field(0.0, description=_SIGMA)
    episodes: Episodes | None = Field(
        None, description=f"demonstrations; if omitted, {DEFAULT_EPISODES} or all of --data"
    )
    method: Name = Field("bc", description="bc (plain cloning), dart or dagger")
    init: Location | None = Field(None, description="a run or policy file whose weights and scaling to start from")
    snapshots: Count = Field(5, ge=0, le=1000, description="policies saved along the way")
    monitor_episodes: Count = Field(
        _BY_RECIPE["monitor_episodes"],
        ge=0,
        le=10_000,
        description="episodes rolled out at each snapshot; 0 turns monitoring off",
    )
    eval_episodes: EvaluationEpisodes = Field(
        _BY_RECIPE["eval_episodes"], description="episodes of the final evaluation"
    )
    eval_sigma: Sigma | None = Field(None, description="noise of the evaluation; if omitted, --sigma")
    resume: Location | None = Field(None, description=_RESUME)
    guard: Limit = Field(None, description=_GUARD)

    @model_validator(mode="after")
    def _has_demonstrations(self) -> Self:
        if self.data is None and self.env is None:
            raise ValueError("give --env to collect demonstrations, or --data to use stored ones")
        if self.data is not None and self.clean_fraction:
            raise ValueError("--clean-fraction is for collecting: leave out --data")
        if self.has_target and self.init is not None:
            raise ValueError("a run with a target chooses its own network: leave out --init")
        if self.has_target and self.data is not None:
            raise ValueError("a run with a target collects its own episodes: give --env and --expert, and not --data")
        if self.has_target and self.select == "best":
            raise ValueError("a run with a target keeps the policy that acts best: leave out --select")
        if self.monitor_episodes == 1:
            raise ValueError("--monitor-episodes should be 0, or at least 2 for an interval")
        return self


class EvalSettings(Simulation, Scoring, Assumptions, OwnCode):
    """These settings say which policies to evaluate, and how. What is not given is taken from the run."""

    common = ("runs", "env", "expert", "sigma", "episodes", "data", "snapshots", "video", "require_success", "out")

    runs: Choices[Spec] = Field(
        description="run folders, policy files, folders of snapshots, ONNX or C files, agents or module:name"
    )
    env: str | None = Field(None, description=_ENV)
    expert: Spec | None = Field(None, description=_EXPERT)
    sigma: Sigma = Field(0.0, description=_SIGMA)
    episodes: EvaluationEpisodes = Field(
        100, description="episodes of each policy; a gate stops early, and takes more unless this is given"
    )
    data: Location | None = Field(
        None, description="held-out episodes to measure the error on, and to certify from if they have noise draws"
    )
    execute: Actions | None = Field(None, description="how many actions of a chunk to run before looking again")
    task: Annotated[str, BeforeValidator(_as_text)] | None = Field(None, description=_TASK)
    snapshots: bool = Field(False, description="compare the snapshots of each run")
    video: bool = Field(False, description="film expert and imitator on a typical and on the worst episode")
    repeat: bool = Field(False, description="replay the episodes of the run's own evaluation, in place of new ones")
    guard: Limit = Field(None, description=f"{_GUARD}; none lifts the run's")
    vary: Several[str] = Field(
        (),
        description="NAME=A,B,...: values of an environment's argument, observation-noise or action-delay",
    )
    require_success: Share | None = Field(None, description=_REQUIRE)

    @model_validator(mode="after")
    def _can_be_combined(self) -> Self:
        variations(self.vary)
        if self.repeat and self.require_success is not None:
            raise ValueError(
                "--repeat replays episodes that may have chosen the run, so it cannot pass --require-success: "
                "leave it out"
            )
        if self.repeat and self.data is not None:
            raise ValueError("--repeat runs episodes, and --data takes stored ones: give only one")
        if self.task is not None and self.data is not None:
            raise ValueError("stored episodes name their own tasks: leave out --task, or choose with `data select`")
        chosen = [f"--{name}" for name in ("data", "guard", "vary") if getattr(self, name) not in (None, ())]
        if len(chosen) > 1:
            raise ValueError(f"give only one of {' and '.join(chosen)}")
        if self.guard is not None and self.video:
            raise ValueError("give only one of --guard and --video")
        return self


def variations(words: tuple[str, ...]) -> dict[str, list[JsonValue]]:
    """Give the values of each name in --vary."""
    import yaml

    found: dict[str, list[JsonValue]] = {}
    for word in words:
        name, _, listed = word.partition("=")
        try:
            values = [_as_number(value) for value in yaml.safe_load(f"[{listed}]")]
            json.dumps(values, allow_nan=False)
        except (yaml.YAMLError, TypeError, ValueError):
            values = []
        if not (name.strip() and 0 < len(values) <= 100):
            raise ValueError(f"--vary cannot be {word[:80]}: it should look like mass=1,2,3, with up to 100 values")
        found.setdefault(name.strip(), []).extend(values)
    return found


class SweepSettings(Simulation, Scoring, Distributed):
    """These settings say which experts to run at which noise levels, to find how much noise each bears."""

    common = ("env", "expert", "sigmas", "episodes", "seeds", "keep", "resume", "out")

    env: Choices[str] = Field(description=_ENV)
    expert: Choices[Spec] = Field(("bundled",), description=_EXPERT)
    sigmas: Choices[Sigma] = Field((0.0, 0.05, 0.1, 0.2, 0.3, 0.5), description="noise levels")
    episodes: EvaluationEpisodes = Field(40, description="episodes for each seed")
    seeds: Count = Field(5, ge=1, le=1000, description="independent sets of episodes at each level")
    keep: Number = Field(0.95, gt=0, le=1, description="share of the normalised return that σ must keep")


class StudySettings(Simulation, Scoring, Filming, Distributed, Stored, Demonstrating, Fitting):
    """These settings list the arms of a study, each of which is trained with several seeds."""

    common = ("env", "expert", "methods", "sigmas", "episodes", "seeds", "vary", "recipe", "resume", "out")
    has_own_default = ("eval_episodes",)

    env: str = Field(description=_ENV)
    expert: Spec | None = Field(None, description=_EXPERT)
    methods: Choices[Name] = Field(("bc",), description="methods to compare: bc, dart, dagger")
    sigmas: Choices[Sigma] = Field((0.0, 0.1, 0.3), description="noise levels; in dart, of the first round")
    episodes: Choices[Episodes] = Field((10,), description="dataset sizes, in demonstrations")
    seeds: Count = Field(5, ge=1, le=1000, description="training runs in each arm")
    eval_episodes: EvaluationEpisodes = Field(50, description="evaluation episodes, the same for every run")
    vary: Several[str] = Field((), description="NAME=A,B,...: values of a training setting, such as hidden=8x8,64x64")
    success_return: Number | None = Field(None, description=_SUCCESS_RETURN)
    require_success: Share | None = Field(
        None, description="name the smallest policy that is guaranteed this success rate, or exit with status 3"
    )


class ExpertSettings(Output, Seeded, EnvironmentOptions):
    """These settings say how to train an expert with the RL Zoo."""

    env: str = Field(description=_ENV)
    algo: Annotated[Algorithm, _any_case] = Field("ppo", description="the algorithm")
    timesteps: Count | None = Field(None, ge=1, description="environment steps; if omitted, the zoo's number")
    eval_episodes: EvaluationEpisodes = Field(
        200, description="episodes of the final evaluation; each checkpoint is validated on half as many"
    )


class ImportSettings(Output, EnvironmentOptions, ScaledNoise):
    """These settings say how to read recordings in another program's format as a dataset."""

    common = ("source", "env", "observation_columns", "action_columns", "episode_column", "image_size", "out")

    source: Location = Field(
        description="a LeRobot, Minari, imitation or zarr folder, or a CSV, NPZ, HDF5, Parquet or zarr zip file"
    )
    env: str | None = Field(None, description="the environment that the episodes come from, if there is one")
    sigma: Sigma | None = Field(None, description="standard deviation of the recorded Gaussian noise draws")
    observation_columns: Several[str] = Field(
        (), description="columns or keys, images among them: names, or patterns such as 'joint_*'"
    )
    action_columns: Several[str] = Field((), description="columns or keys of the expert's actions, before any noise")
    action_low: Several[Number] = Field((), description="the lowest allowed action: one number, or one for each")
    action_high: Several[Number] = Field((), description="the highest allowed action, likewise")
    image_size: Side | None = Field(None, description="resize images to this many pixels a side")
    noise_columns: Several[str] = Field((), description="CSV, Parquet: the noise that was added to the actions")
    reward_column: str | None = Field(None, description="the column or key of the reward")
    success_when: SuccessWhen | None = Field(None, description=_SUCCESS_WHEN)
    episode_column: str | None = Field(None, description="CSV, Parquet: the name or number of each row's episode")
    decimal: Literal[".", ","] | None = Field(None, description="CSV: the decimal mark, if it is ambiguous")
    encoding: str = Field("utf-8-sig", description="CSV: the text encoding")


class DatasetInfoSettings(Settings):
    """These settings name the dataset to describe."""

    dataset: Location = Field(description="a dataset folder")
    out: Location | None = Field(None, description="a folder for a page that plots the episodes that agree least")


class SelectSettings(Output):
    """These settings say which episodes of which datasets make a new one."""

    datasets: Locations = Field(description="dataset folders, whose episodes are numbered from 0 on through all")
    task: Columns = Field((), description="keep only these tasks")
    successful: bool = Field(False, description="keep only the episodes that succeeded")
    drop: Several[Annotated[Count, Field(ge=0)]] = Field((), description="leave out the episodes with these numbers")


class RunsSettings(Settings):
    """This setting names the folder whose runs to list."""

    folder: Location = Field(Path("checkpoints"), description="the folder that holds the runs")


class DatasetExportSettings(Output):
    """These settings say which dataset to write in another program's format."""

    dataset: Location = Field(description="a dataset folder")
    format: Annotated[Literal["minari"], _any_case] = Field("minari", description="the format to write")


class ExportSettings(Output, EnvironmentArguments, OwnCode):
    """These settings say which policy to write for use outside bcnoise, and in which format."""

    run: Location = Field(description="a run folder or policy file")
    env: str | None = Field(None, description="sb3: the environment whose spaces to use; if omitted, the run's")
    format: Name = Field("onnx", description="the format to write: onnx, sb3, c or lerobot")
    task: Annotated[str, BeforeValidator(_as_text)] | None = Field(None, description=_TASK)


class TrialsSettings(Settings):
    """These settings say how to read the outcomes of trials that were run elsewhere."""

    files: Choices[Location] = Field(
        description="sheets with the columns policy and success or score, or what LeRobot has evaluated or recorded"
    )
    require_success: Share | None = Field(None, description=_REQUIRE)
    policy_column: str | None = Field(None, description="the column of the policy's name; if omitted, policy")
    success_column: str | None = Field(None, description="the column of the outcome, yes or no; if omitted, success")
    score_column: str | None = Field(None, description="the column of a score from 0 to 1, in place of a success")
    trial_column: str | None = Field(None, description="the column of the trial's number; if omitted, trial")
    session_column: str | None = Field(
        None, description="the column with which the trials' numbers start over; if omitted, session"
    )
    task_column: str | None = Field(None, description="the column of the task; if omitted, task")
    encoding: str = Field("utf-8-sig", description="the text encoding of a sheet")


class TheorySettings(Output, Seeded):
    """These settings say how many episodes to run on the paper's examples."""

    episodes: EvaluationEpisodes = Field(200, description="episodes at each noisy point")
