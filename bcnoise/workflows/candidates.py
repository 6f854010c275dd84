"""The policies that `eval` is given, and the settings that it takes from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from bcnoise.configuration import check_confirmed, validate
from bcnoise.envs import family
from bcnoise.errors import InputError, reading
from bcnoise.files import Json
from bcnoise.policy import MLP, read_policy
from bcnoise.runs import POLICY, Run, policy_file
from bcnoise.settings import Assumptions, EvalSettings

_OF_THE_ENVIRONMENT = ("env_kwargs", "max_episode_steps", "r_max", "return_range", "success_return")
_INHERITED = ("env", "env_kwargs", "max_episode_steps", "expert", "engine", "noise", "seed", *Assumptions.model_fields)


class Origin(BaseModel):
    """What a policy file says of how it was made. An expert's file has only some of it."""

    env: str | None = None
    expert: dict[str, str] | None = None
    train: Json | None = None
    settings: Json = {}
    trained_on: list[str] = []
    updates: int | None = None


@dataclass(frozen=True)
class Stored:
    name: str
    path: Path
    policy: MLP
    origin: Origin

    def history(self) -> list[Json]:
        folder = self.path.parent
        entries = Run(folder.parent if folder.name == "snapshots" else folder).history()
        with reading(folder, "a run's learning curves"):
            return [entry for entry in entries if entry["update"] <= (self.origin.updates or 0)]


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
    placed = [(stored, defaults) for stored, defaults in zip(policies, each, strict=True) if "env" in defaults]
    _check_comparable([stored for stored, _ in placed], [defaults for _, defaults in placed], explicit)
    first, inherited = placed[0] if placed else (policies[0], each[0])
    inherited = inherited | {"sigma": max(defaults.sigma for defaults in _validated(each, given))}
    if given.env and inherited.get("env") and family(given.env) != family(str(inherited["env"])):
        inherited = {key: value for key, value in inherited.items() if key not in _OF_THE_ENVIRONMENT}
    if given.data is None:
        check_confirmed(first.path, inherited, explicit)
    else:  # the episodes bring their own noise and number
        inherited = {key: value for key, value in inherited.items() if key not in ("sigma", "noise", "episodes")}
    return validate(EvalSettings, inherited | explicit)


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
    for key in ("env_kwargs", "max_episode_steps", "engine"):
        values = [defaults.get(key) or EvalSettings.model_fields[key].default for defaults in each]
        if key not in explicit:
            refuse_mixed(key, values, f"Give --{key.replace('_', '-')} to evaluate them all with one.")
    if "expert" not in explicit and "data" not in explicit:
        known = [stored.origin.expert for stored in policies if stored.origin.expert]
        if len({expert.get("fingerprint") for expert in known}) > 1:
            specs = ", ".join(f"{expert.get('spec')} ({expert.get('fingerprint')})" for expert in known)
            raise InputError(f"These runs cloned different experts: {specs}. Give --expert to hold them to one.")
