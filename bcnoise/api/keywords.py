"""The API's keywords, for type checkers and `help`. Their meanings and defaults are those of the settings."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Protocol, TypedDict, TypeVar

from bcnoise.config.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])


class _Agent(Protocol):
    def predict(self, observation: Any, /) -> Any: ...


class _Instance(Protocol):
    def step(self, action: Any, /) -> Any: ...


Location = str | PathLike[str]
Env = str | Callable[..., Any] | _Instance
AnyPolicy = Location | Callable[..., Any] | _Agent
Model = str | Callable[..., Any]
Columns = str | int | Sequence[str | int]

_IN_PYTHON = {
    "env": "; or a function that makes an environment, or one that is made",
    "expert": "; or any callable, class, loaded policy or SB3 agent",
    "model": "; or the class itself",
    "data": "; or a list with a dict of arrays for each episode",
    "config": "a YAML file of these settings; keywords override it",
    "callbacks": "Lightning callbacks, which see the metrics train_loss and val_loss",
}


class _Output(TypedDict, total=False):
    out: Location | None
    config: Location | None
    env_kwargs: Mapping[str, Any] | str | None


class _Simulation(_Output, total=False):
    seed: int
    workers: int | None
    parallel_episodes: int | None
    max_episode_steps: int | None
    engine: str
    noise: str
    statistics: Location | None
    sigma_scale: Sequence[float]
    success_key: str | None
    success_when: str | None
    cost_key: str | None


class _OneExpert(_Simulation, total=False):
    env: Env | None
    expert: AnyPolicy | None


class _Cloning(TypedDict, total=False):
    model: Model | None
    camera: int | None
    observe: Columns
    history: int
    chunk: int
    execute: int | None
    relative_to: Columns
    head: str
    image_size: int | None
    random_shift: int | None
    optimizer: str
    select: str | None
    open_loop: bool
    steps: int
    batch_size: int
    lr: float
    hidden: int | Sequence[int]
    activation: str
    accelerator: str
    threads: int
    memory_budget: int
    rounds: int
    clean_fraction: float
    dart_prior: float | None
    queries: int
    query_scale: float
    eval_episodes: int
    resume: Location | None


class _Assumptions(TypedDict, total=False):
    gamma: float
    alpha: float | None
    r_max: float | None
    return_range: Sequence[float] | None
    success_return: float | None


class Collect(_OneExpert, total=False):
    camera: int | None
    sigma: float
    episodes: int
    resume: Location | None


class Train(_OneExpert, _Cloning, _Assumptions, total=False):
    sigma: float
    episodes: int | None
    method: str
    data: Location | Sequence[Any] | None
    snapshots: int
    monitor_episodes: int
    eval_sigma: float | None
    guard: float | None
    callbacks: Sequence[Any] | None


class Evaluate(_OneExpert, _Assumptions, total=False):
    model: Model | Sequence[Model] | None
    sigma: float
    episodes: int
    data: Location | Sequence[Any] | None
    snapshots: bool
    execute: int | None
    video: bool
    repeat: bool
    open_loop: bool
    guard: float | str | None
    vary: str | Sequence[str] | Mapping[str, Sequence[Any]]
    require_success: float | None


class Sweep(_Simulation, total=False):
    env: Env | Sequence[Env]
    expert: AnyPolicy | Sequence[AnyPolicy] | None
    sigmas: float | Sequence[float]
    episodes: int
    seeds: int
    keep: float
    open_loop: bool
    scheduler: str | None
    resume: Location | None


class Study(_OneExpert, _Cloning, total=False):
    methods: str | Sequence[str]
    sigmas: float | Sequence[float]
    episodes: int | Sequence[int]
    seeds: int
    scheduler: str | None
    vary: str | Sequence[str] | Mapping[str, Sequence[Any]]
    success_return: float | None
    require_success: float | None


class Trials(TypedDict, total=False):
    config: Location | None
    require_success: float | None
    policy_column: str | None
    success_column: str | None
    score_column: str | None
    trial_column: str | None
    session_column: str | None
    task_column: str | None
    encoding: str


class Export(_Output, total=False):
    format: str
    model: Model | None
    env: Env | None


def showing(keywords: type, settings: type[Settings]) -> Callable[[F], F]:
    """List the keywords in the function's signature and docstring, which Python does not do for `**flags`."""

    def decorate(function: F) -> F:
        *leading, rest = inspect.signature(function).parameters.values()
        named = []
        lines = []
        for name in sorted(keywords.__annotations__):
            field = settings.model_fields.get(name)
            default = None if field is None or field.is_required() else field.default
            named.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
            lines.append(f"    {name}: {field.description if field else ''}{_IN_PYTHON.get(name, '')}")
        function.__dict__["__signature__"] = inspect.Signature([*leading, *named, rest.replace(annotation=rest.empty)])
        function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Keywords:", *lines])
        return function

    return decorate
