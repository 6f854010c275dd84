"""The policies that `eval` is given, and the settings that it takes from them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import gymnasium
from pydantic import BaseModel

from bcnoise.conditions import Conditions
from bcnoise.configuration import check_confirmed, validate
from bcnoise.datasets.store import Dataset
from bcnoise.envs import family
from bcnoise.errors import InputError, reading
from bcnoise.experts.loading import absolute_spec
from bcnoise.files import Json
from bcnoise.policy import MLP, read_policy
from bcnoise.runs import POLICY, Run, policy_file
from bcnoise.settings import Assumptions, EvalSettings

_OF_THE_ENVIRONMENT = ("env_kwargs", "max_episode_steps", "r_max", "return_range", "success_return")
_INHERITED = (
    *("env", "env_kwargs", "max_episode_steps", "engine", "parallel_episodes"),
    *("expert", "statistics", "noise", "seed", *Assumptions.model_fields),
)


class Origin(BaseModel):
    """What a policy file says of how it was made. An expert's file has only some of it."""

    env: str | None = None
    expert: dict[str, str] | None = None
    train: Json | None = None
    settings: Json = {}
    trained_on: list[str] = []
    updates: int | None = None
    # The first release recorded none of the rest.
    conditions: Conditions | None = None
    observation_columns: list[str] | None = None
    sketches: str | None = None
    starts: list[str] = []


@dataclass(frozen=True)
class Stored:
    name: str
    path: Path
    policy: MLP
    origin: Origin

    def history(self) -> list[Json]:
        entries = self._run.history()
        with reading(self._run.folder, "a run's learning curves"):
            return [entry for entry in entries if entry["update"] <= (self.origin.updates or 0)]

    def conditions(self) -> Conditions:
        """Those of its training, which for the first release follow from its settings."""
        if self.origin.conditions is not None:
            return self.origin.conditions
        saved = {key: self.origin.settings.get(key) for key in ("env_kwargs", "engine")}
        saved |= {"env": self.origin.env, "max_episode_steps": self._first_release_time_limit()}
        with reading(self.path, "a bcnoise policy"):
            return Conditions.model_validate({key: value for key, value in saved.items() if value is not None})

    def knows_time_limit(self) -> bool:
        known = self.origin.conditions
        return (
            self._first_release_time_limit() is not None
            if known is None
            else bool(known.engine or known.max_episode_steps)
        )

    def training_dataset(self) -> Dataset | None:
        """If it is still where the run left it."""
        with suppress(InputError):
            dataset = Dataset(self._run.folder / str(self._run.read_record().get("dataset")))
            if dataset and dataset[0].content_digest in self.origin.trained_on:
                return dataset
        return None

    @property
    def _run(self) -> Run:
        folder = self.path.parent
        return Run(folder.parent if folder.name == "snapshots" else folder)

    def _first_release_time_limit(self) -> int | None:
        if given := self.origin.settings.get("max_episode_steps"):
            return int(given)
        if registration := gymnasium.registry.get((self.origin.env or "").rpartition(":")[2]):
            return registration.max_episode_steps
        dataset = self.training_dataset()
        return None if dataset is None else dataset.manifest.max_episode_steps


def open_policies(paths: Iterable[Path], snapshots: bool = False) -> list[Stored]:
    files = [file for path in paths for file in _policy_files(path, snapshots)]
    files = list({file.resolve(): file for file in files}.values())
    labels = [file.resolve().parent if file.name == POLICY else file.resolve().with_suffix("") for file in files]
    depth = 1  # the shortest ends of the paths that tell them apart
    while len({label.parts[-depth:] for label in labels}) < len(set(labels)):
        depth += 1
    stored = []
    for file, label in zip(files, labels, strict=True):
        policy = read_policy(file)
        with reading(file, "a bcnoise policy"):
            stored.append(Stored("/".join(label.parts[-depth:]), file, policy, Origin(**policy.origin)))
    return stored


