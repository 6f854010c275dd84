"""Type checkers find the Python API's keywords here. `make keywords` writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, TypedDict


class _Agent(Protocol):
    def predict(self, observation: Any, /) -> Any: ...


class _Scripted(Protocol):
    def get_action(self, observation: Any, /) -> Any: ...


class _Instance(Protocol):
    def step(self, action: Any, /) -> Any: ...


Location = str | PathLike[str]
Code = str | Callable[..., Any]
Env = Code | _Instance
AnyPolicy = Location | Callable[..., Any] | _Agent | _Scripted
Column = str | int


class Settings(TypedDict, total=False):
    config: Location | None


class Output(Settings, total=False):
    out: Location | None


class Seeded(Settings, total=False):
    seed: int | None
    workers: int | None
    parallel_episodes: int | None


class EnvironmentArguments(Settings, total=False):
    env_kwargs: Mapping[str, Any] | str | None


class EnvironmentOptions(EnvironmentArguments, total=False):
    max_episode_steps: int | None


class ScaledNoise(Settings, total=False):
    sigma_scale: float | Sequence[float] | None


class Simulation(Output, Seeded, EnvironmentOptions, ScaledNoise, total=False):
    success_key: str | None
    success_when: str | None
    cost_key: str | None
    engine: str | None
    noise: str | None
    statistics: Location | None
    expert_reads: str | Sequence[str] | None
    expert_output: str | None


class Scoring(Settings, total=False):
    open_loop: bool | None


class Filming(Settings, total=False):
    camera: int | None


class Seeing(Settings, total=False):
    observe: Column | Sequence[Column] | None
    history: int | None
    chunk: int | None
    execute: int | None
    relative_to: Column | Sequence[Column] | None
    head: Code | None
    image_size: int | None
    random_shift: int | None
    keypoints: int | None
    encoder: str | None


class Fitting(Seeing, total=False):
    recipe: str | None
    model: Code | None
    model_kwargs: Mapping[str, Any] | str | None
    steps: int | None
    batch_size: int | None
    lr: float | None
    optimizer: str | None
    weight_decay: float | None
    gradient_clip: float | str | None
    hidden: int | Sequence[int] | None
    activation: str | None
    select: str | None
    accelerator: str | None
    threads: int | None
    memory_budget: int | None


class Demonstrating(Settings, total=False):
    rounds: int | None
    clean_fraction: float | None
    dart_prior: float | None
    queries: int | None
    query_scale: float | None


class Stored(Settings, total=False):
    data: Location | Sequence[Any] | None
    as_recorded: bool | None


class Aiming(Settings, total=False):
    until_success: float | None
    until_score: float | None
    remedies: str | Sequence[str] | None


class OwnCode(Settings, total=False):
    model: Code | Sequence[Code] | None
    head: Code | Sequence[Code] | None
    model_kwargs: Mapping[str, Any] | str | None


class Assumptions(Settings, total=False):
    gamma: float | None
    alpha: float | None
    r_max: float | None
    return_range: Sequence[float] | None
    success_return: float | None


class Distributed(Settings, total=False):
    scheduler: str | None
    resume: Location | None


class CollectSettings(Simulation, Filming, total=False):
    env: Env | None
    expert: AnyPolicy | None
    sigma: float | None
    episodes: int | None
    resume: Location | None


class TrainSettings(Simulation, Scoring, Filming, Assumptions, Stored, Aiming, Demonstrating, Fitting, total=False):
    env: Env | None
    expert: AnyPolicy | None
    sigma: float | None
    episodes: int | None
    method: str | None
    init: Location | Mapping[str, Any] | None
    snapshots: int | None
    monitor_episodes: int | None
    eval_episodes: int | None
    eval_sigma: float | None
    resume: Location | None
    guard: float | str | None
    callbacks: Sequence[Any] | None


class EvalSettings(Simulation, Scoring, Assumptions, OwnCode, total=False):
    env: Env | None
    expert: AnyPolicy | None
    sigma: float | None
    episodes: int | None
    data: Location | Sequence[Any] | None
    execute: int | None
    task: str | None
    snapshots: bool | None
    video: bool | None
    repeat: bool | None
    guard: float | str | None
    vary: str | Sequence[str] | Mapping[str, Sequence[Any]] | None
    require_success: float | None


class SweepSettings(Simulation, Scoring, Distributed, total=False):
    env: Env | Sequence[Env] | None
    expert: AnyPolicy | Sequence[AnyPolicy] | None
    sigmas: float | Sequence[float] | None
    episodes: int | None
    seeds: int | None
    keep: float | None


class StudySettings(Simulation, Scoring, Filming, Distributed, Stored, Demonstrating, Fitting, total=False):
    env: Env | None
    expert: AnyPolicy | None
    methods: str | Sequence[str] | None
    sigmas: float | Sequence[float] | None
    episodes: int | Sequence[int] | None
    seeds: int | None
    eval_episodes: int | None
    vary: str | Sequence[str] | Mapping[str, Sequence[Any]] | None
    success_return: float | None
    require_success: float | None


class ExportSettings(Output, EnvironmentArguments, OwnCode, total=False):
    env: Env | None
    format: str | None
    task: str | None


class TrialsSettings(Settings, total=False):
    require_success: float | None
    policy_column: str | None
    success_column: str | None
    score_column: str | None
    trial_column: str | None
    session_column: str | None
    task_column: str | None
    encoding: str | None