def _policy_files(path: Path, snapshots: bool) -> list[Path]:
    if snapshots or (path.name == "snapshots" and path.is_dir()):
        folder = path if path.name == "snapshots" else Run(path).snapshots
        if found := sorted(folder.glob("*.safetensors")):
            return found
        raise InputError(f"{path} has no snapshots.")
    return [policy_file(path)]


def inherit_settings(given: EvalSettings, policies: list[Stored]) -> EvalSettings:
    """What the user left open comes from the first run with an environment. The noise is the largest of any."""
    explicit = given.model_dump(exclude_unset=True)
    each = [_defaults_of(stored) for stored in policies]
    sigma = max(defaults.sigma for defaults in _validated(each, given))
    placed = [(stored, defaults) for stored, defaults in zip(policies, each, strict=True) if "env" in defaults]
    _check_comparable([stored for stored, _ in placed], [defaults for _, defaults in placed], explicit)
    first, inherited = placed[0] if placed else (policies[0], each[0])
    inherited = inherited | {"sigma": sigma}
    if given.env and inherited.get("env") and family(given.env) != family(str(inherited["env"])):
        inherited = {key: value for key, value in inherited.items() if key not in _OF_THE_ENVIRONMENT}
    if given.expert and absolute_spec(given.expert) != inherited.get("expert"):
        inherited.pop("statistics", None)
    if given.data is None:
        check_confirmed(first.path, inherited, explicit)
    else:  # the episodes bring their own noise and number
        inherited = {key: value for key, value in inherited.items() if key not in ("sigma", "noise", "episodes")}
    arguments = inherited.get("env_kwargs", {}) | given.env_kwargs  # the run's others stay
    return validate(EvalSettings, inherited | explicit | {"env_kwargs": arguments})


def _validated(each: list[Json], given: EvalSettings) -> list[EvalSettings]:
    return [validate(EvalSettings, defaults | {"runs": given.runs}) for defaults in each]


def _defaults_of(stored: Stored) -> Json:
    saved = {"env": stored.origin.env} | stored.origin.settings
    sigma = saved.get("sigma") if saved.get("eval_sigma") is None else saved["eval_sigma"]
    defaults = {key: saved.get(key) for key in _INHERITED} | {"sigma": sigma, "episodes": saved.get("eval_episodes")}
    return {key: value for key, value in defaults.items() if value is not None}


def _check_comparable(policies: list[Stored], each: list[Json], explicit: Json) -> None:
    def refuse_mixed(what: str, values: list[object], remedy: str) -> None:
        for stored, value in zip(policies, values, strict=True):
            if value != values[0]:
                raise InputError(
                    f"These runs have different {what}: {policies[0].name} has {values[0]}, and {stored.name} "
                    f"has {value}. {remedy}"
                )

    if "env" not in explicit:
        refuse_mixed("environments", [defaults.get("env") for defaults in each], "Compare runs of one.")
    arguments: list[object] = [defaults.get("env_kwargs", {}) | explicit.get("env_kwargs", {}) for defaults in each]
    refuse_mixed("env_kwargs", arguments, "Give --env-kwargs for those that differ, to evaluate them all with one.")
    for key in ("max_episode_steps", "engine"):
        values = [defaults.get(key) or EvalSettings.model_fields[key].default for defaults in each]
        if key not in explicit:
            refuse_mixed(key, values, f"Give --{key.replace('_', '-')} to evaluate them all with one.")
    if "expert" not in explicit and "data" not in explicit:
        known = [stored.origin.expert for stored in policies if stored.origin.expert]
        if len({expert.get("fingerprint") for expert in known}) > 1:
            specs = ", ".join(f"{expert.get('spec')} ({expert.get('fingerprint')})" for expert in known)
            raise InputError(f"These runs cloned different experts: {specs}. Give --expert to hold them to one.")
